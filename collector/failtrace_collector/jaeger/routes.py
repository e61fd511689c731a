"""Jaeger's query routes, v1 and v3, as Grafana's data source calls them. Their blame is always current."""

import json
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from failtrace.core.blame import VERDICT_SPAN
from failtrace.core.errors import BadInput, NotFound
from failtrace.core.span import Batch
from failtrace_collector.jaeger.encode import write_trace
from failtrace_collector.jaeger.parameters import Parameters, full_trace_id
from failtrace_collector.jaeger.tags import UNKNOWN_SERVICE
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.otlp.json_form import message_to_json
from failtrace_collector.server.intake import JSON
from failtrace_collector.server.routes import Route, get, json_response
from failtrace_collector.store.database import Database
from failtrace_collector.store.forwarding import current_blame

_USUAL_LIMIT, _LARGEST_LIMIT = 100, 1500
_DAY_NS = 86_400 * 10**9
# No table holds the calls between services, so they are counted in a sample: the newest traces.
_DEPENDENCY_TRACES, _DEPENDENCY_SPANS = 1000, 100_000


def jaeger_routes(database: Database) -> list[Route]:
    answers = {
        "/api/services": _services,
        "/api/services/{service:path}/operations": _operations,
        "/api/traces": _search,
        "/api/traces/{trace}": _trace,
        "/api/dependencies": _dependencies,
        "/api/v3/services": _services_v3,
        "/api/v3/operations": _operations_v3,
        "/api/v3/traces/{trace}": _trace_v3,
    }
    return [get(path, partial(_with_jaegers_errors, answer, database)) for path, answer in answers.items()]


def _with_jaegers_errors(
    answer: Callable[[Database, Request], Response], database: Database, request: Request
) -> Response:
    try:
        return answer(database, request)
    except (BadInput, NotFound) as error:
        status = 404 if isinstance(error, NotFound) else 400
        if "/api/v3/" in request.url.path:
            return json_response({"error": {"httpCode": status, "message": str(error)}}, status)
        return json_response({**_envelope(None), "errors": [{"code": status, "msg": str(error)}]}, status)


def _services(database: Database, _: Request) -> Response:
    names = _service_names(database)
    return json_response(_envelope(names, total=len(names)))


def _services_v3(database: Database, _: Request) -> Response:
    return json_response({"services": _service_names(database)})


def _operations(database: Database, request: Request) -> Response:
    names = _operation_names(database, request.path_params["service"])
    return json_response(_envelope(names, total=len(names)))


def _operations_v3(database: Database, request: Request) -> Response:
    names = _operation_names(database, request.query_params.get("service", ""))
    return json_response({"operations": [{"name": name, "spanKind": ""} for name in names]})


def _trace(database: Database, request: Request) -> Response:
    return Response(json.dumps(_envelope([write_trace(_asked_for(database, request))])), media_type=JSON)


def _trace_v3(database: Database, request: Request) -> Response:
    spans = encode_spans(_asked_for(database, request).spans)
    return Response(json.dumps({"result": message_to_json(spans)}), media_type=JSON)


def _asked_for(database: Database, request: Request) -> Batch:
    if not (batch := _blamed(database, full_trace_id(request.path_params["trace"]))):
        raise NotFound("trace not found")
    return batch


def _service_names(database: Database) -> list[str]:
    return sorted({service or UNKNOWN_SERVICE for service in database.services()})


def _operation_names(database: Database, service: str) -> list[str]:
    return sorted({name for stored in _stored_names(service) for name in database.operations(stored)})


def _search(database: Database, request: Request) -> Response:
    given = Parameters(request.query_params)
    if trace_ids := given.trace_ids():
        return StreamingResponse(_streamed(database, trace_ids), media_type=JSON)
    if not (service := given.text("service")):
        raise BadInput("parameter 'service' is required")
    shortest, longest = given.duration_ns("minDuration"), given.duration_ns("maxDuration")
    if shortest and longest and longest < shortest:
        raise BadInput("'maxDuration' should be greater than 'minDuration'")
    limit = given.number("limit") or _USUAL_LIMIT
    search = partial(
        database.search_traces,
        operation=given.text("operation"),
        min_duration_ns=shortest,
        max_duration_ns=longest,
        start_ns=given.number("start", unit=1000),
        end_ns=given.number("end", unit=1000),
        limit=min(limit, _LARGEST_LIMIT),
    )
    # As a tag, the service may also be the empty name.
    found = [
        key for name in _stored_names(service) for key in search(tags={**given.tags(), "service.name": name})
    ]
    return StreamingResponse(_streamed(database, list(dict.fromkeys(found))[:limit]), media_type=JSON)


def _dependencies(database: Database, request: Request) -> Response:
    given = Parameters(request.query_params)
    end_ns = given.number("endTs", unit=10**6) or time.time_ns()
    start_ns = end_ns - (given.number("lookback", unit=10**6) or _DAY_NS)
    calls: Counter[tuple[str, str]] = Counter()
    if len(database.services()) > 1:
        trace_ids = database.search_traces(start_ns=start_ns, end_ns=end_ns, limit=_DEPENDENCY_TRACES)
        calls.update(_calls(database.trace_batch(trace_id) for trace_id in trace_ids))
    links = [
        {"parent": parent, "child": child, "callCount": n} for (parent, child), n in sorted(calls.items())
    ]
    return json_response(_envelope(links))


def _calls(traces: Iterable[Batch]) -> Iterator[tuple[str, str]]:
    seen = 0
    for trace in traces:
        services = {span.span_id: span.origin.service or UNKNOWN_SERVICE for span in trace.spans}
        for span in trace.spans:
            if (caller := services.get(span.parent_id)) and caller != services[span.span_id]:
                yield caller, services[span.span_id]
        if (seen := seen + len(trace.spans)) > _DEPENDENCY_SPANS:
            return


def _streamed(database: Database, trace_ids: list[str]) -> Generator[bytes, None, None]:
    """One trace at a time, for a search may find more than fits in memory."""
    opening, closing = json.dumps(_envelope([])).encode().split(b"[]")
    yield opening + b"["
    batches = filter(None, (_blamed(database, trace_id) for trace_id in trace_ids))
    for position, batch in enumerate(batches):
        yield b"," * bool(position) + json.dumps(write_trace(batch)).encode()
    yield b"]" + closing


def _blamed(database: Database, trace_id: str) -> Batch | None:
    try:
        blame = current_blame(database, trace_id)
    except NotFound:
        return None
    batch = database.trace_batch(trace_id)
    if blame:
        batch.spans = [blame.laid_over(span) for span in batch.spans if span.name != VERDICT_SPAN]
    return batch if batch.spans else None


def _stored_names(service: str) -> tuple[str, ...]:
    return (service, "") if service == UNKNOWN_SERVICE else (service,)


def _envelope(data: Any, total: int = 0) -> dict[str, Any]:
    return {"data": data, "total": total, "limit": 0, "offset": 0, "errors": None}
