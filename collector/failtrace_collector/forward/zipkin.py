"""Spans as Zipkin v2 JSON, for a Jaeger that predates OTLP. Every value becomes text."""

import json
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.span import Attributes, Span
from failtrace_collector.jaeger.tags import UNKNOWN_SERVICE, as_text, field_tags
from failtrace_collector.otlp.decode import decode_spans

_KINDS = {2: "SERVER", 3: "CLIENT", 4: "PRODUCER", 5: "CONSUMER"}


def from_otlp(request: bytes) -> bytes:
    spans = decode_spans(ExportTraceServiceRequest.FromString(request))
    return json.dumps([_span(span) for span in spans], separators=(",", ":")).encode()


def _span(span: Span) -> dict[str, Any]:
    resource = {key: value for key, value in span.origin.resource.items() if key != "service.name"}
    links = {f"otlp.link.{at}": f"{link.trace_id}|{link.span_id}" for at, link in enumerate(span.links)}
    document: dict[str, Any] = {
        "traceId": span.trace_id,
        "id": span.span_id,
        "name": span.name,
        "timestamp": span.start_ns // 1000,
        "duration": max(1, span.end_ns // 1000 - span.start_ns // 1000),
        "localEndpoint": {"serviceName": span.origin.service or UNKNOWN_SERVICE},
        "tags": _texts({**resource, **span.attributes, **links, **field_tags(span)}),
        # Jaeger reads an annotation that is a JSON object of strings as the fields of a log.
        "annotations": [
            {
                "timestamp": event.time_ns // 1000,
                "value": json.dumps(_texts({**event.attributes, "event": event.name})),
            }
            for event in span.events
        ],
    }
    if span.parent_id:
        document["parentId"] = span.parent_id
    if span.kind in _KINDS:
        document["kind"] = _KINDS[span.kind]
    return document


def _texts(attributes: Attributes) -> dict[str, str]:
    return {key: as_text(value) for key, value in attributes.items()}
