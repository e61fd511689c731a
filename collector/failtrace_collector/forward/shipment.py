"""A shipment: the stored plan of what is being sent, from which a retry builds the very same bytes.

Stored spans never change, so the plan holds only their chunk numbers and the blame at that moment.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.blame import VERDICT_SPAN, Blame
from failtrace.core.span import Span
from failtrace_collector.otlp.decode import decode_spans
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.store.chunks import Chunk, Origin, Records, split_logs, split_spans, write_body
from failtrace_collector.store.destinations import Done

Encoded = tuple[Origin, bytes]

# Found in the bytes of any span that came with blame on it, and of few others.
_SIGNS_OF_BLAME = (b"failtrace.blame", b"failtrace.outcome")


@dataclass(frozen=True, slots=True)
class LateVerdict:
    blame: Blame
    parent_id: str
    revision: int


@dataclass(frozen=True, slots=True)
class Parcel:
    """One trace's chunks from `start` up to `stop`."""

    trace_id: str
    start: int
    stop: int
    blame: Blame | None = None
    """None for a trace that holds no run, whose spans go exactly as they came."""
    late: LateVerdict | None = None


@dataclass(frozen=True, slots=True)
class Shipment:
    parcels: tuple[Parcel, ...]


class Record(NamedTuple):
    trace_id: str
    number: int
    """Its place in its parcel."""
    is_log: bool
    encoded: Encoded


def records_of(shipment: Shipment, chunks: Mapping[str, list[Chunk]], done: Done) -> list[Record]:
    """What is still to be sent: all spans, then all log records. A trace that was deleted has none."""
    records = [
        Record(parcel.trace_id, number, is_log, encoded)
        for parcel in shipment.parcels
        for number, (is_log, encoded) in enumerate(_unpack(parcel, chunks.get(parcel.trace_id, [])))
        if number >= done.get(parcel.trace_id, 0)
    ]
    return sorted(records, key=lambda record: record.is_log)


def request_of(records: Sequence[Record]) -> bytes:
    return write_body(record.encoded for record in records)


def _unpack(parcel: Parcel, chunks: list[Chunk]) -> Iterator[tuple[bool, Encoded]]:
    new = chunks[parcel.start : parcel.stop]
    for span_id, encoded in _spans(new).items():
        if parcel.blame is None or not _concerns(parcel.blame, span_id.hex(), encoded):
            yield False, encoded
        # A verdict span that has come back to us would else go round for ever, or outrank a newer one.
        elif (span := _decoded(encoded)).name != VERDICT_SPAN:
            yield False, (encoded[0], _encoded(parcel.blame.laid_over(span))[1])
    if late := parcel.late:
        holders = (_spans([chunk]).get(bytes.fromhex(late.parent_id)) for chunk in chunks[: parcel.stop])
        if parent := next(filter(None, holders), None):
            yield False, _encoded(late.blame.as_span(_decoded(parent), late.revision))
    logs = ExportLogsServiceRequest.FromString(b"".join(chunk.body for chunk in new if chunk.is_logs))
    for records in split_logs(logs).traces.values():
        yield from ((True, encoded) for encoded in records.values())


def _concerns(blame: Blame, span_id: str, encoded: Encoded) -> bool:
    return span_id in (blame.span_id, blame.root_span_id) or any(
        sign in encoded[1] for sign in _SIGNS_OF_BLAME
    )


def _spans(chunks: list[Chunk]) -> Records:
    request = ExportTraceServiceRequest.FromString(b"".join(one.body for one in chunks if not one.is_logs))
    return next(iter(split_spans(request).traces.values()), {})


def _decoded(encoded: Encoded) -> Span:
    return decode_spans(ExportTraceServiceRequest.FromString(write_body([encoded])))[0]


def _encoded(span: Span) -> Encoded:
    (records,) = split_spans(encode_spans([span])).traces.values()
    return records[bytes.fromhex(span.span_id)]
