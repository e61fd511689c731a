"""Saying what a file holds that did not reach its run."""

from collections import Counter
from typing import Any

from failtrace.core.run import Gap, GapKind
from failtrace.core.text import one_line, well_formed
from failtrace_collector.dialects.messages import with_content

_NAMED = 5


def describe(things: Counter[str]) -> str:
    """Empty if nothing was left out."""
    named = [f"{one_line(thing, 80)} ({count})" for thing, count in things.most_common(_NAMED)]
    more = f", and {len(things) - _NAMED} more" if len(things) > _NAMED else ""
    return well_formed(f"left out of the run: {', '.join(named)}{more}") if things else ""


def as_gaps(things: Counter[str]) -> tuple[Gap, ...]:
    return (Gap(GapKind.LEFT_OUT, describe(things)),) if things else ()


def holds_messages(value: Any) -> bool:
    """Whether a message, a tool call or a result lies anywhere inside a JSON value."""
    if isinstance(value, list):
        return any(map(holds_messages, value))
    if not isinstance(value, dict):
        return False
    if isinstance(value.get("role"), str) and (value.get("content") or value.get("parts")):
        return True
    part = with_content("", [value])
    return bool(part.calls or part.results) or any(map(holds_messages, value.values()))
