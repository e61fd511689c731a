"""Dates and times of day that do not follow from the ones given."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, place, replaced
from failtrace_attributor.evidence.graph import Node
from failtrace_attributor.evidence.values import Key, Kind, Value

WRONG_TIME = Rule("wrong_time", Category.WRONG_CALCULATION)

_OFFSET = re.compile(r"(?:UTC|GMT) ?([-+\u2212])(\d\d?)(?::([0-5]\d))?")
_UNIVERSAL = re.compile(r" ?(?:UTC|GMT)(?! ?[-+\u2212]\d)")
_MOST = 4
_DAY = 24 * 60


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored():
        if node.terse and node.has_numbers:
            for value in node.values:
                if value.kind in (Kind.TIME, Kind.DATE) and value.key in node.fresh - case.vouched:
                    yield from _wrong_zone(case, node, value) or _wrong_span(case, node, value)


def _given(case: Case, node: Node) -> list[tuple[Node, Value]]:
    near = (source for source in case.before(node) if source.terse)
    return [(source, value) for source in near for value in source.values]


def _shifted(start: Value, minutes: float) -> str | None:
    first, second = map(int, re.split("[-:]", str(start.key)))
    if start.kind is Kind.TIME:
        return "{:02}:{:02}".format(*divmod(round(first * 60 + second + minutes) % _DAY, 60))
    try:
        return f"{date(2027, first, second) + timedelta(minutes=minutes):%m-%d}"
    except (ValueError, OverflowError):
        return None


def _spans(case: Case, node: Node, kind: Kind) -> list[tuple[Node, Value, float]]:
    """The lengths of time at hand, in minutes. A bare number may be hours beside a time, or days."""
    found = {}
    for source, value in _given(case, node):
        if value.kind is Kind.NUMBER and value.unit and value.unit.measures == "time" and value.unit.size:
            found[value.key] = source, value, value.number * value.unit.size / 60
        elif value.kind is Kind.NUMBER and not value.unit and value.number <= 60:
            found[value.key] = source, value, value.number * (60 if kind is Kind.TIME else _DAY)
    return list(found.values())[:_MOST]


def _starts(case: Case, node: Node, kind: Kind) -> list[Value]:
    return list({value.key: value for _, value in _given(case, node) if value.kind is kind}.values())[:_MOST]


def reachable_moments(case: Case, node: Node, kind: Kind) -> set[Key | None]:
    """What a known date or time becomes when one or two known spans are added or taken away."""
    spans = [sign * minutes for *_, minutes in _spans(case, node, kind) for sign in (1, -1)]
    shifts = {one + other for one in spans for other in (0, *spans) if one != other}
    return {_shifted(start, shift) for start in _starts(case, node, kind) for shift in shifts}


def _wrong_zone(case: Case, node: Node, value: Value) -> list[Finding]:
    starts = _starts(case, node, Kind.TIME)
    offsets = {
        m[0]: (near, m) for near in case.before(node) if near.terse for m in _OFFSET.finditer(near.text)
    }
    if value.kind is not Kind.TIME or len(starts) != 1 or len(offsets) != 1:
        return []
    source, offset = offsets.popitem()[1]
    minutes = (int(offset[2]) * 60 + int(offset[3] or 0)) * (1 if offset[1] == "+" else -1)
    right = _shifted(starts[0], -minutes)
    if not right or right == value.key or not _UNIVERSAL.match(node.text, value.end):
        return []
    why = f"wrote {value.text} UTC, but {starts[0].text} at {offset[0]} is {right} UTC."
    return [_finding(node, value, 0.85, why, (source, offset[0]), right, right)]


def _wrong_span(case: Case, node: Node, value: Value) -> list[Finding]:
    starts = _starts(case, node, value.kind)
    spans = [span for span in _spans(case, node, value.kind) if span[1].unit]
    if len(starts) != 1 or len(spans) != 1 or value.key in reachable_moments(case, node, value.kind):
        return []
    source, span, minutes = spans[0]
    right = _shifted(starts[0], minutes if str(value.key) > str(starts[0].key) else -minutes)
    if not right or right == starts[0].key or not span.unit:
        return []
    text = right if value.kind is Kind.TIME else f"{int(right[3:])} {date(2027, int(right[:2]), 1):%B}"
    why = f"wrote {value.text}, but {span.text} {span.unit.name} ({place(source)}) from {starts[0].text} is "
    # Working days and holidays move a date in ways that the run does not show.
    weight = 0.65 if value.kind is Kind.TIME else 0.55
    fix = value.text[:-5] + right if value.text.endswith(str(value.key)) else text
    return [_finding(node, value, weight, f"{why}{text}.", (source, span.text), right, fix)]


def _finding(
    node: Node, value: Value, weight: float, why: str, source: tuple[Node, str], right: str, fix: str
) -> Finding:
    correction = replaced(node, {value.text: fix})
    return WRONG_TIME.at(
        node,
        weight,
        why,
        quote=value.text,
        beside=[source],
        wrong=value.key,
        right=right,
        correction=correction,
    )
