"""One correction of one step, replayed beside its control until the counts can be believed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from failtrace.core.replay import Change
from failtrace.core.run import Step
from failtrace.core.verification import Trial
from failtrace_attributor.replay.corrections import Correction, Source
from failtrace_attributor.replay.replayer import Replay, Replayer

_MOST_TRIALS = 12
_CHANCE = 0.01


class OverBudget(Exception):
    """The replays that the user allowed are spent."""


@dataclass
class Series:
    """Replays with one and the same change."""

    change: Change
    trials: int = 0
    flipped: int = 0
    example: Replay | None = None
    """One that flipped, if any did."""
    problem: str | None = None

    @property
    def is_mixed(self) -> bool:
        return 0 < self.flipped < self.trials


@dataclass
class Attempt:
    step: Step
    correction: Correction
    corrected: Series
    control: Series
    flips: bool = False
    """More often than the control does, and not by chance."""
    objection: str | None = None
    """Why this proves nothing against the step, whatever the counts."""

    @property
    def is_reasoned(self) -> bool:
        """A guess that fails, or a model that repeats itself, says nothing for the step."""
        return self.correction.source not in (Source.FRESH_SAMPLE, Source.INPUT)

    @property
    def text(self) -> str | None:
        return self.correction.text

    def trial(self) -> Trial:
        corrected, control, example = self.corrected, self.control, self.corrected.example
        note = self.objection or corrected.problem
        if corrected.flipped and not self.flips:
            note = control.problem or "the run also succeeds with no change, so this may be chance"
        return Trial(
            self.step.index,
            self.text,
            self.correction.source.value,
            corrected.trials,
            corrected.flipped,
            control.trials,
            control.flipped,
            example.run.trace_id if example and example.run else None,
            note,
        )


def measure(replayer: Replayer, attempt: Attempt, trials: int, others: Sequence[Attempt]) -> None:
    """Once any change has worked only some of the time, a flip must also pass a test of significance."""
    corrected, control = attempt.corrected, attempt.control
    _extend(replayer, corrected, 1)
    if not corrected.trials or (attempt.correction.source is Source.INPUT and not corrected.flipped):
        return
    while True:
        _extend(replayer, corrected, trials)
        _extend(replayer, control, trials)
        if not control.trials or corrected.flipped * control.trials <= control.flipped * corrected.trials:
            return
        noisy = any(one.corrected.is_mixed or one.control.is_mixed for one in (attempt, *others))
        luck = chance_of_luck(corrected.flipped, corrected.trials, control.flipped, control.trials)
        attempt.flips = not noisy or luck <= _CHANCE
        if attempt.flips or trials >= _MOST_TRIALS or corrected.problem or control.problem:
            return
        trials = min(2 * trials, _MOST_TRIALS)


def _extend(replayer: Replayer, series: Series, trials: int) -> None:
    while series.trials < trials and not series.problem:
        count = min(
            trials - series.trials, replayer.program.jobs, replayer.rules.max_replays - replayer.replays
        )
        if count <= 0:
            raise OverBudget
        for replay in replayer.experiments([series.change] * count):
            if not replay.counts:
                series.problem = replay.problem
                continue
            if replay.run and not series.flipped:
                series.example = replay
            series.trials += 1
            series.flipped += replayer.succeeded(replay)


def chance_of_luck(passed: int, trials: int, control_passed: int, control_trials: int) -> float:
    """Fisher's exact test: how often a change with no effect would get so many of the successes."""
    successes = passed + control_passed
    as_good = sum(
        math.comb(trials, won) * math.comb(control_trials, successes - won)
        for won in range(passed, successes + 1)
    )
    return as_good / math.comb(trials + control_trials, successes)
