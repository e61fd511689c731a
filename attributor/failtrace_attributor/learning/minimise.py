"""L-BFGS with a backtracking line search. It is too little code to be worth installing SciPy for."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Objective = Callable[[Vector], tuple[float, Vector]]
"""The loss at a point, and its gradient there."""

_MEMORY = 6
_MOST_ITERATIONS = 60
_SETTLED = 3e-4
_SMALLEST_STEP = 1e-8


def minimise(objective: Objective, start: Vector) -> Vector:
    point = start
    loss, gradient = objective(point)
    history: deque[tuple[Vector, Vector, float]] = deque(maxlen=_MEMORY)
    for _ in range(_MOST_ITERATIONS):
        direction = _direction(gradient, history)
        slope, step = gradient @ direction, 1.0
        while True:
            if slope <= 0 or step < _SMALLEST_STEP:
                return point
            trial = point - direction * step
            trial_loss, trial_gradient = objective(trial)
            if trial_loss <= loss - 1e-4 * step * slope:
                break
            step /= 3
        moved, turned = trial - point, trial_gradient - gradient
        if (curvature := float(moved @ turned)) > 1e-12:
            history.append((moved, turned, curvature))
        gain = loss - trial_loss
        point, loss, gradient = trial, trial_loss, trial_gradient
        if gain < _SETTLED * max(loss, 1.0) and len(history) == _MEMORY:
            break
    return point


def _direction(gradient: Vector, history: deque[tuple[Vector, Vector, float]]) -> Vector:
    """The gradient, bent by the curvature that the last few moves showed."""
    if not history:
        return gradient / max(float(np.linalg.norm(gradient)), 1.0)
    direction, shares = gradient, []
    for moved, turned, curvature in reversed(history):
        shares.append(moved @ direction / curvature)
        direction = direction - turned * shares[-1]
    _, turned, curvature = history[-1]
    direction = direction * (curvature / (turned @ turned))
    for moved, turned, curvature in history:
        direction = direction + moved * (shares.pop() - turned @ direction / curvature)
    return direction
