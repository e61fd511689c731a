"""Files that hold spans already: OTLP as JSON or protobuf, and what Jaeger and Tempo answer."""

import base64
from collections.abc import Iterator
from typing import Any, TypeVar

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.errors import BadInput
from failtrace.core.span import Batch, LogRecord, Span
from failtrace_collector.files.decoding import Warn
from failtrace_collector.files.spans.ids import BASE64_ID
from failtrace_collector.jaeger import decode as jaeger
from failtrace_collector.otlp.decode import decode_logs, decode_spans
from failtrace_collector.otlp.ids import valid_ids
from failtrace_collector.otlp.json_form import message_from_json
from failtrace_collector.otlp.replies import give_trace_id
from failtrace_collector.otlp.wire import TooLarge, parse_protobuf

_Request = TypeVar("_Request", ExportTraceServiceRequest, ExportLogsServiceRequest)

_SPAN_KEYS = frozenset({"resourceSpans", "resource_spans", "batches"})
_LOG_KEYS = frozenset({"resourceLogs", "resource_logs"})
_OTHER_SIGNALS = frozenset({"resourceMetrics", "resource_metrics"})
_WRAPPERS = ("trace", "result")  # of Tempo's second API and Jaeger's third
_OLD_NAMES = {
    "batches": "resourceSpans",
    "instrumentationLibrarySpans": "scopeSpans",
    "instrumentationLibrary": "scope",
}
_ID_KEYS = frozenset({"traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id"})
_FIRST_FIELD = b"\n"


def from_json(document: Any) -> Batch | None:
    """None if the document is in none of these formats."""
    if isinstance(document, list):
        parts = [from_json(item) if isinstance(item, dict) else None for item in document]
        return merged([part for part in parts if part]) if parts and all(parts) else None
    if not isinstance(document, dict):
        return None
    if jaeger.is_jaeger(document):
        return Batch(jaeger.read_spans(document))
    for wrapper in _WRAPPERS:
        if isinstance(inner := document.get(wrapper), dict) and not _SPAN_KEYS.isdisjoint(inner):
            document = inner
    if document.keys().isdisjoint(_SPAN_KEYS | _LOG_KEYS | _OTHER_SIGNALS):
        return None
    batch, document = Batch(), _modernised(document)
    if not _SPAN_KEYS.isdisjoint(document):
        batch.spans = decode_spans(message_from_json(document, ExportTraceServiceRequest()))
    if not _LOG_KEYS.isdisjoint(document):
        batch.logs = _logs(message_from_json(document, ExportLogsServiceRequest()))
    return batch


def from_protobuf(data: bytes) -> Batch | None:
    """One request, or several that each follow their length, as the Collector's file exporter writes."""
    messages = [data] if data.startswith(_FIRST_FIELD) else list(_frames(data))
    parts = [_from_message(message) for message in messages]
    return merged([part for part in parts if part]) if parts and all(parts) else None


def merged(batches: list[Batch]) -> Batch:
    return Batch([s for batch in batches for s in batch.spans], [r for batch in batches for r in batch.logs])


def with_valid_ids(batch: Batch, warn: Warn) -> Batch:
    spans = [span for span in batch.spans if _has_valid_ids(span)]
    logs = [record for record in batch.logs if len(record.trace_id) == 32]
    if bad := [span for span in batch.spans if not _has_valid_ids(span)]:
        problem = (
            f"{len(bad)} of {len(batch.spans)} spans, first {bad[0].name[:60]!r}, have no valid ids"
            " (32 hex digits for a trace, 16 for a span)"
        )
        if not spans:
            raise BadInput(problem)
        warn(f"{problem} and are left out")
    if not (spans or logs):
        raise BadInput("holds no spans, and no log records of a trace")
    return Batch(spans, logs)


def _logs(request: ExportLogsServiceRequest) -> list[LogRecord]:
    for by_resource in request.resource_logs:
        for by_scope in by_resource.scope_logs:
            for record in by_scope.log_records:
                give_trace_id(record)
    return decode_logs(request)


def _has_valid_ids(span: Span) -> bool:
    return valid_ids(*map(bytes.fromhex, (span.trace_id, span.span_id, span.parent_id)))


def _from_message(data: bytes) -> Batch | None:
    # Protobuf does not say what it is, and text may parse by chance; ids of the right size decide.
    spans = decode_spans(_parsed(data, ExportTraceServiceRequest))
    if any(map(_has_valid_ids, spans)):
        return Batch(spans)
    logs = _logs(_parsed(data, ExportLogsServiceRequest))
    return Batch(logs=logs) if any(len(record.trace_id) == 32 for record in logs) else None


def _parsed(data: bytes, kind: type[_Request]) -> _Request:
    """Empty if the data is no such request."""
    try:
        return parse_protobuf(data, kind)
    except TooLarge:
        raise
    except BadInput:
        return kind()


def _frames(data: bytes) -> Iterator[bytes]:
    position = 0
    while position < len(data):
        start = position + 4
        position = start + int.from_bytes(data[position:start])
        if position > len(data) or data[start : start + 1] != _FIRST_FIELD:
            yield b""  # which is no request, so the whole is refused
            return
        yield data[start:position]


def _modernised(value: Any) -> Any:
    """Tempo and protobuf's own JSON writer use base64 ids, and Tempo older field names."""
    if isinstance(value, list):
        return [_modernised(item) for item in value]
    if not isinstance(value, dict):
        return value
    modern = {}
    for key, item in value.items():
        if key in _ID_KEYS and isinstance(item, str) and BASE64_ID.fullmatch(item):
            modern[key] = base64.b64decode(item).hex()
        else:
            modern[_OLD_NAMES.get(key, key)] = item if key == "attributes" else _modernised(item)
    return modern
