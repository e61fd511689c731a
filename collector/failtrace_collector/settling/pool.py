"""Summarises traces in child processes when there are many.

Reading spans costs three times as much as storing them, and in one process the two would share one
core. A child also gives its memory back when it ends, and takes only itself down if a trace kills it.
"""

import gc
import logging
import os
import signal
import threading
import time
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress

from failtrace.core.processes import start_pool
from failtrace_collector.settling.summarise import summarise_traces
from failtrace_collector.store.summaries import GroupSummary, TraceGroup

_log = logging.getLogger("failtrace.collector")

TRACE_OVERHEAD_BYTES = 6000
"""Reading and saving any trace takes as long as this many bytes of spans do."""
_WORTH_STARTING_BYTES = 2**18
_OWN_CHILD_BYTES = 2**27
"""So large a portion gets a child that ends with it, and so gives its memory back at once."""
_MOST_CHILDREN = 4
_IDLE_SECONDS = 30.0
_TIMEOUT_SECONDS = 300
_SLOWEST_BYTES_PER_SECOND = 10**7


class SummaryPool:
    """Thread-safe. Children start when they are needed, so a quiet collector has none."""

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.size = min(cores, _MOST_CHILDREN)
        self._pool: ProcessPoolExecutor | None = None
        self._needed_at = float("-inf")
        self._lock = threading.Lock()

    def summarise(self, groups: list[TraceGroup]) -> list[GroupSummary]:
        size = sum(group.size + TRACE_OVERHEAD_BYTES for group in groups)
        if _WORTH_STARTING_BYTES <= size < _OWN_CHILD_BYTES:
            self._needed_at = time.monotonic()
        if self._is_idle() and size < _OWN_CHILD_BYTES:
            return summarise_traces(groups)
        try:
            if size >= _OWN_CHILD_BYTES:
                return _summarise_apart(groups)
            with self._lock:
                self._pool = pool = self._pool or start_pool(self.size)
        except (OSError, BrokenProcessPool) as error:
            _log.debug("no child processes: %r", error)
            return summarise_traces(groups)
        try:
            return pool.submit(_summarise_in_child, groups).result()
        except BrokenProcessPool:
            with self._lock:
                if self._pool is pool:
                    self._pool = None
            return _summarise_apart(groups)

    def stop_if_idle(self) -> None:
        if self._is_idle():
            self.stop()

    def stop(self) -> None:
        """The children end when they have finished what they were given."""
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(wait=False)

    def _is_idle(self) -> bool:
        return time.monotonic() - self._needed_at > _IDLE_SECONDS


def _summarise_apart(groups: list[TraceGroup]) -> list[GroupSummary]:
    """In a new child. If that dies, halve the groups until one kills a child that has nothing else to do."""
    with start_pool(1) as pool, suppress(BrokenProcessPool):
        return pool.submit(_summarise_in_child, groups).result()
    if middle := len(groups) // 2:
        return _summarise_apart(groups[:middle]) + _summarise_apart(groups[middle:])
    return [GroupSummary.blank(groups[0], "the converter died or hung on it; it may be too large")]


def _summarise_in_child(groups: list[TraceGroup]) -> list[GroupSummary]:
    if not gc.get_freeze_count():
        os.nice(10)  # Verdicts and readers come first; senders wait for us in any case.
        gc.freeze()
        gc.set_threshold(20_000)
    # This ends a child that hangs. It counts CPU time, because a busy machine is not the trace's fault.
    size = sum(group.size for group in groups)
    signal.setitimer(signal.ITIMER_PROF, _TIMEOUT_SECONDS + size / _SLOWEST_BYTES_PER_SECOND)
    try:
        return summarise_traces(groups)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
