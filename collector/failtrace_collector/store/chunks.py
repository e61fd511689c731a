"""Cuts an OTLP request into chunks: what it holds of one trace, as a request of its own.

The records stay protobuf, so nothing is lost, and chunks written end to end are again one request.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans

from failtrace.core.feedback import FEEDBACK_SCOPE, Feedback
from failtrace.core.span import Batch
from failtrace_collector.otlp.decode import Decoder, decode_logs, decode_spans
from failtrace_collector.otlp.ids import INVALID_IDS, valid_ids
from failtrace_collector.otlp.replies import give_trace_id
from failtrace_collector.store.packing import Unpacker

KEY_BYTES = 8

Origin = tuple[bytes, bytes]
"""The fields of a ResourceSpans and of its ScopeSpans, other than their lists."""
Records = dict[bytes, tuple[Origin, bytes]]
"""One trace's spans by id, or its log records by a hash of their content."""


@dataclass(slots=True)
class Delivery:
    """The valid records of one request, by trace id."""

    is_logs: bool
    traces: dict[bytes, Records] = field(default_factory=dict)
    roots: dict[bytes, bytes] = field(default_factory=dict)
    """The id of each trace's root span, where that is among them."""
    feedback: list[Feedback] = field(default_factory=list)
    rejected: int = 0
    reason: str = ""

    def reject(self, reason: str) -> None:
        self.rejected += 1
        self.reason = self.reason or reason


class Chunk(NamedTuple):
    is_logs: bool
    arrived_at: float
    size: int
    """Of its body."""
    stored_size: int
    trace: Unpacker
    position: int

    @property
    def body(self) -> bytes:
        """Unpacked each time, because a trace's bodies together may not fit in memory."""
        return self.trace.body(self.position)

    @property
    def blocks(self) -> list[bytes]:
        """Its body in parts, which it shares with the trace's other chunks."""
        return self.trace.blocks(self.position)


def split_spans(request: ExportTraceServiceRequest) -> Delivery:
    delivery = Delivery(is_logs=False)
    for by_resource in request.resource_spans:
        resource = _heading(by_resource.resource, by_resource.schema_url)
        for by_scope in by_resource.scope_spans:
            if by_scope.scope.name == FEEDBACK_SCOPE:
                _read_feedback(delivery, by_resource, by_scope)
                continue
            origin = resource, _heading(by_scope.scope, by_scope.schema_url)
            for span in by_scope.spans:
                trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
                if valid_ids(trace_id, span_id, parent_id):
                    if not any(parent_id):
                        delivery.roots.setdefault(trace_id, span_id)
                    records = delivery.traces.setdefault(trace_id, {})
                    records.setdefault(span_id, (origin, span.SerializeToString()))
                else:
                    delivery.reject(INVALID_IDS)
    return delivery


def split_logs(request: ExportLogsServiceRequest) -> Delivery:
    delivery = Delivery(is_logs=True)
    for by_resource in request.resource_logs:
        resource = _heading(by_resource.resource, by_resource.schema_url)
        for by_scope in by_resource.scope_logs:
            origin = resource, _heading(by_scope.scope, by_scope.schema_url)
            for record in by_scope.log_records:
                give_trace_id(record)
                if len(record.trace_id) != 16 or not any(record.trace_id):
                    delivery.reject("only log records that carry a valid trace id are kept")
                else:
                    records = delivery.traces.setdefault(record.trace_id, {})
                    records.setdefault(_log_key(record), (origin, record.SerializeToString()))
    return delivery


def write_body(records: Iterable[tuple[Origin, bytes]]) -> bytes:
    """Traces and logs number their fields alike, so this frames either."""
    by_origin: dict[Origin, list[bytes]] = {}
    for origin, record in records:
        by_origin.setdefault(origin, []).extend((_prefix(2, len(record)), record))
    parts: list[bytes] = []
    for (resource, scope), fields in by_origin.items():
        size = len(scope) + sum(map(len, fields))
        opening = resource + _prefix(2, size)
        parts += (_prefix(1, len(opening) + size), opening, scope, *fields)
    return b"".join(parts)


def read_batch(chunks: Iterable[Chunk]) -> Batch:
    batch = Batch()
    for chunk in chunks:
        if chunk.is_logs:
            batch.logs += decode_logs(ExportLogsServiceRequest.FromString(chunk.body))
        else:
            batch.spans += decode_spans(ExportTraceServiceRequest.FromString(chunk.body))
    return batch


def _read_feedback(delivery: Delivery, by_resource: ResourceSpans, by_scope: ScopeSpans) -> None:
    decoder = Decoder()
    origin = decoder.origin(by_resource, by_scope)
    for span in by_scope.spans:
        if feedback := Feedback.from_span(decoder.span(span, origin)):
            delivery.feedback.append(feedback)
        else:
            delivery.reject("feedback must give an outcome, and a trace id or a conversation")


def _log_key(record: LogRecord) -> bytes:
    """Of the fields that an export keeps, so that importing the export adds nothing."""
    digest = blake2b(digest_size=KEY_BYTES)
    digest.update(repr((record.span_id, record.time_unix_nano or record.observed_time_unix_nano)).encode())
    for part in (record.body, *record.attributes):
        digest.update(write_field(1, part.SerializeToString()))
    if not any(pair.key == "event.name" for pair in record.attributes):
        digest.update(record.event_name.encode())
    return digest.digest()


def _heading(message: Any, schema_url: str) -> bytes:
    return write_field(1, message.SerializeToString()) + (
        write_field(3, schema_url.encode()) if schema_url else b""
    )


def write_field(number: int, payload: bytes) -> bytes:
    return _prefix(number, len(payload)) + payload


def _prefix(number: int, size: int) -> bytes:
    """The tag and length that a length-delimited protobuf field starts with."""
    prefix = [number << 3 | 2]
    while size > 0x7F:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    prefix.append(size)
    return bytes(prefix)
