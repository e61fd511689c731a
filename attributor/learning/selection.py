"""How far to trust the labels over the prior, and how sure to be: both found on held-out runs."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from failtrace.attributor.learning.minimise import Vector
from failtrace.attributor.learning.ranker import Choice, Lesson, Ranker, fit, likeliest, surprise

_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
_INNER_FOLDS = 4
_CALIBRATION_PENALTY = 2.0
_SUREST = 0.99


@dataclass(frozen=True)
class Chooser:
    """A ranker whose first choice comes with the chance that it is right."""

    ranker: Ranker
    calibration: Ranker
    """Chooses between "the first choice is right" and "it is wrong"."""

    def chances(self, choice: Choice) -> Vector:
        return self.calibrated(self.ranker.chances(choice))

    def calibrated(self, chances: Vector) -> Vector:
        """The order of the steps stays as it is."""
        if not chances:
            return []
        first = max(chances)
        confidence = min(self.calibration.chances(_right_or_wrong(first))[0], _SUREST)
        rest = min((1 - confidence) / max(1 - first, 1e-9), confidence / first)
        return [confidence if chance == first else chance * rest for chance in chances]


def assign_folds(groups: Sequence[str], count: int) -> list[int]:
    """A fold for each member. Groups stay whole, and the order in which they come makes no difference."""
    sizes = Counter(groups)
    loads, folds = [0] * min(count, len(sizes)), {}
    for group in sorted(
        sizes, key=lambda group: (-sizes[group], hashlib.sha256(ascii(group).encode()).digest())
    ):
        folds[group] = loads.index(min(loads))
        loads[folds[group]] += sizes[group]
    return [folds[group] for group in groups]


def select(lessons: Sequence[Lesson], groups: Sequence[str]) -> tuple[Chooser, list[Vector]]:
    """The chooser, and for each lesson the chances from a ranker that had not seen its group."""
    if len(set(groups)) < 2:
        groups = [str(number) for number in range(len(lessons))]
    folds = assign_folds(groups, _INNER_FOLDS)
    paths = {
        held: fit([lesson for lesson, fold in zip(lessons, folds, strict=True) if fold != held], _PENALTIES)
        for held in sorted(set(folds))
    }
    depth, least, held_out = 0, math.inf, []
    for _ in _PENALTIES:
        rankers = {fold: next(path) for fold, path in paths.items()}
        chances = [rankers[fold].chances(lesson.choice) for lesson, fold in zip(lessons, folds, strict=True)]
        loss = sum(map(surprise, lessons, chances))
        if loss >= least:
            break
        depth, least, held_out = depth + 1, loss, chances
    *_, ranker = fit(lessons, _PENALTIES[:depth])
    outcomes = [
        Lesson(_right_or_wrong(max(chances)), frozenset([int(likeliest(chances) not in lesson.right)]))
        for lesson, chances in zip(lessons, held_out, strict=True)
    ]
    chooser = Chooser(ranker, next(fit(outcomes, [_CALIBRATION_PENALTY])))
    return chooser, [chooser.calibrated(chances) for chances in held_out]


def _right_or_wrong(chance: float) -> Choice:
    """Platt scaling, which starts from taking the chance at its word."""
    bounded = min(chance, _SUREST)
    log_odds = math.log(bounded / (1 - bounded))
    return Choice([{"slope": log_odds, "shift": 1.0}, {}], [log_odds, 0.0])
