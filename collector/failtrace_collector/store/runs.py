"""A row for each run: enough to list, filter and report without reading a span.

Steps are not stored. They are assembled from the spans again when someone asks for them.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from hashlib import sha256
from operator import attrgetter
from typing import Any, Self

from failtrace.core.label import LABEL_METHOD
from failtrace.core.records import from_json
from failtrace.core.run import Outcome, Run
from failtrace.core.store import RunQuery, RunSummary
from failtrace.core.verdict import BlameOrigin
from failtrace_collector.store import handoffs
from failtrace_collector.store.engine import Row, Session, bounded, storable
from failtrace_collector.store.outline import write_outline

_TEXT_LIMIT = 1000
_MOST_SEARCH_WORDS = 32
_CLOCK_SKEW_NS = 86_400 * 10**9


@dataclass(slots=True)
class RunRow:
    trace_id: str
    trace_ids: str
    """Separated by spaces."""
    at_ns: int
    """The sort key: the start time, or the arrival time if the start is missing or implausible."""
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
    """A hash of everything that a verdict depends on."""
    outline: bytes
    handoffs: str
    root_span_id: str | None
    conversation: str | None = None
    metadata: str | None = None
    """A JSON object with each entry on a line of its own, so that SQL can look for one."""
    tags: str | None = None
    """With a comma before and after each."""
    expected: str | None = None
    """A digest of the expected answer. None if there is none, and in rows of format 1."""
    risk: float | None = None
    """Cleared whenever the run is assembled again."""

    handled: str | None = None
    """The digest for which a job was last queued or a verdict saved."""
    queued: bool = False
    labelled: bool = False

    revision: int = 0
    """Rises whenever the blame on the run's spans may have changed."""

    # The verdict that stands.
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
    certainty: str | None = None
    origin_run: str | None = None
    """The earlier turn in which the mistake began."""
    origin: str | None = None
    """A `BlameOrigin` as JSON."""

    @classmethod
    def of(cls, run: Run, arrived_at: float) -> Self:
        trace_ids, task = " ".join(run.trace_ids or (run.trace_id,)), short(run.task)
        metadata = {short(key): short(value) for key, value in run.metadata.items()}
        names = (run.name, run.service, run.version, run.conversation or "", *run.agents)
        words = (trace_ids, task, *map(short, names), *(f"{key}={value}" for key, value in metadata.items()))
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
            words=storable("\n".join(words)).lower(),
            digest=digest_of(run),
            outline=write_outline(run),
            root_span_id=run.root_span_id,
            handoffs=handoffs.made_in(run),
            conversation=short(run.conversation) if run.conversation else None,
            metadata=json.dumps(metadata, indent=0) if metadata else None,
            tags=_between_commas(metadata["tags"]) if "tags" in metadata else None,
            expected=sha256(run.expected.encode(errors="replace")).hexdigest()[:16] if run.expected else None,
        )

    @property
    def members(self) -> list[str]:
        return self.trace_ids.split()

    @property
    def blame_origin(self) -> BlameOrigin | None:
        return from_json(BlameOrigin, json.loads(self.origin)) if self.origin else None


COLUMNS = tuple(field.name for field in fields(RunRow))
STATE = COLUMNS[COLUMNS.index("handled") :]
"""The columns that do not come from the spans."""
_WITHOUT_LARGE_COLUMNS = ", ".join(
    "''" if name in ("words", "outline", "handoffs") else name for name in COLUMNS
)


def short(text: str) -> str:
    return storable(text[:_TEXT_LIMIT])


def plausible_start(start_ns: int | None, arrived_at: float) -> int:
    arrived_ns = int(arrived_at * 1e9)
    return start_ns if start_ns and 0 < start_ns < arrived_ns + _CLOCK_SKEW_NS else arrived_ns


def digest_of(run: Run) -> str:
    """It does not change with a late span that is not a step, such as an HTTP call."""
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


