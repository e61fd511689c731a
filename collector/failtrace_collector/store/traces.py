"""A row for each trace that has been read: its run, when it settled, and what it can be found by."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from failtrace.core.errors import BadInput
from failtrace_collector.store.engine import Row, Session
from failtrace_collector.store.summaries import GroupSummary
from failtrace_collector.store.terms import FILTER_COLUMNS

_COLUMNS = (
    *("trace_id", "run_id", "chunks", "spans", "size", "arrived_at", "settled_at", "error"),
    *("start_ns", "duration_ns", "terms", *FILTER_COLUMNS),
)


class TraceState(NamedTuple):
    run_id: str | None
    chunks: int
    settled_at: float | None
    error: str | None


def states(session: Session, trace_ids: Collection[str]) -> dict[str, TraceState]:
    rows = session.execute(
        "SELECT trace_id, run_id, chunks, settled_at, error FROM traces WHERE trace_id = ANY(?)",
        list(trace_ids),
    )
    return {trace_id: TraceState(*state) for trace_id, *state in rows}


def put(
    session: Session,
    groups: Iterable[GroupSummary],
    before: Mapping[str, TraceState],
    settled: Collection[str],
) -> None:
    now = session.now()
    rows: list[Row] = []
    for group in groups:
        run_ids = {member: run.trace_id for run in group.runs for member in run.members}
        for trace in group.traces:
            was = before.get(trace.trace_id) or TraceState(None, 0, None, None)
            rows.append(
                (
                    trace.trace_id,
                    was.run_id if group.error else run_ids.get(trace.trace_id),
                    trace.chunks,
                    trace.spans,
                    trace.size,
                    trace.arrived_at,
                    now if trace.trace_id in settled else was.settled_at,
                    group.error,
                    trace.start_ns,
                    trace.duration_ns,
                    trace.terms,
                    *trace.filter,
                )
            )
    session.insert("traces", _COLUMNS, [row for row in rows if row[0] not in before])
    session.upsert("traces", _COLUMNS, [row for row in rows if row[0] in before])


def by_prefix(session: Session, prefix: str) -> str | None:
    """The one run, or else the one trace with no run, that has an id which starts so."""
    span = (prefix, prefix + "g")
    found: dict[str, str | None] = dict(
        session.execute(
            "SELECT trace_id, run_id FROM traces WHERE trace_id >= ? AND trace_id < ? LIMIT 300", *span
        )
    )
    for (trace_id,) in session.execute(
        "SELECT DISTINCT trace_id FROM pending WHERE trace_id >= ? AND trace_id < ? LIMIT 2", *span
    ):
        found.setdefault(trace_id, None)
    matches: list[str] = sorted({run_id or trace_id for trace_id, run_id in found.items()})
    if len(matches) > 1:
        raise BadInput(f"{prefix} is ambiguous: it fits {matches[0]} and {matches[1]}; give more of the id")
    return matches[0] if matches else None


def set_aside(session: Session, limit: int) -> dict[str, str]:
    query = "SELECT trace_id, error FROM traces WHERE error IS NOT NULL ORDER BY arrived_at DESC LIMIT ?"
    return dict(session.execute(query, limit))
