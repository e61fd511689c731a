"""Revises a verdict by what replays have shown."""

from collections.abc import Collection
from dataclasses import replace

from failtrace.core.replay import stubs_used
from failtrace.core.run import Run, Step, StepKind
from failtrace.core.verdict import BlameOrigin, Category, Certainty, Status, Suspect, Verdict
from failtrace.core.verification import Verification
from failtrace_attributor.evidence import analyse

_PROVEN = 0.99
_REFUTED = 0.2
"""A correction may have been a poor one, so a refuted suspect keeps this share of its score."""


def proven(
    verdict: Verdict, run: Run, turn: Run, step: Step, verification: Verification, fix: str | None, why: str
) -> Verdict:
    """Blames a step of `turn`, which is the failed `run` or an earlier turn of its conversation.

    `why` is used unless a judge or a fact of the run gives a reason. A hint is none: it may be untrue.
    """
    origin = None if turn is run else BlameOrigin(turn.trace_id, step.agent, step.index, step.span_id)
    blamed = _heir(verdict, run) if origin else step
    faults = [finding for finding in analyse(turn).findings_at(step.index) if finding.is_fault]
    evidence = [item for finding in faults[:1] for item in finding.evidence if not origin]
    category = Category.TOOL_FAILURE if step.kind is StepKind.TOOL_RESULT else Category.OTHER
    is_same_step = (verdict.when, verdict.origin) == (blamed.index, origin)
    if is_same_step and (verdict.model or verdict.certainty is not Certainty.LEAD):
        why, category = verdict.why or why, verdict.category or category
        evidence = [item for each in verdict.suspects if each.when == blamed.index for item in each.evidence]
    elif faults:
        why, category = faults[0].why, faults[0].category
    return replace(
        _blaming(verdict, Suspect.at(blamed, _PROVEN, cause=True, evidence=evidence, why=why)),
        category=category,
        fix=fix,
        verification=verification,
        origin=origin,
        advice=verdict.advice if is_same_step else None,
    )


def led_to(verdict: Verdict, step: Step, chance: float) -> Verdict:
    why = f"The chance of success seems to fall at this step of {step.agent}, but that is not proven."
    lead = _blaming(verdict, Suspect.at(step, chance, cause=True, why=why))
    return replace(lead, category=Category.OTHER, fix=None, origin=None)


def _blaming(verdict: Verdict, culprit: Suspect) -> Verdict:
    others = [
        replace(suspect, score=round(suspect.score * (1 - culprit.score), 3), cause=False)
        for suspect in verdict.suspects
        if suspect.when != culprit.when
    ]
    return replace(
        verdict,
        status=Status.BLAMED,
        who=culprit.who,
        when=culprit.when,
        span_id=culprit.span_id,
        why=culprit.why,
        confidence=culprit.score,
        suspects=(culprit, *others),
    )


def _heir(verdict: Verdict, run: Run) -> Step:
    """The step of the failed run that took over a mistake of an earlier turn."""
    if verdict.origin and verdict.when in run.positions:
        return run.step(verdict.when)
    return next((step for step in run.steps if step.kind is not StepKind.TASK), run.steps[0])


def demoted(verdict: Verdict, refuted: Collection[int]) -> Verdict:
    """With the refuted suspects ranked last. If the blamed step is one, nobody is blamed."""
    suspects = [suspect for suspect in verdict.suspects if suspect.when not in refuted]
    suspects += [
        replace(suspect, score=round(suspect.score * _REFUTED, 3), cause=False)
        for suspect in verdict.suspects
        if suspect.when in refuted
    ]
    if verdict.when not in refuted:
        return replace(verdict, suspects=tuple(suspects))
    return replace(
        verdict,
        status=Status.INCONCLUSIVE,
        who=None,
        when=None,
        span_id=None,
        category=None,
        fix=None,
        origin=None,
        advice=None,
        confidence=0.0,
        why=f"Replay does not bear out the blame on {verdict.who} at step {verdict.when}.",
        suspects=tuple(suspects),
    )


def warned(verdict: Verdict, *warnings: str) -> Verdict:
    """Also says which tools were stubbed."""
    stubbed = verdict.verification.stubbed_tools if verdict.verification else ()
    stubs = [stubs_used(stubbed)] * bool(stubbed)
    return replace(verdict, warnings=tuple(dict.fromkeys([*verdict.warnings, *warnings, *stubs])))
