"""What keeps memory and threads bounded when senders are too many, too large or too slow."""

import ctypes
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from failtrace.core.errors import TryLater
from failtrace_collector.otlp.wire import TooLarge

MIB = 2**20
DEFAULT_MAX_BODY = 64 * MIB
DRAIN_SECONDS = 10
"""How long a server that is stopping waits for the requests in progress."""
BUSY = "the collector is busy; send this again in a moment"
_M_ARENA_MAX = -8

Cancel = Callable[[], object]


def tune_process() -> None:
    """Interpreter and allocator settings for a long-running collector."""
    # A request gives up the interpreter at each read and query, and by default waits 5 ms to have it back.
    sys.setswitchinterval(0.001)
    gc.freeze()
    gc.set_threshold(20_000)
    # By default glibc keeps eight pools a core, and each would hold on to the last bodies that it saw.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 2)


class BodyBudget:
    """Bounds the memory of all requests in progress. Bytes count when they arrive, not when announced."""

    def __init__(self, max_body: int = DEFAULT_MAX_BODY) -> None:
        self.max_body = max_body
        self._capacity = max(2 * max_body, 32 * MIB)
        self._reserved: dict[Reservation, int] = {}
        self._used = 0
        self._lock = threading.Lock()

    def check(self, size: int) -> None:
        if size > self.max_body:
            raise TooLarge(
                f"the body is over {self.max_body / MIB:g} MiB; send smaller batches, or raise --max-body"
            )

    @contextmanager
    def reserve(self) -> Iterator["Reservation"]:
        reservation = Reservation(self)
        try:
            yield reservation
        finally:
            with self._lock:
                self._used -= self._reserved.pop(reservation, 0)

    def grow(self, reservation: "Reservation", size: int) -> None:
        with self._lock:
            total = self._reserved.get(reservation, 0) + size
            self.check(total)
            if self._used + size > self._capacity:
                for other in self._reserved:
                    other.cancel_if_stalled()
                raise TryLater(BUSY)
            self._reserved[reservation] = total
            self._used += size


class Reservation:
    """One request's part of the budget."""

    _STALLED_SECONDS = 3

    def __init__(self, budget: BodyBudget) -> None:
        self.budget = budget
        self.cancel: Cancel | None = None
        """Set while the body arrives. When the budget is full, it disconnects a sender that has stalled."""
        self._started = time.monotonic()

    def grow(self, size: int) -> None:
        self.budget.grow(self, size)

    def cancel_if_stalled(self) -> None:
        if (cancel := self.cancel) and time.monotonic() - self._started > self._STALLED_SECONDS:
            cancel()


class ConnectionLimit:
    """Bounds the number of clients. At the limit, the one that has kept us waiting longest is dropped."""

    def __init__(self, count: int, grace_seconds: float) -> None:
        self._count = count
        self._grace_seconds = grace_seconds
        self._waiting_since: dict[Cancel, float | None] = {}
        self._changed = threading.Condition()

    def take(self, cancel: Cancel, timeout: float) -> bool:
        """False if no place came free in time. `cancel` disconnects the client, and is also its key."""
        deadline = time.monotonic() + timeout
        with self._changed:
            while len(self._waiting_since) >= self._count and not self._evict():
                if time.monotonic() >= deadline:
                    return False
                self._changed.wait(0.05)
            self._waiting_since[cancel] = time.monotonic()
            return True

    def set_waiting(self, cancel: Cancel, waiting: bool) -> None:
        with self._changed:
            if cancel in self._waiting_since:
                self._waiting_since[cancel] = time.monotonic() if waiting else None

    def leave(self, cancel: Cancel) -> None:
        with self._changed:
            self._waiting_since.pop(cancel, None)
            self._changed.notify()

    def _evict(self) -> bool:
        waiting = {cancel: since for cancel, since in self._waiting_since.items() if since is not None}
        longest = min(waiting, key=waiting.__getitem__, default=None)
        if longest is None or time.monotonic() - waiting[longest] < self._grace_seconds:
            return False
        del self._waiting_since[longest]
        longest()
        return True
