"""Studies a trace as soon as its root has arrived, so that only a commit is left when it has settled.

This only saves time. A trace stays pending in the database, and one that grows meanwhile, finds no
room here or outlives this process is read from there.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from failtrace.core.errors import TryLater
from failtrace_collector.settling.assembler import load_groups
from failtrace_collector.settling.study_pool import StudyPool
from failtrace_collector.settling.summarise import Findings, Group
from failtrace_collector.store import pending
from failtrace_collector.store.engine import Engine
from failtrace_collector.store.spans import Ending

_log = logging.getLogger("failtrace.collector")

_MIB = 2**20
_SHARE_BYTES = 2 * _MIB
_CROWDED_BYTES = 8 * _MIB
"""With this much unread, senders wait. So they go at the speed of assembly, and no backlog grows."""
_MOST_UNREAD_BYTES = 32 * _MIB
_MOST_HELD_BYTES = 96 * _MIB
_CLAIM_SECONDS = 5.0


@dataclass(slots=True, eq=False)
class _Entry:
    trace_id: str
    size: int
    due: float
    findings: Findings | None = None

    @property
    def weight(self) -> int:
        """About what its findings take in memory."""
        return 3000 + self.size // 16


class Lookahead:
    def __init__(self, engine: Engine, pool: StudyPool, settle_seconds: float) -> None:
        self._engine, self._pool, self._settle_seconds = engine, pool, settle_seconds
        self._entries: dict[str, _Entry] = {}
        """In order of arrival."""
        self._unread: deque[tuple[_Entry, Ending]] = deque()
        self._unread_bytes = self._held_bytes = 0
        self._stopping = False
        self._changed = threading.Condition()
        self._threads = [
            threading.Thread(target=self._work, name="failtrace-lookahead", daemon=True)
            for _ in range(pool.count)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        for thread in self._threads:
            if thread.is_alive():
                thread.join()

    def offer(self, endings: Iterable[Ending], patience: float) -> None:
        """Returns when there is room for more, or the patience is spent."""
        with self._changed:
            due = time.monotonic() + self._settle_seconds
            for ending in endings:
                self._forget(ending.trace_id)
                if self._unread_bytes < _MOST_UNREAD_BYTES and self._held_bytes < _MOST_HELD_BYTES:
                    entry = self._entries[ending.trace_id] = _Entry(ending.trace_id, ending.size, due)
                    self._unread.append((entry, ending))
                    self._unread_bytes += entry.size
                    self._held_bytes += entry.weight
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._unread_bytes < _CROWDED_BYTES or self._stopping, patience)

    def take_due(self, limit: int) -> list[Findings]:
        now = time.monotonic()
        found: list[Findings] = []
        with self._changed:
            for entry in self._entries.values():
                if entry.due > now or len(found) == limit:
                    break
                if entry.findings:
                    found.append(entry.findings)
            for findings in found:
                self._forget(findings.traces[0].trace_id)
        return found

    def without_own(self, trace_ids: Collection[str]) -> list[str]:
        with self._changed:
            return [trace_id for trace_id in trace_ids if trace_id not in self._entries]

    def _forget(self, trace_id: str) -> None:
        if entry := self._entries.pop(trace_id, None):
            self._held_bytes -= entry.weight

    def _work(self) -> None:
        while share := self._next_share():
            found = {}
            try:
                found = {one.traces[0].trace_id: one for one in self._study([ending for _, ending in share])}
            except Exception as error:
                _log.debug("left to the settler: %s", error, exc_info=not isinstance(error, TryLater))
            with self._changed:
                for entry, _ in share:
                    entry.findings = found.get(entry.trace_id)
                    if not entry.findings and self._entries.get(entry.trace_id) is entry:
                        self._forget(entry.trace_id)

    def _next_share(self) -> list[tuple[_Entry, Ending]]:
        """Empty at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._unread or self._stopping)
            share, size = [], 0
            while self._unread and size < _SHARE_BYTES and not self._stopping:
                share.append(self._unread.popleft())
                size += share[-1][0].size
            self._unread_bytes -= size
            self._changed.notify_all()
            return share

    def _study(self, endings: list[Ending]) -> list[Findings]:
        if self._engine.shared:  # Other collectors would read them again.
            chunks, seconds = {one.trace_id: one.chunks for one in endings}, self._settle_seconds
            self._engine.write(
                lambda session: pending.postpone(session, chunks, session.now() + seconds + _CLAIM_SECONDS)
            )
        groups = [Group({one.trace_id: [one.only_chunk]}, {}) for one in endings if one.only_chunk]
        if stored := [frozenset([one.trace_id]) for one in endings if not one.only_chunk]:
            groups += self._engine.read(lambda session: load_groups(session, stored))
        return self._pool.study_share(groups)
