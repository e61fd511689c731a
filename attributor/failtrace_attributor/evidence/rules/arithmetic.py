"""Sums that do not hold, whether they are written out or only implied."""

import re
from collections.abc import Iterator
from itertools import pairwise

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.derivation import Numbers
from failtrace_attributor.evidence.finding import Finding, Rule, replaced, short
from failtrace_attributor.evidence.graph import TERSE, Node, Role
from failtrace_attributor.evidence.units import PERCENT
from failtrace_attributor.evidence.values import Kind, Value, values_in, written
from failtrace_attributor.evidence.wording import is_negated

BAD_ARITHMETIC = Rule("bad_arithmetic", Category.WRONG_CALCULATION)
FALSE_COMPARISON = Rule("false_comparison", Category.WRONG_CALCULATION)
UNFOUNDED_TOTAL = Rule("unfounded_total", Category.WRONG_CALCULATION)

_UNIT = (
    r"(?: ?%| ?(?!x\b|times|plus|minus|divided|multiplied|is\b|equals|makes|gives|of\b)[A-Za-z]{1,12}\b){0,2}"
)
_BETWEEN = re.compile(
    rf"{_UNIT} ?(\+|plus|[-\u2212](?= )|minus|[*x\u00d7]|times|multiplied by|/|\u00f7|divided by|of"
    r"|=|\u2248|equals|is|makes|gives) ?[$€£]?"
)
_OPERATORS = {
    **dict.fromkeys(["+", "plus"], "+"),
    **dict.fromkeys(["-", "\u2212", "minus"], "-"),
    **dict.fromkeys(["*", "x", "\u00d7", "times", "multiplied by", "of"], "*"),
    **dict.fromkeys(["/", "\u00f7", "divided by"], "/"),
}
_COMPARES = re.compile(
    r"(?: ?%| \w{1,12}){0,2},? (?:which )?(?:(?:is|are) (?:well |still )?"
    r"(?:(below|under|within|less than|lower than|cheaper than)|above|over|more than|greater than"
    r"|higher than)|exceeds|covers?) (?:[a-z']{1,12} ){0,4}[$€£]?"
)
_HAS_OPERATOR = re.compile(
    r" (?:[-+*x/\u2212\u00d7\u00f7]|plus|minus|times|by|of) [$€£]?[0-9]|[+*x/\u00d7][0-9]"
)
_HAS_RESULT = re.compile(r"(?:[=\u2248]|equals|is|makes|gives) ?[$€£]?[0-9]")
_CONCLUDES = re.compile(
    r"\b(?:total\w*|sum|so|altogether|in all|comes? to|makes?|leav\w+|left|remain\w*|average|each|costs?"
    r"|is|are)\b[^.\d]{0,30}$",
    re.I,
)


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored():
        if node.role is Role.CALL or not node.has_numbers or "```" in node.text:
            continue
        spelt_out = [found for line in _lines_with_sums(node) for found in _equations(node, line)]
        yield from spelt_out
        if len(node.text) <= TERSE and not spelt_out:
            yield from _implied(case, node)
            yield from _comparisons(node)


def _lines_with_sums(node: Node) -> list[str]:
    """Outside a terse step, only a sum with an equals sign is looked for."""
    lines = node.text[:20_000].splitlines() if node.terse or "=" in node.text else []
    likely = (line for line in lines if len(line) < 600 and (node.terse or "=" in line))
    return [line for line in likely if _HAS_RESULT.search(line) and _HAS_OPERATOR.search(line)][:20]


def _equations(node: Node, line: str) -> Iterator[Finding]:
    numbers = [value for value in values_in(line) if value.kind is Kind.NUMBER]
    terms: list[Value] = []
    operators: list[str] = []
    for value, following in zip(numbers, [*numbers[1:], None], strict=False):
        link = _BETWEEN.fullmatch(line[value.end : following.start]) if following else None
        terms.append(value)
        if link and link[1] in _OPERATORS and (link[1] != "of" or value.unit == PERCENT):
            operators.append(_OPERATORS[link[1]])
            continue
        whole = (
            line[: terms[0].start].rstrip(" $€£")[-1:] not in (*"+*/^)\u00d7\u00f7", "-")
            or terms[0].start <= 2
        )
        if link and following and operators and whole and _stands_alone(line, following):
            right = _evaluate(terms, operators)
            if right is not None and not _agrees(following, right, terms):
                sum_text = line[terms[0].start : following.end]
                fixed = written(abs(right), following.text)
                yield BAD_ARITHMETIC.at(
                    node,
                    0.92,
                    f'wrote "{short(sum_text, 90)}", but that comes to {fixed}.',
                    quote=sum_text,
                    wrong=following.key,
                    right=round(abs(right), 6),
                    correction=replaced(node, {following.text: fixed}),
                )
        terms, operators = [], []


