"""The short sums by which a step may have worked a number out, in a form that other numbers can be put in."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import permutations
from typing import NamedTuple

_Operation = Callable[[float, float], float]
_OPERATIONS: tuple[_Operation, ...] = (
    operator.mul,
    operator.add,
    operator.sub,
    lambda amount, parts: amount / parts if parts else 0.0,
    lambda amount, percent: amount * percent / 100,
    lambda amount, percent: amount * (1 + percent / 100),
    lambda amount, percent: amount * (1 - percent / 100),
)
_OPERANDS_OF_ONE_STEP = 12
_OPERANDS_OF_TWO_STEPS = 6
"""With more, some formula would hit almost any number."""
_CENT = 0.00501


class Formula(NamedTuple):
    """Worked from left to right."""

    operations: tuple[_Operation, ...]
    operands: tuple[float, ...]

    def on(self, operands: Sequence[float]) -> float:
        steps = zip(self.operations, operands[1:], strict=True)
        return reduce(lambda total, step: step[0](total, step[1]), steps, operands[0])

    def operand_for(self, target: float, position: int) -> float | None:
        """The round amount that one operand would have to be for the formula to give `target`."""

        def result(operand: float) -> float:
            return self.on([*self.operands[:position], operand, *self.operands[position + 1 :]])

        slope = result(1) - result(0)
        needed = round((target - result(0)) / slope, 2) if slope else 0
        return needed if needed > 0 and abs(result(needed) - target) <= _CENT else None


def formulas(target: float, numbers: Sequence[float]) -> tuple[Formula, ...]:
    """The shortest that give the target. `numbers` come with the likeliest operands first."""
    distinct = tuple(dict.fromkeys(number for number in numbers if number and number != target))
    return _formulas(target, distinct[:_OPERANDS_OF_ONE_STEP])


@lru_cache(maxsize=4096)
def _formulas(target: float, numbers: tuple[float, ...]) -> tuple[Formula, ...]:
    if short := tuple(formula for result, formula in one_step(numbers) if abs(result - target) <= _CENT):
        return short
    few = numbers[:_OPERANDS_OF_TWO_STEPS]
    return tuple(
        Formula((*first.operations, operation), (*first.operands, last))
        for result, first in one_step(few)
        for last in few
        if last not in first.operands
        for operation in _OPERATIONS
        if abs(operation(result, last) - target) <= _CENT
    )


def one_step(numbers: Sequence[float]) -> Iterator[tuple[float, Formula]]:
    for operation in _OPERATIONS:
        for pair in permutations(numbers, 2):
            yield operation(*pair), Formula((operation,), pair)
