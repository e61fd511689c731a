"""Saves each trace's run once the trace has been quiet for a while, and queues the runs that failed.

A trace is read as soon as its root arrives, so only the commit is left when it has been quiet for long
enough. A summary that goes stale or is lost costs only time, because the trace stays pending.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress

from failtrace.core.errors import TryLater
from failtrace_collector.settling.assembler import PORTION_BYTES, Assembler, singly
from failtrace_collector.settling.pool import SummaryPool
from failtrace_collector.store.database import Database
from failtrace_collector.store.pending import TOP_SPAN_PERIODS
from failtrace_collector.store.settlement import Policy
from failtrace_collector.store.summaries import GroupSummary, Members, TraceSummary

_log = logging.getLogger("failtrace.collector")

_GROUP_PERIODS = 60
"""Joined traces that never fall quiet together are saved after this many."""
_BACKLOG_BYTES = 3 * PORTION_BYTES
"""Backpressure: OTLP responses are delayed while more than this awaits reading."""
_TRACE_OVERHEAD_BYTES = 6000
"""Reading and saving any trace takes as long as this many bytes of spans do."""
_LONGEST_DELAY_SECONDS = 1.0
_MOST_SUMMARIES_HELD = 16_000
_TRACES_PER_COMMIT = 1024
_LEASE_SECONDS = 15.0
_POLL_SECONDS = 0.1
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
        self._slots = 2 * self._pool.size  # So that a child always has its next portion waiting.
        self._readers = ThreadPoolExecutor(self._slots, "failtrace-reader")
        self._reading: dict[Future[list[GroupSummary]], list[Members]] = {}
        self._held: dict[str, GroupSummary] = {}
        """Summaries of single traces that wait for the end of their quiet period."""
        self._name = secrets.token_hex(8)
        self._started_at = self._next_heartbeat = 0.0
        self._caught_up, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="failtrace-settler", daemon=True)

    def start(self) -> None:
        self._started_at = self._settlement.now()
        self._database.reader.has_own_settler = True
        self._send_heartbeat()
        self._caught_up.set()
        self._database.after_ingest = lambda: self._caught_up.wait(_LONGEST_DELAY_SECONDS)
        self._thread.start()

    def stop(self) -> None:
        """Finish the commit in hand. What is still pending waits for the next settler or reader."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        self._caught_up.set()
        self._readers.shutdown(cancel_futures=True)
        self._pool.stop()
        self._database.reader.has_own_settler = False
        with suppress(TryLater):
            self._settlement.announce_settler(self._name, 0)

    def _work(self) -> None:
        recovering, failures = True, 0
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
        for future in [future for future in self._reading if future.done()]:
            del self._reading[future]
            self._held.update((group.traces[0].trace_id, group) for group in future.result())
        self._start_reading()
        if self._save_quiet() == _TRACES_PER_COMMIT:
            return
        if self._reading:
            wait(self._reading, _POLL_SECONDS, FIRST_COMPLETED)
        else:
            self._pool.stop_if_idle()
            self._stopping.wait(_POLL_SECONDS)

    def _start_reading(self) -> None:
        early = len(self._held) < _MOST_SUMMARIES_HELD
        limit = (self._slots * PORTION_BYTES + 2 * _BACKLOG_BYTES) // _TRACE_OVERHEAD_BYTES
        readable = self._settlement.readable(self._settle_seconds, limit, early=early)
        # A slow read outlasts its lease.
        in_hand = {key for portion in self._reading.values() for group in portion for key in group}
        room, backlog, chosen = (self._slots - len(self._reading)) * PORTION_BYTES, 0, []
        for trace_id, size in readable.items():
            if trace_id not in in_hand and room > 0:
                chosen.append(trace_id)
                room -= size + _TRACE_OVERHEAD_BYTES
            elif trace_id not in in_hand:
                backlog += size + _TRACE_OVERHEAD_BYTES
        if backlog > _BACKLOG_BYTES:
            self._caught_up.clear()
        else:
            self._caught_up.set()
        if chosen:
            mine = self._settlement.lease(chosen, self._settle_seconds + _LEASE_SECONDS)
            for portion in self._settlement.portions(singly(mine), PORTION_BYTES):
                self._reading[self._readers.submit(self._assembler.read, portion)] = portion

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
