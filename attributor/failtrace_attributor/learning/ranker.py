"""A softmax over the steps of one run, which corrects a prior.

One guilty step among many innocent ones is thus no imbalance: each run counts once, however long it is.
With every weight at 0 the ranker is its prior, and the penalty holds it there until labels say otherwise.
"""

import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from failtrace_attributor.learning.matrix import matrix_of
from failtrace_attributor.learning.minimise import Array, minimise

Features = dict[str, float]
"""A name that is absent means 0."""
Chances = list[float]

_LEAST_RUNS = 3
"""A feature that fewer runs show can only memorise them."""
_DIGITS = 4


@dataclass(frozen=True)
class Choice:
    """The steps of one run, in order."""

    rows: Sequence[Features]
    prior: Sequence[float]
    """Logarithms of each step's chance, up to a constant."""
    vectors: Array = None
    """A matrix with each step's embedding."""


@dataclass(frozen=True)
class Lesson:
    choice: Choice
    right: frozenset[int]
    """Positions. To pick any of them is right."""
    weight: float = 1.0


@dataclass(frozen=True)
class Ranker:
    weights: dict[str, float] = field(default_factory=dict)
    embedding_weights: tuple[float, ...] = ()

    def chances(self, choice: Choice) -> Chances:
        weight = self.weights.get
        scores = [
            prior + sum(weight(name, 0.0) * value for name, value in row.items())
            for row, prior in zip(choice.rows, choice.prior, strict=True)
        ]
        if self.embedding_weights:
            scores = (choice.vectors @ self.embedding_weights + scores).tolist()
        return softmax(scores)


def softmax(scores: Sequence[float]) -> Chances:
    highest = max(scores, default=0.0)
    odds = [math.exp(score - highest) for score in scores]
    total = sum(odds)
    return [share / total for share in odds]


def likeliest(chances: Sequence[float]) -> int:
    """The earliest, of equals."""
    return max(range(len(chances)), key=chances.__getitem__)


def surprise(lesson: Lesson, chances: Sequence[float]) -> float:
    return -lesson.weight * math.log(max(sum(chances[position] for position in lesson.right), 1e-300))


class Course:
    """Lessons, set out once for any number of fits."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self._lessons = lessons
        shown = Counter(name for lesson in lessons for name in set[str]().union(*lesson.choice.rows))
        self._names = sorted(name for name, runs in shown.items() if runs >= _LEAST_RUNS) or [""]
        columns = {name: column for column, name in enumerate(self._names)}
        rows = []
        for row in (row for lesson in lessons for row in lesson.choice.rows):
            kept = list(filter(columns.__contains__, row))
            rows.append((list(map(columns.__getitem__, kept)), list(map(row.__getitem__, kept))))
        blocks = [lesson.choice.vectors for lesson in lessons if lesson.choice.vectors is not None]
        self._matrix = matrix_of(rows, len(self._names), blocks)

    def fit(self, penalty: float) -> Ranker:
        weights = [round(weight, _DIGITS) for weight in self._solve(penalty, (), self._matrix.zeros).tolist()]
        named = {name: weight for name, weight in zip(self._names, weights, strict=False) if weight}
        return Ranker(named, tuple(weights[len(self._names) :]))

    def rehearse(self, penalties: Sequence[float], skipped: Container[int]) -> Iterator[list[Chances]]:
        """For each penalty in turn, every lesson's chances after a fit to those that are not skipped."""
        weights = self._matrix.zeros
        for penalty in penalties:
            weights = self._solve(penalty, skipped, weights)
            yield self._chances(weights)

    def _chances(self, weights: Array) -> list[Chances]:
        scores = iter(self._matrix.by_row(weights))
        return [softmax([prior + next(scores) for prior in lesson.choice.prior]) for lesson in self._lessons]

    def _solve(self, penalty: float, skipped: Container[int], start: Array) -> Array:
        def objective(weights: Array) -> tuple[float, Array]:
            loss, errors = penalty / 2 * (weights @ weights), []
            for number, chances in enumerate(self._chances(weights)):
                lesson = self._lessons[number]
                if number in skipped:
                    errors += [0.0] * len(chances)
                    continue
                loss += surprise(lesson, chances)
                on_right = max(sum(chances[position] for position in lesson.right), 1e-300)
                for position in lesson.right:
                    chances[position] -= chances[position] / on_right
                errors += [lesson.weight * error for error in chances]
            return loss, self._matrix.by_column(errors) + weights * penalty

        return minimise(objective, start)
