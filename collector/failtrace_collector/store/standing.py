"""The one rule for which verdict stands on a run.

A person's label comes first, then a proof by replay, then the latest verdict. Nothing stands while the run
is passed. Every command, route, span and report gets the result from the store.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from failtrace.core.label import LABEL_METHOD, Label, LabelSource
from failtrace.core.run import Outcome
from failtrace.core.verdict import STALE, Category, Certainty, Status, Suspect, Verdict
from failtrace_collector.store.runs import RunRow

_NO_REASON = "A person named this step as the cause."


@dataclass(frozen=True, slots=True)
class Revision:
    """A stored verdict, with the run's digest and expected answer at that time."""

    number: int
    created_at: float
    digest: str
    expected: str | None
    verdict: Verdict | None
    """None withdraws the verdict before it."""


def standing_verdict(run: RunRow, revisions: Sequence[Revision], label: Label | None) -> Verdict | None:
    """`revisions` are oldest first. Imported and injected labels are data for training, and never stand."""
    if run.outcome == Outcome.PASSED:
        return None
    proof = _proof(run, revisions)
    if label and label.causes and label.source is LabelSource.USER:
        unproven = [one.verdict for one in reversed(revisions) if one.verdict and not one.verdict.verified]
        return _from_label(run.trace_id, label, [proof, *unproven] if proof else unproven)
    return proof or latest_verdict(run, revisions)


def latest_verdict(run: RunRow, revisions: Sequence[Revision]) -> Verdict | None:
    """A withdrawn verdict returns if the run is again as it was, as after an undo."""
    last = next((revision for revision in reversed(revisions) if revision.verdict), None)
    if last is None or last.verdict is None:
        return None
    if last.digest == run.digest:
        return last.verdict
    is_withdrawn = last is not revisions[-1]
    return None if is_withdrawn else replace(last.verdict, warnings=(*last.verdict.warnings, STALE))


def _proof(run: RunRow, revisions: Sequence[Revision]) -> Verdict | None:
    """The latest proof, unless it took another answer for a success than the one expected now.

    Later replays that prove nothing do not end it: their correction or their budget may have been poor.
    """
    for revision in reversed(revisions):
        is_other_goal = revision.expected and run.expected and revision.expected != run.expected
        if revision.verdict and revision.verdict.verified and not is_other_goal:
            return revision.verdict
    return None


def _from_label(trace_id: str, label: Label, verdicts: Sequence[Verdict]) -> Verdict:
    """A label that confirms one of `verdicts` keeps that verdict's evidence, method and proof."""
    cause = label.causes[0]
    verdict = next((one for one in verdicts if one.when == cause.when), None) or Verdict(
        trace_id,
        Status.BLAMED,
        when=cause.when,
        why=_NO_REASON,
        span_id=cause.span_id,
        category=Category.OTHER,
        confidence=1.0,
        method=LABEL_METHOD,
        suspects=tuple(Suspect(one.who, one.when, one.span_id, 1.0, cause=True) for one in label.causes),
    )
    why = cause.why or verdict.why
    if verdict.certainty is Certainty.LEAD and verdict.category is Category.OTHER and not verdict.model:
        # With no finding and no judge, a lead only says why the step was worth reading.
        why, verdict = _NO_REASON if why == verdict.why else why, replace(verdict, confidence=1.0)
    category = next((known for known in Category if known == cause.category), verdict.category)
    return replace(verdict, who=cause.who, why=why, category=category, certainty=Certainty.FIRM)
