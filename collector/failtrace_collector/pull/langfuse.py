"""Langfuse. Version 3 answers for a whole trace; later ones list observations and scores."""

import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from failtrace.core.span import Batch, Span
from failtrace.core.verdict import Verdict
from failtrace_collector.dialects.values import count_of, mapping, text_of
from failtrace_collector.files.json_values import Json, objects
from failtrace_collector.files.scores import OWN_SCORE
from failtrace_collector.files.spans import langfuse
from failtrace_collector.files.spans.observations import SOURCE_ID
from failtrace_collector.pull.source import Platform, basic_login, comment_on, details_of, pages, variable

_FIELDS = "core,basic,io,metadata,model,usage,trace_context"


class Langfuse(Platform):
    name = "Langfuse"
    domains = ("langfuse.com",)
    address_variables = ("LANGFUSE_BASE_URL", "LANGFUSE_HOST")
    own_routes = ("/api/public/health", "/api/public/traces?limit=1")
    key_variables = "LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY"

    def key_headers(self) -> dict[str, str]:
        return {
            "Authorization": basic_login(variable("LANGFUSE_PUBLIC_KEY"), variable("LANGFUSE_SECRET_KEY"))
        }

    def trace(self, trace_id: str) -> Batch:
        trace = mapping(self.api.get(f"/api/public/traces/{quote(trace_id, safe='')}"))
        if not objects(trace.get("observations")):
            listed = self._list(
                "v2/observations", traceId=trace_id, fields=_FIELDS, expandMetadata="attributes"
            )
            scores = self._list("v3/scores", traceId=trace_id, fields="details,subject")
            trace = {"id": trace_id, "scores": list(scores), **trace, "observations": list(listed)}
        if not langfuse.recognises(trace):
            raise self.no_trace(trace_id)
        return langfuse.read([trace])

    def recent_ids(self) -> Iterator[str]:
        """The keys belong to one project."""

        def numbered_page(number: int | None) -> tuple[list[Json], int | None]:
            number = number or 1
            reply = self.api.get("/api/public/traces", page=number, limit=50, orderBy="timestamp.desc")
            has_more = number < count_of(mapping(mapping(reply).get("meta")).get("totalPages"))
            return objects(mapping(reply).get("data")), number + 1 if has_more else None

        trace = None
        for trace in pages(numbered_page):
            yield text_of(trace.get("id"))
        if trace is None:
            roots = self._list("v2/observations", isRootObservation="true", fields="core")
            yield from (text_of(root.get("traceId")) for root in roots)

    def write_back(self, trace_id: str, guilty: Span, verdict: Verdict) -> None:
        score = {
            "id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{OWN_SCORE} {trace_id}")),
            "traceId": trace_id,
            "observationId": guilty.attributes.get(SOURCE_ID),
            "name": OWN_SCORE,
            "dataType": "CATEGORICAL",
            "value": verdict.who,
            "comment": comment_on(verdict),
            "metadata": details_of(verdict),
        }
        self.api.write("/api/public/scores", score)

    def _list(self, route: str, **query: str) -> Iterator[Json]:
        def page(cursor: str | None) -> tuple[list[Json], Any]:
            reply = mapping(self.api.get(f"/api/public/{route}", limit=100, cursor=cursor, **query))
            return objects(reply.get("data")), mapping(reply.get("meta")).get("cursor")

        return pages(page)
