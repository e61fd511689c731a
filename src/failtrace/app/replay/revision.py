"""Verifies a stored run's verdict, and writes back what the replays showed."""

from collections.abc import Callable
from dataclasses import replace

from failtrace.app.attribution import SIMILAR_RUNS, AttributionSettings, Attributor
from failtrace.core.errors import FailtraceError
from failtrace.core.run import StepKind
from failtrace.core.store import Store
from failtrace.core.verdict import STALE, Category, Status, Suspect, Verdict
from failtrace.core.verification import Trial, Verification
from failtrace_attributor.replay.attempts import Attempt
from failtrace_attributor.replay.replayer import Replayer
from failtrace_attributor.replay.verification import Verifier, check_verifiable

_PROVEN = 0.99
_REFUTED = 0.2
"""A correction may have been a poor one, so a refuted suspect keeps this share of its score."""


def verify_stored(store: Store, replayer: Replayer, trials: int, report: Callable[[Trial], None]) -> Verdict:
    check_verifiable(replayer)
    run = replayer.original.run
    verdict = store.verdict(run.trace_id)
    # A judge's suspects are worth keeping though the run has been marked since; ours cost nothing to redo.
    if verdict is None or verdict.status is Status.ERROR or (STALE in verdict.warnings and not verdict.model):
        verdict = Attributor(AttributionSettings(), store).attribute(run)
    verdict = replace(verdict, warnings=tuple(text for text in verdict.warnings if text != STALE))
    similar = store.similar_runs(run.service, run.name, SIMILAR_RUNS)
    others = [other for other in similar if other.trace_id != run.trace_id]
    verifier = Verifier(replayer, verdict, others, trials, report)
    proof = verifier.verify()
    if not any(attempt.corrected.trials for attempt in verifier.attempts):
        problems = (attempt.corrected.problem for attempt in verifier.attempts)
        raise FailtraceError(
            f"no correction could be replayed: {next(problems, 'none was found for any step')}"
        )
    replayer.keep(store, filter(None, (attempt.corrected.example for attempt in verifier.attempts)))
    verdict = revised(verifier, proof)
    store.save_verdict(verdict)
    return verdict


def revised(verifier: Verifier, proof: Attempt | None) -> Verdict:
    verdict, attempts = verifier.verdict, verifier.attempts
    trials = tuple(attempt.trial() for attempt in attempts)
    when = proof.step.index if proof else None
    verdict = replace(verdict, verification=Verification(proof is not None, when, trials))
    innocent = {one.step.index for one in attempts if one.objection and one.objection.correction}
    causes = {suspect.when for suspect in verdict.suspects if suspect.cause}
    if proof:
        fallen = {attempt.step.index for attempt in attempts if attempt.corrected.trials}
    else:
        # Of several independent causes, no one correction can be expected to save the run.
        fallen = innocent | (set(verifier.refuted) - (causes if len(causes) > 1 else set()))
    suspects = [suspect for suspect in verdict.suspects if suspect.when not in fallen]
    suspects += [
        replace(suspect, score=round(suspect.score * _REFUTED, 3), cause=False)
        for suspect in verdict.suspects
        if suspect.when in fallen
    ]
    if proof:
        return _proven(verdict, verifier, proof, suspects)
    if verdict.when not in fallen:
        return replace(verdict, suspects=tuple(suspects))
    return replace(
        verdict,
        status=Status.INCONCLUSIVE,
        who=None,
        when=None,
        span_id=None,
        category=None,
        fix=None,
        confidence=0.0,
        why=f"Replay does not bear out the blame on {verdict.who} at step {verdict.when}.",
        suspects=tuple(suspects),
    )


def _proven(verdict: Verdict, verifier: Verifier, proof: Attempt, suspects: list[Suspect]) -> Verdict:
    step = proof.step
    known = (one.evidence for one in (*suspects, *verifier.analysis.suspects) if one.when == step.index)
    culprit = Suspect.at(step, _PROVEN, cause=True, evidence=next(known, ()))
    others = [
        replace(suspect, score=round(suspect.score * (1 - _PROVEN), 3), cause=False)
        for suspect in suspects
        if suspect.when != step.index
    ]
    why, category = verdict.why, verdict.category
    if verdict.when != step.index:
        why = f"The run succeeds once this step of {step.agent} is corrected."
        category = Category.TOOL_FAILURE if step.kind is StepKind.TOOL_RESULT else Category.OTHER
        for finding in verifier.analysis.findings_at(step.index)[:1]:
            why, category = finding.why, finding.category
    return replace(
        verdict,
        status=Status.BLAMED,
        who=step.agent,
        when=step.index,
        span_id=step.span_id,
        why=why,
        category=category,
        confidence=_PROVEN,
        fix=proof.text,
        suspects=(culprit, *others),
    )
