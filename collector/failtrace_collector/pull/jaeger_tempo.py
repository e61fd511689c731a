"""Jaeger and Tempo, which share a route for one trace."""

import re
from collections.abc import Iterator

from failtrace.core.errors import BadInput, FailtraceError, NotFound
from failtrace.core.span import Batch, Span
from failtrace.core.text import one_line
from failtrace_collector.assembly.gaps import LEFT_OUT
from failtrace_collector.dialects.values import mapping, text_of
from failtrace_collector.files import NotATrace, read
from failtrace_collector.pull.api import Api
from failtrace_collector.pull.source import Source

# The second is Tempo's, and gives part of a trace that is too large for the first. The third is Jaeger's.
_ROUTES = ("/api/traces/", "/api/v2/traces/", "/api/v3/traces/")
_TRACE_ID = re.compile("[0-9a-f]{1,32}")


class JaegerOrTempo(Source):
    def __init__(self, api: Api, project: str | None) -> None:
        super().__init__(api, project)
        api.login_hint = (
            "put user:password@ in the URL, or name Tempo's tenant with --from-header X-Scope-OrgID=NAME."
            " For a platform, put its name first, as in langfuse+https://"
        )

    def trace(self, trace_id: str) -> Batch:
        if not _TRACE_ID.fullmatch(trace_id.lower()):
            raise BadInput(f"{one_line(trace_id, 60)!r} is no trace id; give all of its hex digits")
        trace_id = trace_id.lower().zfill(32)
        problem: FailtraceError | None = None
        for route in _ROUTES:
            response = self.api.send("GET", route + trace_id)
            if response.status in (401, 403):
                raise problem or self.api.refusal(response)
            if response.status != 200:
                # On its v3 route, Jaeger 1 answers 500 for a trace that it lacks.
                is_missing = response.status == 404 or (response.status, route) == (500, _ROUTES[-1])
                problem = problem or (None if is_missing else self.api.refusal(response))
                continue
            try:
                batch = read(response.body, name=f"the reply of {self.api.name}").batch
            except BadInput as error:
                problem = problem or (None if isinstance(error, NotATrace) else error)
                continue
            if spans := [span for span in batch.spans if span.trace_id == trace_id]:
                self.page = self.api.name if b'"operationName":' in response.body else None
                _note_if_partial(spans[0], response.body)
                return Batch(spans)
        raise problem or NotFound(
            f"{self.api.name} has no trace {trace_id}; give the whole id, and the address of the query API"
            " (Jaeger's is on port 16686, Tempo's on 3200). For a platform that was not recognised,"
            " put its name first, as in langfuse+https://"
        )

    def recent_ids(self) -> Iterator[str]:
        raise BadInput(
            f"{self.api.name} was not recognised as Langfuse, LangSmith, Phoenix or MLflow. If it is one,"
            " put its name first, as in langfuse+https://; from Jaeger or Tempo, give trace ids"
        )


def _note_if_partial(span: Span, body: bytes) -> None:
    reply = mapping(body.decode(errors="replace")) if b"PARTIAL" in body else {}
    if reply.get("status") == "PARTIAL":
        reason = one_line(text_of(reply.get("message"))) or "it is too large"
        span.attributes[LEFT_OUT] = f"Tempo gave only part of the trace: {reason}"
