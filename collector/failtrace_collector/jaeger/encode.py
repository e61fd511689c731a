"""Spans as Jaeger's JSON, field for field as its query API gives them."""

import math
from collections import defaultdict
from typing import Any

from failtrace.core.span import Attributes, Batch, Event, LogRecord, Span
from failtrace_collector.jaeger.decode import SPAN_KINDS
from failtrace_collector.jaeger.tags import UNKNOWN_SERVICE, as_text, field_tags

Document = dict[str, Any]

_KIND_NAMES = {number: name for name, number in SPAN_KINDS.items()}
_LARGEST_IN_JAVASCRIPT = 2**53 - 1


def write_trace(batch: Batch) -> Document:
    """One trace. Its log records become logs of their spans."""
    events: dict[str, list[Event]] = defaultdict(list)
    for record in batch.logs:
        events[record.span_id].append(_as_event(record))
    process_ids: dict[str, str] = {}
    processes, spans = {}, []
    for span in batch.spans:
        process_id = process_ids.setdefault(repr(span.origin.resource), f"p{len(process_ids) + 1}")
        if process_id not in processes:
            tags = {key: value for key, value in span.origin.resource.items() if key != "service.name"}
            processes[process_id] = {
                "serviceName": span.origin.service or UNKNOWN_SERVICE,
                "tags": _tags(tags),
            }
        spans.append(_span(span, process_id, events.get(span.span_id, [])))
    return {"traceID": spans[0]["traceID"], "spans": spans, "processes": processes, "warnings": None}


def _span(span: Span, process_id: str, more_events: list[Event]) -> Document:
    references = [("CHILD_OF", span.trace_id, span.parent_id)] if span.parent_id else []
    references += (("FOLLOWS_FROM", link.trace_id, link.span_id) for link in span.links)
    kind = {"span.kind": _KIND_NAMES[span.kind]} if span.kind in _KIND_NAMES else {}
    return {
        "traceID": _trace_id(span.trace_id),
        "spanID": span.span_id,
        "operationName": span.name,
        "references": [
            {"refType": relation, "traceID": _trace_id(trace_id), "spanID": span_id}
            for relation, trace_id, span_id in references
        ],
        "startTime": span.start_ns // 1000,
        "duration": max(0, span.end_ns // 1000 - span.start_ns // 1000),
        "tags": _tags({**span.attributes, **kind, **field_tags(span)}),
        "logs": [
            {"timestamp": event.time_ns // 1000, "fields": _tags({"event": event.name, **event.attributes})}
            for event in sorted((*span.events, *more_events), key=lambda event: event.time_ns)
        ],
        "processID": process_id,
        "warnings": None,
    }


def _as_event(record: LogRecord) -> Event:
    body = {} if record.body is None else {"message": record.body}
    return Event(record.event_name or "log", record.time_ns, {**record.attributes, **body})


def _trace_id(trace_id: str) -> str:
    return trace_id.removeprefix("0" * 16)


def _tags(attributes: Attributes) -> list[Document]:
    return [{"key": key, **_typed(value)} for key, value in attributes.items()]


def _typed(value: Any) -> Document:
    match value:
        case bool():
            return {"type": "bool", "value": value}
        case int():
            return {"type": "int64", "value": value if abs(value) <= _LARGEST_IN_JAVASCRIPT else str(value)}
        case float() if math.isfinite(value):
            return {"type": "float64", "value": value}
    return {"type": "binary" if isinstance(value, bytes) else "string", "value": as_text(value)}
