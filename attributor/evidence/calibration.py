"""From scores to a confidence that can be read as a probability."""

from collections.abc import Sequence

_UNSEEN_CAUSE = 0.35
"""The odds that the true cause is one that no rule can see."""


def confidences(scores: Sequence[float]) -> list[float]:
    """For each score, the chance that its step is the decisive one. Rivals and sheer length lower it."""
    odds = [score / (1 - min(score, 0.97)) for score in scores]
    total = sum(odds) + _UNSEEN_CAUSE
    return [share / total for share in odds]
