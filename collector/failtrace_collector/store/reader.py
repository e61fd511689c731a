"""Finds a run by id, prefix or `last`, and assembles it first if it has not settled yet."""

import re
import threading
from collections import OrderedDict

from failtrace.core.errors import FailtraceError, NotFound, TryLater
from failtrace.core.run import Outcome, Run
from failtrace.core.store import RunQuery
from failtrace.core.text import one_line
from failtrace_collector.store import pending, runs, spans, traces
from failtrace_collector.store.engine import Engine, Session
from failtrace_collector.store.runs import RunRow
from failtrace_collector.store.settlement import Assembler

_ID_OR_PREFIX = re.compile("[0-9a-f]{1,32}")
_CACHED_BYTES = 32 * 2**20
_LATEST_TRACES = 32


class Reader:
    def __init__(self, engine: Engine, assembler: Assembler) -> None:
        self.has_own_settler = False
        self._engine = engine
        self._assembler = assembler
        self._cache = _RunCache()

    def catch_up(self) -> None:
        """Settle what a collector that is no longer running has left pending."""
        if not self._has_settler():
            self._assembler.settle(self._engine.read(pending.everything))

    def resolve(self, reference: str) -> str:
        wanted = reference.strip().lower()
        if wanted == "last":
            self.catch_up()
            self._preview_latest()
            query = RunQuery(replays=False, limit=1)
            if not (rows := self._engine.read(lambda session: runs.newest(session, query, "trace_id"))):
                raise NotFound(
                    "no runs are stored yet; try `failtrace demo` or `failtrace run -- python app.py`"
                )
            return str(rows[0][0])
        if not _ID_OR_PREFIX.fullmatch(wanted):
            raise _unknown(reference)
        if len(wanted) < 32:
            if not (match := self._engine.read(lambda session: traces.by_prefix(session, wanted))):
                raise _unknown(reference)
            wanted = match
        row = self.find(wanted)
        return row.trace_id if row else wanted

    def find(self, trace_id: str) -> RunRow | None:
        """The run's row, up to date with every stored span. None for a trace that holds no run."""
        if not _ID_OR_PREFIX.fullmatch(trace_id):
            raise _unknown(trace_id)

        def look(session: Session) -> tuple[RunRow | None, dict[str, int]]:
            row = runs.of_trace(session, trace_id)
            waiting = pending.among(session, row.members if row else [trace_id])
            if not row and not waiting and not spans.sizes(session, [trace_id]):
                raise _unknown(trace_id)
            return row, waiting

        row, waiting = self._engine.snapshot(look)
        if not waiting:
            return row
        if self._has_settler():
            self._assembler.preview(waiting)
        else:
            self.catch_up()
        return self._engine.read(lambda session: runs.of_trace(session, trace_id))

    def row(self, trace_id: str) -> RunRow:
        if row := self.find(trace_id):
            return row
        if self._error_of(trace_id):
            self._assembler.settle([trace_id])  # This release may be able to read it.
            if row := self.find(trace_id):
                return row
            if error := self._error_of(trace_id):
                raise _set_aside(trace_id, error)
        raise NotFound(f"trace {trace_id} holds no agent steps; `failtrace doctor {trace_id[:8]}` says why")

    def run(self, trace_id: str) -> Run:
        row = self.row(trace_id)
        run = self._read(row.trace_id, row.trace_ids, row.digest, row.spans)
        if run is None or runs.digest_of(run) != row.digest:
            # Spans arrived just now, or an earlier release assembled the row.
            self._assembler.preview(row.members)
            row = self.row(trace_id)
            run = self._read(row.trace_id, row.trace_ids, row.digest, row.spans)
        if run is None:
            raise _unknown(trace_id)
        return run

    def similar(self, service: str, name: str, limit: int) -> list[Run]:
        found: list[Run] = []
        for outcome in (Outcome.PASSED, Outcome.UNKNOWN):
            query = RunQuery(outcome, service, name, replays=False, limit=limit - len(found))
            found += self._newest(query)
        return found

    def remember(self, run: Run) -> None:
        """Spare the next reader the work of assembling it."""
        self._cache.put((run.trace_id, runs.digest_of(run), run.span_count), run)

    def _preview_latest(self) -> None:
        """Without this, `last` would name the run before the one that has only just ended."""
        latest = self._engine.read(lambda session: pending.latest(session, _LATEST_TRACES))
        self._assembler.preview(latest, only_complete=True)

    def _newest(self, query: RunQuery) -> list[Run]:
        rows = self._engine.read(
            lambda session: runs.newest(session, query, "trace_id, trace_ids, digest, spans")
        )
        found = []
        for row in rows:
            try:
                found.append(self._read(*row))
            except _SetAside:
                continue
        return [run for run in found if run]

    def _read(self, run_id: str, trace_ids: str, digest: str, span_count: int) -> Run | None:
        key = (run_id, digest, span_count)
        if run := self._cache.get(key):
            return run
        try:
            assembled = self._assembler.runs_of(frozenset(trace_ids.split()))
        except TryLater:
            raise
        except Exception as error:
            raise _set_aside(run_id, f"{type(error).__name__}: {error}") from None
        if run := next((run for run in assembled if run.trace_id == run_id), None):
            self.remember(run)
        return run

    def _error_of(self, trace_id: str) -> str | None:
        state = self._engine.read(lambda session: traces.states(session, [trace_id])).get(trace_id)
        return state.error if state else None

    def _has_settler(self) -> bool:
        return self.has_own_settler or (self._engine.shared and self._engine.read(pending.has_settler))


class _RunCache:
    """The daemon asks for the same few similar runs again and again."""

    def __init__(self) -> None:
        self._runs: OrderedDict[object, tuple[Run, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: object) -> Run | None:
        with self._lock:
            if key not in self._runs:
                return None
            self._runs.move_to_end(key)
            return self._runs[key][0]

    def put(self, key: object, run: Run) -> None:
        size = 2000 + len(run.task) + sum(500 + len(step.content) for step in run.steps)
        with self._lock:
            self._bytes += size - self._runs.pop(key, (run, 0))[1]
            self._runs[key] = run, size
            while self._bytes > _CACHED_BYTES:
                self._bytes -= self._runs.popitem(last=False)[1][1]


class _SetAside(FailtraceError):
    pass


def _set_aside(trace_id: str, error: str) -> FailtraceError:
    return _SetAside(
        f"trace {trace_id} could not be converted ({one_line(error)}); its spans are kept, "
        "and `failtrace export --format otlp` prints them"
    )


def _unknown(reference: str) -> NotFound:
    return NotFound(f"no stored run goes by {one_line(reference, 80)!r}; `failtrace list` shows them")