def with_origin_in(session: Session, run_ids: Collection[str]) -> list[RunRow]:
    query = f"SELECT {_WITHOUT_LARGE_COLUMNS} FROM runs WHERE origin_run = ANY(?) ORDER BY at_ns, trace_id"
    return [RunRow(*row) for row in session.execute(query, list(run_ids))] if run_ids else []


def save_risks(session: Session, risks: Mapping[str, float]) -> None:
    if risks:
        pairs = ", ".join(["(?, CAST(? AS FLOAT8))"] * len(risks))
        session.execute(
            f"UPDATE runs SET risk = given.risk FROM (VALUES {pairs}) AS given (trace_id, risk) "
            "WHERE runs.trace_id = given.trace_id AND outcome = 'unknown'",
            *(value for run_id, risk in risks.items() for value in (storable(run_id), risk)),
        )


def clear_risks(session: Session, service: str) -> None:
    session.execute("UPDATE runs SET risk = NULL WHERE service = ? AND risk IS NOT NULL", short(service))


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
        "conversation = ?": query.conversation,
        "(outcome = 'unknown' AND risk IS NULL AND coalesce(handled, '') = digest) = ?": query.needs_risk,
    }
    given = [
        (test, short(value) if isinstance(value, str) else value)
        for test, value in tests.items()
        if value is not None
    ]
    for word in short(query.text or "").lower().split()[:_MOST_SEARCH_WORDS]:
        given.append(("(strpos(words, ?) > 0 OR strpos(lower(why), ?) > 0)", word))
    for key, value in query.metadata.items():
        if key == "tags":
            given += [("strpos(tags, ?) > 0", _between_commas(tag)) for tag in short(value).split(",")]
        else:
            given.append(
                ("strpos(metadata, ?) > 0", f"\n{json.dumps(short(key))}: {json.dumps(short(value))}")
            )
    parameters = [value for test, value in given for _ in range(test.count("?"))]
    return " AND ".join(test for test, _ in given) or "TRUE", parameters


def newest(session: Session, query: RunQuery, columns: str) -> list[Row]:
    condition, parameters = where(query)
    limit = "" if query.limit is None else f"LIMIT {min(bounded(query.limit), 2**31)}"
    by_risk = "risk DESC NULLS LAST, " if query.by_risk else ""
    return session.execute(
        f"SELECT {columns} FROM runs WHERE {condition} ORDER BY {by_risk}at_ns DESC, trace_id "
        f"{limit} OFFSET {min(bounded(query.offset), 2**31)}",
        *parameters,
    )


def summaries(session: Session, query: RunQuery) -> list[RunSummary]:
    return [summary(RunRow(*row)) for row in newest(session, query, _WITHOUT_LARGE_COLUMNS)]


def summary(row: RunRow) -> RunSummary:
    # No verdict that is still to come would replace a label or a proof.
    is_pending = row.queued and not (row.verified or row.method == LABEL_METHOD)
    return RunSummary(
        trace_id=row.trace_id,
        trace_ids=tuple(row.members),
        outcome=Outcome(row.outcome),
        spans=row.spans,
        steps=row.steps,
        agents=tuple(json.loads(row.agents)),
        who=row.who,
        when=row.step,
        why=row.why,
        category=row.category,
        confidence=row.confidence,
        verified=row.verified,
        status="pending" if is_pending else row.status,
        name=row.name,
        service=row.service,
        version=row.version,
        task=row.task,
        start_ns=row.start_ns,
        end_ns=row.end_ns,
        tokens=row.tokens,
        replay_of=row.replay_of,
        labelled=row.labelled,
        certainty=row.certainty,
        conversation=row.conversation,
        metadata=json.loads(row.metadata or "{}"),
        risk=row.risk,
        method=row.method,
        origin=row.blame_origin,
    )


def _between_commas(tags: str) -> str:
    return f",{','.join(tag.strip() for tag in tags.split(','))},"
