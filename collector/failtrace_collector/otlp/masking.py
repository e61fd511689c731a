"""Masks other instrumentors' spans and log records in place, before they are stored."""

from collections.abc import Sequence

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from failtrace.core.attributes import SCOPE
from failtrace.core.mask_rules import field_name
from failtrace.core.masking import Masker


def mask_spans(request: ExportTraceServiceRequest, masker: Masker) -> None:
    for by_resource in request.resource_spans:
        _mask_pairs(by_resource.resource.attributes, masker)
        for by_scope in by_resource.scope_spans:
            if by_scope.scope.name == SCOPE:
                continue  # Our tracer masks its own. Its spans refer to each other's text by hash.
            _mask_pairs(by_scope.scope.attributes, masker)
            for span in by_scope.spans:
                span.name = masker.text(span.name)
                if span.status.message:
                    span.status.message = masker.text(span.status.message)
                _mask_pairs(span.attributes, masker)
                for event in span.events:
                    event.name = masker.text(event.name)
                    _mask_pairs(event.attributes, masker)
                for link in span.links:
                    _mask_pairs(link.attributes, masker)


def mask_logs(request: ExportLogsServiceRequest, masker: Masker) -> None:
    for by_resource in request.resource_logs:
        _mask_pairs(by_resource.resource.attributes, masker)
        for by_scope in by_resource.scope_logs:
            _mask_pairs(by_scope.scope.attributes, masker)
            for record in by_scope.log_records:
                _mask_value(record.body, "", masker)
                _mask_pairs(record.attributes, masker)


def _mask_pairs(pairs: Sequence[KeyValue], masker: Masker) -> None:
    for pair in pairs:
        beside = ((other.key, other.value.string_value) for other in pairs)
        _mask_value(pair.value, field_name(pair.key, beside), masker)
        pair.key = masker.text(pair.key)


def _mask_value(value: AnyValue, key: str, masker: Masker) -> None:
    match value.WhichOneof("value"):
        case "string_value":
            value.string_value = masker.value(value.string_value, key)
        case "int_value":
            if isinstance(masked := masker.value(value.int_value, key), str):
                value.string_value = masked
        case "array_value":
            for item in value.array_value.values:
                _mask_value(item, key, masker)
        case "kvlist_value":
            _mask_pairs(value.kvlist_value.values, masker)
