"""Every verdict that a run has had, and the copy in the run's row of the one that stands.

Rows are only added. Each stays under the id that its run had then, so a merged run has those of all its
traces.
"""

import json
import math
from dataclasses import replace

from failtrace.core.blame import Blame
from failtrace.core.records import to_json
from failtrace.core.run import Outcome
from failtrace.core.verdict import Category, Certainty, Status, Verdict
from failtrace.core.verification import Verification
from failtrace_collector.store import documents, handoffs, labels, outbox, patterns, runs
from failtrace_collector.store.engine import Session, storable
from failtrace_collector.store.outline import move_verdict, read_outline
from failtrace_collector.store.runs import RunRow, short
from failtrace_collector.store.standing import Revision, standing_verdict

_COLUMNS = ("trace_id", "revision", "created_at", "digest", "expected", "outline", "document")


def add(session: Session, run: RunRow, verdict: Verdict | None) -> None:
    """Record the run's next revision and update `run`, which the caller then saves."""
    is_alone = not run.revision and not run.labelled and run.outcome != Outcome.PASSED
    document = verdict and documents.dump(verdict)
    row = (run.trace_id, run.revision + 1, session.now(), run.digest, run.expected, run.outline, document)
    session.insert("verdicts", _COLUMNS, [row])
    origin_before = run.origin_run
    show(session, run, verdict if is_alone else current(session, run))
    _announce(session, run, origin_before)


def refresh(session: Session, run: RunRow) -> None:
    """Update `run` after a change of its label or its outcome. The caller saves it."""
    before = replace(run)
    show(session, run, current(session, run))
    if run != before:
        _announce(session, run, before.origin_run)


def after_reassembly(session: Session, run: RunRow, earlier_outcome: str) -> None:
    """Update `run`, which late spans or a mark have changed. The caller saves it."""
    if not run.revision and not run.labelled:
        return
    if run.outcome != Outcome.FAILED and run.outcome != earlier_outcome and run.status is not None:
        add(session, run, None)
    else:
        refresh(session, run)
    latest = next((one for one in reversed(revisions(session, run)) if one.verdict), None)
    if latest and latest.digest == run.digest:
        run.handled = run.digest  # The run is as it was, and needs no new verdict.


def refresh_all(session: Session) -> None:
    """After a migration. Format 1 showed the latest verdict, whatever the label, proof or outcome."""
    query = "SELECT trace_id FROM runs WHERE labelled OR revision > 1 OR (revision > 0 AND outcome = ?)"
    for (run_id,) in session.execute(query, Outcome.PASSED.value):
        run = runs.get(session, [run_id])[run_id]
        refresh(session, run)
        runs.update(session, run)


def current(session: Session, run: RunRow) -> Verdict | None:
    """The verdict that stands."""
    return standing_verdict(run, revisions(session, run), labels.current(session, run))


def revisions(session: Session, run: RunRow) -> list[Revision]:
    """Oldest first, with steps numbered as the run has them now."""
    rows = session.execute(
        "SELECT revision, created_at, digest, expected, outline, document FROM verdicts "
        "WHERE trace_id = ANY(?) ORDER BY revision, created_at",
        run.members,
    )
    return [
        Revision(number, created_at, digest, expected, _read(run, outline, document) if document else None)
        for number, created_at, digest, expected, outline, document in rows
    ]


def show(session: Session, run: RunRow, verdict: Verdict | None) -> None:
    """Copy into the run's row what lists, spans and reports need of the verdict that stands."""
    run.status = run.who = run.step = run.why = run.span_id = run.category = run.certainty = None
    run.confidence = run.method = run.tool = run.handoff = run.pattern = run.origin = run.origin_run = None
    run.verified = False
    if verdict is None:
        return
    run.status, run.step, run.verified = verdict.status.value, verdict.when, verdict.verified
    run.who = verdict.who and short(verdict.who)
    run.why = verdict.why and storable(verdict.why)
    run.span_id = verdict.span_id and short(verdict.span_id)
    run.category = verdict.category.value if verdict.category else None
    run.certainty = verdict.certainty.value if verdict.certainty else None
    run.confidence = verdict.confidence if math.isfinite(verdict.confidence) else None
    run.method = short(verdict.method)
    if verdict.origin and verdict.status is Status.BLAMED:
        run.origin_run, run.origin = short(verdict.origin.trace_id), json.dumps(to_json(verdict.origin))
    outline = read_outline(run.outline)
    run.tool = next(
        (short(place.tool) for place in outline if place.when == verdict.when and place.tool), None
    )
    run.handoff = handoffs.broken_by(verdict, outline)
    run.pattern = patterns.assign(session, run)


def shown(run: RunRow) -> Verdict:
    """The verdict that stands, from the row alone: far cheaper, but without suspects, fix or trials."""
    return Verdict(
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
        certainty=Certainty(run.certainty or Certainty.LEAD),
        origin=run.blame_origin,
    )


def from_later_turns(session: Session, run_ids: list[str]) -> dict[str, list[Verdict]]:
    """For each of these runs, the standing verdicts whose origin lies in it, oldest turn first."""
    found: dict[str, list[Verdict]] = {}
    for run in runs.with_origin_in(session, run_ids):
        found.setdefault(run.origin_run or "", []).append(shown(run))
    return found


def advice_on(session: Session, blamed: list[RunRow]) -> dict[str, str]:
    """For each run that has one, a judge's latest advice about the step that is blamed now."""
    steps = {run.trace_id: run.step for run in blamed}
    rows = session.execute(
        "SELECT trace_id, document FROM verdicts WHERE trace_id = ANY(?) AND document IS NOT NULL "
        "ORDER BY revision",
        list(steps),
    )
    parsed = ((key, documents.parse(Verdict, document)) for key, document in rows)
    return {key: verdict.advice for key, verdict in parsed if verdict.advice and verdict.when == steps[key]}


def blame_of(run: RunRow) -> Blame:
    return Blame.of(run.root_span_id, Outcome(run.outcome), shown(run))


def _announce(session: Session, run: RunRow, origin_before: str | None) -> None:
    """Have the blame forwarded again, also for the earlier turns on which it lies or lay."""
    run.revision += 1
    outbox.notify(session, run.members)
    origins = {key for key in (origin_before, run.origin_run) if key and key != run.trace_id}
    for earlier in runs.get(session, origins, lock=True).values():
        earlier.revision += 1
        runs.update(session, earlier, ["revision"])
        outbox.notify(session, earlier.members)


def _read(run: RunRow, outline: bytes, document: bytes) -> Verdict:
    verdict = replace(documents.parse(Verdict, document), trace_id=run.trace_id)
    return move_verdict(verdict, outline, run.outline)
