"""Finds the earliest step whose correction turns the failure into a success."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from failtrace.core.errors import BadInput
from failtrace.core.replay import Action, CallKind
from failtrace.core.run import Outcome, Run, Step, StepKind
from failtrace.core.verdict import Verdict
from failtrace.core.verification import Trial
from failtrace_attributor.evidence import analyse
from failtrace_attributor.replay.analogy import Analogy
from failtrace_attributor.replay.attempts import Attempt, Series, measure
from failtrace_attributor.replay.corrections import Correction, Source, as_content, guesses
from failtrace_attributor.replay.innocence import Innocence, Objection, Refuted
from failtrace_attributor.replay.original import place_of, places
from failtrace_attributor.replay.replayer import Replayer

MOST_SUSPECTS = 6
_FOLLOW_UPS = 3
"""Further steps that may be tried, to see whether the fault began before one that flipped."""
_STEPS_COMPARED = 300


@dataclass
class Verifier:
    replayer: Replayer
    verdict: Verdict
    similar: Sequence[Run]
    trials: int
    report: Callable[[Trial], None] = lambda _: None
    attempts: list[Attempt] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._original, self._run = self.replayer.original, self.replayer.original.run
        self.analysis = analyse(self._run, self.similar)
        self._analogy = Analogy(self._run, self.similar)
        self._innocence = Innocence(self._original, self.analysis, self._analogy)
        self._controls: dict[int, Series] = {}
        self._opened: set[int] = set()

    def verify(self) -> Attempt | None:
        """The proof, if there is one. `attempts` holds all that was tried."""
        while step := self._next_suspect():
            self._opened.add(step.index)
            self._try(step)
            self._object()
        proofs = (attempt for attempt in self.attempts if attempt.flips and not attempt.objection)
        return min(proofs, key=lambda attempt: attempt.step.index, default=None)

    @property
    def refuted(self) -> Refuted:
        """Steps with a reasoned correction that was replayed, and with none that helped."""
        failed = {one.step.index for one in self.attempts if one.is_reasoned and one.corrected.trials}
        failed -= {one.step.index for one in self.attempts if one.mends or not one.corrected.trials}
        return {when: [one.text for one in self.attempts if one.step.index == when] for when in failed}

    @cached_property
    def _ranked(self) -> list[Step]:
        """The verdict's suspect, what departs from the passing runs, the other suspects, and all the rest."""
        run, expect = self._run, self._analogy.expectation
        named = [suspect.when for suspect in (*self.verdict.suspects, *self.analysis.suspects)]
        suspects = [run.step(when) for when in named if when in run.positions]
        departing = [step for step in run.steps[:_STEPS_COMPARED] if expect(step).departs]
        others = {step.index: step for step in (*suspects, *run.steps)}
        rest = sorted(list(others.values())[:_STEPS_COMPARED], key=lambda step: expect(step).agrees)
        first = suspects[:1] if self.verdict.when is not None else []
        ordered = {step.index: step for step in (*first, *departing, *rest)}
        return [step for step in ordered.values() if self._original.can_change(step)]

    def _next_suspect(self) -> Step | None:
        flips = sorted((one for one in self.attempts if one.flips), key=lambda one: one.step.index)
        if len(self._controls) >= MOST_SUSPECTS + _FOLLOW_UPS * bool(flips):
            return None
        waiting = [step for step in self._ranked if step.index not in self._opened]
        if not flips:
            return next(iter(waiting), None)
        for attempt in flips:
            origin = attempt.objection and attempt.objection.origin
            if origin and (origin in waiting or self._corrections(origin, reasoned=True)):
                return origin
        proof = next((attempt for attempt in flips if not attempt.objection), None)
        if proof is None:
            return min(waiting, key=lambda step: step.index > flips[0].step.index, default=None)
        causes = {suspect.when for suspect in self.verdict.suspects if suspect.cause or suspect.score >= 0.2}
        earlier = (step for step in waiting if step.index < proof.step.index)
        return next(
            (step for step in earlier if step.index in causes or self._innocence.is_doubtful(step)), None
        )

    def _corrections(self, step: Step, *, reasoned: bool = False) -> list[Correction]:
        """Those that have not been tried, best first."""
        if not self._original.can_change(step):
            return []
        expectation, verdict = self._analogy.expectation(step), self.verdict
        examples = [Correction(Source.PASSING_RUN, text) for text in expectation.texts]
        carried = (one.objection for one in self.attempts if one.objection and one.objection.origin is step)
        found = [Correction(Source.REPLAY, each.correction) for each in carried if each.correction]
        if verdict.fix and verdict.when == step.index:
            found.append(
                Correction(Source.JUDGE if verdict.model else Source.EVIDENCE, as_content(verdict.fix, step))
            )
        found += examples[: expectation.departs]
        found += [Correction(Source.EVIDENCE, text) for text in self.analysis.corrections(step.index)[:2]]
        found += examples
        if not reasoned and self._can_sample(step):
            found.append(Correction(Source.FRESH_SAMPLE))
        if not (reasoned or expectation.agrees):
            texts = guesses(self._innocence.sight(step), self._run)
            sound = (text for text in texts if not self._objection_to(step, text, Source.INPUT))
            found += [Correction(Source.INPUT, text) for text in sound]
        done = {step.content, *(attempt.text for attempt in self.attempts if attempt.step is step)}
        distinct: dict[str | None, Correction] = {}
        for correction in found:
            distinct.setdefault(correction.text, correction)
        return [correction for text, correction in distinct.items() if text not in done]

    def _can_sample(self, step: Step) -> bool:
        call, live = self._original.calls[step.span_id or ""], self.replayer.program
        return call.kind is CallKind.MODEL or (step.kind is StepKind.TOOL_RESULT and live.may_run(call.name))

    def _try(self, step: Step) -> None:
        for correction in self._corrections(step):
            change = self._original.change
            control = self._controls.setdefault(step.index, Series(change(step, Action.KEEP)))
            action = Action.LIVE if correction.text is None else Action.REPLACE
            attempt = Attempt(step, correction, Series(change(step, action, correction.text or "")), control)
            self.attempts.append(attempt)
            measure(self.replayer, attempt, self.trials, self.attempts)
            self._object()
            self.report(attempt.trial())
            if attempt.flips and (not attempt.objection or attempt.objection.origin):
                return
            if control.trials and control.flipped == control.trials:
                return  # No correction can do better than that.

    def _object(self) -> None:
        """An objection falls once the earlier step that it points to is refuted, so all are made anew."""
        later: list[tuple[Attempt, str]] = []
        for attempt in sorted(self.attempts, key=lambda attempt: -attempt.step.index):
            example, step = attempt.corrected.example, attempt.step
            if not (attempt.flips and example and example.run):
                continue
            said = places(example.run).get(place_of(self._run, step))
            text = attempt.text if attempt.text is not None else said.content if said else ""
            innocence = self._innocence
            attempt.objection = (
                self._objection_to(step, text, attempt.correction.source)
                or innocence.cancels_out(step, example.run)
                or innocence.sidesteps(step, text, example.run)
            )
            for other, its_text in later:
                if other.step is not step and innocence.only_steers(step, text, other.step, its_text):
                    doubt = innocence.shares_the_doubt(step, text, other.step)
                    other.objection = other.objection or doubt
                    reason = f"other words only avoid the mistake of step {other.step.index}"
                    attempt.objection = Objection(reason, None if doubt else other.step)
            if not attempt.objection:
                later.append((attempt, text))

    def _objection_to(self, step: Step, text: str, source: Source) -> Objection | None:
        return self._innocence.objection(step, text, source, self.refuted)


def check_verifiable(replayer: Replayer) -> None:
    run = replayer.original.run
    short_id = run.trace_id[:12]
    if run.outcome is Outcome.PASSED:
        raise BadInput(f"run {short_id} passed, so there is no blame to verify")
    if replayer.original.by_rules.outcome is not Outcome.FAILED and not run.expected:
        raise BadInput(
            f"nothing in run {short_id} would tell a successful replay from a failed one; give the right"
            f" answer: failtrace mark {short_id} --failed --expected TEXT"
        )
