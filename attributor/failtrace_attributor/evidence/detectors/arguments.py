"""Calls that a tool accepted, but that ask the wrong thing."""

import re
from collections.abc import Iterator
from typing import Any

from failtrace.core.values import Value, find_values, written
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted, short, used
from failtrace_attributor.evidence.graph import PARSE_LIMIT, Node, Role
from failtrace_attributor.evidence.units import PERCENT, UNITS, clash
from failtrace_attributor.evidence.wording import normalised, stems, vocabulary, words

SWAPPED_ARGUMENTS = Rule("swapped_arguments", Category.WRONG_TOOL_ARGUMENT, is_fault=True)
WRONG_SCALE = Rule("wrong_scale", Category.WRONG_TOOL_ARGUMENT, is_fault=True)
OVER_LIMIT = Rule("over_limit", Category.POLICY_BREACH)

_FROM = vocabulary("from source src origin sender payer departure base")
_TO = vocabulary("to target dst dest destination recipient receiver payee arrival quote")
_ROUND_TRIP = vocabulary("return returning back round")
_CEILING = re.compile(
    r"(?:\b(?:never|not|no)\b[^.\n]{0,60}\b(?:above|over|more than|exceed|beyond)|at most|up to"
    r"|\b(?:maximum|limit|cap|budget)(?: of| is)?) [$€£]?(\d[\d,.]{0,15})",
    re.I,
)


def check(case: Case) -> Iterator[Finding]:
    for call in case.authored:
        if call.role is Role.CALL and call.arguments:
            yield from _swapped(case, call)
            yield from _over_limit(case, call)
            if call.result and call.fields and not case.failure_of(call):
                yield from _wrong_scale(case, call, call.result)
                yield from _wrong_order(case, call, call.result)


def _argument(arguments: dict[str, Any], names: frozenset[str]) -> tuple[str, str]:
    texts = ((name, item.strip()[:100]) for name, item in arguments.items() if isinstance(item, str))
    return next(((name, item) for name, item in texts if not names.isdisjoint(words(name))), ("", ""))


def _swapped(case: Case, call: Node) -> Iterator[Finding]:
    """The call goes from B to A, where the run speaks only of going from A to B."""
    (first, start), (second, end) = _argument(call.arguments, _FROM), _argument(call.arguments, _TO)
    if not start or not end or start.lower() == end.lower():
        return
    amounts, units = (
        {field.number for field in call.fields},
        (UNITS.get(start.lower()), UNITS.get(end.lower())),
    )
    for source in (other for other in case.before(call) if other.role is not Role.CALL):
        text = source.text[:PARSE_LIMIT]
        same = [field for field in source.fields if field.number in amounts] if clash(*units) else []
        if any(f.unit == units[0] for f in same) or _goes(text, start, end) or _ROUND_TRIP & source.keys:
            return
        if amount := next((field.text for field in same if field.unit == units[1]), None):
            quote, reason = amount, f"the {amount} in {place(source)} is in {short(end)}"
        elif quote := _goes(text, end, start):
            reason = f"{place(source)} says {quoted(quote)}"
        else:
            continue
        why = f"{used(call)} {short(first)}={short(start)} and {short(second)}={short(end)}, but {reason}."
        changes = {start: end, end: start}
        yield SWAPPED_ARGUMENTS.at(call, why, quote=start, beside=[(source, quote)], changes=changes)
        return


def _goes(text: str, start: str, end: str) -> str:
    """The words of the text that go from start to end, if any do."""
    one, other, gap = re.escape(start), re.escape(end), r"(?:[\w'\u2019]{1,20} ){0,2}"
    forward = rf"\b{one}\b[\w'\u2019 ]{{0,20}}? (?:to|into|->) {gap}{other}\b"
    found = re.search(rf"{forward}|\bto {gap}{other} from {gap}{one}\b", text, re.I)
    return found[0] if found else ""


def _wrong_order(case: Case, call: Node, result: Node) -> Iterator[Finding]:
    """The tool divided or subtracted two arguments, and the other way round gives the expected answer."""
    target = case.expected_number
    if not target or len(call.fields) != 2 or not all(field.number for field in call.fields):
        return
    one, other = call.fields
    a, b = one.number, other.number
    for got, meant in ((a / b, b / a), (b / a, a / b), (a - b, b - a), (b - a, a - b)):
        if a != b and _holds(result.numbers, got) and _holds([target], meant):
            why = f"{used(call)} {one.text} and {other.text}; swapped, they give the expected {target.text}."
            changes = {one.text: other.text, other.text: one.text}
            yield SWAPPED_ARGUMENTS.at(call, why, beside=[(result, "")], changes=changes)
            return


def _holds(values: list[Value], number: float) -> bool:
    return any(
        abs(value.number - number * scale) <= value.tolerance for value in values for scale in (1, 100)
    )


def _wrong_scale(case: Case, call: Node, result: Node) -> Iterator[Finding]:
    """A percentage passed where a fraction is wanted, or the reverse. Only the outcome can tell which."""
    answered = (case.answer.figures & result.fresh) - case.known_right
    output = next((field for field in result.fields if field.number in answered), None) if answered else None
    target = case.expected_number
    usual = target.number if target else max(field.number for field in call.fields)
    if not output or usual / 2 < output.number < usual * 2 or (not target and output.number < usual * 3):
        return
    too_large = output.number > usual
    for source in case.before(call):
        for given in (field for field in source.fields if field.unit == PERCENT):
            passed, meant = (given.number, given.number / 100)[:: 1 if too_large else -1]
            for field in (f for f in call.fields if f.unit != PERCENT and f.number == passed):
                why = (
                    f"passed {short(field.name)}={field.text} for {given.text}% in {place(source)}, "
                    f"and {output.text} came back: the tool probably wants {written(meant)}."
                )
                beside = [(source, given.text), (result, output.text)]
                yield WRONG_SCALE.at(
                    call, why, quote=field.text, beside=beside, changes={field.text: written(meant)}
                )
                return


def _over_limit(case: Case, call: Node) -> Iterator[Finding]:
    """A lasting call passes a number above a ceiling that its agent's instructions set for such an act."""
    instructions = case.run.instructions.get(call.step.agent, "") if call.is_lasting and call.fields else ""
    for sentence in re.split(r"(?<=[.!])\s|\n", normalised(instructions)[:20_000]):
        ceiling = _CEILING.search(sentence)
        limit = next(iter(find_values(ceiling[1])), None) if ceiling else None
        for field in call.fields if limit else ():
            if limit and field.number > limit.number and stems(sentence) & (field.label | stems(call.tool)):
                why = f"{used(call)} {short(field.name)}={field.text}, but was told {quoted(sentence, 160)}."
                yield OVER_LIMIT.at(call, why, quote=field.text)
                return
