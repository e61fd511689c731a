"""LangSmith. Runs come from its first query API, or from the second where a server has switched that off."""

import uuid
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote

from failtrace.core.errors import BadInput
from failtrace.core.span import Batch, Span
from failtrace.core.text import one_line
from failtrace.core.verdict import Verdict
from failtrace_collector.dialects.values import mapping, text_of
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.scores import OWN_SCORE
from failtrace_collector.files.spans import langsmith
from failtrace_collector.files.spans.observations import SOURCE_ID
from failtrace_collector.pull.source import Platform, comment_on, details_of, pages, variable

_FIELDS = (
    *("id", "trace_id", "name", "run_type", "start_time", "end_time", "inputs", "outputs", "error", "extra"),
    *("tags", "parent_run_ids", "dotted_order", "feedback_stats", "prompt_tokens", "completion_tokens"),
)
_PAGE = 100


class LangSmith(Platform):
    name = "LangSmith"
    domains = ("smith.langchain.com",)
    address_variables = ("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT")
    own_routes = ("/sessions?limit=1", "/api/v1/sessions?limit=1", "/info", "/api/v1/info")
    key_variables = "LANGSMITH_API_KEY, and LANGSMITH_WORKSPACE_ID if the key has several workspaces"

    def key_headers(self) -> dict[str, str]:
        key = variable("LANGSMITH_API_KEY", "LANGCHAIN_API_KEY")
        return {"X-Api-Key": key, "X-Tenant-Id": variable("LANGSMITH_WORKSPACE_ID")}

    def trace(self, trace_id: str) -> Batch:
        try:
            trace_id = str(uuid.UUID(trace_id))
        except ValueError:
            raise BadInput(f"{one_line(trace_id, 60)!r} is no LangSmith trace id, which is a UUID") from None
        runs = list(filter(langsmith.recognises, self._runs(trace_id)))
        if not runs:
            raise self.no_trace(trace_id)
        for run in runs:
            if run.get("feedback_stats") or run["id"] == trace_id:
                run["feedback"] = list(self._feedback(run["id"]))
        self._last_read = {run["id"]: run for run in runs}
        return langsmith.read(runs)

    def recent_ids(self) -> Iterator[str]:
        return (text_of(pick(run, "trace_id", "id")) for run in self._runs(None))

    def write_back(self, trace_id: str, guilty: Span, verdict: Verdict) -> None:
        run = self._last_read.get(guilty.attributes.get(SOURCE_ID)) or next(iter(self._last_read.values()))
        feedback = {
            "id": str(uuid.uuid4()),
            "run_id": run["id"],
            "trace_id": run.get("trace_id"),
            "session_id": pick(run, "session_id", "project_id"),
            "start_time": run.get("start_time"),
            "key": OWN_SCORE,
            "value": verdict.who,
            "comment": comment_on(verdict),
            "feedback_source": {"type": "api", "metadata": details_of(verdict)},
        }
        self.api.write(f"{self._prefix}/feedback", feedback)
        for earlier in (one for run in self._last_read.values() for one in objects(run.get("feedback"))):
            if earlier.get("key") == OWN_SCORE:
                self.api.call(
                    "DELETE", f"{self._prefix}/feedback/{quote(text_of(earlier.get('id')), safe='')}"
                )

    @cached_property
    def _prefix(self) -> str:
        """A self-hosted server has its API below /api/v1, and its address may or may not say so."""
        is_below = self.api.get("/info") is None and self.api.get("/api/v1/sessions", limit=1) is not None
        return "/api/v1" if is_below else ""

    @cached_property
    def _has_first_api(self) -> bool:
        flags = mapping(mapping(self.api.get(f"{self._prefix}/info")).get("instance_flags"))
        return flags.get("ch_query_enabled") is not False

    @cached_property
    def _project(self) -> Json:
        name = self.project or variable("LANGSMITH_PROJECT", "LANGCHAIN_PROJECT") or "default"
        if not (found := objects(self.api.get(f"{self._prefix}/sessions", name=name, limit=1))):
            raise self.no_project(name)
        return found[0]

    def _runs(self, trace_id: str | None) -> Iterator[Json]:
        """Of one trace, or else the root of each trace in the project."""
        fields = _FIELDS if trace_id else ("id", "trace_id")
        query: Json = {} if trace_id else {"is_root": True}
        if self._has_first_api:
            path = f"{self._prefix}/runs/query"
            query |= {"select": [*fields, "parent_run_id", "session_id"], "limit": _PAGE}
            query |= {"trace": trace_id} if trace_id else {"session": [self._project.get("id")]}
        else:
            path = "/api/v2/runs/query"
            query |= {"selects": [field.upper() for field in (*fields, "project_id")], "page_size": _PAGE}
            query |= {
                "project_ids": [self._project.get("id")],
                "min_start_time": self._project.get("start_time"),
            }
            query |= {"trace_id": trace_id} if trace_id else {}

        def page(cursor: str | None) -> tuple[list[Json], Any]:
            reply = mapping(self.api.call("POST", path, query | ({"cursor": cursor} if cursor else {})))
            following = reply.get("next_cursor") or mapping(reply.get("cursors")).get("next")
            return objects(pick(reply, "runs", "items")), following

        return pages(page)

    def _feedback(self, run_id: str) -> Iterator[Json]:
        def page(offset: int | None) -> tuple[list[Json], int | None]:
            items = objects(
                self.api.get(f"{self._prefix}/feedback", run=run_id, limit=_PAGE, offset=offset or 0)
            )
            return items, (offset or 0) + _PAGE if len(items) == _PAGE else None

        return pages(page)
