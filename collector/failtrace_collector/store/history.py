"""A run's verdicts, marks and labels as one list, and undoing what a person did."""

from collections.abc import Sequence
from dataclasses import replace

from failtrace.core.errors import BadInput
from failtrace.core.store import HistoryEntry, undoable
from failtrace_collector.store import labels, marks, pending, verdicts
from failtrace_collector.store.engine import Session
from failtrace_collector.store.runs import RunRow
from failtrace_collector.store.standing import Revision


def entries(session: Session, run: RunRow, revisions: Sequence[Revision]) -> list[HistoryEntry]:
    """Oldest first. A label and the mark that came with it are one entry."""
    labelled = labels.history(session, run)
    moments = {entry.created_at for entry in labelled}
    found = [*labelled, *(entry for entry in marks.history(session, run) if entry.created_at not in moments)]
    found += [
        HistoryEntry(one.created_at, replace(one.verdict, exchanges=())) for one in revisions if one.verdict
    ]
    return sorted(found, key=lambda entry: entry.created_at)


def next_moment(session: Session, run: RunRow) -> float:
    """Now, or just after the run's latest mark or label if another machine's clock put that in the future."""
    latest = max((entry.created_at for entry in entries(session, run, ())), default=0.0)
    return max(session.now(), latest + 0.001)


def undo(session: Session, run: RunRow, created_at: float | None) -> None:
    """Updates `run`, which the caller then saves and assembles again."""
    entry = undoable(entries(session, run, ()))
    if entry is None:
        raise BadInput("the run has no mark or label to undo")
    if created_at not in (None, entry.created_at):
        raise BadInput("someone has marked or labelled the run since; look at it again")
    for table in ("marks", "labels"):
        statement = f"UPDATE {table} SET undone = TRUE WHERE trace_id = ANY(?) AND created_at = ?"
        session.execute(statement, run.members, entry.created_at)
    run.labelled = labels.current(session, run) is not None
    verdicts.refresh(session, run)
    pending.touch(session, run.trace_id)
