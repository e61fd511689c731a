"""OTLP/HTTP and Zipkin. It follows no redirect and uses no proxy, either of which would get the headers."""

import ssl

from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status

from failtrace.core.errors import TryLater
from failtrace_collector import http_client
from failtrace_collector.forward import zipkin
from failtrace_collector.forward.destination import Destination
from failtrace_collector.forward.transport import (
    TIMEOUT_SECONDS,
    DestinationRefused,
    PermanentError,
    rejection_in,
)
from failtrace_collector.otlp.ids import Rejection

_PROTOBUF = "application/x-protobuf"
_LONGEST_REPLY = 2**16


class HttpTransport:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._tls = ssl.create_default_context() if destination.has_tls else None

    def send(self, request: bytes, *, is_logs: bool = False) -> Rejection:
        destination = self._destination
        if not destination.is_zipkin:
            path = destination.logs_path if is_logs else destination.path
            return rejection_in(self._post(path, request, _PROTOBUF), destination)
        if is_logs:
            raise DestinationRefused("Zipkin has no log records")
        self._post(destination.path, zipkin.from_otlp(request), "application/json")
        return Rejection()

    def close(self) -> None:
        """No connection is kept between requests."""

    def _post(self, path: str, body: bytes, media_type: str) -> bytes:
        to = self._destination
        host = f"[{to.host}]" if ":" in to.host else to.host
        url = (
            f"{'https' if self._tls else 'http'}://{host}:{to.port}{path}{f'?{to.query}' if to.query else ''}"
        )
        headers = {**to.headers, "content-type": media_type}
        try:
            with http_client.request(
                "POST", url, body, headers, timeout=TIMEOUT_SECONDS, tls=self._tls
            ) as reply:
                return self._checked(reply, reply.read(_LONGEST_REPLY))
        except http_client.UntrustedCertificate as error:
            raise DestinationRefused(f"its certificate is not trusted ({error}); see SSL_CERT_FILE") from None
        except http_client.NotHttp as error:
            raise DestinationRefused(f"{error}; for gRPC, write grpc://") from None

    def _checked(self, reply: http_client.Reply, body: bytes) -> bytes:
        status, media_type = reply.status, reply.media_type
        if 200 <= status < 300:
            # Jaeger's query port answers every path with its page.
            if media_type == "text/html" and b"<html" in body.lower():
                raise DestinationRefused("it answers with a web page; give the port that receives spans")
            return body
        problem = f"HTTP {status} {self._destination.redacted(_message_in(body, media_type))}".strip()
        if status in (400, 413, 422):
            raise PermanentError(problem)
        if status in (408, 429) or (status >= 500 and status != 501):
            raise TryLater(problem, reply.retry_after)
        raise DestinationRefused(problem)


def _message_in(body: bytes, media_type: str) -> str:
    if media_type != _PROTOBUF:
        return "" if media_type == "text/html" else body.decode(errors="replace")
    try:
        return str(Status.FromString(body).message)
    except DecodeError:
        return ""
