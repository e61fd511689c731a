"""OTLP protobuf messages to the core's span types."""

from collections.abc import Sequence
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from failtrace.core.span import Attributes, Event, Link, LogRecord, Origin, Span

_SCALARS = frozenset({"string_value", "int_value", "double_value", "bool_value", "bytes_value"})


class Decoder:
    """Takes OTLP's own messages. A subclass that overrides `attributes` and `body` takes shallow ones."""

    def spans(self, request: Any) -> list[Span]:
        spans: list[Span] = []
        for by_resource in request.resource_spans:
            for by_scope in by_resource.scope_spans:
                origin = self.origin(by_resource, by_scope)
                spans += [self.span(span, origin) for span in by_scope.spans]
        return spans

    def logs(self, request: Any) -> list[LogRecord]:
        records: list[LogRecord] = []
        for by_resource in request.resource_logs:
            for by_scope in by_resource.scope_logs:
                origin = self.origin(by_resource, by_scope)
                records += [self._log(record, origin) for record in by_scope.log_records]
        return records

    def origin(self, by_resource: Any, by_scope: Any) -> Origin:
        scope = by_scope.scope
        return Origin(
            resource=self.attributes(by_resource.resource.attributes),
            scope=scope.name,
            scope_version=scope.version,
            scope_attributes=self.attributes(scope.attributes),
            resource_schema_url=by_resource.schema_url,
            scope_schema_url=by_scope.schema_url,
        )

    def span(self, span: Any, origin: Origin) -> Span:
        status, events, links, parent = span.status, span.events, span.links, span.parent_span_id
        # By position, for eighteen keywords take longer than the rest.
        return Span(
            span.trace_id.hex(),
            span.span_id.hex(),
            parent.hex() if any(parent) else "",  # Some senders give a root a parent of zeros.
            span.name,
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            self.attributes(span.attributes),
            origin,
            span.kind,
            status.code,
            status.message,
            tuple(map(self._event, events)) if events else (),
            tuple(map(self._link, links)) if links else (),
            span.flags,
            span.trace_state,
            span.dropped_attributes_count,
            span.dropped_events_count,
            span.dropped_links_count,
        )

    def attributes(self, pairs: Any) -> Attributes:
        return _attributes(pairs)

    def body(self, value: Any) -> Any:
        return decode_value(value)

    def _log(self, record: Any, origin: Origin) -> LogRecord:
        attributes = self.attributes(record.attributes)
        return LogRecord(
            trace_id=record.trace_id.hex(),
            span_id=record.span_id.hex(),
            event_name=record.event_name or str(attributes.get("event.name", "")),
            time_ns=record.time_unix_nano or record.observed_time_unix_nano,
            body=self.body(record.body),
            attributes=attributes,
            origin=origin,
            severity=record.severity_number,
        )

    def _event(self, event: Any) -> Event:
        return Event(
            event.name,
            event.time_unix_nano,
            self.attributes(event.attributes),
            event.dropped_attributes_count,
        )

    def _link(self, link: Any) -> Link:
        return Link(
            link.trace_id.hex(),
            link.span_id.hex(),
            self.attributes(link.attributes),
            link.trace_state,
            link.flags,
            link.dropped_attributes_count,
        )


def decode_spans(request: ExportTraceServiceRequest) -> list[Span]:
    return Decoder().spans(request)


def decode_logs(request: ExportLogsServiceRequest) -> list[LogRecord]:
    return Decoder().logs(request)


def decode_value(value: AnyValue) -> Any:
    # These two are the commonest, and far quicker to ask for than the field's name.
    if scalar := value.string_value or value.int_value:
        return scalar
    field = value.WhichOneof("value")
    if field in _SCALARS:
        return getattr(value, field)
    if field == "array_value":
        return [decode_value(item) for item in value.array_value.values]
    if field == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return None


def _attributes(pairs: Sequence[KeyValue]) -> Attributes:
    # Most values are strings, and reading that field first halves the cost of a span.
    return {pair.key: (value := pair.value).string_value or decode_value(value) for pair in pairs[:]}
