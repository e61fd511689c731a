"""`--verify`: proves a step guilty by correcting it.

Any step between a fault and the answer can be rewritten so that the run succeeds. So a step is proven only if
its correction passes three tests:

1. It succeeds more often than a control that keeps the step.
2. It follows from what the step could see.
3. No earlier step's correction passes the first two.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from failtrace.core.errors import FailtraceError
from failtrace.core.replay import Action, CallKind
from failtrace.core.run import Run, Step, StepKind
from failtrace.core.verdict import Verdict
from failtrace.core.verification import Trial, Verification
from failtrace_attributor.evidence import analyse
from failtrace_attributor.replay.analogy import Analogy
from failtrace_attributor.replay.corrections import (
    Correction,
    Source,
    Swap,
    as_content,
    guesses,
    swaps_between,
    traced_back,
    with_swaps,
)
from failtrace_attributor.replay.original import Original
from failtrace_attributor.replay.replayer import Replay, Replayer
from failtrace_attributor.replay.revision import demoted, proven, warned
from failtrace_attributor.replay.step_inputs import StepInputs, is_authored, value_keys
from failtrace_attributor.replay.trials import Attempt, OverBudget, Series, measure

MOST_SUSPECTS = 6
"""So many steps are tried until one flips, and so many again before that one."""
_STEPS_COMPARED = 300
_SERIOUS = 0.2
"""An earlier suspect with this score gets every kind of correction before a later step is proven."""

AskJudge = Callable[[Run, Step], str | None]


class Verifier:
    def __init__(
        self,
        replayer: Replayer,
        verdict: Verdict,
        similar: Sequence[Run],
        trials: int,
        *,
        ask_judge: AskJudge = lambda *_: None,
        report: Callable[[Trial], None] = lambda _: None,
    ) -> None:
        original = replayer.original
        original.require_failure()
        self._replayer, self._verdict = replayer, verdict
        self._warnings: list[str] = []

        def search(turn: Original, blame: Verdict, most_suspects: int) -> _TurnSearch:
            return _TurnSearch(replayer, turn, blame, similar, trials, most_suspects, ask_judge, report)

        # With an origin, the verdict's fix is for that step.
        self._own = search(original, replace(verdict, fix=None) if verdict.origin else verdict, MOST_SUSPECTS)
        self._searches = [self._own]
        for turn in original.earlier_turns:
            if verdict.origin and verdict.origin.trace_id == turn.run.trace_id:
                expecting = replace(turn, run=replace(turn.run, expected=original.run.expected))
                blame = replace(verdict, when=verdict.origin.when, suspects=())
                self._searches.insert(0, search(Original(expecting, turn.run), blame, 1))

    def search(self) -> None:
        try:
            is_proven = any(search.run() for search in self._searches)
        except OverBudget:
            is_proven = False
            self._warnings.append("The search ended early, at the limit that --max-replays sets.")
        problems = [attempt.corrected.problem for attempt in self._attempts if attempt.corrected.problem]
        if problems and not self.has_results:
            raise FailtraceError(f"no correction could be replayed: {problems[0]}")
        if problems and not is_proven:
            self._warnings.append(f"Not every correction could be replayed: {problems[0]}")

    @property
    def has_results(self) -> bool:
        return any(attempt.corrected.trials for attempt in self._attempts)

    def examples(self) -> list[Replay]:
        return [attempt.corrected.example for attempt in self._decisive.attempts if attempt.corrected.example]

    def verdict(self) -> Verdict:
        search, stubbed = self._decisive, tuple(sorted(self._replayer.stubbed))
        proof, tried = search.proof, tuple(attempt.trial() for attempt in search.attempts)
        verification = Verification(
            proof is not None, proof.step.index if proof else None, tried, stubbed_tools=stubbed
        )
        verdict = demoted(replace(self._verdict, verification=verification), self._refuted())
        if proof:
            why = f"The run succeeds once this step of {proof.step.agent} is corrected."
            turns = self._own.turn, search.turn
            verdict = proven(verdict, *turns, proof.step, verification, proof.text, why)
        return warned(verdict, *self._warnings)

    @property
    def _attempts(self) -> list[Attempt]:
        return [attempt for search in self._searches for attempt in search.attempts]

    @property
    def _decisive(self) -> "_TurnSearch":
        return next((search for search in self._searches if search.proof), self._own)

    def _refuted(self) -> set[int]:
        attempts, verdict = self._own.attempts, self._verdict
        replayed = [attempt for attempt in attempts if attempt.corrected.trials]
        if self._own.proof:
            return {attempt.step.index for attempt in replayed} - {self._own.proof.step.index}
        failed = {attempt.step.index for attempt in replayed if attempt.is_reasoned}
        failed -= {one.step.index for one in attempts if one.corrected.flipped or one.corrected.problem}
        if verdict.origin:
            return failed - {verdict.when}  # That step only took the mistake over.
        # Of several independent causes, no one correction can be expected to save the run.
        causes = {suspect.when for suspect in verdict.suspects if suspect.cause}
        return failed - causes if len(causes) > 1 else failed


class _TurnSearch:
    """Tries the steps of the failed run, or of an earlier turn of its conversation."""

    def __init__(
        self,
        replayer: Replayer,
        original: Original,
        verdict: Verdict,
        similar: Sequence[Run],
        trials: int,
        most_suspects: int,
        ask_judge: AskJudge,
        report: Callable[[Trial], None],
    ) -> None:
        self._replayer, self._verdict, self._trials, self._report = replayer, verdict, trials, report
        self._original, self._most_suspects = original, most_suspects
        self.turn = turn = original.run
        self._analysis, self._analogy = analyse(turn, similar), Analogy(turn, similar)
        self._written_by_judge = cache(lambda when: ask_judge(turn, turn.step(when)))
        self._inputs_at = cache(lambda when: StepInputs(original, turn.step(when)))
        self._steps = [step for step in turn.steps[-_STEPS_COMPARED:] if original.can_change(step)]
        self._failed = failed = replayer.original.run
        self._implied = traced_back(
            swaps_between(failed.answer or "", failed.expected or ""), turn, self._inputs
        )
        self._controls: dict[int, Series] = {}
        self.attempts: list[Attempt] = []
        self.proof: Attempt | None = None

    def run(self) -> bool:
        """No suspect is guessed at until all have had their reasoned corrections."""
        suspects = self._ranked()[: self._most_suspects]
        tried = (
            self._try(step, write(step)) for write in (self._reasoned, self._guessed) for step in suspects
        )
        if flip := next(filter(None, tried), None):
            self.proof = self._earliest(flip)
        return self.proof is not None

    def _ranked(self) -> list[Step]:
        """The blamed step, those with a known better version, the other suspects, and then all the rest."""
        expect = self._analogy.expectation
        named = [suspect.when for suspect in (*self._verdict.suspects, *self._analysis.suspects)]

        def rank(step: Step) -> tuple[object, ...]:
            has_better = expect(step).departs or bool(self._swapped(step, self._implied))
            place = named.index(step.index) if step.index in named else len(named)
            return step.index != self._verdict.when, not has_better, expect(step).agrees, place

        return sorted(self._steps, key=rank)

    def _earliest(self, flip: Attempt) -> Attempt:
        """The third test. The value that a correction removes is followed back to the steps that held it."""
        swaps = traced_back(
            swaps_between(flip.step.content, flip.text or flip.step.content), self.turn, self._inputs
        )
        suspects = {
            suspect.when for suspect in self._verdict.suspects if suspect.cause or suspect.score >= _SERIOUS
        }
        feeding = {step.index for step in self._inputs(flip.step).ancestors}
        tried = 0
        for step in (step for step in self._steps if step.index in feeding and tried < MOST_SUSPECTS):
            corrections = [Correction(Source.REPLAY, text) for text in self._swapped(step, swaps)]
            if step.index in suspects or self._analogy.expectation(step).departs:
                known = (*self._reasoned(step), *self._guessed(step))
                corrections += [each for each in known if each.source is not Source.INPUT]
            corrections += [Correction(Source.INPUT, text) for text in self._swapped(step, self._implied)]
            before = len(self.attempts)
            if earlier := self._try(step, corrections):
                flip.objection = f"the earlier step {step.index} flips too"
                return self._earliest(earlier)
            tried += len(self.attempts) > before
        return flip

    def _reasoned(self, step: Step) -> list[Correction]:
        """Best first."""
        expectation, verdict = self._analogy.expectation(step), self._verdict
        examples = [Correction(Source.PASSING_RUN, text) for text in expectation.texts]
        found = []
        if is_authored(step) and (written := self._written_by_judge(step.index)):
            found.append(Correction(Source.JUDGE, as_content(written, step)))
        if verdict.fix and verdict.when == step.index:
            found.append(
                Correction(Source.JUDGE if verdict.model else Source.EVIDENCE, as_content(verdict.fix, step))
            )
        found += examples[: expectation.departs]
        found += [Correction(Source.EVIDENCE, text) for text in self._analysis.corrections(step.index)[:2]]
        found += [Correction(Source.INPUT, text) for text in self._swapped(step, self._implied)]
        return found + examples

    def _guessed(self, step: Step) -> list[Correction]:
        found = []
        call = self._original.calls[step.span_id or ""]
        if call.kind is CallKind.MODEL or (
            step.kind is StepKind.TOOL_RESULT and self._replayer.may_run(call.name)
        ):
            found.append(Correction(Source.FRESH_SAMPLE))
        if not self._analogy.expectation(step).agrees:
            found += [Correction(Source.INPUT, text) for text in guesses(self._inputs(step), self._failed)]
        return found

    def _try(self, step: Step, corrections: list[Correction]) -> Attempt | None:
        """The first correction that passes two tests. The second is free, so it comes first."""
        change = self._original.change
        control = self._controls.setdefault(step.index, Series(change(step, Action.KEEP)))
        for correction in corrections:
            if control.trials and control.flipped == control.trials:
                break  # No correction can do better than that.
            if correction.text in (step.content, *(one.text for one in self.attempts if one.step is step)):
                continue
            action = Action.LIVE if correction.text is None else Action.REPLACE
            attempt = Attempt(step, correction, Series(change(step, action, correction.text or "")), control)
            attempt.objection = self._unfounded(step, correction)
            self.attempts.append(attempt)
            if not attempt.objection:
                measure(self._replayer, attempt, self._trials, self.attempts)
            self._report(attempt.trial())
            if attempt.flips:
                return attempt
        return None

    def _unfounded(self, step: Step, correction: Correction) -> str | None:
        """The second test. A fresh sample, and a result that the tool has really given, pass it by nature."""
        if correction.text is None or (correction.source is Source.PASSING_RUN and not is_authored(step)):
            return None
        if not is_authored(step):
            return "nothing shows that the tool could have given this result"
        value = self._inputs(step).unknowable(correction.text)
        return f"the correction supplies {value.text}, which the step could not know" if value else None

    def _swapped(self, step: Step, swaps: Sequence[Swap]) -> list[str]:
        held = value_keys(step.content) if is_authored(step) else set()
        return with_swaps(self._inputs(step), swaps) if any(wrong in held for wrong, _ in swaps) else []

    def _inputs(self, step: Step) -> StepInputs:
        return self._inputs_at(step.index)