def _stands_alone(line: str, result: Value) -> bool:
    """In `2 * 3 + 4 = 6 + 4`, 6 is no result."""
    return not re.match(
        rf"{_UNIT} ?(?:[-+*/^\u00d7\u00f7\\]|x |plus|minus|times) ?[\d($t]|.{{0,3}}remainder",
        line[result.end :],
    )


def _evaluate(terms: list[Value], operators: list[str]) -> float | None:
    products = [terms[0].number]
    for operator, term in zip(operators, terms[1:], strict=True):
        if operator == "/" and not term.number:
            return None
        if operator in "+-":
            products.append(term.number if operator == "+" else -term.number)
        else:
            products[-1] *= term.number if operator == "*" else 1 / term.number
    total = sum(products)
    percents = [term for term in terms if term.unit == PERCENT]
    if percents and len(percents) < len(terms):
        if operators in (["+"], ["-"]):
            return terms[0].number * (1 + products[1] / 100)
        return total / 100 if set(operators) == {"*"} else None
    return total if abs(total) < 1e18 else None


def _agrees(stated: Value, right: float, terms: list[Value]) -> bool:
    units = {value.unit for value in (stated, *terms) if value.unit}
    if len({unit.measures for unit in units}) < len(units):
        return True  # A conversion is hidden in it.
    readings = [abs(right), abs(right) * 100] if stated.unit == PERCENT else [abs(right)]
    slack = max(stated.tolerance * 2, 0 if right.is_integer() else 0.999 * stated.number.is_integer())
    return any(abs(reading - stated.number) < max(slack - 0.001, 1e-6) for reading in readings)


def _implied(case: Case, node: Node) -> Iterator[Finding]:
    """The step concludes a number from known ones, and no simple formula over them gives it."""
    numbers = [value for value in node.values if value.kind is Kind.NUMBER]
    new = [value for value in numbers if value.key in node.fresh and value.key not in case.vouched]
    known = [value for value in numbers if value.key not in node.fresh]
    if not 1 <= len(new) <= 3:
        return
    for value in new:
        derivation = case.derive(value, node)
        is_year = value.text.isdigit() and 1900 <= value.number <= 2100 and not value.unit
        if value.number <= 1 or is_year:
            continue
        simple = derivation is not None and derivation.steps == 1
        shifted = None if simple or not known else case.numbers_at(node).shifted(value)
        if derivation and not derivation.may_be_chance and not shifted:
            continue
        shown = known + [other for other in new if other.start < value.start]
        concludes = len(shown) >= 2 and _CONCLUDES.search(node.text[max(0, value.start - 50) : value.start])
        inputs = Numbers(shown, set()) if concludes else case.numbers_at(node)
        near = shifted or inputs.nearest(value)
        if near or (concludes and known and not derivation):
            why = f"arrived at {value.text}, which no simple calculation on the numbers at hand gives"
            fixed = written(near[0], value.text) if near else ""
            yield UNFOUNDED_TOTAL.at(
                node,
                0.82 if concludes and near else 0.6 if concludes else 0.5,
                f"{why}; {near[1]} is {fixed}." if near else f"{why}.",
                quote=value.text,
                wrong=value.key,
                right=round(near[0], 6) if near else None,
                correction=replaced(node, {value.text: fixed}) if near else None,
            )


def _comparisons(node: Node) -> Iterator[Finding]:
    for one, other in pairwise(value for value in node.values if value.kind is Kind.NUMBER):
        claim = _COMPARES.fullmatch(node.text, one.end, other.start)
        if not claim or one.number == other.number or (one.unit and other.unit and one.unit != other.unit):
            continue
        if (one.number < other.number) != bool(claim[1]) and not is_negated(node.text, other.start):
            said = node.text[one.start : other.end]
            yield FALSE_COMPARISON.at(node, 0.85, f'wrote "{short(said, 90)}", which is false.', quote=said)
