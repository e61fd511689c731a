"""Calls that a tool accepted, but that ask the wrong question; and tools that answer another one."""

import math
import re
from collections.abc import Callable, Iterator
from itertools import permutations
from typing import Any

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.fields import is_number, leaves
from failtrace_attributor.evidence.finding import Finding, Rule, did, place, replaced, short
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.units import PERCENT, UNITS, clash
from failtrace_attributor.evidence.values import Kind, Value, written
from failtrace_attributor.evidence.wording import STOP_WORDS, closest_slip, vocabulary, words

SWAPPED_ARGUMENTS = Rule("swapped_arguments", Category.WRONG_TOOL_ARGUMENT)
UNASKED_UNIT = Rule("unasked_unit", Category.WRONG_TOOL_ARGUMENT)
WRONG_SCALE = Rule("wrong_scale", Category.WRONG_TOOL_ARGUMENT)
MISSPELT_ARGUMENT = Rule("misspelt_argument", Category.WRONG_TOOL_ARGUMENT)
WRONG_RESULT = Rule("wrong_result", Category.TOOL_FAILURE)

_FROM = vocabulary("from source src origin sender payer start begin departure base min low in checkin")
_TO = vocabulary(
    "to target dst dest destination recipient receiver payee end arrival quote max high out checkout"
)
_RANGE = vocabulary("start begin min low in checkin")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_OPERATIONS: dict[str, Callable[[list[float]], float]] = {
    "add": math.fsum,
    "sum": math.fsum,
    "multiply": math.prod,
}


def check(case: Case) -> Iterator[Finding]:
    for node in case.nodes:
        if node.role is Role.CALL and node.arguments:
            yield from _swapped(case, node)
            yield from _mislabelled(case, node)
            yield from _scaled(case, node)
            yield from _unasked_unit(case, node)
            yield from _misspelt(case, node)
            if node.result and not case.failure_of(node):
                yield from _wrong_result(node, node.result)
                yield from _inverted(case, node, node.result)
                yield from _negated(case, node, node.result)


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
        pair = f"{short(first)}={short(start)} and {short(second)}={short(end)}"
        why = f"{did(call)} {pair}, but {reason}."
        correction = replaced(call, {start: end, end: start})
        beside = [(source, quote)] if source is not call else []
        yield SWAPPED_ARGUMENTS.at(call, 0.88, why, quote=start, beside=beside, correction=correction)


def _mislabelled(case: Case, call: Node) -> Iterator[Finding]:
    """Told "City: York", the call has York under another name and something else under `city`."""
    texts = [(name, item) for name, item in leaves(call.arguments)[:8] if isinstance(item, str) and item]
    for source in case.before(call, 3) if len(texts) > 1 and call.terse else ():
        told = source.text.lower().replace('"', "") if source.terse and source.role is not Role.CALL else ""
        for (name, item), (other, theirs) in permutations(texts, 2):
            crossed = f"{other}: {item}".lower() in told and f"{name}: {theirs}".lower() in told
            if crossed and item != theirs and name != other:
                why = f"{did(call)} {short(name)}={short(item)}, the {short(other)} in {place(source)}."
                correction = replaced(call, {item: theirs, theirs: item})
                yield SWAPPED_ARGUMENTS.at(
                    call, 0.85, why, quote=item, beside=[(source, item)], correction=correction
                )
                return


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


def _inverted(case: Case, call: Node, result: Node) -> Iterator[Finding]:
    """The tool divided two arguments, and the other way round gives the expected answer."""
    if not case.wanted or len(call.fields) != 2 or not all(field.number for field in call.fields):
        return
    for one, other in (call.fields, call.fields[::-1]):
        ratio = one.number / other.number
        if _holds(result.values, ratio) and _holds([case.wanted], 1 / ratio) and ratio != 1:
            why = (
                f"had {short(call.tool)} divide {one.text} by {other.text}; "
                f"the other way round gives the expected {case.wanted.text}."
            )
            correction = replaced(call, {one.text: other.text, other.text: one.text})
            yield SWAPPED_ARGUMENTS.at(call, 0.88, why, beside=[(result, "")], correction=correction)


def _negated(case: Case, call: Node, result: Node) -> Iterator[Finding]:
    """The tool subtracted two arguments and came out below zero, which the expected answer does not."""
    if not case.wanted or len(call.fields) != 2 or "-" in case.expected.text:
        return
    one, other = call.fields
    if abs(one.number - other.number) == case.wanted.number and result.text.startswith("-"):
        why = f"gave {short(call.tool)} {one.text} and {other.text} in the wrong order: it returned "
        correction = replaced(call, {one.text: other.text, other.text: one.text})
        yield SWAPPED_ARGUMENTS.at(
            call, 0.85, f"{why}{short(result.text)}.", beside=[(result, "")], correction=correction
        )


def _holds(values: list[Value], ratio: float) -> bool:
    return any(abs(value.number - ratio * scale) <= value.tolerance for value in values for scale in (1, 100))


def _scaled(case: Case, call: Node) -> Iterator[Finding]:
    """A percentage passed where a fraction is wanted, or the reverse. Only the outcome can tell which."""
    outputs = call.result.fields if call.result else []
    output = next((field for field in outputs if field.number in case.answer.keys - call.keys), None)
    if not output or not call.result or not call.fields or output.number in case.vouched:
        return
    yardstick = case.wanted.number if case.wanted else max(field.number for field in call.fields)
    if yardstick / 2 < output.number < yardstick * 2 or (not case.wanted and output.number < yardstick * 3):
        return
    percentages = [
        (near, given) for near in case.before(call) for given in near.fields if given.unit == PERCENT
    ]
    for field in (field for field in call.fields if field.unit != PERCENT):
        for source, given in percentages:
            # Too large a result points to a percentage, and too small a one to a fraction.
            too_large = output.number > yardstick
            if field.number == (given.number if too_large else given.number / 100):
                right = written(given.number / 100 if too_large else given.number)
                why = (
                    f"passed {short(field.name)}={field.text} for the {given.text} percent in "
                    f"{place(source)}, and {output.text} came back: the tool probably wants {right}."
                )
                beside = [(source, given.text), (call.result, output.text)]
                correction = replaced(call, {field.text: right})
                weight = 0.8 if case.wanted else 0.55
                yield WRONG_SCALE.at(
                    call, weight, why, quote=field.text, beside=beside, correction=correction
                )
                return


def _unasked_unit(case: Case, call: Node) -> Iterator[Finding]:
    """The call names a unit that nobody had mentioned, and not the one in the task."""
    for _, item in leaves(call.arguments):
        unit = UNITS.get(item.lower()) if isinstance(item, str) and len(item) > 1 else None
        if unit and unit.name in call.fresh and case.task.brief:
            for word in words(case.task.text):
                asked = UNITS.get(word) if len(word) > 1 else None
                if asked and clash(unit, asked) and asked.name not in call.keys:
                    why = f"called {short(call.tool)} with {item}, but the task is about {word}."
                    right = asked.name.upper() if item.isupper() else asked.name
                    yield UNASKED_UNIT.at(
                        call, 0.75, why, quote=item, correction=replaced(call, {item: right})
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
            if not (isinstance(asked, str) and isinstance(echoed, str) and asked and echoed):
                continue
            if asked.lower() not in result.text.lower() and echoed.lower() not in asked.lower():
                why = f"asked {short(call.tool)} about {short(asked)}, and it answered about {short(echoed)}."
                yield WRONG_RESULT.at(result, 0.6, why, quote=echoed, beside=[(call, asked)])
