"""Revises a verdict by what replays have shown."""

from collections.abc import Collection
from dataclasses import replace

from failtrace.core.replay import stubs_used
from failtrace.core.run import Run, Step, StepKind
from failtrace.core.verdict import Category, Certainty, Status, Suspect, Verdict
from failtrace.core.verification import Verification
from failtrace_attributor.evidence import analyse

_PROVEN = 0.99
_REFUTED = 0.2
"""A correction may have been a poor one, so a refuted suspect keeps this share of its score."""


def proven(
    verdict: Verdict, run: Run, step: Step, verification: Verification, fix: str | None, why: str
) -> Verdict:
    """`why` is used unless a judge or a fact of the run gives a reason. A hint is none: it may be untrue."""
    faults = [finding for finding in analyse(run).findings_at(step.index) if finding.is_fault]
    evidence = [item for finding in faults[:1] for item in finding.evidence]
    category = Category.TOOL_FAILURE if step.kind is StepKind.TOOL_RESULT else Category.OTHER
    is_same_step = verdict.when == step.index and not verdict.origin
    if is_same_step and (verdict.model or verdict.certainty is not Certainty.LEAD):
        why, category = verdict.why or why, verdict.category or category
        evidence = [item for each in verdict.suspects if each.when == step.index for item in each.evidence]
    elif faults:
        why, category = faults[0].why, faults[0].category
    culprit = Suspect.at(step, _PROVEN, cause=True, evidence=evidence, why=why)
    others = [
        replace(suspect, score=round(suspect.score * (1 - _PROVEN), 3), cause=False)
        for suspect in verdict.suspects
        if suspect.when != step.index
    ]
    return replace(
        verdict,
        status=Status.BLAMED,
        who=step.agent,
        when=step.index,
        span_id=step.span_id,
        why=why,
        category=category,
        confidence=_PROVEN,
        fix=fix,
        verification=verification,
        suspects=(culprit, *others),
        origin=None,
        advice=verdict.advice if is_same_step else None,
    )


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
