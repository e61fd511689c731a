"""The standard limit on the length of an attribute's value."""

from dataclasses import replace
from typing import Any

from failtrace.core.span import Attributes, Span
from failtrace_instrumentation.content import omitted

_CUT = omitted("cut")
"""Ends a value that was cut, so that replay does not take it for the whole."""


def within_limit(span: Span, limit: int) -> Span:
    def cut(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [cut(item) for item in value]
        if isinstance(value, str) and len(value) > limit:
            return value[: limit - len(_CUT)] + _CUT if limit > len(_CUT) else value[:limit]
        return value

    def each_cut(attributes: Attributes) -> Attributes:
        return {key: cut(value) for key, value in attributes.items()}

    events = tuple(replace(event, attributes=each_cut(event.attributes)) for event in span.events)
    return replace(span, attributes=each_cut(span.attributes), events=events)
