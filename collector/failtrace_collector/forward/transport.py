"""One attempt at sending one request, and the ways in which it can fail."""

from typing import Protocol

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from failtrace.core.errors import BadInput, TryLater
from failtrace_collector.forward.destination import Destination
from failtrace_collector.otlp.ids import Rejection

TIMEOUT_SECONDS = 20.0
"""Within a lease, so that no other collector takes over while a request is still in flight."""


class PermanentError(BadInput):
    """The destination will not take this request, but may take parts of it."""


class DestinationRefused(TryLater):
    """Wrong credentials or a wrong address. That can be put right, so nothing is given up."""


class Transport(Protocol):
    def send(self, request: bytes, *, is_logs: bool = False) -> Rejection:
        """`request` is OTLP protobuf. Raises `PermanentError` or `TryLater`, which hold no secret."""

    def close(self) -> None: ...


def transport_to(destination: Destination) -> Transport:
    if destination.scheme.startswith("grpc"):
        from failtrace_collector.forward.over_grpc import GrpcTransport

        return GrpcTransport(destination)
    from failtrace_collector.forward.over_http import HttpTransport

    return HttpTransport(destination)


def rejection_in(reply: bytes, destination: Destination) -> Rejection:
    """Replies to traces and to logs number their fields alike."""
    try:
        partial = ExportTraceServiceResponse.FromString(reply).partial_success
    except DecodeError:
        return Rejection()
    return Rejection(max(0, partial.rejected_spans), destination.redacted(partial.error_message))
