"""An MLflow 3 tracking server. Its experiments are the projects."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from failtrace.core.errors import NotFound
from failtrace.core.span import Batch, Span
from failtrace.core.verdict import Verdict
from failtrace_collector.dialects.values import mapping, text_of
from failtrace_collector.files.json_values import Json, objects
from failtrace_collector.files.scores import OWN_SCORE
from failtrace_collector.files.spans import mlflow
from failtrace_collector.files.spans.observations import SOURCE_ID
from failtrace_collector.pull.source import (
    Platform,
    basic_login,
    bearer,
    comment_on,
    details_of,
    pages,
    variable,
)

_TRACES = "/api/3.0/mlflow/traces"


class MLflow(Platform):
    name = "MLflow"
    address_variables = ("MLFLOW_TRACKING_URI",)
    own_routes = ("/api/2.0/mlflow/experiments/search?max_results=1",)
    key_variables = "MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"

    def key_headers(self) -> dict[str, str]:
        login = basic_login(variable("MLFLOW_TRACKING_USERNAME"), variable("MLFLOW_TRACKING_PASSWORD"))
        return {"Authorization": login or bearer(variable("MLFLOW_TRACKING_TOKEN"))}

    def trace(self, trace_id: str) -> Batch:
        if not (info := self._info(trace_id)):
            raise self.no_trace(trace_id)
        # Only the page's own route has the spans wherever the server keeps them.
        data = self.api.get("/ajax-api/2.0/mlflow/get-trace-artifact", request_id=info.get("trace_id"))
        if not mlflow.recognises(trace := {"info": info, "data": data}):
            raise NotFound(f"MLflow at {self.api.name} has no spans of the trace {trace_id}")
        return mlflow.read([trace])

    def recent_ids(self) -> Iterator[str]:
        location = {
            "type": "MLFLOW_EXPERIMENT",
            "mlflow_experiment": {"experiment_id": self._experiment_id()},
        }
        query = {"locations": [location], "max_results": 100, "order_by": ["timestamp_ms DESC"]}

        def page(token: str | None) -> tuple[list[Json], Any]:
            reply = mapping(
                self.api.call("POST", f"{_TRACES}/search", query | ({"page_token": token} if token else {}))
            )
            return objects(reply.get("traces")), reply.get("next_page_token")

        return (text_of(trace.get("trace_id")) for trace in pages(page))

    def write_back(self, trace_id: str, guilty: Span, verdict: Verdict) -> None:
        info = self._info(trace_id)
        path = f"{_TRACES}/{quote(text_of(info.get('trace_id')), safe='')}/assessments"
        now = datetime.now(UTC).isoformat()
        assessment = {
            "assessment_name": OWN_SCORE,
            "trace_id": info.get("trace_id"),
            "span_id": guilty.attributes.get(SOURCE_ID),
            "source": {"source_type": "CODE", "source_id": OWN_SCORE},
            "create_time": now,
            "last_update_time": now,
            "feedback": {"value": verdict.who},
            "rationale": comment_on(verdict),
            "metadata": details_of(verdict),
        }
        self.api.write(path, {"assessment": assessment})
        for earlier in objects(info.get("assessments")):
            if earlier.get("assessment_name") == OWN_SCORE:
                self.api.call("DELETE", f"{path}/{quote(text_of(earlier.get('assessment_id')), safe='')}")

    def _info(self, trace_id: str) -> Json:
        for spelling in dict.fromkeys((f"tr-{trace_id.removeprefix('tr-')}", trace_id)):
            if reply := self.api.get(f"{_TRACES}/{quote(spelling, safe='')}"):
                return mapping(mapping(mapping(reply).get("trace")).get("trace_info"))
        return {}

    def _experiment_id(self) -> str:
        name = self.project or variable("MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID") or "Default"
        reply = self.api.get("/api/2.0/mlflow/experiments/get-by-name", experiment_name=name)
        if reply is None and name.isdecimal():
            reply = self.api.get("/api/2.0/mlflow/experiments/get", experiment_id=name)
        if reply is None:
            raise self.no_project(name)
        return text_of(mapping(mapping(reply).get("experiment")).get("experiment_id"))
