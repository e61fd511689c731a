"""Requests, responses, and which function answers which path."""

import json
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from email.message import Message
from enum import Enum, auto
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import unquote

from google.rpc.status_pb2 import Status

from failtrace.core.errors import NotFound
from failtrace.core.records import to_json
from failtrace.core.text import one_line
from failtrace_collector.otlp.wire import parse_json
from failtrace_collector.server.errors import Failure, Refused

JSON, PROTOBUF = "application/json", "application/x-protobuf"


class Right(Enum):
    """What a caller must have been granted."""

    NONE = auto()
    INGEST = auto()
    READ_WRITE = auto()


@dataclass(slots=True)
class Request:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: Message
    read: Callable[[], bytes]
    """Receives the body, decompressed and within the limits. Call it once."""
    parameters: dict[str, str] = field(default_factory=dict)
    """The values of the route's `{placeholders}`."""

    @property
    def media_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    def json(self) -> Any:
        # A foreign page can send other types without asking the server's leave.
        if self.media_type != JSON:
            raise Refused(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"the Content-Type must be {JSON}")
        return parse_json(self.read() or b"{}")


@dataclass(slots=True)
class Response:
    body: bytes | Generator[bytes, None, None] = b""
    """A generator is sent in chunks. What it raises before its first one is answered like any error."""
    content_type: str = "text/plain; charset=utf-8"
    status: int = HTTPStatus.OK
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, value: Any, status: int = HTTPStatus.OK) -> Self:
        return cls(json.dumps(to_json(value), allow_nan=False).encode(), JSON, status)

    @classmethod
    def failing(cls, failure: Failure, media_type: str) -> Self:
        """A `google.rpc.Status`, encoded as the request was."""
        if media_type == PROTOBUF:
            status = Status(code=failure.rpc_code, message=failure.message)
            response = cls(status.SerializeToString(), PROTOBUF, failure.status)
        else:
            response = cls.json({"code": failure.rpc_code, "message": failure.message}, failure.status)
        if failure.retry_after:
            response.headers["Retry-After"] = str(failure.retry_after)
        if failure.status == HTTPStatus.UNAUTHORIZED:
            response.headers["WWW-Authenticate"] = 'Bearer realm="failtrace"'
        return response


Handler = Callable[[Request], Response]


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    pattern: re.Pattern[str]
    handler: Handler
    right: Right


class Router:
    def __init__(self) -> None:
        self._routes: list[Route] = []

    def add(self, method: str, path: str, handler: Handler, right: Right = Right.READ_WRITE) -> None:
        """`path` may hold `{name}` for one segment. A GET must change nothing; it also answers HEAD."""
        pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(path))
        self._routes.append(Route(method, re.compile(pattern), handler, right))

    def find(self, request: Request) -> Route:
        """Also fills in the request's parameters. A path that leads nowhere is as private as the rest."""
        method = "GET" if request.method == "HEAD" else request.method
        others = []
        for route in self._routes:
            if match := route.pattern.fullmatch(request.path):
                if route.method == method:
                    request.parameters = {name: unquote(value) for name, value in match.groupdict().items()}
                    return route
                others.append(route)
        allowed = ", ".join(route.method for route in others)

        def refuse(request: Request) -> Response:
            if not allowed:
                raise NotFound(f"nothing is served at {one_line(request.path, 80)}")
            failure = Failure(HTTPStatus.METHOD_NOT_ALLOWED, f"this path takes only {allowed}")
            response = Response.failing(failure, request.media_type)
            response.headers["Allow"] = allowed
            return response

        return Route(method, re.compile(""), refuse, others[0].right if others else Right.READ_WRITE)
