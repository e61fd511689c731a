"""Spans from Jaeger's JSON: the reply of its query API, which is also what its page downloads."""

import re
from typing import Any

from failtrace.core.errors import BadInput
from failtrace.core.span import STATUS_ERROR, STATUS_OK, STATUS_UNSET, Attributes, Event, Link, Origin, Span
from failtrace.core.text import one_line, well_formed

SPAN_KINDS = {"internal": 1, "server": 2, "client": 3, "producer": 4, "consumer": 5}

_HEX = re.compile("[0-9a-f]+")
_LATEST_MICROSECOND = 2**62 // 1000


def is_jaeger(document: dict[str, Any]) -> bool:
    traces = document.get("data", [document])
    return isinstance(traces, list) and any(
        isinstance(trace, dict) and "traceID" in trace and "spans" in trace for trace in traces
    )


def read_spans(document: dict[str, Any]) -> list[Span]:
    spans = []
    for trace_number, trace in enumerate(document.get("data", [document]), 1):
        place = f"trace {trace_number}"
        try:
            for number, span in enumerate(trace["spans"], 1):
                place = f"trace {trace_number}, span {number}"
                spans.append(_span(span, span.get("process") or trace["processes"][span["processID"]]))
        except KeyError as error:
            raise BadInput(f"not valid Jaeger JSON: {place} lacks {one_line(str(error), 60)}") from None
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise BadInput(f"not valid Jaeger JSON: {place}: {one_line(str(error))}") from None
    return spans


def _span(span: dict[str, Any], process: dict[str, Any]) -> Span:
    tags = _attributes(span.get("tags"))
    trace_id = _id(span["traceID"], 32)
    parent_id = _id(span["parentSpanID"], 16) if span.get("parentSpanID") else ""
    links = []
    for reference in span.get("references") or ():
        link = Link(_id(reference["traceID"], 32), _id(reference["spanID"], 16))
        is_parent = reference.get("refType") == "CHILD_OF" and link.trace_id == trace_id
        if is_parent and parent_id in ("", link.span_id):
            parent_id = link.span_id
        else:
            links.append(link)
    status, message = _take_status(tags)
    tags.pop("internal.span.format", None)
    start_ns = _nanoseconds(span["startTime"])
    return Span(
        trace_id,
        _id(span["spanID"], 16),
        parent_id if parent_id.strip("0") else "",
        _text(span.get("operationName", "")),
        start_ns,
        start_ns + _nanoseconds(span.get("duration", 0)),
        origin=Origin(
            {**_attributes(process.get("tags")), "service.name": _text(process.get("serviceName", ""))},
            scope=_take(tags, "otel.scope.name", "otel.library.name"),
            scope_version=_take(tags, "otel.scope.version", "otel.library.version"),
        ),
        kind=SPAN_KINDS.get(_take(tags, "span.kind"), 1),
        status=status,
        status_message=message,
        events=tuple(map(_event, span.get("logs") or ())),
        links=tuple(links),
        dropped_attributes=int(_take(tags, "otel.dropped_attributes_count") or 0) % 2**32,
        attributes=tags,
    )


def _take_status(tags: Attributes) -> tuple[int, str]:
    code, error = _take(tags, "otel.status_code").upper(), _take(tags, "error").lower()
    message = _take(tags, "otel.status_description")
    if code == "ERROR" or error not in ("", "false"):
        # Jaeger moves the text of a Zipkin span's error to `error.message`.
        return STATUS_ERROR, message or _take(tags, "error.message")
    return STATUS_OK if code == "OK" else STATUS_UNSET, message


def _take(tags: Attributes, *keys: str) -> str:
    """Remove the tags in which Jaeger keeps a field of an OpenTelemetry span, and give its value."""
    values = [str(tags.pop(key)) for key in keys if key in tags]
    return values[0] if values else ""


def _event(log: dict[str, Any]) -> Event:
    attributes = _attributes(log.get("fields"))
    return Event(_take(attributes, "event"), _nanoseconds(log.get("timestamp", 0)), attributes)


def _attributes(tags: list[dict[str, Any]] | None) -> Attributes:
    return {_text(tag["key"]): _value(tag.get("value"), tag.get("type")) for tag in tags or ()}


def _value(value: Any, kind: str | None) -> Any:
    if kind == "int64":
        return int(value)  # Those too large for JavaScript come as text.
    if kind == "float64":
        return float(value)
    return well_formed(value) if isinstance(value, str) else value


def _id(text: str, digits: int) -> str:
    if not _HEX.fullmatch(text.lower()) or len(text) > digits:
        raise ValueError(f"{text[:40]!r} is no id")
    return text.lower().zfill(digits)  # Jaeger leaves out leading zeros.


def _nanoseconds(microseconds: Any) -> int:
    if not 0 <= int(microseconds) < _LATEST_MICROSECOND:
        raise ValueError(f"{microseconds} is no time in microseconds")
    return int(microseconds) * 1000


def _text(value: Any) -> str:
    return "" if value is None else well_formed(str(value))
