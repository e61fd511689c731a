"""The core's span types to OTLP protobuf messages."""

from collections.abc import Iterable
from typing import Any, TypeVar

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.span import Attributes, LogRecord, Origin, Span
from failtrace.core.text import well_formed
from failtrace_collector.otlp.wire import MAX_DEPTH

_Record = TypeVar("_Record", Span, LogRecord)
_VALUE_DEPTH = 6
"""Messages around an attribute's value, at most: request, resource, scope, span, event and pair."""


def encode_spans(spans: Iterable[Span]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    for origin, members in _by_origin(spans):
        by_resource = request.resource_spans.add()
        by_scope = by_resource.scope_spans.add()
        _write_origin(origin, by_resource, by_scope)
        for span in members:
            _write_span(span, by_scope.spans.add())
    return request


def encode_logs(records: Iterable[LogRecord]) -> ExportLogsServiceRequest:
    request = ExportLogsServiceRequest()
    for origin, members in _by_origin(records):
        by_resource = request.resource_logs.add()
        by_scope = by_resource.scope_logs.add()
        _write_origin(origin, by_resource, by_scope)
        for record in members:
            _write_log(record, by_scope.log_records.add())
    return request


def _by_origin(records: Iterable[_Record]) -> list[tuple[Origin, list[_Record]]]:
    groups: list[tuple[Origin, list[_Record]]] = []
    for record in records:
        if not groups or groups[-1][0] != record.origin:
            groups.append((record.origin, []))
        groups[-1][1].append(record)
    return groups


def _write_origin(origin: Origin, by_resource: Any, by_scope: Any) -> None:
    _write_pairs(origin.resource, by_resource.resource.attributes)
    by_resource.schema_url = origin.resource_schema_url
    by_scope.scope.name = well_formed(origin.scope)
    by_scope.scope.version = well_formed(origin.scope_version)
    _write_pairs(origin.scope_attributes, by_scope.scope.attributes)
    by_scope.schema_url = origin.scope_schema_url


def _write_span(span: Span, message: Any) -> None:
    message.trace_id = bytes.fromhex(span.trace_id)
    message.span_id = bytes.fromhex(span.span_id)
    message.parent_span_id = bytes.fromhex(span.parent_id)
    message.name = well_formed(span.name)
    message.kind = span.kind
    message.start_time_unix_nano = span.start_ns
    message.end_time_unix_nano = span.end_ns
    _write_pairs(span.attributes, message.attributes)
    message.status.code = span.status
    message.status.message = well_formed(span.status_message)
    message.flags = span.flags
    message.trace_state = span.trace_state
    message.dropped_attributes_count = span.dropped_attributes
    message.dropped_events_count = span.dropped_events
    message.dropped_links_count = span.dropped_links
    for event in span.events:
        added = message.events.add(
            name=well_formed(event.name),
            time_unix_nano=event.time_ns,
            dropped_attributes_count=event.dropped_attributes,
        )
        _write_pairs(event.attributes, added.attributes)
    for link in span.links:
        added = message.links.add(
            trace_id=bytes.fromhex(link.trace_id),
            span_id=bytes.fromhex(link.span_id),
            trace_state=link.trace_state,
            flags=link.flags,
            dropped_attributes_count=link.dropped_attributes,
        )
        _write_pairs(link.attributes, added.attributes)


def _write_log(record: LogRecord, message: Any) -> None:
    message.trace_id = bytes.fromhex(record.trace_id)
    message.span_id = bytes.fromhex(record.span_id)
    message.event_name = well_formed(record.event_name)
    message.time_unix_nano = record.time_ns
    message.severity_number = record.severity
    _write_value(record.body, message.body)
    _write_pairs(record.attributes, message.attributes)


def _write_pairs(attributes: Attributes, pairs: Any, depth: int = _VALUE_DEPTH) -> None:
    for key, value in attributes.items():
        _write_value(value, pairs.add(key=well_formed(key)).value, depth)


def _write_value(value: Any, message: Any, depth: int = _VALUE_DEPTH) -> None:
    """What protobuf cannot hold, such as a huge integer or too deep a nesting, becomes text."""
    match value:
        case str():
            message.string_value = well_formed(value)
        case None:
            message.SetInParent()
        case bool():
            message.bool_value = value
        case int() if -(2**63) <= value < 2**63:
            message.int_value = value
        case float():
            message.double_value = value
        case bytes():
            message.bytes_value = value
        case list() | tuple() if depth + 2 < MAX_DEPTH:
            message.array_value.SetInParent()
            for item in value:
                _write_value(item, message.array_value.values.add(), depth + 2)
        case dict() if depth + 3 < MAX_DEPTH:
            message.kvlist_value.SetInParent()
            _write_pairs(value, message.kvlist_value.values, depth + 3)
        case _:
            message.string_value = well_formed(str(value))
