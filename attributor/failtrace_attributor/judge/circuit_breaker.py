"""Stops calls to a judge that is down, so that an outage costs a few calls and not one for each run."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from failtrace.core.errors import TryLater

FIRST_PAUSE = 2.0
LONGEST_PAUSE = 60.0
# Refusals come back fast. A first call that takes longer is being answered, and the others may follow.
HEAD_START = 1.0


class CircuitBreaker:
    """At the start and after each pause, one call probes the judge while the others wait."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._healthy = False
        self._probe_until = 0.0
        self._paused_until = 0.0
        self._next_pause = FIRST_PAUSE
        self._reason = ""

    @contextmanager
    def guard(self) -> Iterator[None]:
        probing = self._enter()
        try:
            yield
            with self._changed:
                self._healthy, self._next_pause = True, FIRST_PAUSE
        finally:
            with self._changed:
                if probing:
                    self._probe_until = 0.0
                self._changed.notify_all()

    def pause(self, reason: str, at_least: float = 0.0) -> TryLater:
        """Refuse calls for a while, twice as long after each failure, and return the error to raise."""
        with self._changed:
            now = time.monotonic()
            # Calls that were in flight together fail together, and count as one failure.
            if now >= self._paused_until:
                self._paused_until = now + max(self._next_pause, at_least)
                self._next_pause = min(self._next_pause * 2, LONGEST_PAUSE)
            self._healthy, self._reason = False, reason
            return TryLater(reason, self._paused_until - now)

    def _enter(self) -> bool:
        """Wait for the probing call to end, or return True if this call is the probe."""
        with self._changed:
            while True:
                now = time.monotonic()
                if now < self._paused_until:
                    raise TryLater(self._reason, self._paused_until - now)
                if self._healthy or 0 < self._probe_until <= now:
                    return False
                if not self._probe_until:
                    self._probe_until = now + HEAD_START
                    return True
                self._changed.wait(self._probe_until - now)
