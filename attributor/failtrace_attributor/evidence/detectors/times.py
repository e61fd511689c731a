"""Dates and times of day that do not follow from the ones given."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time

from dateutil.relativedelta import relativedelta

from failtrace.core.values import Kind, Value, find_dates
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, place
from failtrace_attributor.evidence.graph import Node
from failtrace_attributor.evidence.wording import vocabulary

WRONG_TIME = Rule("wrong_time", Category.WRONG_CALCULATION, is_fault=True)

_KEY = re.compile(r"\d\d[-:]\d\d")
_OFFSET = re.compile(r"(?:UTC|GMT) ?([-+\u2212])(\d\d?)(?::([0-5]\d))?")
_UNIVERSAL = re.compile(r" ?(?:UTC|GMT)(?! ?[-+\u2212]\d)")
_SPANS = {
    "minute": relativedelta(minutes=1),
    "hour": relativedelta(hours=1),
    "day": relativedelta(days=1),
    "night": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
}
_RELATIVE = vocabulary("""
    minute minutes min hour hours day days night nights week weeks month months year years tomorrow yesterday
    next later earlier before after utc gmt
""")


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored:
        is_new = any(map(_KEY.fullmatch, map(str, node.fresh & node.figures))) and node.has_few_figures
        moments = [value for value in node.values if value.kind in (Kind.TIME, Kind.DATE)] if is_new else []
        new = [value for value in moments if case.is_new(value, node)]
        if len(new) == 1 and not node.has_code and new[0].key not in case.known_right:
            near = [(source, value) for source in case.before(node, 4) for value in source.values]
            starts = {value.key: value for _, value in near if value.kind is new[0].kind}
            if len(starts) == 1:
                start = starts.popitem()[1]
                yield from _wrong_zone(case, node, start, new[0]) or _wrong_span(node, start, new[0], near)


def may_be_worked_out(case: Case, node: Node) -> bool:
    """Whether a span of time is mentioned nearby, so that a new date or time may follow from a known one."""
    return any(not _RELATIVE.isdisjoint(near.keys) for near in (node, *case.before(node, 4)))


def _shifted(start: Value, span: relativedelta) -> Iterator[str]:
    """The keys of the start plus the span. A date without a year may be in a leap year or not."""
    if start.kind is Kind.TIME:
        yield f"{datetime.combine(datetime(2001, 1, 1), time.fromisoformat(str(start.key))) + span:%H:%M}"
    for found in find_dates(start.text):
        for day in found.readings:
            for year in (day.year,) if found.has_year else (2001, 2000):
                with suppress(ValueError, OverflowError):
                    yield f"{day.replace(year=year) + span:%m-%d}"


def _wrong_zone(case: Case, node: Node, start: Value, said: Value) -> list[Finding]:
    offsets = {
        match[0]: (near, match) for near in case.before(node, 4) for match in _OFFSET.finditer(near.text)
    }
    if said.kind is not Kind.TIME or len(offsets) != 1 or not _UNIVERSAL.match(node.text, said.end):
        return []
    source, offset = offsets.popitem()[1]
    minutes = (int(offset[2]) * 60 + int(offset[3] or 0)) * (-1 if offset[1] == "+" else 1)
    right = next(_shifted(start, relativedelta(minutes=minutes)))
    why = f"wrote {said.text} UTC, but {start.text} at {offset[0]} is {right} UTC."
    return [] if right == said.key else [_finding(node, said, right, why, (source, offset[0]))]


def _wrong_span(node: Node, start: Value, said: Value, near: list[tuple[Node, Value]]) -> list[Finding]:
    """Only where one whole span, of the start's own scale, is the only number at hand."""
    numbers = {value.key: (source, value) for source, value in near if value.kind is Kind.NUMBER}
    if len(numbers) != 1:
        return []
    source, length = numbers.popitem()[1]
    fits = length.unit in _SPANS and (length.unit in ("minute", "hour")) == (said.kind is Kind.TIME)
    if not fits or not length.number.is_integer() or not 0 < length.number < 1000:
        return []
    span = _SPANS[length.unit] * int(length.number)
    later, earlier = list(_shifted(start, span)), list(_shifted(start, -span))
    # A span of days may count its first day.
    inclusive = _shifted(start, span - _SPANS["day"]) if said.kind is Kind.DATE else ()
    if not later or not earlier or not {*later, *earlier, *inclusive}.isdisjoint(said.keys):
        return []
    right = later[0] if str(said.key) > str(start.key) else earlier[0]
    why = (
        f"wrote {said.text}, but {length.text} {length.unit}s ({place(source)}) from {start.text} is {right}."
    )
    return [_finding(node, said, right, why, (source, length.text))]


def _finding(node: Node, said: Value, right: str, why: str, source: tuple[Node, str]) -> Finding:
    changes = {said.text: said.text.replace(str(said.key), right)}
    return WRONG_TIME.at(
        node, why, quote=said.text, beside=[source], wrong=said.key, right=right, changes=changes
    )
