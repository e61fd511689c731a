"""Arize Phoenix."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote

from failtrace.core.span import Batch, Span
from failtrace.core.verdict import Verdict
from failtrace_collector.dialects.values import mapping, text_of
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.scores import OWN_SCORE, Score
from failtrace_collector.files.spans import flat
from failtrace_collector.files.spans.ids import trace_id_of
from failtrace_collector.files.spans.observations import apply_scores
from failtrace_collector.pull.source import Platform, bearer, comment_on, details_of, pages, variable

_SPANS_AT_ONCE = 100


class Phoenix(Platform):
    name = "Phoenix"
    domains = ("phoenix.arize.com",)
    address_variables = ("PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_BASE_URL")
    own_routes = ("/arize_phoenix_version", "/v1/projects?limit=1")
    key_variables = "PHOENIX_API_KEY"

    def key_headers(self) -> dict[str, str]:
        return {"Authorization": bearer(variable("PHOENIX_API_KEY"))}

    def trace(self, trace_id: str) -> Batch:
        wanted = trace_id_of(trace_id)
        for project in self._projects():
            route = f"/v1/projects/{quote(text_of(project.get('id')), safe='')}"
            listed = map(flat.read_span, self._list(f"{route}/spans", trace_id=wanted))
            if spans := [span for span in listed if span.trace_id == wanted]:
                for span in spans:
                    span.origin.resource.setdefault("service.name", text_of(project.get("name")))
                root = min(spans, key=lambda span: (bool(span.parent_id), span.start_ns))
                return Batch(spans, list(apply_scores(root, self._scores(route, spans), {})))
        raise self.no_trace(trace_id)

    def recent_ids(self) -> Iterator[str]:
        self.project = self.project or variable("PHOENIX_PROJECT_NAME") or "default"
        route = f"/v1/projects/{quote(text_of(self._projects()[0].get('id')), safe='')}/spans"
        return (flat.read_span(span).trace_id for span in self._list(route, parent_id="null"))

    def write_back(self, trace_id: str, guilty: Span, verdict: Verdict) -> None:
        """Phoenix replaces an annotation of the same name, so the trace's has the latest verdict."""
        result = {"label": verdict.who, "explanation": comment_on(verdict)}
        annotation = {
            "name": OWN_SCORE,
            "annotator_kind": "CODE",
            "result": result,
            "metadata": details_of(verdict),
        }
        for kind, subject in (("span", guilty.span_id), ("trace", guilty.trace_id)):
            self.api.write(
                f"/v1/{kind}_annotations?sync=true", {"data": [{f"{kind}_id": subject, **annotation}]}
            )

    def _projects(self) -> list[Json]:
        projects = [
            one for one in self._all_projects if self.project in (None, one.get("name"), one.get("id"))
        ]
        if not projects:
            raise self.no_project(self.project or "default")
        return projects

    @cached_property
    def _all_projects(self) -> list[Json]:
        return list(self._list("/v1/projects", include_experiment_projects="true"))

    def _scores(self, route: str, spans: list[Span]) -> list[tuple[str, Score]]:
        annotations = list(self._list(f"{route}/trace_annotations", trace_ids=spans[0].trace_id))
        for start in range(0, len(spans), _SPANS_AT_ONCE):
            ids = [span.span_id for span in spans[start : start + _SPANS_AT_ONCE]]
            annotations += self._list(f"{route}/span_annotations", span_ids=ids)
        scores = []
        for annotation in annotations:
            result = mapping(annotation.get("result"))
            value, comment = pick(result, "label", "score"), text_of(result.get("explanation"))
            scores.append(
                (text_of(annotation.get("span_id")), Score(text_of(annotation.get("name")), value, comment))
            )
        return scores

    def _list(self, path: str, **query: Any) -> Iterator[Json]:
        def page(cursor: str | None) -> tuple[list[Json], Any]:
            reply = mapping(self.api.get(path, limit=100, cursor=cursor, **query))
            return objects(reply.get("data")), reply.get("next_cursor")

        return pages(page)
