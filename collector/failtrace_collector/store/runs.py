"""A row for each run: enough to list, filter and report without reading a span.

Steps are not stored. They are assembled from the spans again when someone asks for them.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from hashlib import sha256
from operator import attrgetter
from typing import Any, Self

from failtrace.core.run import Outcome, Run
from failtrace.core.store import RunQuery, RunSummary
from failtrace_collector.store import handoffs
from failtrace_collector.store.engine import Row, Session, bounded, storable
from failtrace_collector.store.outline import write_outline

_TEXT_LIMIT = 1000
_CLOCK_SKEW_NS = 86_400 * 10**9


@dataclass(slots=True)
class RunRow:
    trace_id: str
    trace_ids: str
    """Separated by spaces."""
    at_ns: int
    """What "newest" goes by: the start, or the arrival if the start is missing or absurd."""
    outcome: str
    symptom: str | None
    name: str
    service: str
    version: str
    task: str
    agents: str
    """A JSON array."""
    spans: int
    steps: int
    start_ns: int | None
    end_ns: int | None
    tokens: int
    replay_of: str | None
    words: str
    """In lower case, for text search."""
    digest: str
    """Of all that a verdict rests on."""
    outline: bytes
    handoffs: str
    root_span_id: str | None

    handled: str | None = None
    """The digest for which a job was last queued or a verdict saved."""
    queued: bool = False
    labelled: bool = False

    # The current verdict.
    revision: int = 0
    status: str | None = None
    who: str | None = None
    step: int | None = None
    why: str | None = None
    span_id: str | None = None
    category: str | None = None
    confidence: float | None = None
    method: str | None = None
    verified: bool = False
    tool: str | None = None
    handoff: str | None = None
    pattern: str | None = None
    """Only a blamed failure that is no replay has one."""

    @classmethod
    def of(cls, run: Run, arrived_at: float) -> Self:
        trace_ids, task = " ".join(run.trace_ids or (run.trace_id,)), short(run.task)
        return cls(
            trace_id=run.trace_id,
            trace_ids=trace_ids,
            at_ns=plausible_start(run.start_ns, arrived_at),
            outcome=run.outcome.value,
            symptom=run.symptom.kind.value if run.symptom else None,
            name=short(run.name),
            service=short(run.service),
            version=short(run.version),
            task=task,
            agents=json.dumps(run.agents),
            spans=run.span_count,
            steps=len(run.steps),
            start_ns=run.start_ns and bounded(run.start_ns),
            end_ns=run.end_ns and bounded(run.end_ns),
            tokens=bounded(run.tokens),
            replay_of=run.replay_of and short(run.replay_of),
            words=storable("\n".join((trace_ids, short(run.name), task, *map(short, run.agents)))).lower(),
            digest=digest_of(run),
            outline=write_outline(run),
            root_span_id=run.root_span_id,
            handoffs=handoffs.made_in(run),
        )

    @property
    def members(self) -> list[str]:
        return self.trace_ids.split()


COLUMNS = tuple(field.name for field in fields(RunRow))
STATE = COLUMNS[COLUMNS.index("handled") :]
"""The columns that do not come from the spans."""
_SUMMARY = (
    *("trace_id", "trace_ids", "outcome", "spans", "steps", "agents", "queued", "status"),
    *("who", "step", "why", "category", "confidence", "verified"),
    *("name", "service", "version", "task", "start_ns", "end_ns", "tokens", "replay_of", "labelled"),
)


def short(text: str) -> str:
    return storable(text[:_TEXT_LIMIT])


def plausible_start(start_ns: int | None, arrived_at: float) -> int:
    arrived_ns = int(arrived_at * 1e9)
    return start_ns if start_ns and 0 < start_ns < arrived_ns + _CLOCK_SKEW_NS else arrived_ns


def digest_of(run: Run) -> str:
    """A late span that is no step, such as an HTTP call, leaves it as it was."""
    parts = [run.trace_id, run.task, str(run.answer), str(run.expected), run.outcome.value]
    parts += [repr(run.symptom), *(gap.kind.value for gap in run.gaps)]
    for step in run.steps:
        parts += (f"{step.index} {step.agent} {step.span_id} {step.depends_on} {step.error}", step.content)
    return sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


def get(session: Session, run_ids: Collection[str], *, lock: bool = False) -> dict[str, RunRow]:
    if not run_ids:
        return {}
    rows = session.execute(
        f"SELECT {', '.join(COLUMNS)} FROM runs WHERE trace_id = ANY(?) {session.for_update if lock else ''}",
        list(run_ids),
    )
    return {row[0]: RunRow(*row) for row in rows}


def of_trace(session: Session, trace_id: str, *, lock: bool = False) -> RunRow | None:
    if row := get(session, [trace_id], lock=lock).get(trace_id):
        return row
    for (run_id,) in session.execute("SELECT run_id FROM traces WHERE trace_id = ?", trace_id):
        if run_id:
            return get(session, [run_id], lock=lock).get(run_id)
    return None


def put(session: Session, rows: Sequence[RunRow], existing: Collection[str]) -> None:
    values = attrgetter(*COLUMNS)
    session.insert("runs", COLUMNS, [values(row) for row in rows if row.trace_id not in existing])
    session.upsert("runs", COLUMNS, [values(row) for row in rows if row.trace_id in existing])


def update(session: Session, row: RunRow, columns: Sequence[str] = STATE) -> None:
    session.execute(
        f"UPDATE runs SET {', '.join(f'{column} = ?' for column in columns)} WHERE trace_id = ?",
        *(getattr(row, column) for column in columns),
        row.trace_id,
    )


def where(query: RunQuery) -> tuple[str, list[Any]]:
    """The query's condition on `runs`, and its parameters."""
    text = query.text and storable(query.text).lower()
    tests: dict[str, Any] = {
        "outcome = ?": query.outcome and query.outcome.value,
        "service = ?": query.service,
        "name = ?": query.name,
        "version = ?": query.version,
        "who = ?": query.who,
        "category = ?": query.category,
        "pattern = ?": query.pattern,
        "replay_of = ?": query.replay_of,
        "at_ns >= ?": query.since_ns and bounded(query.since_ns),
        "at_ns <= ?": query.until_ns and bounded(query.until_ns),
        "labelled = ?": query.labelled,
        "(replay_of IS NOT NULL) = ?": query.replays,
        "(strpos(words, ?) > 0 OR strpos(lower(why), ?) > 0)": text or None,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    parameters = [
        short(value) if isinstance(value, str) else value
        for test, value in given.items()
        for _ in range(test.count("?"))
    ]
    return " AND ".join(given) or "TRUE", parameters


def newest(session: Session, query: RunQuery, columns: str) -> list[Row]:
    condition, parameters = where(query)
    limit = "" if query.limit is None else f"LIMIT {min(bounded(query.limit), 2**31)}"
    return session.execute(
        f"SELECT {columns} FROM runs WHERE {condition} ORDER BY at_ns DESC, trace_id "
        f"{limit} OFFSET {min(bounded(query.offset), 2**31)}",
        *parameters,
    )


def summaries(session: Session, query: RunQuery) -> list[RunSummary]:
    return [_summary(row) for row in newest(session, query, ", ".join(_SUMMARY))]


def summary(row: RunRow) -> RunSummary:
    return _summary(attrgetter(*_SUMMARY)(row))


def _summary(values: Row) -> RunSummary:
    trace_id, trace_ids, outcome, spans, steps, agents, queued, status, *rest = values
    run = (trace_id, tuple(trace_ids.split()), Outcome(outcome), spans, steps, tuple(json.loads(agents)))
    fields: Row = (*run, *rest[:6], "pending" if queued else status, *rest[6:])
    return RunSummary(*fields)
