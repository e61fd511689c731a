"""The earlier form of routes, until the page's and Jaeger's have moved to `routes`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from starlette import requests, responses

from failtrace_collector.server.intake import JSON
from failtrace_collector.server.routes import Route, get, json_response

__all__ = ["JSON", "Request", "Response", "Router"]


@dataclass
class Request:
    query: dict[str, list[str]]
    parameters: dict[str, str]


@dataclass
class Response:
    body: bytes = b""
    content_type: str = "text/plain; charset=utf-8"
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, value: Any, status: int = 200) -> Self:
        return cls(bytes(json_response(value).body), JSON, status)


class Router(list[Route]):
    def add(self, method: str, path: str, handler: Callable[[Request], Response]) -> None:
        def adapted(request: requests.Request) -> responses.Response:
            query = {
                name: request.query_params.getlist(name)
                for name, value in request.query_params.items()
                if value
            }
            old = handler(Request(query, request.path_params))
            return responses.Response(old.body, old.status, old.headers, old.content_type)

        self.append(get(path.replace("{service}", "{service:path}"), adapted))
