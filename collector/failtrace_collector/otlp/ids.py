"""A span without valid ids cannot be stored. It is rejected alone, and its sender is told why."""

from dataclasses import dataclass

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
INVALID_IDS = (
    "a trace id must be 16 bytes and a span id 8, and neither all zeros; in JSON, ids are hex, not base64"
)


@dataclass(frozen=True, slots=True)
class Rejection:
    rejected: int = 0
    reason: str = ""


def valid_ids(trace_id: bytes, span_id: bytes, parent_id: bytes = b"") -> bool:
    lengths_hold = len(trace_id) == 16 and len(span_id) == 8 and len(parent_id) in (0, 8)
    return lengths_hold and trace_id != _NO_TRACE and span_id != _NO_SPAN


def drop_invalid_spans(request: ExportTraceServiceRequest) -> Rejection:
    rejected = 0
    for by_resource in request.resource_spans:
        for by_scope in by_resource.scope_spans:
            spans = by_scope.spans
            valid = [span for span in spans if valid_ids(span.trace_id, span.span_id, span.parent_span_id)]
            if len(valid) < len(spans):
                rejected += len(spans) - len(valid)
                by_scope.ClearField("spans")
                by_scope.spans.extend(valid)
    return Rejection(rejected, INVALID_IDS if rejected else "")
