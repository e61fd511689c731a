"""Written calculations that do not hold, in prose, Markdown or LaTeX."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from failtrace.core.values import Kind, Value, find_values, written
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, quoted
from failtrace_attributor.evidence.units import clash, unit_of

BAD_ARITHMETIC = Rule("bad_arithmetic", Category.WRONG_CALCULATION, is_fault=True)

_MOST_LINES = 30
_LONGEST_LINE = 600
_MAY_CALCULATE = re.compile(
    r"(?<![A-Za-z])=|[A-Za-z]=(?= )|\d (?:plus|minus|times|divided|multiplied|[-+*x/\u00d7\u00f7] )|% of "
)
_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]{1,60})\}\{([^{}]{1,60})\}")
_MARKUP = re.compile(r"\\(?:left|right|text|boxed|mathbf|[][()$,;! ])|\\(?=%)|\*\*(?!\d+ ?=)|[$€£¥`]")
_GROUPED_WORDS = re.compile(r"(?<![\^_\w])\{([^{}]{0,60})\}")
_SYMBOLS = {
    **dict.fromkeys(["+", "plus"], "+"),
    **dict.fromkeys(["-", "\u2212", "\u2013", "minus"], "-"),
    **dict.fromkeys(["*", "x", "\u00d7", "\\times", "\\cdot", "times", "multiplied by"], "*"),
    **dict.fromkeys(["/", "\u00f7", "\\div", "divided by"], "/"),
    **dict.fromkeys(["=", "equals", "is", "makes", "gives"], "="),
}
_OPERATOR = "|".join(rf"(?<= ){re.escape(s)}(?= )" if s[0].isalpha() else re.escape(s) for s in _SYMBOLS)
_UNIT = rf"(?: ?%)?(?:(?: |/(?=[a-z]))(?!{_OPERATOR})[A-Za-z]{{2,12}}\b){{0,3}}"
_LINK = re.compile(rf"{_UNIT}(?P<close>[ )]*)(?P<symbol>{_OPERATOR}|(?<=% )of )(?P<open>[ (]*-?[ (]*)")
_CLEAN_START = re.compile(
    r"(?:^(?:[-*] )?|[:;,=] ?|[.!?] |\b(?!at |of |by |and |to |mod )[A-Za-z]{2,} )(\(*)$"
)
_CLEAN_END = re.compile(rf"{_UNIT}(\)*)(?:$|[.,;!?](?: |$)| \([A-Za-z]{{2}}| [A-Za-z]{{2}})")
_NOT_PLAIN = re.compile(r"remainder|\bmod|\bbase\b|\\pmod|[!<>=]=|\b(?:not|wrong|incorrect|false)\b", re.I)
_OPERATIONS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


@dataclass
class _Side:
    """One side of an equation. The formula has a `{}` for each number."""

    formula: str
    numbers: list[Value] = field(default_factory=list)

    def readings(self) -> list[float]:
        """What it may come to: a percentage may be a plain number, a fraction or a share of the rest."""
        plain = [value.number for value in self.numbers]
        fractions = [value.number / 100 if value.unit == "%" else value.number for value in self.numbers]
        shares = [
            plain[0],
            *(a if a == b else b * plain[0] for a, b in zip(plain[1:], fractions[1:], strict=True)),
        ]
        try:
            formulas = (self.formula.format(*(f"({n!r})" for n in one)) for one in (fractions, plain, shares))
            return [_evaluate(ast.parse(formula.strip(), mode="eval").body) for formula in formulas]
        except (SyntaxError, ValueError, ZeroDivisionError, RecursionError):
            return []


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored:
        prose = " ".join(node.text[:20_000].split("```")[::2]) if node.figures and not node.step.tool else ""
        lines = [
            line for line in prose.splitlines() if len(line) < _LONGEST_LINE and _MAY_CALCULATE.search(line)
        ]
        for line in lines[:_MOST_LINES]:
            for calculation, stated, right in false_equations(line):
                fixed = written(right, stated.text)
                yield BAD_ARITHMETIC.at(
                    node,
                    f"wrote {quoted(calculation)}, but that comes to {fixed}.",
                    quote=calculation if calculation in node.text else stated.text,
                    wrong=stated.key,
                    right=round(right, 6),
                    changes={stated.text: fixed},
                )


def false_equations(line: str) -> Iterator[tuple[str, Value, float]]:
    """Each false equation's text, its stated result and the true one."""
    if _NOT_PLAIN.search(line):
        return
    line = _GROUPED_WORDS.sub(r"\1", _MARKUP.sub("", _FRACTION.sub(r"((\1)/(\2))", line)))
    line = " ".join(line.split())
    for sides in _equations(line):
        for left, right in pairwise(sides):
            if len(left.numbers) > 1 and len(right.numbers) == 1 and not _holds(left, right):
                stated = right.numbers[0]
                yield line[left.numbers[0].start : stated.end], stated, left.readings()[0]


def _equations(line: str) -> Iterator[list[_Side]]:
    """Each chain of numbers that operators and equals signs join, less any side that is part of more."""
    numbers = [value for value in find_values(line) if value.kind is Kind.NUMBER]
    sides: list[_Side] = []
    for number, following in pairwise([*numbers, None]):
        assert number
        if not sides:
            start = _CLEAN_START.search(line, max(0, number.start - 40), number.start)
            sides = [_Side(start[1] if start else "?")]
        sides[-1].formula += "{}"
        sides[-1].numbers.append(number)
        link = _LINK.fullmatch(line, number.end, following.start) if following else None
        if link is None:
            end = _CLEAN_END.match(line, number.end)
            sides[-1].formula += ")" * min(len(end[1]), sides[-1].formula.count("(")) if end else "?"
            yield sides
            sides = []
        elif (symbol := _SYMBOLS.get(link["symbol"], "*")) == "=":
            sides[-1].formula += link["close"]
            sides.append(_Side(link["open"]))
        else:
            sides[-1].formula += link["close"] + symbol + link["open"]


def _holds(left: _Side, right: _Side) -> bool:
    """In doubt it holds: when a side cannot be read, or a conversion of units may be hidden in it."""
    results, stated = left.readings(), right.readings()
    everything = [*left.numbers, *right.numbers]
    units = {unit_of(value) for value in everything}
    if not results or not stated or any(clash(one, other) for one in units for other in units):
        return True
    if any(value.other_key is not None and "." in value.text for value in everything):
        results += [result * scale for result in results for scale in (1e3, 1e-3)]
    if any(value.unit in ("k", "thousand", "million", "billion", "bn") for value in everything):
        results += [result * 1e3**power for result in results for power in (-3, -2, -1, 1, 2, 3)]
    places = len(f"{right.numbers[0].number:.10g}".partition(".")[2])
    # The result may be cut or rounded either way, and an operand with many decimals was itself rounded.
    is_rounded = any(len(value.text.partition(".")[2]) > 2 for value in left.numbers)
    return any(
        abs(result - said) < max(0.999 * 10.0**-places, abs(result) * (2e-3 if is_rounded else 1e-9))
        for result in results
        for said in stated
    )


def _evaluate(tree: ast.expr) -> float:
    if isinstance(tree, ast.Constant) and isinstance(tree.value, float):
        return tree.value
    if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub):
        return -_evaluate(tree.operand)
    if isinstance(tree, ast.BinOp) and type(tree.op) in _OPERATIONS:
        return _OPERATIONS[type(tree.op)](_evaluate(tree.left), _evaluate(tree.right))
    raise ValueError("not arithmetic")
