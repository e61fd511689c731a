"""Saves each trace's run once the trace has been quiet for a while, and queues the runs that failed.

A trace is read as soon as its root arrives, so only the commit is left when it has been quiet for long
enough. A summary that goes stale or is lost costs only time, because the trace stays pending.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from failtrace.core.errors import TryLater
from failtrace_collector.settling.assembler import PORTION_BYTES, Assembler, singly
from failtrace_collector.settling.pool import TRACE_OVERHEAD_BYTES, SummaryPool
from failtrace_collector.store.chunks import Chunk
from failtrace_collector.store.database import Database
from failtrace_collector.store.pending import TOP_SPAN_PERIODS
from failtrace_collector.store.settlement import Policy
from failtrace_collector.store.summaries import GroupSummary, TraceGroup, TraceSummary

_log = logging.getLogger("failtrace.collector")

_GROUP_PERIODS = 60
"""Joined traces that never fall quiet together are saved after this many."""
_BACKLOG_BYTES = 8 * PORTION_BYTES
"""Backpressure: OTLP responses are delayed while more than this awaits reading."""
_LONGEST_DELAY_SECONDS = 1.0
_MOST_SUMMARIES_HELD = 16_000
_TRACES_PER_COMMIT = 1024
_LEASE_SECONDS = 15.0
_POLL_SECONDS = 0.5
"""A statement costs about as much for one trace as for a hundred, so the database is asked seldom."""
_HEARTBEAT_SECONDS = 2.0


class Settler:
    """Its state is in the database, so it can be killed at any moment, and several can run at once.

    `sampled` gets the id and service of each new run of unknown outcome: True queues it for a judge to read.
    """

    def __init__(
        self,
        database: Database,
        settle_seconds: float,
        *,
        sampled: Callable[[str, str], bool] = lambda run_id, service: False,
    ) -> None:
        self._database, self._settlement = database, database.settlement
        self._settle_seconds = settle_seconds
        self._policy = Policy(
            ready_at=self._ready_at, longest_wait=settle_seconds * _GROUP_PERIODS, sampled=sampled
        )
        self._pool = SummaryPool()
        self._assembler = Assembler(self._settlement, self._pool.summarise)
        # Two for each child, so that it always has its next portion waiting.
        self._readers = ThreadPoolExecutor(2 * self._pool.size, "failtrace-reader")
        self._reading: dict[Future[list[GroupSummary]], dict[str, int]] = {}
        """The traces that await reading, and the size of each."""
        self._unread_bytes = 0
        """Of the traces that are due, and that wait in the database."""
        self._progress = threading.Condition()
        """Guards `_reading`, and is notified when the backlog has shrunk."""
        self._held: dict[str, GroupSummary] = {}
        """Summaries of single traces that wait for the end of their quiet period."""
        self._name = secrets.token_hex(8)
        self._started_at = self._next_heartbeat = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="failtrace-settler", daemon=True)

    def start(self) -> None:
        self._started_at = self._settlement.now()
        self._database.reader.has_own_settler = True
        self._send_heartbeat()
        with suppress(TryLater):  # As on a full disk. The leases also run out by themselves.
            self._settlement.release_leases()
        self._database.follower = self
        self._thread.start()

    def stop(self) -> None:
        """Finish the commit in hand. What is still pending waits for the next settler or reader."""
        with self._progress:
            self._stopping.set()
            self._progress.notify_all()
        if self._thread.is_alive():
            self._thread.join()
        self._database.follower = None
        self._readers.shutdown(wait=False, cancel_futures=True)
        self._pool.stop()
        self._database.reader.has_own_settler = False
        with suppress(TryLater):
            self._settlement.announce_settler(self._name, 0)

    def lease_seconds(self) -> float:
        has_room = self._backlog() <= _BACKLOG_BYTES and len(self._held) < _MOST_SUMMARIES_HELD
        return self._settle_seconds + _LEASE_SECONDS if has_room and not self._unread_bytes else 0

    def follow(self, traces: Mapping[str, Chunk]) -> None:
        # If a trace has a mark already, saving notices and reads it again.
        groups = [TraceGroup({trace_id: [chunk]}, {}, {}) for trace_id, chunk in traces.items()]
        if groups:
            self._read(partial(self._pool.summarise, groups), {key: one.size for key, one in traces.items()})
        with self._progress:
            self._progress.wait_for(
                lambda: self._backlog() <= _BACKLOG_BYTES or self._stopping.is_set(), _LONGEST_DELAY_SECONDS
            )

    def _work(self) -> None:
        recovering, failures = False, 0
        while not self._stopping.is_set():
            try:
                if recovering:
                    self._started_at = self._settlement.now()
                    self._settlement.release_leases()
                self._send_heartbeat()
                self._step()
                recovering, failures = False, 0
            except Exception as error:
                if not failures:
                    _log.warning("settling is paused: %s", error, exc_info=not isinstance(error, TryLater))
                recovering, failures = True, failures + 1
                self._stopping.wait(1.0)

    def _step(self) -> None:
        with self._progress:
            done = [future for future in self._reading if future.done()]
            for future in done:
                del self._reading[future]
        for group in (group for future in done for group in future.result()):
            for run in group.failed:
                self._database.reader.remember(run)
            group.failed = ()  # The reader's cache is bounded in bytes, and `_held` is not.
            self._held[group.traces[0].trace_id] = group
        saved = self._save_quiet()  # First, or a trace whose read outlasted its lease would be read again.
        self._start_reading()
        if saved < _TRACES_PER_COMMIT:
            if not self._reading:
                self._pool.stop_if_idle()
            self._stopping.wait(min(_POLL_SECONDS, max(self._settle_seconds / 2, 0.05)))

    def _start_reading(self) -> None:
        early, limit = len(self._held) < _MOST_SUMMARIES_HELD, 3 * _BACKLOG_BYTES // TRACE_OVERHEAD_BYTES
        readable = self._settlement.readable(self._settle_seconds, limit, early=early)
        with self._progress:
            in_hand = {key for sizes in self._reading.values() for key in sizes}  # It may outlast its lease.
            room = _BACKLOG_BYTES - (self._backlog() - self._unread_bytes)
        chosen, unread = [], 0
        for trace_id, size in readable.items():
            if trace_id not in in_hand and room > 0:
                chosen.append(trace_id)
                room -= size + TRACE_OVERHEAD_BYTES
            elif trace_id not in in_hand:
                unread += size + TRACE_OVERHEAD_BYTES
        if chosen:
            mine = self._settlement.lease(chosen, self._settle_seconds + _LEASE_SECONDS)
            for portion in self._settlement.portions(singly(mine), PORTION_BYTES):
                sizes = {key: readable[key] for members in portion for key in members}
                self._read(partial(self._assembler.read, portion), sizes)
        self._unread_bytes = unread
        self._notify()

    def _read(self, read: Callable[[], list[GroupSummary]], sizes: dict[str, int]) -> None:
        with self._progress:
            if not self._stopping.is_set():
                future = self._readers.submit(read)
                self._reading[future] = sizes
                future.add_done_callback(lambda _: self._notify())

    def _backlog(self) -> int:
        """One long run counts as one portion, for else it would hold up every sender while it is read."""
        with self._progress:
            waiting = [sizes for future, sizes in self._reading.items() if not future.done()]
        return self._unread_bytes + sum(
            min(sum(sizes.values()), 2 * PORTION_BYTES) + len(sizes) * TRACE_OVERHEAD_BYTES
            for sizes in waiting
        )

    def _notify(self) -> None:
        with self._progress:
            self._progress.notify_all()

    def _save_quiet(self) -> int:
        """Returns the number of summaries that it dealt with."""
        cutoff = self._settlement.now() - self._settle_seconds
        quiet = [key for key, group in self._held.items() if group.traces[0].arrived_at <= cutoff]
        taken = {key: self._held.pop(key) for key in quiet[:_TRACES_PER_COMMIT]}
        if taken:
            # A trace that has grown since it was read is not quiet yet, and will be read again.
            pending = self._settlement.pending_among(taken)
            due = {key for key, chunks in pending.items() if chunks <= taken[key].traces[0].chunks}
            self._assembler.save([taken[key] for key in taken if key in due], due, self._policy)
        return len(taken)

    def _ready_at(self, trace: TraceSummary) -> float:
        if trace.complete:
            return trace.arrived_at + self._settle_seconds
        # While collector or database was down, exporters could not send. That does not make a program dead.
        return max(trace.arrived_at, self._started_at) + self._settle_seconds * TOP_SPAN_PERIODS

    def _send_heartbeat(self) -> None:
        if time.monotonic() >= self._next_heartbeat:
            self._settlement.announce_settler(self._name, 5 * _HEARTBEAT_SECONDS)
            self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
