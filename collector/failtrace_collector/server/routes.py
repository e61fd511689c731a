"""How a module declares its routes. Handlers are plain functions, and run in threads."""

import io
import json
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from starlette import routing
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from failtrace.core.errors import BadInput, TryLater
from failtrace.core.records import to_json
from failtrace_collector.server.access import Right
from failtrace_collector.server.body import decompressor
from failtrace_collector.server.errors import Refused
from failtrace_collector.server.intake import JSON
from failtrace_collector.server.limits import BodyBudget, Reservation


class Route(routing.Route):
    def __init__(self, method: str, path: str, endpoint: Callable[..., Any], right: Right) -> None:
        super().__init__(path, endpoint, methods=[method])
        self.right = right


def get(path: str, handler: Callable[[Request], Response], right: Right = Right.READ_WRITE) -> Route:
    """A GET must change nothing. It also answers HEAD."""

    async def endpoint(request: Request, budget: BodyBudget) -> Response:
        with request.state.connection.working():
            return await run_in_threadpool(handler, request)

    return Route("GET", path, endpoint, right)


def post(
    path: str,
    handler: Callable[[Request, bytes], Response],
    right: Right = Right.READ_WRITE,
    *,
    media_types: tuple[str, ...] = (JSON,),
    own_budget: BodyBudget | None = None,
) -> Route:
    """`handler` gets the body, decompressed. Any web page can send a form, so the default type is JSON."""

    async def endpoint(request: Request, budget: BodyBudget) -> Response:
        if media_type(request) not in media_types:
            expected = " or ".join(media_types)
            raise Refused(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"the Content-Type must be {expected}")
        budget = own_budget or budget
        budget.check(int(request.headers.get("Content-Length", 0)))
        decompress = decompressor(request.headers.get("Content-Encoding", ""))
        with budget.reserve() as received, budget.reserve() as decompressed:
            body = await _receive(request, received)
            with request.state.connection.working():
                return await run_in_threadpool(lambda: handler(request, decompress(body, decompressed)))

    return Route("POST", path, endpoint, right)


def json_response(value: Any, status: int = HTTPStatus.OK) -> Response:
    """`value` may hold dataclasses."""
    return Response(json.dumps(to_json(value), allow_nan=False), status, media_type=JSON)


def media_type(request: Request) -> str:
    return request.headers.get("Content-Type", "").partition(";")[0].strip().lower()


async def _receive(request: Request, reservation: Reservation) -> bytes:
    connection, body = request.state.connection, io.BytesIO()
    reservation.cancel = connection.hang_up
    try:
        async for piece in request.stream():
            reservation.grow(len(piece))
            body.write(piece)
    except ClientDisconnect:
        raise TryLater("the body stopped arriving; send it again") from None
    finally:
        reservation.cancel = None
    if connection.is_cut_short:
        raise BadInput("the body is shorter than its stated length")
    return body.getvalue()
