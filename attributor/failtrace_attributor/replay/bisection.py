"""Noisy bisection: finds the position in a run at which the chance of success falls.

A trial at position `k` keeps the recording before call `k` and samples that call and all later ones. Position
`size` keeps everything. Call `k` is decisive if trials at `k` pass more often than trials at `k + 1`.

A Bayesian model of the curve only chooses where to look. The proof is a separate sequential test on fresh
pairs of trials, so its error rate holds whether or not the model fits. Nothing here knows about replays.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

ERROR_RATE = 0.02
"""At most this share of searches prove a call at which the chance of success does not fall."""
TRIALS_WITHOUT_A_PASS = 18

_FIRST_SHARE = 0.7
"""Each new candidate is tested at this share of the error rate that the earlier ones have left."""
_START_TEST = 0.5
"""A call that is this likely to be the decisive one is tested, and no longer searched for."""
_LOW_CHANCE, _LOOKS_BACK = 0.45, 10
_LEVELS = np.array([0.005, 0.05, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97])
_BEFORE = np.array([0, 0, 0.3, 0.6, 1, 1, 1, 1, 1, 1, 1, 1])
_AFTER = np.array([12, 1.5, 1, 1, 1, 0.7, 0, 0, 0, 0, 0, 0])
"""Prior weights of the levels before and after the fall. After a mistake, most runs are lost for good."""
_OTHER_CHANGES = 1.0
"""How many smaller changes of level to expect on either side of the fall."""

Array = NDArray[np.float64]
RunTrials = Callable[[Sequence[int]], Sequence[bool]]
"""Runs one trial at each position, and says which of them passed."""


@dataclass
class FallTest:
    """A sequential test that one position passes more often than the next.

    `evidence` is an e-value (Turner, Ly and Grünwald's, for two proportions). With no fall, its chance of
    ever reaching `1 / error_rate` is at most `error_rate`, however long the test goes on.
    """

    error_rate: float
    evidence: float = 1.0
    pairs: int = 0
    passed_before: int = 0
    passed_after: int = 0

    def add(self, before: bool, after: bool, high: float, low: float) -> None:
        """`high` and `low` are the expected pass rates, which must be fixed before the pair is run."""
        middle = (high + low) / 2
        for passed, rate in ((before, high), (after, low)):
            self.evidence *= rate / middle if passed else (1 - rate) / (1 - middle)
        self.pairs += 1
        self.passed_before += before
        self.passed_after += after

    @property
    def is_significant(self) -> bool:
        return self.evidence * self.error_rate >= 1


class Bisection:
    """The state of one search. It stays readable if `search` is interrupted."""

    def __init__(self, prior: Sequence[float]) -> None:
        """`prior` has a positive weight for each call: how likely it is to be the decisive one."""
        self.size = len(prior)
        self.trials = [0] * (self.size + 1)
        self.passed = [0] * (self.size + 1)
        self.tests: dict[int, FallTest] = {}
        self._prior = np.array(prior, dtype=float)

    @property
    def proven(self) -> int | None:
        return next((position for position, test in self.tests.items() if test.is_significant), None)

    @property
    def never_passes(self) -> bool:
        return not any(self.passed) and sum(self.trials) >= TRIALS_WITHOUT_A_PASS

    def probabilities(self) -> list[float]:
        """For each call, that it is the decisive one."""
        return [float(each) for each in self._model().weights]

    def search(self, run: RunTrials, budget: int, jobs: int = 1) -> None:
        """Until a call is proven, no trial has passed for long, or `budget` trials are spent."""
        while self.proven is None and not self.never_passes and (left := budget - sum(self.trials)) > 0:
            model, width = self._model(), min(jobs, left)
            posterior, weights = model.posterior, model.weights
            best = int(weights.argmax())
            if not any(self.passed) and weights[0] >= 0.25:
                self._run(run, [0] * width)  # There is no fall to look for until the run is seen to pass.
            elif weights[best] >= _START_TEST and self._may_hide_a_larger_fall(best, posterior[best]):
                self._run(run, [0] * width)
            elif weights[best] >= _START_TEST and any(self.passed) and left >= 2:
                self._test(run, best, posterior[best], max(1, width // 2))
            else:
                self._run(run, model.most_telling(width))

    def _may_hide_a_larger_fall(self, position: int, levels: Array) -> bool:
        """A low chance before a fall may be only what an earlier, larger fall has left."""
        is_low = _mean_levels(levels)[0] < _LOW_CHANCE
        return is_low and self.trials[0] < min(self.trials[position] / 2, _LOOKS_BACK)

    def _run(self, run: RunTrials, positions: Sequence[int]) -> Sequence[bool]:
        results = run(positions)
        for position, passed in zip(positions, results, strict=True):
            self.trials[position] += 1
            self.passed[position] += passed
        return results

    def _test(self, run: RunTrials, position: int, levels: Array, pairs: int) -> None:
        share = _FIRST_SHARE * (1 - _FIRST_SHARE) ** len(self.tests)
        test = self.tests.setdefault(position, FallTest(ERROR_RATE * share))
        high, low = _mean_levels(levels)
        results = self._run(run, [position, position + 1] * pairs)
        for before, after in zip(results[::2], results[1::2], strict=True):
            test.add(before, after, high, low)

    def _model(self) -> "_CurveModel":
        return _CurveModel(self._prior, np.array(self.passed), np.array(self.trials))


class _CurveModel:
    """The curve as a hidden Markov chain of levels, with one main fall that at least halves the chance.

    Before that fall, the level may rise or fall by less; after it, it may fall further.
    """

    def __init__(self, prior: Array, passed: Array, trials: Array) -> None:
        size = len(prior)
        logs = np.outer(passed, np.log(_LEVELS)) + np.outer(trials - passed, np.log1p(-_LEVELS))
        self._likelihood = np.exp(logs - logs.max(axis=1, keepdims=True))
        halves = _LEVELS[None, :] <= _LEVELS[:, None] / 2
        rate = _OTHER_CHANGES / (size + 1)
        stay = (1 - rate) * np.eye(len(_LEVELS))
        self._drift = stay + rate * _normalised(_BEFORE * ~halves)
        self._fall = _normalised(_AFTER * halves)
        self._decline = stay + rate * _normalised(_AFTER * (_LEVELS[None, :] <= _LEVELS[:, None]))

        self._forward, self._backward = self._likelihood.copy(), self._likelihood.copy()
        self._forward[0] *= _BEFORE
        for position in range(1, size):
            self._forward[position] *= self._forward[position - 1] @ self._drift
        for position in range(size - 1, 0, -1):
            self._backward[position] *= self._decline @ self._backward[position + 1]
        joint = np.einsum("k,ka,ab,kb->kab", prior, self._forward[:-1], self._fall, self._backward[1:])
        self.posterior: Array = joint / joint.sum()
        """Over the decisive call, the level before it and the level after it."""
        self.weights: Array = self.posterior.sum(axis=(1, 2))

    def most_telling(self, count: int) -> list[int]:
        """The positions whose results have the most mutual information with the place of the fall."""
        chances = self._chances().clip(_LEVELS[0], _LEVELS[-1])
        gain = _entropy(self.weights @ chances) - self.weights @ _entropy(chances)
        return [int(each) for each in np.resize(np.argsort(-gain, kind="stable"), count)]

    def _chances(self) -> Array:
        """For each call, were it the decisive one: the expected chance of success at each position."""
        size = len(self.weights)
        chances = np.empty((size, size + 1))
        later = self._backward[1:] @ self._fall.T
        for position in range(size - 1, -1, -1):
            chances[position:, position] = _normalised(later[position:] * self._forward[position]) @ _LEVELS
            later[position:] = (later[position:] * self._likelihood[position]) @ self._drift.T
        earlier = self._forward[:-1] @ self._fall
        for position in range(1, size + 1):
            chances[:position, position] = (
                _normalised(earlier[:position] * self._backward[position]) @ _LEVELS
            )
            earlier[:position] = (earlier[:position] * self._likelihood[position]) @ self._decline
        return chances


def _mean_levels(levels: Array) -> tuple[float, float]:
    total = levels.sum()
    return float(levels.sum(axis=1) @ _LEVELS / total), float(levels.sum(axis=0) @ _LEVELS / total)


def _normalised(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-300))


def _entropy(chance: Array) -> Array:
    return np.asarray(-chance * np.log(chance) - (1 - chance) * np.log1p(-chance))
