"""The ASGI app: Starlette routes, behind the checks that every request must pass."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

from google.rpc.status_pb2 import Status
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from failtrace.core.errors import BadInput, NotFound
from failtrace.core.text import one_line
from failtrace_collector.server.access import Access, Right
from failtrace_collector.server.errors import Failure, Refused, failure_of
from failtrace_collector.server.intake import PROTOBUF
from failtrace_collector.server.limits import BodyBudget
from failtrace_collector.server.routes import Route, json_response, media_type
from failtrace_collector.server.sign_in import sign_in_page

LONGEST_HEADERS = 64 * 1024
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


def create_app(routes: Sequence[Route], access: Access, budget: BodyBudget) -> ASGIApp:
    async def answer(request: Request) -> Response:
        _check_framing(request)
        route, match = _find(routes, request.scope)
        access.check_source(request.method, request.headers)
        # A path that leads nowhere is as private as the rest.
        right = route.right if route else Right.READ_WRITE
        access.check_right(right, request.headers.get("Authorization", ""), request.headers.get("Cookie", ""))
        if route and match is Match.FULL:
            response: Response = await route.endpoint(request, budget)
            return response
        if route:
            allowed = ", ".join(sorted(route.methods or ()))
            response = _refusal(
                request, Failure(HTTPStatus.METHOD_NOT_ALLOWED, f"this path takes only {allowed}")
            )
            response.headers["Allow"] = allowed
            return response
        path = request.scope["path"]
        if request.method == "GET" and _find(routes, {**request.scope, "path": path.rstrip("/")})[0]:
            return RedirectResponse(_target(request, strip="/"))
        raise NotFound(f"nothing is served at {one_line(path, 80)}")

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        exchange = _Exchange(scope, receive, send)
        request = Request(scope, exchange.receive)
        try:
            response = await answer(request)
        except Exception as error:
            response = _refusal(request, failure_of(error))
            error.__traceback__ = None  # It is in a cycle with its future, and its frames hold the body.
        await response(scope, exchange.receive, exchange.send)

    return app


def _find(routes: Sequence[Route], scope: Scope) -> tuple[Route | None, Match]:
    """Also puts the path's parameters into `scope`. A partial match is a route for another method."""
    found: tuple[Route | None, Match] = None, Match.NONE
    for route in routes:
        match, parameters = route.matches(scope)
        if match is Match.FULL:
            scope.update(parameters)
            return route, match
        if match is Match.PARTIAL:
            found = route, match
    return found


def _check_framing(request: Request) -> None:
    if sum(len(name) + len(value) for name, value in request.headers.raw) > LONGEST_HEADERS:
        raise Refused(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "the headers are over 64 KiB")
    # A proxy in front might believe the other one, and so let a second request be smuggled in.
    if "Transfer-Encoding" in request.headers and "Content-Length" in request.headers:
        raise BadInput("send either a Content-Length or `Transfer-Encoding: chunked`")


def _target(request: Request, strip: str = "") -> str:
    path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
    return f"{path.rstrip(strip)}{query and '?'}{query}"


def _refusal(request: Request, failure: Failure) -> Response:
    """A `google.rpc.Status`, encoded as the request was. A browser without a token gets the sign-in form."""
    if failure.status == HTTPStatus.UNAUTHORIZED and "text/html" in request.headers.get("Accept", ""):
        response = sign_in_page(_target(request))
    elif media_type(request) == PROTOBUF:
        status = Status(code=failure.rpc_code, message=failure.message)
        response = Response(status.SerializeToString(), failure.status, media_type=PROTOBUF)
    else:
        response = json_response({"code": failure.rpc_code, "message": failure.message}, failure.status)
    if failure.retry_after:
        response.headers["Retry-After"] = str(failure.retry_after)
    if failure.status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = 'Bearer realm="failtrace"'
    return response


class _Exchange:
    """Adds the safe headers to a response, and closes the connection if the body was left unread."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        request = Request(scope)
        self._connection = request.state.connection
        self._unread = (
            "Transfer-Encoding" in request.headers or request.headers.get("Content-Length", "0") != "0"
        )

    async def receive(self) -> Message:
        message = await self._receive()
        self._unread = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        self._connection.note_progress()
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _SAFE_HEADERS.items():
                headers.setdefault(name, value)
            if self._unread:
                headers["Connection"] = "close"
        elif self._unread and not message.get("more_body"):
            # Closing on a client that still sends would reset the connection before it reads the refusal.
            await self._send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(_DISCARD_SECONDS):
                    while self._unread:
                        await self.receive()
            message = {"type": "http.response.body"}
        await self._send(message)
