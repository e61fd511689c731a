"""A softmax over the steps of one run, which corrects a prior.

One guilty step among many innocent ones is thus no imbalance: each run counts once, however long it is.
With every weight at 0 the ranker is its prior, and the penalty holds it there until labels say otherwise.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from failtrace_attributor.learning.minimise import Vector, minimise

Features = dict[str, float]
"""A name that is absent means 0."""
Probabilities = list[float]

_FEWEST_RUNS = 3
"""A feature that fewer runs show can only memorise them."""
_DIGITS = 4
_TINY = 1e-300


@dataclass(frozen=True)
class Candidates:
    """The steps of one run, in order."""

    rows: Sequence[Features]
    prior: Sequence[float]
    """Logarithms of each step's probability, up to a constant."""
    embeddings: NDArray[np.float32] | None = None


@dataclass(frozen=True)
class RankingExample:
    candidates: Candidates
    right: frozenset[int]
    """Positions. To pick any of them is right."""
    weight: float = 1.0


@dataclass(frozen=True)
class Ranker:
    weights: dict[str, float] = field(default_factory=dict)
    embedding_weights: tuple[float, ...] = ()

    def probabilities(self, candidates: Candidates) -> Probabilities:
        weight = self.weights.get
        scores = [
            prior + sum(weight(name, 0.0) * value for name, value in row.items())
            for row, prior in zip(candidates.rows, candidates.prior, strict=True)
        ]
        if self.embedding_weights and candidates.embeddings is not None:
            scores = (candidates.embeddings @ np.array(self.embedding_weights) + scores).tolist()
        return softmax(scores)


def softmax(scores: Sequence[float]) -> Probabilities:
    highest = max(scores, default=0.0)
    odds = [math.exp(score - highest) for score in scores]
    total = sum(odds)
    return [share / total for share in odds]


def likeliest(probabilities: Sequence[float]) -> int:
    """The earliest, of equals."""
    return max(range(len(probabilities)), key=probabilities.__getitem__)


def log_loss(example: RankingExample, probabilities: Sequence[float]) -> float:
    return -example.weight * math.log(max(sum(probabilities[at] for at in example.right), _TINY))


class Dataset:
    """Examples as one sparse matrix with a row for each step, built once for any number of fits."""

    def __init__(self, examples: Sequence[RankingExample]) -> None:
        runs = [example.candidates for example in examples]
        counts = Counter(name for run in runs for name in set[str]().union(*run.rows))
        self._names = sorted(name for name, count in counts.items() if count >= _FEWEST_RUNS)
        columns = {name: column for column, name in enumerate(self._names)}
        rows = [row for run in runs for row in run.rows]
        kept = [[name for name in row if name in columns] for row in rows]
        self._rows = np.repeat(np.arange(len(rows)), list(map(len, kept)))
        self._columns = np.fromiter((columns[name] for names in kept for name in names), np.intp)
        self._values = np.fromiter(
            (row[n] for row, names in zip(rows, kept, strict=True) for n in names), float
        )
        blocks = [run.embeddings for run in runs if run.embeddings is not None]
        self._dense = np.vstack(blocks) if blocks else np.zeros((len(rows), 0), np.float32)
        self._prior = np.array([value for run in runs for value in run.prior])
        self._lengths = np.array([len(run.rows) for run in runs])
        self._starts = self._lengths.cumsum() - self._lengths
        self._is_right = np.array([at in e.right for e in examples for at in range(len(e.candidates.rows))])
        self._example_weights = np.array([example.weight for example in examples])
        self._zeros = np.zeros(len(self._names) + self._dense.shape[1])

    def fit(self, penalty: float) -> Ranker:
        weights = self._solve(penalty, self._example_weights, self._zeros).round(_DIGITS).tolist()
        named = {name: weight for name, weight in zip(self._names, weights, strict=False) if weight}
        return Ranker(named, tuple(weights[len(self._names) :]))

    def cross_validate(
        self, penalties: Sequence[float], held_out: Collection[int]
    ) -> Iterator[list[Probabilities]]:
        """For each penalty in turn, every example's probabilities after a fit to those not held out."""
        weights, example_weights = self._zeros, self._example_weights.copy()
        example_weights[list(held_out)] = 0
        for penalty in penalties:
            weights = self._solve(penalty, example_weights, weights)
            yield [run.tolist() for run in np.split(self._probabilities(weights), self._starts[1:])]

    # Dense products use einsum, because the threads of `@` cost more than they save at this size.
    def _probabilities(self, weights: Vector) -> Vector:
        scores = self._prior + np.bincount(
            self._rows, self._values * weights[self._columns], len(self._prior)
        )
        scores += np.einsum("ij,j", self._dense, weights[len(self._names) :].astype(np.float32))
        odds: Vector = np.exp(scores - np.maximum.reduceat(scores, self._starts).repeat(self._lengths))
        return odds / np.add.reduceat(odds, self._starts).repeat(self._lengths)

    def _solve(self, penalty: float, example_weights: Vector, start: Vector) -> Vector:
        def objective(weights: Vector) -> tuple[float, Vector]:
            probabilities = self._probabilities(weights)
            on_right = np.maximum(np.add.reduceat(probabilities * self._is_right, self._starts), _TINY)
            errors = probabilities * (1 - self._is_right / on_right.repeat(self._lengths))
            errors *= example_weights.repeat(self._lengths)
            sparse = np.bincount(self._columns, self._values * errors[self._rows], len(self._names))
            dense = np.einsum("ij,i", self._dense, errors.astype(np.float32))
            loss = penalty / 2 * (weights @ weights) - example_weights @ np.log(on_right)
            return float(loss), np.concatenate([sparse, dense]) + penalty * weights

        return minimise(objective, start)
