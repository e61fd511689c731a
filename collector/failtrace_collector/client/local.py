"""Reaches a DuckDB file: through the `serve` that holds it, or else by opening it briefly."""

import atexit
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from failtrace.core.errors import FailtraceError
from failtrace.core.span import Batch
from failtrace.core.store import Store
from failtrace_collector.client.owner import Owner, open_or_find_owner, owner_of
from failtrace_collector.client.remote import Remote
from failtrace_collector.client.store_client import StoreClient, T
from failtrace_collector.http_client import Unreachable
from failtrace_collector.server.calls import store_calls
from failtrace_collector.server.errors import Refused

_IDLE_SECONDS = 0.15
"""Opening costs far more than a call, so the file stays open between calls that follow closely."""
_TURN_SECONDS = 2.0
_YIELD_SECONDS = 0.12
"""Longer than a waiting process sleeps, so that one of them gets the file between two turns."""
_UNREACHABLE_SECONDS = 20


class LocalFile:
    _all: ClassVar[dict[Path, "LocalFile"]] = {}

    @classmethod
    def at(cls, path: Path) -> "LocalFile":
        """One for each file, because DuckDB's lock keeps out other processes, but not other threads."""
        return cls._all.setdefault(path, cls(path))

    def __init__(self, path: Path) -> None:
        self._path = path
        self._changed = threading.Condition()
        self._database: Store | None = None
        self._opened_at = self._used_at = 0.0

    def call(self, name: str, result: Any, arguments: dict[str, Any]) -> Any:
        return self._use(lambda store: store_calls(store)[name](**arguments))

    def add(self, batch: Batch) -> int:
        return self._use(lambda store: store.add(batch))

    def add_otlp(self, traces: bytes, logs: bytes) -> None:
        self._use(lambda store: store.add_otlp(traces, logs))

    def backup(self, target: Path) -> None:
        self._use(lambda store: store.backup(target))

    def _use(self, work: Callable[[Store], T]) -> T:
        deadline = None
        while True:
            with self._changed:
                holder = self._open()
                if not isinstance(holder, Owner):
                    try:
                        return work(holder)
                    finally:
                        self._used_at = time.monotonic()
            try:
                return work(StoreClient(Remote(holder.url, holder.key, holder.certificate)))
            except Refused:
                if owner_of(self._path) == holder:  # Otherwise its successor has refused the old key.
                    raise
            except Unreachable:
                deadline = deadline or time.monotonic() + _UNREACHABLE_SECONDS
                if time.monotonic() > deadline and owner_of(self._path) == holder:
                    raise FailtraceError(
                        f"{self._path} is owned by `failtrace serve` (process {holder.pid}), which does not "
                        f"answer at {holder.url}; restart it, or give its address with --db"
                    ) from None
                time.sleep(0.05)

    def close(self) -> None:
        """Let go of the file. A later call opens it again."""
        with self._changed:
            database, self._database = self._database, None
            if database is not None:
                atexit.unregister(self.close)
                self._changed.notify_all()
                database.close()

    def _open(self) -> Store | Owner:
        if self._database is not None and time.monotonic() - self._opened_at > _TURN_SECONDS:
            self.close()
            time.sleep(_YIELD_SECONDS)
        if self._database is not None:
            return self._database
        holder = open_or_find_owner(self._path)
        if not isinstance(holder, Owner):
            self._database, self._opened_at = holder, time.monotonic()
            atexit.register(self.close)
            threading.Thread(target=self._close_when_idle, args=(holder,), daemon=True).start()
        return holder

    def _close_when_idle(self, database: Store) -> None:
        with self._changed:
            while self._database is database:
                if (left := self._used_at + _IDLE_SECONDS - time.monotonic()) > 0:
                    self._changed.wait(left)
                else:
                    self.close()
