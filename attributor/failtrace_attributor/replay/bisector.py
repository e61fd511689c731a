"""`--bisect`: runs the noisy bisection on real replays, and turns its result into a verdict."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from failtrace.core.errors import BadInput
from failtrace.core.replay import CallKind, RecordedCall
from failtrace.core.run import Run, Step, StepKind
from failtrace.core.verdict import Certainty, Verdict
from failtrace.core.verification import CurvePoint, Trial, Verification
from failtrace_attributor.replay.bisection import ERROR_RATE, Bisection
from failtrace_attributor.replay.original import RecordedRun, cut_at
from failtrace_attributor.replay.replayer import Replay, Replayer
from failtrace_attributor.replay.revision import led_to, proven, warned
from failtrace_attributor.replay.trials import chance_of_luck

SOURCE = "bisect"
_SUSPECTS_SHARE = 0.4
"""Of the prior. The rest is spread evenly, because the suspects are often wrong."""
_TOOL_WEIGHT = 0.25
"""A live tool is less likely than a model to answer otherwise the next time."""
_LIKELY = 0.9
_LEAD_FROM = 0.5
_HINT = 0.05


@dataclass(frozen=True)
class Candidate:
    """A call that a replay can make again."""

    turn: RecordedRun
    call: RecordedCall

    @property
    def steps(self) -> list[Step]:
        steps = self.turn.steps_of(self.call)
        return steps[-1:] if self.call.kind is CallKind.TOOL else steps


@dataclass(frozen=True)
class Point:
    """Replays that were live from `candidate` on; with None, wholly from the recording."""

    candidate: Candidate | None
    trials: int
    passed: int
    is_proven: bool


class Bisector:
    def __init__(self, replayer: Replayer, verdict: Verdict) -> None:
        """Replays the recording once, at no cost, to see that it fails again and which turns it makes."""
        self._replayer, self._verdict, self._run = replayer, verdict, replayer.original.run
        replayer.original.require_failure()
        pure = replayer.reproduce()
        if replayer.succeeded(pure):
            raise BadInput(
                "the run succeeds when every call is answered from the recording, so the cause is in the"
                " program's own code or in the expected answer"
            )
        self._warnings = [f"The program has changed at {edit}." for _, edit in pure.result.edits[:1]]
        self.candidates = self._candidates(pure)
        self._search = Bisection(self._prior())
        self._passing: dict[int, list[Replay]] = defaultdict(list)

    def estimate(self) -> tuple[int, int]:
        """Replays and model calls, for a mistake that the model makes about half of the time."""
        replays = min(round(24 + 3 * math.log2(len(self.candidates))), self._replayer.rules.max_replays)
        calls = sum(each.call.kind is CallKind.MODEL for each in self.candidates)
        return replays, round(replays * (calls + 1) / 2)

    def search(self) -> None:
        self._search.search(self._run_trials, self._replayer.rules.max_replays, self._replayer.program.jobs)

    @property
    def has_results(self) -> bool:
        return any(self._search.trials)

    def likeliest(self) -> tuple[Candidate, float]:
        chances = self._search.probabilities()
        return self.candidates[chances.index(max(chances))], max(chances)

    def points(self) -> list[Point]:
        search = self._search
        return [
            Point(candidate, search.trials[position], search.passed[position], position == search.proven)
            for position, candidate in enumerate([*self.candidates, None])
            if search.trials[position]
        ]

    def examples(self) -> list[Replay]:
        """A passing replay of the proven call, in which that call came out otherwise if there is one."""
        if (position := self._search.proven) is None:
            return []
        candidate = self.candidates[position]
        return [min(self._passing[position], key=lambda replay: _sample(candidate, replay)[1] is None)]

    def verdict(self) -> Verdict:
        position, example = self._search.proven, next(iter(self.examples()), None)
        if position is None or example is None or example.run is None:
            verdict = replace(self._unproven(), verification=self._verification(self._run))
            return warned(verdict, self._no_proof(), *self._warnings)
        candidate, test = self.candidates[position], self._search.tests[position]
        step, fix = _sample(candidate, example)
        counts = test.pairs, test.passed_before, test.pairs, test.passed_after
        trial = Trial(step.index, fix, SOURCE, *counts, example.run.trace_id)
        turn = candidate.turn.run
        verification = replace(self._verification(turn), verified=True, when=step.index, tried=(trial,))
        what = "this step" if step.span_id == candidate.call.span_id else "the choice that led to this step"
        why = f"The chance of success falls at {what}: {step.agent} does better on other tries."
        warnings = [*self._other_falls(position), *self._warnings]
        return warned(proven(self._verdict, self._run, turn, step, verification, fix, why), *warnings)

    def _unproven(self) -> Verdict:
        """Short of a proof, replays still give a better lead than a ranking of steps does."""
        (candidate, chance), verdict = self.likeliest(), self._verdict
        is_telling = any(self._search.passed) and chance >= _LEAD_FROM and candidate.turn.run is self._run
        if not is_telling or verdict.certainty is Certainty.FIRM or verdict.model:
            return verdict
        return led_to(verdict, candidate.steps[0], min(chance, _LIKELY))

    def _candidates(self, pure: Replay) -> list[Candidate]:
        """In the order in which they began, which puts every call after those that it depends on."""
        original, may_run = self._replayer.original, self._replayer.may_run
        made = [
            turn for turn in original.turns if any(call.span_id in pure.result.matched for call in turn.calls)
        ]
        calls = {call.span_id: call for turn in made for call in turn.calls}
        enclosing = {tool for call in calls.values() if call.kind is CallKind.MODEL for tool in call.inside}
        if closed := sorted({calls[tool].name for tool in enclosing if not may_run(calls[tool].name)}):
            names = ",".join(closed)
            self._warnings.append(
                f"The model calls inside {names} were not sampled; add --live-tools {names}."
            )
        if len(made) < len(original.turns):
            self._warnings.append("The command does not make every earlier turn, so not all were searched.")
        candidates = [
            Candidate(turn, call)
            for turn in made
            for call in turn.calls
            if call.kind is CallKind.MODEL
            or (call.kind is CallKind.TOOL and may_run(call.name) and call.span_id not in enclosing)
            if all(may_run(calls[tool].name) for tool in call.inside)
        ]
        if not candidates:
            raise BadInput("this run has no model call or live tool to sample again; try --verify")
        return candidates

    def _prior(self) -> list[float]:
        verdict = self._verdict
        scores = {suspect.span_id: suspect.score for suspect in verdict.suspects}
        if verdict.origin:
            scores[verdict.origin.span_id] = scores.pop(verdict.span_id, verdict.confidence)
        suspected = [
            sum(scores.get(span, 0) for span in {step.span_id for step in each.steps})
            for each in self.candidates
        ]
        even = [1 if each.call.kind is CallKind.MODEL else _TOOL_WEIGHT for each in self.candidates]
        return [
            _SUSPECTS_SHARE * score / max(sum(suspected), 1) + (1 - _SUSPECTS_SHARE) * weight / sum(even)
            for score, weight in zip(suspected, even, strict=True)
        ]

    def _run_trials(self, positions: Sequence[int]) -> list[bool]:
        cuts = [*(cut_at(each.call) for each in self.candidates), None]
        replays = self._replayer.trials([cuts[position] for position in positions])
        for position, replay in zip(positions, replays, strict=True):
            if self._replayer.succeeded(replay):
                self._passing[position].append(replay)
        return [self._replayer.succeeded(replay) for replay in replays]

    def _verification(self, turn: Run) -> Verification:
        """The curve is in the steps of one turn. What was live only after that turn follows its last step."""
        end = turn.steps[-1].index + 1
        counts: dict[int, list[Point]] = defaultdict(list)
        for point in self.points():
            each = point.candidate
            if each and each.turn.run is turn:
                counts[each.steps[0].index].append(point)
            elif each is None or each.call.start_ns > (turn.start_ns or 0):
                counts[end].append(point)
        curve = tuple(
            CurvePoint(when, sum(point.trials for point in points), sum(point.passed for point in points))
            for when, points in sorted(counts.items())
        )
        stubbed = tuple(sorted(self._replayer.stubbed))
        return Verification(False, curve=curve, error_rate=ERROR_RATE, stubbed_tools=stubbed)

    def _other_falls(self, position: int) -> Iterator[str]:
        passed, trials = self._search.passed, self._search.trials
        if position and chance_of_luck(passed[0], trials[0], passed[position], trials[position]) < _HINT:
            yield (
                f"{passed[0]} of {trials[0]} replays passed when live from the start,"
                " so an earlier step shares the blame."
            )
        later, of = sum(passed[position + 1 :]), sum(trials[position + 1 :])
        if later >= max(2, of / 10):
            yield f"{later} of {of} replays still passed after this step, so a later step shares the blame."

    def _no_proof(self) -> str:
        search, trials = self._search, sum(self._search.trials)
        if search.never_passes:
            return (
                f"None of {trials} replays passed, {search.trials[0]} of them live from the start:"
                " the fault seems systematic, so sampling cannot find it."
                " Next: --verify, with --model for a judge's corrections."
            )
        if not any(search.passed):
            return f"None of {trials} replays has passed so far."
        chances = search.probabilities()
        likely: list[int] = []
        for position in sorted(range(search.size), key=lambda position: -chances[position]):
            if sum(chances[each] for each in likely) < _LIKELY:
                likely.append(position)
        first, last = (self.name(self.candidates[each]) for each in (min(likely), max(likely)))
        where = f"at {first}" if first == last else f"between {first} and {last}, perhaps over several steps"
        return f"No step is proven after {trials} replays. The chance of success seems to fall {where}."

    def name(self, candidate: Candidate) -> str:
        turn = candidate.turn.run
        return f"step {candidate.steps[0].index}" + ("" if turn is self._run else f" of {turn.trace_id[:12]}")


def _sample(candidate: Candidate, replay: Replay) -> tuple[Step, str | None]:
    """The call's step that came out otherwise in a replay, and what it was there.

    One reply may be several steps. A changed tool call counts before changed words, which always vary.
    """
    old = candidate.steps
    runs = [*replay.earlier_turns, *filter(None, [replay.run])]
    new = [step for run in runs for step in run.steps if step.span_id == replay.result.changed_span]
    new = [
        step
        for step in new
        if step.kind is not StepKind.TASK and step.content not in {each.content for each in old}
    ]
    kept = {step.content for run in runs for step in run.steps if step.span_id == replay.result.changed_span}
    step = min(old, key=lambda step: (step.content in kept, not step.tool))
    instead = min(new, key=lambda other: (other.tool != step.tool, not other.tool), default=None)
    return step, instead.content if instead else None
