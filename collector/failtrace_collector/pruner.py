"""Applies the retention limits while a collector runs."""

import logging
import threading

from failtrace.core.errors import TryLater
from failtrace.core.store import Retention
from failtrace_collector.store.database import Database

log = logging.getLogger("failtrace.collector")

_INTERVAL_SECONDS = 60.0


class Pruner:
    def __init__(self, database: Database, retention: Retention) -> None:
        self._database, self._retention = database, retention
        self._interval = min(_INTERVAL_SECONDS, max(1.0, retention.max_age_seconds or _INTERVAL_SECONDS))
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="failtrace-pruner", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        # A long round is not waited for: it commits in portions, and ends when the database closes.
        self._stopping.set()
        self._thread.join(timeout=2)

    def _work(self) -> None:
        while not self._stopping.is_set():
            try:
                self._database.prune(self._retention)
            except Exception as error:
                if not self._stopping.is_set():
                    log.warning("retention is paused: %s", error, exc_info=not isinstance(error, TryLater))
            self._stopping.wait(self._interval)
