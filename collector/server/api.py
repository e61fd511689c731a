"""The HTTP API: `POST /api/v1/NAME` with a JSON object of arguments, answered with the result."""

from collections.abc import Callable
from typing import Any

from failtrace.collector.server.calls import API, STORE_METHODS, Call, store_call, write_value
from failtrace.collector.server.routing import Request, Response, Router
from failtrace.core.store import Store
from failtrace.core.verdict import Verdict

Attribute = Callable[[str, str | None], Verdict]
"""From a run's id and a method's name to a stored verdict. Only the server chooses the judge."""


def add_api_routes(router: Router, store: Store, attribute: Attribute) -> None:
    def attribute_again(trace_id: str, method: str | None = None) -> Verdict:
        return attribute(trace_id, method)

    def expose(name: str, function: Callable[..., Any], call: Call) -> None:
        def answer(request: Request) -> Response:
            return Response.json(write_value(function(**call.read_arguments(request.json()))))

        router.add("POST", f"{API}/{name}", answer)

    for name in STORE_METHODS:
        expose(name, getattr(store, name), store_call(name))
    expose("attribute", attribute_again, Call.of(attribute_again))
