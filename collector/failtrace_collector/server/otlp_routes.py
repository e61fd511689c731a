"""OTLP over HTTP."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from failtrace_collector.otlp.json_form import message_to_json
from failtrace_collector.server.access import Right
from failtrace_collector.server.intake import JSON, LOGS, PROTOBUF, TRACES, Intake, Signal
from failtrace_collector.server.routes import Route, json_response, media_type, post


def otlp_routes(intake: Intake) -> list[Route]:
    def export(signal: Signal | None, request: Request, body: bytes) -> Response:
        reply = intake.export(signal, body, media_type(request)) if signal else TRACES.response()
        if media_type(request) == JSON:
            return json_response(message_to_json(reply))
        return Response(reply.SerializeToString(), media_type=PROTOBUF)

    # Metrics are taken and dropped. An SDK sends every signal to one endpoint, and would log each refusal.
    signals = {"/v1/traces": TRACES, "/v1/logs": LOGS, "/v1/metrics": None}
    return [
        post(path, partial(export, signal), Right.INGEST, media_types=(PROTOBUF, JSON))
        for path, signal in signals.items()
    ]
