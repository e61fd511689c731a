"""Whether a new number follows from known ones, so that honest arithmetic is not taken for invention."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations

from failtrace.core.values import Kind, Value, written
from failtrace_attributor.evidence.units import conversions, unit_of

_MOST_OPERANDS = 9

_Entry = tuple[float, str, tuple[float, ...]]
"""A result, its formula with a `{}` for each operand, and the operands."""


@dataclass(frozen=True, slots=True)
class Derivation:
    template: str
    operands: tuple[float, ...]
    steps: int
    may_be_chance: bool = False
    """Among thousands of two-step formulas, one will hit almost any small number."""

    def __str__(self) -> str:
        return self.template.format(*map(written, self.operands))


class Numbers:
    """The first few distinct numbers of `values`, and `totals`: counts and sums of lists."""

    def __init__(self, values: Iterable[Value], totals: set[float]) -> None:
        distinct: dict[float, Value] = {}
        for value in values:
            if value.kind is Kind.NUMBER and value.number:
                if len(distinct) == _MOST_OPERANDS:
                    break
                distinct.setdefault(value.number, value)
        self.values = list(distinct.values())
        self.totals = totals

    def including(self, values: Sequence[Value]) -> "Numbers":
        return Numbers([*values, *self.values], self.totals)

    @cached_property
    def _table(self) -> list[_Entry]:
        return sorted(self._one_step())

    def _one_step(self) -> Iterator[_Entry]:
        for total in self.totals:
            yield total, "the total {}", (total,)
        for value in self.values:
            if unit := unit_of(value):
                for converted in conversions(value.number, unit):
                    yield converted, f"{{}} {unit.name}", (value.number,)
        for one, other in permutations(self.values, 2):
            a, b = pair = one.number, other.number
            yield a / b, "{} / {}", pair
            if a > b:
                yield a + b, "{} + {}", pair
                yield a * b, "{} * {}", pair
            yield a - b, "{} - {}", pair
            if other.unit == "%" or 0 < b < 1:
                rate, sign = (b / 100, "%") if other.unit == "%" else (b, "")
                yield a * rate, f"{{}} * {{}}{sign}", pair
                yield a * (1 + rate), f"{{}} * (1 + {{}}{sign})", pair
                yield a * (1 - rate), f"{{}} * (1 - {{}}{sign})", pair

    def _look_up(self, low: float, high: float) -> Iterator[_Entry]:
        place = bisect_left(self._table, (low - 1e-9,))
        while place < len(self._table) and self._table[place][0] <= high + 1e-9:
            yield self._table[place]
            place += 1

    def derive(self, value: Value) -> Derivation | None:
        """The simplest formula that gives the value without using it."""
        if value.kind is not Kind.NUMBER:
            return None
        target, slack, unit = value.number, value.tolerance, unit_of(value)
        close = sorted(
            self._look_up(target - slack, target + slack), key=lambda entry: abs(entry[0] - target)
        )
        for _, template, operands in close:
            unconverted = unit is not None and template == f"{{}} {unit.name}"
            if not unconverted and (target not in operands or target in self.totals):
                return Derivation(template, operands, 1)
        for known in self.values:
            if known.number != target and abs(known.number - target) <= slack:
                return Derivation("{}, rounded", (known.number,), 1)
        for result, template, operands in self._idioms(value):
            if abs(result - target) <= slack and target not in operands:
                return Derivation(template, operands, 1)
        return self._two_steps(target, min(slack, 0.005))

    def _idioms(self, value: Value) -> Iterator[_Entry]:
        """Longer formulas so common that they count as one step."""
        numbers = [known.number for known in self.values]
        for a, b in permutations(numbers, 2):
            if value.unit == "%":
                yield a / b * 100, "{} / {} * 100", (a, b)
                yield abs(a - b) / b * 100, "the change to {} from {}", (a, b)
        for trio in combinations(numbers, 3):
            yield sum(trio), "{} + {} + {}", trio
        for rate in (known.number for known in self.values if known.unit == "%" and 0 < known.number < 100):
            for amount, times in permutations(numbers, 2):
                if times.is_integer() and 1 < times <= 50 and rate not in (amount, times):
                    yield amount * (1 + rate / 100) ** times, "{} * (1 + {}%) ^ {}", (amount, rate, times)

    def _two_steps(self, target: float, slack: float) -> Derivation | None:
        chance = len(self.values) > 3 and target.is_integer() and target < 10 * len(self.values) ** 2
        for known in self.values:
            c = known.number
            inverses = [("+ {}", target - c, 1.0), ("- {}", target + c, 1.0)]
            inverses += [("* {}", target / c, 1 / abs(c)), ("/ {}", target * c, abs(c))]
            if known.unit == "%" and 0 < c < 100:
                for tail, factor in (
                    ("* (1 + {}%)", 1 + c / 100),
                    ("* (1 - {}%)", 1 - c / 100),
                    ("* {}%", c / 100),
                ):
                    inverses.append((tail, target / factor, 1 / factor))
            for tail, inner, stretch in inverses:
                for _, template, operands in self._look_up(inner - slack * stretch, inner + slack * stretch):
                    if c not in operands and target not in (*operands, c):
                        return Derivation(f"({template}) {tail}", (*operands, c), 2, chance)
        for (a, b), (c, d) in combinations(combinations([known.number for known in self.values[:6]], 2), 2):
            if abs(a * b + c * d - target) <= slack and len({a, b, c, d, target}) == 5:
                return Derivation("{} * {} + {} * {}", (a, b, c, d), 2, chance)
        return None
