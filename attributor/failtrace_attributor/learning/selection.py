"""How far to trust the labels over the prior, and how sure to be: both found on held-out runs."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from failtrace_attributor.learning.ranker import (
    Candidates,
    Dataset,
    Probabilities,
    Ranker,
    RankingExample,
    likeliest,
    log_loss,
)

_PENALTIES = (20.0, 7.0, 2.0, 0.5, 0.1)
_INNER_FOLDS = 4
_CALIBRATION_PENALTY = 2.0
_SUREST = 0.99


@dataclass(frozen=True)
class CalibratedRanker:
    """A ranker whose first choice comes with the chance that it is right."""

    ranker: Ranker
    calibration: Ranker
    """Chooses between "the first choice is right" and "it is wrong"."""

    def probabilities(self, candidates: Candidates) -> Probabilities:
        return self.calibrated(self.ranker.probabilities(candidates))

    def calibrated(self, probabilities: Probabilities) -> Probabilities:
        """The order of the steps stays as it is."""
        if not probabilities:
            return []
        first = max(probabilities)
        confidence = min(self.calibration.probabilities(_right_or_wrong(first))[0], _SUREST)
        second = max((chance for chance in probabilities if chance < first), default=0.0)
        rest = min((1 - confidence) / max(1 - first, 1e-9), 0.99 * confidence / max(second, 1e-9))
        return [confidence if chance == first else chance * rest for chance in probabilities]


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


def select(
    examples: Sequence[RankingExample], groups: Sequence[str]
) -> tuple[CalibratedRanker, list[Probabilities]]:
    """The ranker, and for each example the probabilities from a ranker that had not seen its group."""
    if len(set(groups)) < 2:
        groups = [str(number) for number in range(len(examples))]
    folds = assign_folds(groups, _INNER_FOLDS)
    dataset = Dataset(examples)
    paths = [
        dataset.cross_validate(_PENALTIES, {number for number, fold in enumerate(folds) if fold == held})
        for held in range(max(folds) + 1)
    ]
    best, least, held_out = _PENALTIES[0], math.inf, []
    for penalty, *by_fold in zip(_PENALTIES, *paths, strict=True):
        probabilities = [by_fold[fold][number] for number, fold in enumerate(folds)]
        loss = sum(map(log_loss, examples, probabilities))
        if loss >= least:
            break
        best, least, held_out = penalty, loss, probabilities
    outcomes = [
        RankingExample(
            _right_or_wrong(max(probabilities)),
            frozenset([int(likeliest(probabilities) not in example.right)]),
        )
        for example, probabilities in zip(examples, held_out, strict=True)
    ]
    ranker = CalibratedRanker(dataset.fit(best), Dataset(outcomes).fit(_CALIBRATION_PENALTY))
    return ranker, [ranker.calibrated(probabilities) for probabilities in held_out]


def _right_or_wrong(chance: float) -> Candidates:
    """Platt scaling, which starts from taking the chance at its word."""
    bounded = min(chance, _SUREST)
    log_odds = math.log(bounded / (1 - bounded))
    return Candidates([{"slope": log_odds, "shift": 1.0}, {}], [log_odds, 0.0])
