"""L-BFGS on plain lists, since a plain install has no numpy."""

from collections import deque
from collections.abc import Callable, Iterable
from operator import mul, sub

Vector = list[float]
Objective = Callable[[Vector], tuple[float, Vector]]
"""The loss at a point, and its gradient there."""

_MEMORY = 6
_MOST_ITERATIONS = 60
_SETTLED = 1e-4
_SMALLEST_STEP = 1e-8


def dot(left: Iterable[float], right: Iterable[float]) -> float:
    total: float = sum(map(mul, left, right))
    return total


def minimise(objective: Objective, start: Vector) -> Vector:
    point = start
    loss, gradient = objective(point)
    history: deque[tuple[Vector, Vector, float]] = deque(maxlen=_MEMORY)
    for _ in range(_MOST_ITERATIONS):
        direction = _direction(gradient, history)
        slope, step = dot(gradient, direction), 1.0
        while True:
            if slope <= 0 or step < _SMALLEST_STEP:
                return point
            trial = _plus(point, -step, direction)
            trial_loss, trial_gradient = objective(trial)
            if trial_loss <= loss - 1e-4 * step * slope:
                break
            step /= 3
        moved, turned = list(map(sub, trial, point)), list(map(sub, trial_gradient, gradient))
        if (curvature := dot(moved, turned)) > 1e-12:
            history.append((moved, turned, curvature))
        gain = loss - trial_loss
        point, loss, gradient = trial, trial_loss, trial_gradient
        if gain < _SETTLED * max(loss, 1.0) and len(history) > 1:
            break
    return point


def _direction(gradient: Vector, history: deque[tuple[Vector, Vector, float]]) -> Vector:
    """The gradient, bent by the curvature that the last few moves showed."""
    direction, shares = gradient, []
    for moved, turned, curvature in reversed(history):
        shares.append(dot(moved, direction) / curvature)
        direction = _plus(direction, -shares[-1], turned)
    if history:
        _, turned, curvature = history[-1]
        scale = curvature / dot(turned, turned)
    else:
        scale = 1 / max(dot(gradient, gradient) ** 0.5, 1.0)
    direction = [scale * value for value in direction]
    for moved, turned, curvature in history:
        direction = _plus(direction, shares.pop() - dot(turned, direction) / curvature, moved)
    return direction


def _plus(base: Vector, factor: float, other: Vector) -> Vector:
    return [one + factor * two for one, two in zip(base, other, strict=True)]
