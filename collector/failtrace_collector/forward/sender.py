"""Forwards traces to one destination, with a rate limit and retries. Its progress is in the database."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from failtrace.core.errors import TryLater
from failtrace_collector.forward.destination import Destination
from failtrace_collector.forward.hold import TRACES_PER_ROUND, Hold, examine
from failtrace_collector.forward.shipment import Record, Shipment, records_of, request_of
from failtrace_collector.forward.transport import DestinationRefused, PermanentError, transport_to
from failtrace_collector.otlp.ids import Rejection
from failtrace_collector.store import documents
from failtrace_collector.store.database import Database
from failtrace_collector.store.destinations import Done, LeaseLost
from failtrace_collector.store.forwarding import ForwardingQueue

_log = logging.getLogger("failtrace.collector")

_RECORDS_PER_REQUEST = 500
"""A quarter of Jaeger's queue, past which it acknowledges spans and drops them."""
_BYTES_PER_REQUEST = 2**20
_POLL_SECONDS = 0.25
_UNSETTLED_POLL_SECONDS = 2.0
_RENEWAL_SECONDS = 5.0
_LONE_RENEWAL_SECONDS = 3600.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 10.0
_LONGEST_ADVISED_PAUSE_SECONDS = 300.0
_WARNING_SECONDS = 300.0


class _Stopped(Exception):
    pass


class Sender:
    """It can be killed at any moment. Several may run on one database; the lease lets one of them send."""

    def __init__(self, database: Database, destination: Destination, hold: Hold, rate: int) -> None:
        self._name, self._hold, self._rate = destination.name, hold, rate
        self._queue = ForwardingQueue(database, self._name)
        self._transport = transport_to(destination)
        self._started_at = self._renewed_at = self._next_request = self._next_unsettled_poll = 0.0
        self._next_warnings: dict[str, float] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="failtrace-sender", daemon=True)

    def start(self) -> None:
        self._started_at = self._queue.register()
        self._thread.start()

    def stop(self, timeout: float = 10.0) -> None:
        """A request in flight gets a while to be answered. Else the next sender repeats it."""
        self._stopping.set()
        self._thread.join(timeout)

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
                    self._warn("paused", f"paused: {error}", exc_info=not isinstance(error, TryLater))
        with suppress(TryLater):
            self._queue.release()

    def _work_if_leased(self) -> None:
        try:
            self._renew()
        except LeaseLost:
            if not self._queue.acquire():
                return
        if begun := self._queue.unfinished_shipment():
            self._deliver(documents.parse(Shipment, begun[0]), begun[1])
        while True:
            if time.monotonic() >= self._next_unsettled_poll:
                self._next_unsettled_poll = time.monotonic() + _UNSETTLED_POLL_SECONDS
                self._queue.queue_unsettled(self._hold.longest)
            due = self._queue.due(TRACES_PER_ROUND)
            found = examine(due, self._hold, self._started_at)
            shipment = Shipment(tuple(found.parcels))
            if found.examined:
                document = documents.dump(shipment) if found.parcels else None
                self._write(
                    partial(
                        self._queue.begin, document, due, found.examined, found.held_until, found.progress
                    )
                )
            if found.parcels:
                self._deliver(shipment, {})
            # The pause also lets a trickle of traces gather into one round.
            self._wait(0.0 if found.more else _POLL_SECONDS)

    def _deliver(self, shipment: Shipment, done: Done) -> None:
        trace_ids = [parcel.trace_id for parcel in shipment.parcels]
        records = records_of(shipment, self._queue.chunks(trace_ids), done)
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
                self._warn(kind, f"{rejected} {kind} were refused: {rejection.reason}")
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
                self._warn("down", f"{problem}; spans are kept, and sent when it takes them")
                self._write(self._queue.note_failure)
                self._wait(max(pause, min(problem.retry_after, _LONGEST_ADVISED_PAUSE_SECONDS)))
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                continue
            if pause == _LONGEST_PAUSE_SECONDS:
                self._next_warnings["down"] = 0.0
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
        """Retries while the database is down, because starting over would send the last request again."""
        while True:
            try:
                return self._write(partial(self._queue.advance, done, sent, rejected))
            except LeaseLost:
                raise
            except TryLater:
                if self._stopping.wait(1.0):
                    raise _Stopped from None

    def _wait(self, seconds: float) -> None:
        """Sleep, and keep the lease fresh enough for the next request."""
        until = time.monotonic() + seconds
        interval = _RENEWAL_SECONDS if self._queue.is_shared else _LONE_RENEWAL_SECONDS
        while True:
            if self._stopping.wait(min(until - time.monotonic(), _RENEWAL_SECONDS)):
                raise _Stopped
            if time.monotonic() - self._renewed_at > interval:
                self._renew()
            if time.monotonic() >= until:
                return

    def _renew(self) -> None:
        self._write(self._queue.renew)

    def _write(self, change: Callable[[], None]) -> None:
        """Every change renews the lease."""
        started = time.monotonic()
        change()
        self._renewed_at = started

    def _warn(self, topic: str, message: str, *, exc_info: bool = False) -> None:
        if time.monotonic() >= self._next_warnings.get(topic, 0.0):
            self._next_warnings[topic] = time.monotonic() + _WARNING_SECONDS
            _log.warning("forwarding to %s: %s", self._name, message, exc_info=exc_info)


def _next_request(records: list[Record], most: int) -> list[Record]:
    request, size = [records[0]], len(records[0].encoded[1])
    for record in records[1:most]:
        size += len(record.encoded[1])
        if size > _BYTES_PER_REQUEST or record.is_log != records[0].is_log:
            break
        request.append(record)
    return request
