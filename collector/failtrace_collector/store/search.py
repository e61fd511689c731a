"""Finding traces as Jaeger's search does. A trace can be found once it has settled."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from failtrace_collector.store import terms
from failtrace_collector.store.engine import Session, bounded
from failtrace_collector.store.runs import short

MAX_OPERATIONS = 10_000
"""Span names that hold ids would else fill the list for ever. The rest can still be searched for."""

_FALSE_MATCHES = 200
"""Allowed for in the first scan, so that a rare tag seldom needs a second."""

# Tags that are laid over the spans as they leave, and what they stand for in `runs`.
_BLAME_TAGS = {
    "failtrace.outcome": "outcome",
    "failtrace.blamed": "CASE WHEN status = 'blamed' THEN 'true' ELSE 'false' END",
    "failtrace.blame.agent": "who",
    "failtrace.blame.step": "CAST(step AS TEXT)",
    "failtrace.blame.span_id": "span_id",
    "failtrace.blame.reason": "why",
    "failtrace.blame.category": "category",
    "failtrace.blame.confidence": "CAST(confidence AS TEXT)",
    "failtrace.blame.certainty": "certainty",
    "failtrace.blame.method": "CASE WHEN status = 'blamed' THEN method END",
    "failtrace.blame.verified": "CASE WHEN status = 'blamed' THEN CAST(verified AS TEXT) END",
    "failtrace.blame.revision": "CAST(revision AS TEXT)",
}


@dataclass(frozen=True, slots=True)
class TraceQuery:
    """Each condition may be met by another span of the trace. Duration and start are the whole trace's."""

    service: str | None = None
    operation: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    min_duration_ns: int | None = None
    max_duration_ns: int | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    limit: int = 20


def add_operations(session: Session, operations: Collection[tuple[str, str]]) -> None:
    known = set(session.execute("SELECT service, name FROM operations"))
    services = {service for service, _ in known}
    new = sorted(pair for pair in operations if pair not in known)
    if len(known) >= MAX_OPERATIONS:
        new = list({service: name for service, name in new if service not in services}.items())
    session.insert("operations", ("service", "name"), new[:MAX_OPERATIONS])


def services(session: Session) -> list[str]:
    return sorted(service for (service,) in session.execute("SELECT DISTINCT service FROM operations"))


def operations(session: Session, service: str) -> list[str]:
    rows = session.execute("SELECT DISTINCT name FROM operations WHERE service = ?", short(service))
    return sorted(name for (name,) in rows)


def find(session: Session, query: TraceQuery) -> list[str]:
    wanted = [terms.tag_term(key, value) for key, value in query.tags.items() if key not in _BLAME_TAGS]
    if query.service:
        wanted.append(terms.service_term(query.service))
    if query.operation:
        wanted.append(terms.operation_term(query.operation))
    hashes, words = terms.index(dict(wanted))
    found: list[str] = []
    for candidates in _candidates(session, query, words):
        stored: dict[str, bytes] = dict(
            session.execute("SELECT trace_id, terms FROM traces WHERE trace_id = ANY(?)", candidates)
        )
        found += (key for key in candidates if terms.holds_all(stored.get(key, b""), hashes))
        if len(found) >= query.limit:
            break
    return found[: max(0, query.limit)]


def _candidates(session: Session, query: TraceQuery, words: tuple[int, ...]) -> Iterator[list[str]]:
    """Pages of the traces that pass the Bloom filter and every other test, newest first."""
    tests = ["spans > 0"]
    tests += (
        f"({column} & {word}) = {word}"
        for column, word in zip(terms.FILTER_COLUMNS, words, strict=True)
        if word
    )
    for test, value in (
        ("duration_ns >=", query.min_duration_ns),
        ("duration_ns <=", query.max_duration_ns),
        ("start_ns >=", query.start_ns),
        ("start_ns <=", query.end_ns),
    ):
        if value is not None:
            tests.append(f"{test} {bounded(value)}")
    blame: dict[str, Any] = {
        _BLAME_TAGS[key]: short(value) for key, value in query.tags.items() if key in _BLAME_TAGS
    }
    parameters = []
    if blame:
        blamed = f"FROM runs WHERE {' AND '.join(f'{one} = ?' for one in blame)}"
        # The blame is also laid over the earlier turn in which the mistake began.
        origins = f" UNION SELECT origin_run {blamed}" if blame.keys() != {"outcome"} else ""
        tests.append(f"run_id IN (SELECT trace_id {blamed}{origins})")
        parameters = [*blame.values()] * (2 if origins else 1)
    after, size = "", min(max(query.limit, 0) + _FALSE_MATCHES, 1000)
    while rows := session.execute(
        f"SELECT start_ns, trace_id FROM traces WHERE {' AND '.join(tests)} {after} "
        f"ORDER BY start_ns DESC, trace_id DESC LIMIT {size}",
        *parameters,
    ):
        yield [trace_id for _, trace_id in rows]
        if len(rows) < size:
            return
        start_ns, trace_id = rows[-1]
        after = f"AND start_ns <= {start_ns} AND (start_ns < {start_ns} OR trace_id < '{trace_id}')"
        size = 1000
