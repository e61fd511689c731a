"""From scores to a confidence that can be read as the chance of being right."""

from collections.abc import Sequence
from typing import NamedTuple

_SUREST = 0.95
_FEW_STEPS = 5


class Calibration(NamedTuple):
    """`python -m benchmarks.accuracy --fit` finds these."""

    sharpness: float
    """The power to which a step's odds are raised."""
    unseen: float
    """The odds that the decisive step is one that no rule can see, in a run of a few terse steps."""
    unseen_if_wordy: float
    """The same in any other run, where the rules read little of what is said."""
    growth: float
    """The power of the run's length by which those odds grow."""


FITTED = Calibration(sharpness=0.7, unseen=0.2, unseen_if_wordy=1.0, growth=0.3)


def confidences(scores: Sequence[float], plain: bool, calibration: Calibration = FITTED) -> list[float]:
    """For each score, the chance that its step is the decisive one. Rivals and sheer length lower it."""
    odds: list[float] = [(score / (1 - min(score, 0.97))) ** calibration.sharpness for score in scores]
    unseen = calibration.unseen if plain else calibration.unseen_if_wordy
    total = sum(odds) + unseen * max(len(scores) / _FEW_STEPS, 1) ** calibration.growth
    return [min(share / total, _SUREST) for share in odds]
