"""Every verdict that a run has had. Rows are only added; one with no document withdraws the blame.

A verdict stays under the id that its run had then, so a merged run has those of all its traces.
"""

import math
from dataclasses import dataclass, replace

from failtrace.core.blame import Blame
from failtrace.core.run import Outcome
from failtrace.core.verdict import STALE, Category, Status, Verdict
from failtrace.core.verification import Verification
from failtrace_collector.store import documents, handoffs, outbox, patterns
from failtrace_collector.store.engine import Session, storable
from failtrace_collector.store.outline import move_verdict, read_outline
from failtrace_collector.store.runs import RunRow, short

_COLUMNS = ("trace_id", "revision", "created_at", "digest", "outline", "document")


@dataclass(frozen=True, slots=True)
class Revision:
    number: int
    created_at: float
    verdict: Verdict | None
    """None withdraws the one before."""


def add(session: Session, run: RunRow, verdict: Verdict | None) -> None:
    """Record the run's next revision and show it in `run`, which the caller then saves."""
    run.revision += 1
    document = verdict and documents.dump(verdict)
    session.insert(
        "verdicts", _COLUMNS, [(run.trace_id, run.revision, session.now(), run.digest, run.outline, document)]
    )
    outbox.notify(session, run.members)
    show(session, run, verdict)


def withdraw(session: Session, run: RunRow) -> None:
    if run.status is not None:
        add(session, run, None)


def current(session: Session, run: RunRow) -> Verdict | None:
    if run.status is None:
        return None
    rows = session.execute(
        "SELECT revision, created_at, digest, outline, document FROM verdicts WHERE trace_id = ANY(?)",
        run.members,
    )
    standing = [row for row in rows if row[0] <= run.revision and row[4] is not None]
    if not standing:
        return None
    _, _, digest, outline, document = max(standing, key=lambda row: row[:2])
    verdict = _read(run, outline, document)
    return verdict if digest == run.digest else replace(verdict, warnings=(*verdict.warnings, STALE))


def history(session: Session, run: RunRow) -> list[Revision]:
    rows = session.execute(
        "SELECT revision, created_at, outline, document FROM verdicts WHERE trace_id = ANY(?) "
        "ORDER BY created_at, revision",
        run.members,
    )
    return [
        Revision(number, created_at, _read(run, outline, document) if document else None)
        for number, created_at, outline, document in rows
    ]


def show(session: Session, run: RunRow, verdict: Verdict | None) -> None:
    """Copy into the run's row what lists and reports need of its verdict."""
    run.status = run.who = run.step = run.why = run.span_id = run.category = None
    run.confidence = run.method = run.tool = run.handoff = run.pattern = None
    run.verified = False
    if verdict is None:
        return
    run.status, run.step, run.verified = verdict.status.value, verdict.when, verdict.verified
    run.who = verdict.who and short(verdict.who)
    run.why = verdict.why and storable(verdict.why)
    run.span_id = verdict.span_id and short(verdict.span_id)
    run.category = verdict.category.value if verdict.category else None
    run.confidence = verdict.confidence if math.isfinite(verdict.confidence) else None
    run.method = short(verdict.method)
    outline = read_outline(run.outline)
    run.tool = next(
        (short(place.tool) for place in outline if place.when == verdict.when and place.tool), None
    )
    run.handoff = handoffs.broken_by(verdict, outline)
    run.pattern = patterns.sort_in(session, run)


def blame_of(run: RunRow) -> Blame:
    """From the run's row alone, which is far cheaper than its spans and its verdict's document."""
    verdict = Verdict(
        run.trace_id,
        Status(run.status or Status.INCONCLUSIVE),
        run.who,
        run.step,
        run.why,
        run.span_id,
        Category(run.category or Category.OTHER),
        run.confidence or 0.0,
        verification=Verification(run.verified),
        method=run.method or "",
    )
    return Blame.of(run.root_span_id, Outcome(run.outcome), verdict)


def _read(run: RunRow, outline: bytes, document: bytes) -> Verdict:
    verdict = replace(documents.parse(Verdict, document), trace_id=run.trace_id)
    return move_verdict(verdict, outline, run.outline)
