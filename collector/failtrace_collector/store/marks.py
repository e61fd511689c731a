"""What people and judges have said of a run's outcome. A mark stays with the trace that it was made on."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from failtrace.core.run import Mark, Outcome
from failtrace_collector.store import documents
from failtrace_collector.store.engine import Session


@dataclass(frozen=True, slots=True)
class DatedMark:
    created_at: float
    mark: Mark


def load(session: Session, trace_ids: Collection[str]) -> dict[str, DatedMark]:
    rows = session.execute(
        "SELECT trace_id, created_at, document FROM marks WHERE trace_id = ANY(?)", list(trace_ids)
    )
    return {trace_id: DatedMark(at, documents.parse(Mark, document)) for trace_id, at, document in rows}


def add(session: Session, run_id: str, mark: Mark) -> None:
    if earlier := load(session, [run_id]).get(run_id):
        mark = _after(earlier.mark, mark)
    row = (run_id, session.now(), documents.dump(mark))
    session.upsert("marks", ("trace_id", "created_at", "document"), [row])


def in_force(marks: Mapping[str, DatedMark], trace_ids: Iterable[str]) -> Mark | None:
    result = None
    for dated in sorted((marks[key] for key in trace_ids if key in marks), key=lambda item: item.created_at):
        result = _after(result, dated.mark) if result else dated.mark
    return result


def _after(earlier: Mark, later: Mark) -> Mark:
    """A judge never overrules a person, and an expected answer holds until another is given."""
    if later.by_judge and not earlier.by_judge and earlier.outcome is not Outcome.UNKNOWN:
        return earlier
    return later if later.expected is not None else replace(later, expected=earlier.expected)
