"""Sees one destination's traces through: paced, retried, and with its progress in the database."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from failtrace.core.errors import TryLater
from failtrace_collector.forward.destination import Destination
from failtrace_collector.forward.hold import Hold, Round, examine
from failtrace_collector.forward.shipment import Record, Shipment, records_of, request_of
from failtrace_collector.forward.transport import DestinationRefused, PermanentError, transport_to
from failtrace_collector.otlp.ids import Rejection
from failtrace_collector.store import destinations, documents, outbox, spans
from failtrace_collector.store.destinations import Done, Lease, LeaseLost
from failtrace_collector.store.engine import Engine, Session

_log = logging.getLogger("failtrace.collector")

_RECORDS_PER_REQUEST = 500
"""A quarter of Jaeger's queue, past which it acknowledges spans and drops them."""
_BYTES_PER_REQUEST = 2**20
_POLL_SECONDS = 0.25
_RESTLESS_POLL_SECONDS = 2.0
_RENEWAL_SECONDS = 5.0
_LONE_RENEWAL_SECONDS = 3600.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 10.0
_LONGEST_ADVISED_PAUSE_SECONDS = 300.0
_COMPLAINT_SECONDS = 300.0


class _Stopped(Exception):
    pass


class Sender:
    """It can be killed at any moment. Several may run on one database; the lease lets one of them send."""

    def __init__(self, engine: Engine, destination: Destination, hold: Hold, rate: int) -> None:
        self._engine, self._name, self._hold, self._rate = engine, destination.name, hold, rate
        self._transport = transport_to(destination)
        self._lease = Lease(self._name, -1)  # No real token is negative.
        self._started_at = self._renewed_at = self._next_request = self._next_restless_poll = 0.0
        self._next_complaints: dict[str, float] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="failtrace-sender", daemon=True)

    def start(self) -> None:
        self._engine.write(lambda session: destinations.register(session, [self._name]))
        self._started_at = self._engine.read(lambda session: session.now())
        self._thread.start()

    def stop(self, patience: float = 10.0) -> None:
        """A request in flight gets a while to be answered. Else the next sender repeats it."""
        self._stopping.set()
        self._thread.join(patience)

    def _work(self) -> None:
        with closing(self._transport), suppress(_Stopped):
            pause = 0.0
            while not self._stopping.wait(pause):
                pause = 1.0
                try:
                    self._work_if_leased()
                except LeaseLost:
                    continue
                except _Stopped:
                    raise
                except Exception as error:
                    self._complain("paused", f"paused: {error}", exc_info=not isinstance(error, TryLater))
        with suppress(TryLater):
            self._engine.write(lambda session: destinations.release(session, self._lease))

    def _work_if_leased(self) -> None:
        try:
            self._renew()
        except LeaseLost:
            alone = not self._engine.shared
            lease = self._engine.write(lambda session: destinations.acquire(session, self._name, alone=alone))
            if lease is None:
                return
            self._lease = lease
        if begun := self._engine.read(lambda session: destinations.shipment(session, self._lease)):
            self._deliver(documents.parse(Shipment, begun[0]), begun[1])
        while True:
            self._notice_restless_traces()
            found = self._engine.snapshot(
                lambda session: examine(session, self._name, self._hold, self._started_at)
            )
            if found.examined:
                self._write(partial(self._commit, found))
            if found.parcels:
                self._deliver(Shipment(tuple(found.parcels)), {})
            # The pause also lets a trickle of traces gather into one round.
            self._wait(0.0 if found.more else _POLL_SECONDS)

    def _commit(self, found: Round, session: Session) -> None:
        """From here on the parcels count as sent, so they are stored in the same commit."""
        document = documents.dump(Shipment(tuple(found.parcels))) if found.parcels else None
        destinations.begin(session, self._lease, document)
        outbox.dismiss(session, self._name, found.examined, found.notices)
        outbox.postpone(session, self._name, found.held)
        outbox.save_progress(session, self._name, found.after, found.before.keys() & found.after.keys())

    def _notice_restless_traces(self) -> None:
        if time.monotonic() >= self._next_restless_poll:
            self._next_restless_poll = time.monotonic() + _RESTLESS_POLL_SECONDS
            if late := self._engine.read(lambda s: outbox.restless(s, self._name, self._hold.longest)):
                self._engine.write(lambda session: outbox.notify_of_restless(session, self._name, late))

    def _deliver(self, shipment: Shipment, done: Done) -> None:
        trace_ids = [parcel.trace_id for parcel in shipment.parcels]
        records = records_of(shipment, self._engine.read(lambda s: spans.load(s, trace_ids)), done)
        if not records:
            self._advance(None, 0, 0)
        most = fullest = min(_RECORDS_PER_REQUEST, self._rate)
        while records:
            request = _next_request(records, most)
            try:
                rejection = self._send(request)
                most = min(2 * most, fullest)
            except PermanentError as refusal:
                if len(request) > 1:
                    most = len(request) // 2
                    continue
                rejection = Rejection(1, str(refusal))
            if rejected := min(rejection.rejected, len(request)):
                kind = "log records" if request[0].is_log else "spans"
                self._complain(kind, f"{rejected} {kind} were refused: {rejection.reason}")
            records = records[len(request) :]
            done |= {record.trace_id: record.number + 1 for record in request}
            counts = (0, 0) if request[0].is_log else (len(request) - rejected, rejected)
            self._advance(done if records else None, *counts)

    def _send(self, records: list[Record]) -> Rejection:
        """Try until the destination has answered for these records."""
        body, pause = request_of(records), _FIRST_PAUSE_SECONDS
        while True:
            self._wait(self._next_request - time.monotonic())
            self._next_request = time.monotonic() + len(records) / self._rate
            try:
                rejection = self._attempt(body, len(records), records[0].is_log)
            except TryLater as problem:
                self._complain("down", f"{problem}; spans are kept, and sent when it takes them")
                self._write(lambda session: destinations.note_failure(session, self._lease))
                self._wait(max(pause, min(problem.retry_after, _LONGEST_ADVISED_PAUSE_SECONDS)))
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                continue
            if pause == _LONGEST_PAUSE_SECONDS:
                self._next_complaints["down"] = 0.0
                _log.warning("forwarding to %s works again", self._name)
            return rejection

    def _attempt(self, body: bytes, count: int, is_logs: bool) -> Rejection:
        try:
            return self._transport.send(body, is_logs=is_logs)
        except DestinationRefused as refusal:
            if not is_logs:
                raise
            self._check_it_takes_spans()
            return Rejection(count, f"it takes spans alone ({refusal})")
        except PermanentError:
            self._next_request = 0.0
            self._check_it_takes_spans()
            raise

    def _check_it_takes_spans(self) -> None:
        """If an empty request is refused too, the fault is not with the records, and none is given up."""
        try:
            self._transport.send(b"")
        except PermanentError as refusal:
            raise DestinationRefused(f"it refuses even an empty request: {refusal}") from None

    def _advance(self, done: Done | None, sent: int, rejected: int) -> None:
        """Outlasts a database that is down, for starting over would send the last request again."""
        while True:
            try:
                return self._write(lambda s: destinations.advance(s, self._lease, done, sent, rejected))
            except LeaseLost:
                raise
            except TryLater:
                if self._stopping.wait(1.0):
                    raise _Stopped from None

    def _wait(self, seconds: float) -> None:
        """Ends with a lease that is fresh enough for a request."""
        until = time.monotonic() + seconds
        interval = _RENEWAL_SECONDS if self._engine.shared else _LONE_RENEWAL_SECONDS
        while True:
            if self._stopping.wait(min(until - time.monotonic(), _RENEWAL_SECONDS)):
                raise _Stopped
            if time.monotonic() - self._renewed_at > interval:
                self._renew()
            if time.monotonic() >= until:
                return

    def _renew(self) -> None:
        self._write(lambda session: destinations.renew(session, self._lease))

    def _write(self, fenced: Callable[[Session], None]) -> None:
        started = time.monotonic()
        self._engine.write(fenced)
        self._renewed_at = started

    def _complain(self, topic: str, message: str, *, exc_info: bool = False) -> None:
        if time.monotonic() >= self._next_complaints.get(topic, 0.0):
            self._next_complaints[topic] = time.monotonic() + _COMPLAINT_SECONDS
            _log.warning("forwarding to %s: %s", self._name, message, exc_info=exc_info)


def _next_request(records: list[Record], most: int) -> list[Record]:
    request, size = [records[0]], len(records[0].encoded[1])
    for record in records[1:most]:
        size += len(record.encoded[1])
        if size > _BYTES_PER_REQUEST or record.is_log != records[0].is_log:
            break
        request.append(record)
    return request
