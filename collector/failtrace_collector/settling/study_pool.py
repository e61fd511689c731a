"""Studies large rounds of traces in child processes.

Reading spans costs three times as much as storing them, and in one process the two would share one
core. A child also gives its memory back when it ends, and takes only itself down if a trace kills it.
"""

import gc
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

from failtrace_collector.settling.summarise import Findings, Group, study

_log = logging.getLogger("failtrace.collector")

_WORTH_STARTING_BYTES = 2**20
_MOST_CHILDREN = 4
_IDLE_SECONDS = 30.0
_PATIENCE_SECONDS = 300.0
_PROGRAM = f"from {__name__} import work; work()"


class StudyPool:
    """Thread-safe. Children start when they are needed, so a quiet collector has none."""

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.count = min(cores, _MOST_CHILDREN)
        self._free = deque(_Child() for _ in range(self.count))
        self._turns = threading.Semaphore(self.count)
        self._needed_at = float("-inf")

    def study(self, groups: list[Group]) -> list[Findings]:
        """With all children at once."""
        if sum(group.size for group in groups) < _WORTH_STARTING_BYTES:
            return study(groups)
        each = -(-len(groups) // self.count)
        shares = [groups[start : start + each] for start in range(0, len(groups), each)]
        with ThreadPoolExecutor(len(shares)) as pool:
            return [findings for share in pool.map(self.study_share, shares) for findings in share]

    def study_share(self, groups: list[Group]) -> list[Findings]:
        if sum(group.size for group in groups) >= _WORTH_STARTING_BYTES:
            self._needed_at = time.monotonic()
        if not groups or self._is_idle():
            return study(groups)
        with self._turns:
            child = self._free.pop()
            try:
                return child.study(groups)
            except _CannotStart as error:
                _log.debug("no child process: %s", error)
                return study(groups)
            finally:
                self._free.append(child)

    def dismiss_if_idle(self) -> None:
        if self._is_idle():
            self.dismiss()

    def dismiss(self) -> None:
        """End the children that are not at work."""
        with ExitStack() as taken:
            while self._turns.acquire(blocking=False):
                taken.callback(self._turns.release)
                child = self._free.pop()
                taken.callback(self._free.append, child)
                child.end()

    def _is_idle(self) -> bool:
        return time.monotonic() - self._needed_at > _IDLE_SECONDS


class _CannotStart(Exception):
    pass


class _Child:
    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def study(self, groups: list[Group]) -> list[Findings]:
        # Twice, so that a child which was killed from outside is not held against a trace.
        for _ in range(2):
            connection = self._start()
            with suppress(EOFError, OSError):
                connection.send(groups)
                if connection.poll(_PATIENCE_SECONDS):
                    findings: list[Findings] = connection.recv()
                    return findings
            self.end()
            if len(groups) > 1:
                return [self.study([group])[0] for group in groups]
        return [Findings.unread(groups[0], "the converter died or hung on it; it may be too large")]

    def end(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            connection.close()
            process.kill()
            process.wait()

    def _start(self) -> Connection:
        try:
            if not self._running:
                ours, theirs = socket.socketpair()
                with ours, theirs:
                    # -P keeps the working directory off the import path.
                    process = subprocess.Popen([sys.executable, "-P", "-c", _PROGRAM], stdin=theirs.fileno())
                    self._running = process, Connection(ours.detach())
                self._running[1].recv()
        except (EOFError, OSError) as error:
            self.end()
            raise _CannotStart(repr(error)) from None
        return self._running[1]


def work() -> None:
    """A child's whole life. It ends when its parent does, however that ends."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # They reach the whole process group; the parent decides.
    os.nice(10)  # Verdicts and readers come first; senders wait for us in any case.
    gc.freeze()
    gc.set_threshold(20_000)
    with Connection(0) as parent, suppress(EOFError, OSError):
        parent.send("ready")
        while True:
            parent.send(study(parent.recv()))
