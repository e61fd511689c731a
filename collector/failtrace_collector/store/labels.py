"""What really went wrong in a run."""

from failtrace.core.label import Label
from failtrace_collector.store import documents
from failtrace_collector.store.engine import Session
from failtrace_collector.store.outline import move_label
from failtrace_collector.store.runs import RunRow


def save(session: Session, run: RunRow, label: Label) -> None:
    row = (run.trace_id, session.now(), run.outline, documents.dump(label))
    session.upsert("labels", ("trace_id", "created_at", "outline", "document"), [row])


def load(session: Session, run: RunRow) -> Label | None:
    rows = session.execute(
        "SELECT created_at, outline, document FROM labels WHERE trace_id = ANY(?)", run.members
    )
    if not rows:
        return None
    _, outline, document = max(rows)
    return move_label(documents.parse(Label, document), outline, run.outline)
