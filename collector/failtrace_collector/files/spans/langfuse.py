"""Langfuse: a trace from its API or its page's download, or a list of observations."""

import json
from collections import defaultdict
from typing import Any

from failtrace.core.span import (
    Batch,
)
from failtrace_collector.dialects.values import mapping, name_of, sequence, text_of
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.scores import Score
from failtrace_collector.files.spans.observations import Kind, Observation, PlatformTrace, as_batch, kind_of

_KEPT_ATTRIBUTES = ("gen_ai.agent.name", "agent.name", "tool.name", "gen_ai.tool.name")
_OPERATIONS = {"execute_tool": Kind.TOOL, "invoke_agent": Kind.AGENT}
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
    observations = objects(trace["observations"])
    first = min(observations, key=lambda observation: bool(pick(observation, "parent_observation_id")))
    metadata = mapping(_decoded(trace.get("metadata")))
    service = mapping(metadata.get("resourceAttributes")).get("service.name")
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
        scores=list(map(_score, scores)),
    )


def _observation(record: Json) -> Observation:
    metadata = mapping(_decoded(record.get("metadata")))
    # A span that came by OTLP keeps its attributes in the metadata.
    original, usage = mapping(metadata.get("attributes")), mapping(pick(record, "usage_details", "usage"))
    kind = kind_of(record.get("type"))
    if kind is Kind.FUNCTION:
        operation = text_of(original.get("gen_ai.operation.name"))
        kind = _OPERATIONS.get(operation) or kind_of(original.get("openinference.span.kind"))
    return Observation(
        text_of(record.get("id")),
        text_of(pick(record, "parent_observation_id")),
        text_of(original.get("ai.toolCall.name") or original.get("gen_ai.tool.name") or record.get("name")),
        kind,
        pick(record, "start_time"),
        pick(record, "end_time"),
        _decoded(record.get("input")),
        _decoded(record.get("output")),
        text_of(pick(record, "status_message")) if record.get("level") == "ERROR" else None,
        metadata,
        {
            **{key: original.get(key) for key in _KEPT_ATTRIBUTES},
            "tool.id": pick(original, "ai.toolCall.id", "gen_ai.tool.call.id"),
            "gen_ai.request.model": record.get("model"),
            "gen_ai.usage.input_tokens": usage.get("input"),
            "gen_ai.usage.output_tokens": usage.get("output"),
        },
    )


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
