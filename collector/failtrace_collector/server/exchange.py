"""One HTTP connection: reads each request, checks it, and writes the router's answer."""

import io
import socket
import time
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import chain
from typing import Any
from urllib.parse import parse_qs

from failtrace.core.errors import TryLater
from failtrace_collector.server.access import Access
from failtrace_collector.server.body import body_pieces, gather, has_body
from failtrace_collector.server.errors import Failure, Refused, failure_of
from failtrace_collector.server.limits import BodyBudget, Seats, Share
from failtrace_collector.server.routing import JSON, Request, Response, Router
from failtrace_collector.server.sign_in import sign_in_page

SILENCE_SECONDS = 30
_LONGEST_HEADERS = 64 * 1024
_DISCARD_SECONDS = 5
_SAFE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
"""On every response, unless it has a header of the same name."""


@dataclass(slots=True)
class Site:
    """What all connections of a server share."""

    router: Router
    access: Access
    budget: BodyBudget
    seats: Seats
    stopping: bool = False


class Client:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.in_request = False

    def hang_up(self) -> None:
        # Past any TLS layer, whose own shutdown is not safe while another thread reads.
        with suppress(OSError):
            socket.socket.shutdown(self.connection, socket.SHUT_RDWR)


class _HeaderLines:
    """The standard parser would hold 6 MB of headers for each client."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._left = _LONGEST_HEADERS

    def readline(self, limit: int) -> bytes:
        line = self._stream.readline(min(limit, self._left))
        self._left -= len(line)
        if not self._left:
            raise Refused(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "the headers are over 64 KiB")
        return line


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    default_request_version = "HTTP/1.0"
    disable_nagle_algorithm = True
    timeout = SILENCE_SECONDS

    def __init__(self, client: Client, site: Site) -> None:
        self._client, self._site = client, site
        self._unread = self._expects_continue = False
        super().__init__(client.connection, ("", 0), None)  # type: ignore[arg-type]

    def parse_request(self) -> bool:
        self._expects_continue = False
        stream, self.rfile = self.rfile, _HeaderLines(self.rfile)  # type: ignore[assignment]
        try:
            return super().parse_request()
        except Refused as refusal:
            self.send_error(refusal.status, str(refusal))
            return False
        finally:
            self.rfile = stream

    def handle_expect_100(self) -> bool:
        """Put off until the body is wanted, so that a refused one is never sent."""
        self._expects_continue = True
        return True

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self._unread = True
        self._send(Response.failing(Failure(code, HTTPStatus(code).phrase), JSON))

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: they are many, and their text is untrusted."""

    def do_GET(self) -> None:
        self._client.in_request = True
        self._unread = has_body(self.headers)
        path, _, query = self.path.partition("?")
        try:
            with self._site.budget.share() as share:
                self._set_waiting(False)
                request = Request(
                    self.command, path, parse_qs(query), self.headers, lambda: self._read(share)
                )
                response = self._answer(request)
            self._set_waiting(True)
            self._send(response)
        finally:
            self._client.in_request = False
        self.close_connection |= self._site.stopping

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def _answer(self, request: Request) -> Response:
        access, headers = self._site.access, request.headers
        try:
            route = self._site.router.find(request)
            access.check_source(request)
            access.check_right(route.right, headers.get("Authorization", ""), headers.get("Cookie", ""))
            response = route.handler(request)
            if not isinstance(response.body, bytes):
                response.body = _resumed(next(response.body, b""), response.body)
            return response
        except Exception as error:
            failure = failure_of(error)
        if failure.status == HTTPStatus.UNAUTHORIZED and "text/html" in headers.get("Accept", ""):
            return sign_in_page(self.path)
        return Response.failing(failure, request.media_type)

    def _read(self, share: Share) -> bytes:
        pieces = body_pieces(self.rfile, self.headers, share.budget)
        share.cancel = self._client.hang_up
        self._set_waiting(True)
        try:
            if self._expects_continue:
                super().handle_expect_100()
            body = gather(pieces, share)
        except OSError:
            raise TryLater("the body stopped arriving; send it again") from None
        finally:
            share.cancel = None
            self._set_waiting(False)
        self._unread = False
        return body

    def _set_waiting(self, waiting: bool) -> None:
        self._site.seats.set_waiting(self._client.hang_up, waiting)

    def _send(self, response: Response) -> None:
        body = response.body
        headers = {**_SAFE_HEADERS, "Content-Type": response.content_type, **response.headers}
        if isinstance(body, bytes):
            headers["Content-Length"] = str(len(body))
        else:
            headers["Transfer-Encoding"] = "chunked"
        if self._unread or self._site.stopping or self.close_connection:
            headers["Connection"] = "close"
        self.send_response_only(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self._write(body)
        if self._unread:
            self._client.in_request = False
            self._discard_input()

    def _write(self, body: bytes | Generator[bytes, None, None]) -> None:
        if isinstance(body, bytes):
            self.wfile.write(body)
            return
        with closing(body):
            for piece in chain(filter(None, body), [b""]):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))

    def _discard_input(self) -> None:
        """Closing on a client that still sends would reset the connection before it reads the refusal."""
        deadline = time.monotonic() + _DISCARD_SECONDS
        with suppress(OSError):
            if type(self.connection) is socket.socket:
                self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(_DISCARD_SECONDS)
            while time.monotonic() < deadline and self.connection.recv(2**16):
                pass


def _resumed(first: bytes, rest: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
    yield first
    yield from rest
