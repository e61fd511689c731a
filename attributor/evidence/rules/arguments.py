"""Calls that a tool accepted, but that ask the wrong question; and tools that answer another one."""

import math
import re
from collections.abc import Iterator
from typing import Any

from failtrace.attributor.evidence.case import Case
from failtrace.attributor.evidence.fields import is_number, leaves
from failtrace.attributor.evidence.finding import Finding, Rule, place, replaced, short
from failtrace.attributor.evidence.graph import Node, Role
from failtrace.attributor.evidence.units import PERCENT, UNITS, clash
from failtrace.attributor.evidence.values import Kind, written
from failtrace.attributor.evidence.wording import STOP_WORDS, closest_slip, vocabulary, words
from failtrace.core.verdict import Category

SWAPPED_ARGUMENTS = Rule("swapped_arguments", Category.WRONG_TOOL_ARGUMENT)
WRONG_SCALE = Rule("wrong_scale", Category.WRONG_TOOL_ARGUMENT)
MISSPELT_ARGUMENT = Rule("misspelt_argument", Category.WRONG_TOOL_ARGUMENT)
WRONG_RESULT = Rule("wrong_result", Category.TOOL_FAILURE)

_FROM = vocabulary("from source src origin sender payer start begin departure base min low in checkin")
_TO = vocabulary(
    "to target dst dest destination recipient receiver payee end arrival quote max high out checkout"
)
_RANGE = vocabulary("start begin min low in checkin")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_OPERATIONS = {"add": math.fsum, "sum": math.fsum, "multiply": math.prod}


def check(case: Case) -> Iterator[Finding]:
    for node in case.nodes:
        if node.role is Role.CALL and node.arguments:
            yield from _swapped(case, node)
            yield from _scaled(case, node)
            yield from _misspelt(case, node)
            if node.result and not case.failure_of(node):
                yield from _wrong_result(node, node.result)


def _end(arguments: dict[str, Any], ends: frozenset[str]) -> str | None:
    scalars = (name for name, item in arguments.items() if isinstance(item, str) or is_number(item))
    return next((name for name in scalars if not ends.isdisjoint(words(name))), None)


def _swapped(case: Case, call: Node) -> Iterator[Finding]:
    first, second = _end(call.arguments, _FROM), _end(call.arguments, _TO)
    if not first or not second or first == second:
        return
    start, end = str(call.arguments[first])[:100], str(call.arguments[second])[:100]
    if start.lower() == end.lower() or not start.strip() or not end.strip():
        return
    if found := _backwards(case, call, first, start, end):
        source, quote, reason = found
        why = f"called {short(call.tool)} with {short(first)}={short(start)} and {short(second)}={short(end)}, but {reason}."
        correction = replaced(call, {start: end, end: start})
        beside = [(source, quote)] if source is not call else []
        yield SWAPPED_ARGUMENTS.at(call, 0.88, why, quote=start, beside=beside, correction=correction)


def _backwards(case: Case, call: Node, name: str, start: str, end: str) -> tuple[Node, str, str] | None:
    """Where the run shows that the call goes the wrong way, what it says there, and the reason."""
    numeric = start.replace(".", "", 1).isdecimal() and end.replace(".", "", 1).isdecimal()
    ordered = float(start) > float(end) if numeric else bool(_ISO_DATE.match(start)) and start > end
    if ordered and not _RANGE.isdisjoint(words(name)):
        return call, start, "that range ends before it begins"
    amounts = {field.number for field in call.fields}
    for source in case.before(call):
        if source.role is Role.CALL:
            continue
        for field in source.fields:
            if (
                field.number in amounts
                and field.unit
                and clash(UNITS.get(start.lower()), UNITS.get(end.lower()))
            ):
                if field.unit == UNITS[start.lower()]:
                    return None
                if field.unit == UNITS[end.lower()]:
                    return source, field.text, f"the {field.text} in {place(source)} is in {short(end)}"
        text = source.text[:2000]
        if _goes(text, start, end) or re.search(r"\b(?:return|back|round)\b", text, re.I):
            return None
        if phrase := _goes(text, end, start):
            return source, phrase, f'{place(source)} says "{short(phrase, 80)}"'
    return None


