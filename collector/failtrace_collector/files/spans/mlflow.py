"""MLflow's traces, as `Trace.to_json()` writes them in versions 2 and 3."""

import json
import re
from dataclasses import replace
from typing import Any

from failtrace.core.span import STATUS_ERROR, Batch
from failtrace_collector.dialects.values import mapping, name_of, text_of
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.scores import Score
from failtrace_collector.files.spans.flat import flat_attributes, read_span
from failtrace_collector.files.spans.observations import Kind, Observation, PlatformTrace, as_batch, kind_of

_SPAN_TYPE = "mlflow.spanType"


def recognises(record: Json) -> bool:
    return any(map(_is_span, _spans(_unwrapped(record))))


def read(records: list[Json]) -> Batch:
    return as_batch(_trace(_unwrapped(record)) for record in records)


def _unwrapped(record: Json) -> Json:
    """A row of `search_traces()` has the whole trace as JSON in one column."""
    return (
        mapping(record.get("trace"))
        if "trace_id" in record and "data" in mapping(record.get("trace"))
        else record
    )


def _is_span(record: Json) -> bool:
    return any(key.startswith("mlflow.") for key in mapping(record.get("attributes")))


def _spans(record: Json) -> list[Json]:
    return objects((mapping(record.get("data")) or record).get("spans"))


def _trace(record: Json) -> PlatformTrace:
    info, spans = mapping(record.get("info")) or record, _spans(record)
    metadata = {**mapping(pick(info, "trace_metadata", "request_metadata")), **mapping(info.get("tags"))}
    trace = PlatformTrace(
        text_of(pick(info, "trace_id", "request_id")).rpartition("/")[2] or read_span(spans[0]).trace_id,
        "mlflow",
        list(map(_observation, spans)),
        session=name_of(metadata.get("mlflow.trace.session")),
        metadata={key: value for key, value in metadata.items() if not key.startswith("mlflow.")},
    )
    for assessment in objects(info.get("assessments")):
        name = text_of(pick(assessment, "assessment_name", "name"))
        if assessment.get("valid") is False:
            continue  # Somebody overrode it.
        if "value" in (feedback := mapping(assessment.get("feedback"))):
            score = Score(name, feedback["value"], text_of(assessment.get("rationale")))
            trace.scores.append((name_of(assessment.get("span_id")), score))
        elif name == "expected_response" and not assessment.get("span_id"):
            trace.expected = name_of(mapping(assessment.get("expectation")).get("value"))
    return trace


def _observation(record: Json) -> Observation:
    span = read_span({**record, "attributes": None})
    values = {key: _decoded(value) for key, value in mapping(record.get("attributes")).items()}
    usage = mapping(values.get("mlflow.chat.tokenUsage"))
    raised = [event.attributes.get("exception.message") for event in span.events if event.name == "exception"]
    output, kind = values.get("mlflow.spanOutputs"), kind_of(values.get(_SPAN_TYPE))
    error = span.status_message or text_of(raised[-1] if raised else "")
    observation = Observation(
        span.span_id,
        span.parent_id,
        # Version 2 numbers the spans that share a name.
        re.sub(r"_\d+$", "", span.name) if "context" in record else span.name,
        kind,
        span.start_ns,
        span.end_ns,
        values.get("mlflow.spanInputs"),
        mapping(output).get("_value", output),  # smolagents wraps its text.
        error if span.status == STATUS_ERROR else None,
        mapping(values.get("metadata")),
        {
            "tool.id": values.get("tool_call_id"),
            "tool.name": name_of(values.get("name")) if kind is Kind.TOOL else None,
            "agent.name": name_of(pick(values, "name", "role")) if kind is Kind.AGENT else None,
            "gen_ai.request.model": values.get("mlflow.llm.model"),
            "gen_ai.usage.input_tokens": usage.get("input_tokens"),
            "gen_ai.usage.output_tokens": usage.get("output_tokens"),
        },
    )
    original = {key: value for key, value in values.items() if not key.startswith("mlflow.")}
    return observation.came_as(replace(span, attributes=flat_attributes(original)))


def _decoded(value: Any) -> Any:
    """Every attribute is JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value
