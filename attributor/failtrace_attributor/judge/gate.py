"""Keeps callers away from a judge that cannot answer, so that an outage costs a few calls in all."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from failtrace.core.errors import TryLater

FIRST_PAUSE = 2.0
LONGEST_PAUSE = 60.0
# Refusals come back fast. A first call that takes longer is being answered, and the others may follow.
HEAD_START = 1.0


class Gate:
    """A circuit breaker. At the start and after each pause, one caller goes ahead of the rest."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._healthy = False
        self._scout_until = 0.0
        self._paused_until = 0.0
        self._next_pause = FIRST_PAUSE
        self._reason = ""

    @contextmanager
    def passage(self) -> Iterator[None]:
        scouting = self._enter()
        try:
            yield
            with self._changed:
                self._healthy, self._next_pause = True, FIRST_PAUSE
        finally:
            with self._changed:
                if scouting:
                    self._scout_until = 0.0
                self._changed.notify_all()

    def pause(self, reason: str, at_least: float = 0.0) -> TryLater:
        """Close the gate, for longer each time in a row, and return the error for this caller."""
        with self._changed:
            now = time.monotonic()
            # Calls that were in flight together fail together, and count as one failure.
            if now >= self._paused_until:
                self._paused_until = now + max(self._next_pause, at_least)
                self._next_pause = min(self._next_pause * 2, LONGEST_PAUSE)
            self._healthy, self._reason = False, reason
            return TryLater(reason, self._paused_until - now)

    def _enter(self) -> bool:
        """Wait for the scout, or return True to be it."""
        with self._changed:
            while True:
                now = time.monotonic()
                if now < self._paused_until:
                    raise TryLater(self._reason, self._paused_until - now)
                if self._healthy or 0 < self._scout_until <= now:
                    return False
                if not self._scout_until:
                    self._scout_until = now + HEAD_START
                    return True
                self._changed.wait(self._scout_until - now)
