"""OTLP protobuf messages to the core's span types."""

from collections.abc import Sequence
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from failtrace.core.span import Attributes, Event, Link, LogRecord, Origin, Span

_SCALARS = frozenset({"string_value", "int_value", "double_value", "bool_value", "bytes_value"})


def decode_spans(request: ExportTraceServiceRequest) -> list[Span]:
    spans: list[Span] = []
    for by_resource in request.resource_spans:
        for by_scope in by_resource.scope_spans:
            origin = decode_origin(by_resource, by_scope)
            spans.extend(decode_span(span, origin) for span in by_scope.spans)
    return spans


def decode_logs(request: ExportLogsServiceRequest) -> list[LogRecord]:
    records: list[LogRecord] = []
    for by_resource in request.resource_logs:
        for by_scope in by_resource.scope_logs:
            origin = decode_origin(by_resource, by_scope)
            records.extend(decode_log(record, origin) for record in by_scope.log_records)
    return records


def decode_origin(
    by_resource: trace_pb2.ResourceSpans | logs_pb2.ResourceLogs,
    by_scope: trace_pb2.ScopeSpans | logs_pb2.ScopeLogs,
) -> Origin:
    return Origin(
        resource=_attributes(by_resource.resource.attributes),
        scope=by_scope.scope.name,
        scope_version=by_scope.scope.version,
        scope_attributes=_attributes(by_scope.scope.attributes),
        resource_schema_url=by_resource.schema_url,
        scope_schema_url=by_scope.schema_url,
    )


def decode_span(span: trace_pb2.Span, origin: Origin) -> Span:
    status, events, links, parent = span.status, span.events, span.links, span.parent_span_id
    # By position, for eighteen keywords take longer than the rest.
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        parent.hex() if any(parent) else "",  # Some senders give a root a parent of zeros.
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        _attributes(span.attributes),
        origin,
        span.kind,
        status.code,
        status.message,
        tuple(map(_event, events)) if events else (),
        tuple(map(_link, links)) if links else (),
        span.flags,
        span.trace_state,
        span.dropped_attributes_count,
        span.dropped_events_count,
        span.dropped_links_count,
    )


def decode_log(record: logs_pb2.LogRecord, origin: Origin) -> LogRecord:
    attributes = _attributes(record.attributes)
    return LogRecord(
        trace_id=record.trace_id.hex(),
        span_id=record.span_id.hex(),
        event_name=record.event_name or str(attributes.get("event.name", "")),
        time_ns=record.time_unix_nano or record.observed_time_unix_nano,
        body=_value(record.body),
        attributes=attributes,
        origin=origin,
        severity=record.severity_number,
    )


def _event(event: trace_pb2.Span.Event) -> Event:
    return Event(
        event.name, event.time_unix_nano, _attributes(event.attributes), event.dropped_attributes_count
    )


def _link(link: trace_pb2.Span.Link) -> Link:
    return Link(
        link.trace_id.hex(),
        link.span_id.hex(),
        _attributes(link.attributes),
        link.trace_state,
        link.flags,
        link.dropped_attributes_count,
    )


def _attributes(pairs: Sequence[KeyValue]) -> Attributes:
    # Most values are strings, and reading that field first halves the cost of a span.
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs[:]}


def _value(value: AnyValue) -> Any:
    if number := value.int_value:  # The commonest after strings, and far quicker to ask for than the field.
        return number
    field = value.WhichOneof("value")
    if field in _SCALARS:
        return getattr(value, field)
    if field == "array_value":
        return [_value(item) for item in value.array_value.values]
    if field == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return None
