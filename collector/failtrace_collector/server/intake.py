"""Handles an OTLP export, the same over HTTP and gRPC. The reply is made only after the commit."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from failtrace.core.errors import BadInput, TryLater
from failtrace.core.masking import Masker
from failtrace.core.text import one_line
from failtrace_collector.otlp.json_form import message_from_json
from failtrace_collector.otlp.masking import mask_logs, mask_spans
from failtrace_collector.otlp.wire import parse_json, parse_protobuf
from failtrace_collector.server.limits import BUSY, MIB

log = logging.getLogger("failtrace.collector")

JSON, PROTOBUF = "application/json", "application/x-protobuf"

_PARSED_AT_ONCE = 4
_LARGE_BODY = 4 * MIB
_QUEUE_SECONDS = 3
_WARNING_INTERVAL_SECONDS = 30


class Receipt(Protocol):
    @property
    def rejected(self) -> int: ...

    @property
    def reason(self) -> str: ...


class Sink(Protocol):
    def add_traces(self, request: trace_service_pb2.ExportTraceServiceRequest, /) -> Receipt: ...

    def add_logs(self, request: logs_service_pb2.ExportLogsServiceRequest, /) -> Receipt: ...


@dataclass(frozen=True, slots=True)
class Signal:
    name: str
    grpc_service: str
    request: type[Message]
    response: Callable[..., Message]
    rejected_field: str


TRACES = Signal(
    "traces",
    "opentelemetry.proto.collector.trace.v1.TraceService",
    trace_service_pb2.ExportTraceServiceRequest,
    trace_service_pb2.ExportTraceServiceResponse,
    "rejected_spans",
)
LOGS = Signal(
    "logs",
    "opentelemetry.proto.collector.logs.v1.LogsService",
    logs_service_pb2.ExportLogsServiceRequest,
    logs_service_pb2.ExportLogsServiceResponse,
    "rejected_log_records",
)


class Intake:
    def __init__(self, sink: Sink, masker: Masker | None = None) -> None:
        self._sink, self._masker = sink, masker
        # A parsed request is larger than its bytes, so few are parsed at once, and one large one.
        self._slots = threading.Semaphore(_PARSED_AT_ONCE)
        self._large_slot = threading.Semaphore(1)
        self._next_warning = 0.0

    def export(self, signal: Signal, body: bytes, media_type: str = PROTOBUF) -> Message:
        with self._slot(len(body)):
            try:
                request: Any = (
                    message_from_json(parse_json(body or b"{}"), signal.request())
                    if media_type == JSON
                    else parse_protobuf(body, signal.request)
                )
                if self._masker:
                    (mask_spans if signal is TRACES else mask_logs)(request, self._masker)
                receipt = self._sink.add_traces(request) if signal is TRACES else self._sink.add_logs(request)
            except BadInput:
                raise
            except Exception as error:
                # Exporters drop a batch that gets a 500, so whatever went wrong, they are asked to retry.
                raise self._unavailable(error) from None
        if not (receipt.rejected or receipt.reason):
            return signal.response()
        partial = {signal.rejected_field: receipt.rejected, "error_message": receipt.reason}
        return signal.response(partial_success=partial)

    @contextmanager
    def _slot(self, size: int) -> Iterator[None]:
        with ExitStack() as held:
            for slots in (self._large_slot, self._slots) if size > _LARGE_BODY else (self._slots,):
                if not slots.acquire(timeout=_QUEUE_SECONDS):
                    raise TryLater(BUSY)
                held.callback(slots.release)
            yield

    def _unavailable(self, error: Exception) -> TryLater:
        expected = isinstance(error, TryLater | OSError | MemoryError)
        if time.monotonic() > self._next_warning:
            self._next_warning = time.monotonic() + _WARNING_INTERVAL_SECONDS
            cause = one_line(str(error)) or type(error).__name__
            log.warning("senders are asked to retry: %s", cause, exc_info=None if expected else error)
        return error if isinstance(error, TryLater) else TryLater("the collector cannot store this now")