def _goes(text: str, start: str, end: str) -> str | None:
    one, other, gap = re.escape(start), re.escape(end), r"(?:[\w'\u2019]{1,20} ){0,2}"
    pattern = (
        rf"\b{one}\b[\w'\u2019 ]{{0,20}}? (?:to|into|->) {gap}{other}\b|\bto {gap}{other} from {gap}{one}\b"
    )
    found = re.search(pattern, text, re.I)
    return found[0] if found else None


def _scaled(case: Case, call: Node) -> Iterator[Finding]:
    """A percentage passed where a fraction is wanted, or the reverse. Only the outcome can tell which."""
    if not call.result or not case.wanted or case.wanted.key in call.result.keys:
        return
    outputs = [field.number for field in call.result.fields if field.number in call.result.fresh]
    for field in call.fields:
        for source in case.before(call):
            for given in source.fields:
                if (
                    given.unit != PERCENT
                    or not outputs
                    or field.number not in (given.number, given.number / 100)
                ):
                    continue
                right = given.number / 100 if field.number == given.number else given.number
                way_off = not any(
                    0.5 < output / case.wanted.number < 2 for output in outputs if case.wanted.number
                )
                if way_off and case.answer.keys.intersection(outputs) and field.unit != PERCENT:
                    why = (
                        f"passed {short(field.name)}={field.text} for the {given.text} percent in {place(source)}, "
                        f"and the result is far from the expected one: the tool probably wants {written(right)}."
                    )
                    yield WRONG_SCALE.at(
                        call,
                        0.75,
                        why,
                        quote=field.text,
                        beside=[(source, given.text), (call.result, "")],
                        correction=replaced(call, {field.text: written(right)}),
                    )
                    return


def _misspelt(case: Case, call: Node) -> Iterator[Finding]:
    """Words in lower case are not followed as names, but one that finds nothing is worth a look."""
    if not case.failure_of(call):
        return
    typed = [
        word for _, item in leaves(call.arguments) if isinstance(item, str) for word in words(item[:200])
    ]
    for word in [word for word in typed if len(word) >= 5 and word in call.fresh][:5]:
        for source in case.before(call):
            if source.brief and (
                right := closest_slip(word, set(words(source.text)) - STOP_WORDS - call.keys)
            ):
                why = (
                    f"called {short(call.tool)} with {short(word)} where {place(source)} has {short(right)}."
                )
                correction = replaced(call, {word: right})
                yield MISSPELT_ARGUMENT.at(
                    call, 0.75, why, quote=word, beside=[(source, right)], wrong=word, correction=correction
                )
                return


def _wrong_result(call: Node, result: Node) -> Iterator[Finding]:
    operands = [float(item) for _, item in leaves(call.arguments) if is_number(item)]
    operation = _OPERATIONS.get(call.tool.lower())
    if operation and len(operands) > 1 and len(result.values) == 1 and result.values[0].kind is Kind.NUMBER:
        got, right = result.values[0], abs(operation(operands))
        if abs(got.number - right) > got.tolerance and math.isfinite(right):
            why = f"got {got.text} from {short(call.tool)}, but its arguments give {written(right)}."
            correction = replaced(result, {got.text: written(right, got.text)})
            yield WRONG_RESULT.at(
                result, 0.85, why, beside=[(call, "")], wrong=got.key, correction=correction
            )
    if isinstance(result.data, dict):
        for name, asked in call.arguments.items():
            echoed = result.data.get(name)
            if isinstance(asked, str) and isinstance(echoed, str) and asked and echoed:
                if asked.lower() not in result.text.lower() and echoed.lower() not in asked.lower():
                    why = f"asked {short(call.tool)} about {short(asked)}, and it answered about {short(echoed)}."
                    yield WRONG_RESULT.at(result, 0.6, why, quote=echoed, beside=[(call, asked)])
