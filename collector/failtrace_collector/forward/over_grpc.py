"""OTLP/gRPC."""

import re
import ssl
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from failtrace.core.errors import TryLater
from failtrace_collector.forward.destination import Destination
from failtrace_collector.forward.transport import (
    TIMEOUT_SECONDS,
    DestinationRefused,
    PermanentError,
    rejection_in,
)
from failtrace_collector.otlp.ids import Rejection
from failtrace_collector.server.intake import LOGS, TRACES

_UNWANTED = ("INVALID_ARGUMENT", "FAILED_PRECONDITION")
_BARRED = ("UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED", "NOT_FOUND")
# RESOURCE_EXHAUSTED also stands for a rate limit, and not every server adds RetryInfo to say so.
_ABOUT_SIZE = re.compile("large|smaller|exceeds maximum size", re.IGNORECASE)


class GrpcTransport:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._channel: grpc.Channel | None = None

    def send(self, request: bytes, *, is_logs: bool = False) -> Rejection:
        self._channel = self._channel or self._connect()
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/{(LOGS if is_logs else TRACES).grpc_service}/Export"
        )
        try:
            reply = export(
                request, timeout=TIMEOUT_SECONDS, metadata=tuple(self._destination.headers.items())
            )
        except grpc.RpcError as error:
            code, details, wait = error.code().name, error.details() or "", _retry_delay(error)
            problem = f"{code} {self._destination.redacted(details)}"
            if code in _UNWANTED or (
                code == "RESOURCE_EXHAUSTED" and not wait and _ABOUT_SIZE.search(details)
            ):
                raise PermanentError(problem) from None
            if code in _BARRED:
                raise DestinationRefused(problem) from None
            self.close()  # Left to itself, a channel waits up to two minutes before it connects again.
            raise TryLater(problem, retry_after=wait) from None
        return rejection_in(reply, self._destination)

    def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None

    def _connect(self) -> grpc.Channel:
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        if not self._destination.has_tls:
            return grpc.insecure_channel(self._destination.address, options)
        # The same authorities as over HTTP: the system's, or SSL_CERT_FILE.
        file = ssl.get_default_verify_paths().cafile
        credentials = grpc.ssl_channel_credentials(Path(file).read_bytes() if file else None)
        return grpc.secure_channel(self._destination.address, credentials, options)


def _retry_delay(error: grpc.RpcError) -> float:
    metadata: Any = error.trailing_metadata()
    for key, value in metadata or ():
        if key == "grpc-status-details-bin":
            try:
                for detail in Status.FromString(value).details:
                    if detail.Unpack(advice := RetryInfo()):
                        return float(advice.retry_delay.ToNanoseconds() / 1e9)
            except DecodeError:
                break
    return 0.0
