"""Every label that a run has had. The latest that was not undone is its label."""

from dataclasses import replace

from failtrace.core.errors import BadInput
from failtrace.core.label import Label
from failtrace.core.store import HistoryEntry
from failtrace_collector.store import documents
from failtrace_collector.store.engine import Session
from failtrace_collector.store.outline import move_label, read_outline
from failtrace_collector.store.runs import RunRow

_COLUMNS = ("trace_id", "created_at", "outline", "document", "undone")


def add(session: Session, run: RunRow, label: Label, created_at: float) -> None:
    row = (run.trace_id, created_at, run.outline, documents.dump(label), False)
    session.insert("labels", _COLUMNS, [row])
    run.labelled = True


def completed(session: Session, run: RunRow, label: Label) -> Label:
    """A person's label with each cause's span, and with the question id of the label that it replaces."""
    places = {place.when: place for place in read_outline(run.outline)}
    if not label.causes:
        raise BadInput("a label needs at least one cause")
    if missing := [cause.when for cause in label.causes if cause.when not in places]:
        raise BadInput(f"the run has no step {missing[0]}")
    causes = tuple(
        replace(cause, who=cause.who or places[cause.when].agent, span_id=places[cause.when].span_id)
        for cause in label.causes
    )
    earlier = current(session, run)
    question_id = label.question_id or (earlier.question_id if earlier else None)
    return Label(causes, label.source, question_id)


def current(session: Session, run: RunRow) -> Label | None:
    entries = history(session, run) if run.labelled else []
    return next((entry.label for entry in reversed(entries) if not entry.undone), None)


def history(session: Session, run: RunRow) -> list[HistoryEntry]:
    rows = session.execute(
        "SELECT created_at, outline, document, undone FROM labels WHERE trace_id = ANY(?) ORDER BY 1",
        run.members,
    )
    return [
        HistoryEntry(at, label=move_label(documents.parse(Label, text), outline, run.outline), undone=undone)
        for at, outline, text, undone in rows
    ]
