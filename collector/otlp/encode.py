"""The core's span types to OTLP protobuf messages."""

from collections.abc import Iterable
from typing import Any, TypeVar

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList

from failtrace.core.span import Attributes, LogRecord, Origin, Span
from failtrace.core.text import well_formed

_Record = TypeVar("_Record", Span, LogRecord)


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
    by_resource.resource.attributes.extend(_pairs(origin.resource))
    by_resource.schema_url = origin.resource_schema_url
    by_scope.scope.name = well_formed(origin.scope)
    by_scope.scope.version = well_formed(origin.scope_version)
    by_scope.scope.attributes.extend(_pairs(origin.scope_attributes))
    by_scope.schema_url = origin.scope_schema_url


def _write_span(span: Span, message: Any) -> None:
    message.trace_id = bytes.fromhex(span.trace_id)
    message.span_id = bytes.fromhex(span.span_id)
    message.parent_span_id = bytes.fromhex(span.parent_id)
    message.name = well_formed(span.name)
    message.kind = span.kind
    message.start_time_unix_nano = span.start_ns
    message.end_time_unix_nano = span.end_ns
    message.attributes.extend(_pairs(span.attributes))
    message.status.code = span.status
    message.status.message = well_formed(span.status_message)
    message.flags = span.flags
    message.trace_state = span.trace_state
    message.dropped_attributes_count = span.dropped_attributes
    message.dropped_events_count = span.dropped_events
    message.dropped_links_count = span.dropped_links
    for event in span.events:
        message.events.add(
            name=well_formed(event.name),
            time_unix_nano=event.time_ns,
            attributes=_pairs(event.attributes),
            dropped_attributes_count=event.dropped_attributes,
        )
    for link in span.links:
        message.links.add(
            trace_id=bytes.fromhex(link.trace_id),
            span_id=bytes.fromhex(link.span_id),
            attributes=_pairs(link.attributes),
            trace_state=link.trace_state,
            flags=link.flags,
            dropped_attributes_count=link.dropped_attributes,
        )


def _write_log(record: LogRecord, message: Any) -> None:
    message.trace_id = bytes.fromhex(record.trace_id)
    message.span_id = bytes.fromhex(record.span_id)
    message.event_name = well_formed(record.event_name)
    message.time_unix_nano = record.time_ns
    message.severity_number = record.severity
    message.body.CopyFrom(_value(record.body))
    message.attributes.extend(_pairs(record.attributes))


def _pairs(attributes: Attributes) -> list[KeyValue]:
    return [KeyValue(key=well_formed(key), value=_value(value)) for key, value in attributes.items()]


def _value(value: Any) -> AnyValue:
    match value:
        case None:
            return AnyValue()
        case bool():
            return AnyValue(bool_value=value)
        case int() if -(2**63) <= value < 2**63:
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case bytes():
            return AnyValue(bytes_value=value)
        case list() | tuple():
            return AnyValue(array_value=ArrayValue(values=map(_value, value)))
        case dict():
            return AnyValue(kvlist_value=KeyValueList(values=_pairs(value)))
    return AnyValue(string_value=well_formed(str(value)))
