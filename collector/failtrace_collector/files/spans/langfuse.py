"""Langfuse: a trace from its API or its page's download, or a list of observations."""

import json
from collections import Counter, defaultdict
from typing import Any

from failtrace.core.span import Batch, Origin, Span
from failtrace.core.text import well_formed
from failtrace_collector.dialects.values import mapping, name_of, prefixed, sequence, text_of
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.scores import Score
from failtrace_collector.files.spans.flat import flat_attributes
from failtrace_collector.files.spans.observations import Observation, PlatformTrace, as_batch, kind_of

_OF_A_TRACE = frozenset({"observations", "htmlPath", "html_path", "bookmarked"})
_TYPES = (
    "GENERATION",
    "SPAN",
    "EVENT",
    "AGENT",
    "TOOL",
    "CHAIN",
    "RETRIEVER",
    "EVALUATOR",
    "EMBEDDING",
    "GUARDRAIL",
)


def recognises(record: Json) -> bool:
    trace = {**mapping(record.get("trace")), **record}
    if {"id", "timestamp", "input"} <= trace.keys() and not _OF_A_TRACE.isdisjoint(trace):
        return True
    return _is_observation(record) or any(map(_is_observation, objects(record.get("observations"))))


def read(records: list[Json]) -> Batch:
    loose = defaultdict(list)
    for record in filter(_is_observation, records):
        loose[text_of(pick(record, "trace_id"))].append(record)
    whole = [record for record in records if not _is_observation(record)]
    return as_batch(map(_trace, [*whole, *({"observations": group} for group in loose.values())]))


def _is_observation(record: Json) -> bool:
    return record.get("type") in _TYPES and "id" in record and pick(record, "start_time") is not None


def _trace(record: Json) -> PlatformTrace:
    # A download lists the observations twice, the second time with their content.
    trace = {**mapping(record.get("trace")), **record}
    observations = objects(trace.get("observations"))
    first = min(observations, key=lambda one: bool(pick(one, "parent_observation_id")), default={})
    is_summary = not observations and trace.get("observations") != []
    metadata = mapping(_decoded(trace.get("metadata")))
    service = _part(metadata, "resourceAttributes").get("service.name")
    scores = objects(trace.get("scores")) + [
        score for one in observations for score in objects(one.get("scores"))
    ]
    tags = ",".join(map(text_of, sequence(pick(trace, "tags") or first.get("tags"))))
    return PlatformTrace(
        text_of(trace.get("id") or pick(first, "trace_id") or first.get("id")),
        name_of(service) or "langfuse",
        list(map(_observation, observations)),
        name=text_of(trace.get("name") or pick(first, "trace_name")),
        input=_decoded(trace.get("input")),
        output=_decoded(trace.get("output")),
        session=name_of(pick(trace, "session_id") or pick(first, "session_id")),
        metadata={**metadata, "tags": tags, "user_id": pick(trace, "user_id") or pick(first, "user_id")},
        missing=Counter(["the trace's observations, which this export lacks"] * is_summary),
        start=trace.get("timestamp"),
        scores=list(map(_score, scores)),
    )


def _observation(record: Json) -> Observation:
    metadata, usage = (
        mapping(_decoded(record.get("metadata"))),
        mapping(pick(record, "usage_details", "usage")),
    )
    name = well_formed(text_of(record.get("name")))
    observation = Observation(
        text_of(record.get("id")),
        text_of(pick(record, "parent_observation_id")),
        name,
        kind_of(record.get("type")),
        pick(record, "start_time"),
        pick(record, "end_time"),
        _decoded(record.get("input")),
        _decoded(record.get("output")),
        text_of(pick(record, "status_message")) if record.get("level") == "ERROR" else None,
        metadata,
        {
            "gen_ai.request.model": record.get("model"),
            "gen_ai.usage.input_tokens": usage.get("input"),
            "gen_ai.usage.output_tokens": usage.get("output"),
        },
    )
    scope = well_formed(text_of(_part(metadata, "scope").get("name")))
    origin = Origin(flat_attributes(_part(metadata, "resourceAttributes")), scope)
    attributes = flat_attributes(_part(metadata, "attributes"))
    return observation.came_as(
        Span("", "", observation.parent_id, name, attributes=attributes, origin=origin)
    )


def _part(metadata: Json, key: str) -> Json:
    """A span that came by OTLP is kept in the metadata: nested, or in later versions with dotted keys."""
    return mapping(metadata.get(key)) or prefixed(metadata, f"{key}.")


def _score(record: Json) -> tuple[str | None, Score]:
    value, subject = record.get("value"), mapping(record.get("subject"))
    value = bool(value) if pick(record, "data_type") == "BOOLEAN" else pick(record, "string_value") or value
    about = subject.get("id") if subject.get("kind") == "observation" else pick(record, "observation_id")
    return name_of(about), Score(text_of(record.get("name")), value, text_of(record.get("comment")))


def _decoded(value: Any) -> Any:
    """A download writes a value as JSON text, and a trace's own values twice over."""
    for _ in range(2):
        if isinstance(value, str) and value.startswith(('"', "{", "[", "null")):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                break
    return None if value == "" else value
