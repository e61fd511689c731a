"""A softmax over the steps of one run, which corrects a prior.

One guilty step among many innocent ones is thus no imbalance: each run counts once, however long it is.
With every weight at 0 the ranker is its prior, and the penalty holds it there until labels say otherwise.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from failtrace.attributor.learning.matrix import matrix_of
from failtrace.attributor.learning.minimise import Vector, dot, minimise

Features = dict[str, float]
"""A name that is absent means 0."""

_LEAST_RUNS = 3
"""A feature that fewer runs show can only memorise them."""
_DIGITS = 4


@dataclass(frozen=True)
class Choice:
    """The steps of one run, in order."""

    rows: Sequence[Features]
    prior: Sequence[float]
    """Logarithms of each step's chance, up to a constant."""
    vectors: Any = None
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

    def chances(self, choice: Choice) -> Vector:
        weight = self.weights.get
        scores = [
            prior + sum(weight(name, 0.0) * value for name, value in row.items())
            for row, prior in zip(choice.rows, choice.prior, strict=True)
        ]
        if self.embedding_weights:
            scores = (choice.vectors @ self.embedding_weights + scores).tolist()
        return softmax(scores)


def softmax(scores: Sequence[float]) -> Vector:
    highest = max(scores, default=0.0)
    odds = [math.exp(score - highest) for score in scores]
    total = sum(odds)
    return [share / total for share in odds]


def likeliest(chances: Sequence[float]) -> int:
    """The earliest, of equals."""
    return max(range(len(chances)), key=chances.__getitem__)


def surprise(lesson: Lesson, chances: Sequence[float]) -> float:
    return -lesson.weight * math.log(max(sum(chances[position] for position in lesson.right), 1e-300))


def fit(lessons: Sequence[Lesson], penalties: Sequence[float]) -> Iterator[Ranker]:
    """A ranker for each penalty. Each starts from the one before, so put the strongest first."""
    shown = Counter(name for lesson in lessons for name in set[str]().union(*lesson.choice.rows))
    names = sorted(name for name, runs in shown.items() if runs >= _LEAST_RUNS)
    columns = {name: column for column, name in enumerate(names)}
    rows = []
    for row in (row for lesson in lessons for row in lesson.choice.rows):
        kept = [name for name in row if name in columns]
        rows.append(([columns[name] for name in kept], [row[name] for name in kept]))
    blocks = [lesson.choice.vectors for lesson in lessons if lesson.choice.vectors is not None]
    matrix = matrix_of(rows, len(names), blocks)

    def objective(weights: Vector) -> tuple[float, Vector]:
        scores = iter(matrix.by_row(weights))
        loss, errors = penalty / 2 * dot(weights, weights), []
        for lesson in lessons:
            chances = softmax([prior + next(scores) for prior in lesson.choice.prior])
            loss += surprise(lesson, chances)
            on_right = max(sum(chances[position] for position in lesson.right), 1e-300)
            for position in lesson.right:
                chances[position] -= chances[position] / on_right
            errors += [lesson.weight * error for error in chances]
        return loss, [slope + penalty * w for slope, w in zip(matrix.by_column(errors), weights, strict=True)]

    weights = [0.0] * matrix.width
    for penalty in penalties:  # noqa: B007
        weights = minimise(objective, weights)
        rounded = [round(weight, _DIGITS) for weight in weights]
        named = {name: weight for name, weight in zip(names, rounded, strict=False) if weight}
        yield Ranker(named, tuple(rounded[len(names) :]))
