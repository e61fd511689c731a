"""OTLP/HTTP and Zipkin. It follows no redirect and uses no proxy, either of which would get the headers."""

import http.client
import ssl
from contextlib import closing, suppress

from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status

from failtrace.core.errors import TryLater
from failtrace_collector.forward import zipkin
from failtrace_collector.forward.destination import Destination
from failtrace_collector.forward.transport import TIMEOUT_SECONDS, Barred, Unwanted, rejection_in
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
            raise Barred("Zipkin has no log records")
        self._post(destination.path, zipkin.from_otlp(request), "application/json")
        return Rejection()

    def close(self) -> None:
        """Each request has a connection of its own: on a stale one, nobody could tell whether it arrived."""

    def _post(self, path: str, body: bytes, media_type: str) -> bytes:
        to = self._destination
        connection = (
            http.client.HTTPSConnection(to.host, to.port, timeout=TIMEOUT_SECONDS, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(to.host, to.port, timeout=TIMEOUT_SECONDS)
        )
        target = f"{path}?{to.query}" if to.query else path
        headers = {"user-agent": "failtrace", **to.headers, "content-type": media_type}
        try:
            with closing(connection):
                connection.connect()
                # A server may refuse a large body, and hang up, before all of it is sent.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request("POST", target, body, headers)
                reply = connection.getresponse()
                return self._checked(reply, reply.read(_LONGEST_REPLY))
        except ssl.SSLCertVerificationError as error:
            raise Barred(
                f"its certificate is not trusted ({error.verify_message}); see SSL_CERT_FILE"
            ) from None
        except OSError as error:
            raise TryLater(error.strerror or str(error), retry_after=0) from None
        except http.client.HTTPException:
            raise Barred("it does not answer in HTTP; for gRPC, write grpc://") from None

    def _checked(self, reply: http.client.HTTPResponse, body: bytes) -> bytes:
        status, media_type = reply.status, reply.headers.get_content_type()
        if 200 <= status < 300:
            # Jaeger's query port answers every path with its page.
            if media_type == "text/html" and b"<html" in body.lower():
                raise Barred("it answers with a web page; give the port that receives spans")
            return body
        problem = f"HTTP {status} {self._destination.redacted(_message_in(body, media_type))}".strip()
        if status in (400, 413, 422):
            raise Unwanted(problem)
        if status in (408, 429) or (status >= 500 and status != 501):
            wait = reply.headers.get("Retry-After", "")
            raise TryLater(problem, retry_after=int(wait[:6]) if wait.isdecimal() else 0)
        raise Barred(problem)


def _message_in(body: bytes, media_type: str) -> str:
    if media_type != _PROTOBUF:
        return "" if media_type == "text/html" else body.decode(errors="replace")
    try:
        return str(Status.FromString(body).message)
    except DecodeError:
        return ""
