"""LangSmith's runs: listed or nested, from its API or its SDK, whole or as a post and a patch."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from failtrace.core.span import Batch
from failtrace_collector.dialects.values import mapping, parsed, sequence, text_of
from failtrace_collector.files.json_values import Json, objects, pick
from failtrace_collector.files.scores import Score
from failtrace_collector.files.spans.observations import Kind, Observation, PlatformTrace, as_batch, kind_of

_THREAD_KEYS = ("session_id", "thread_id", "conversation_id")
_SDK_METADATA = ("ls_", "LANGSMITH_", "LANGCHAIN_", "langgraph_", "revision_id")


def recognises(record: Json) -> bool:
    is_run = "run_type" in record and not record.keys().isdisjoint(("inputs", "outputs", "start_time"))
    return (is_run or "dotted_order" in record) and pick(record, "id", "run_id") is not None


def read(records: list[Json]) -> Batch:
    runs: dict[str, Json] = defaultdict(dict)
    for record in _with_descendants(records, None):
        runs[text_of(pick(record, "id", "run_id"))] |= {
            k: v for k, v in record.items() if v not in (None, "", {})
        }
    traces = defaultdict(list)
    for run_id, run in runs.items():
        run["id"] = run_id
        traces[text_of(run.get("trace_id")) or _top(run_id, runs)].append(run)
    return as_batch(_trace(trace_id, members) for trace_id, members in traces.items())


def _with_descendants(records: list[Json], parent_id: Any) -> Iterator[Json]:
    for record in records:
        ancestors = sequence(record.get("parent_run_ids")) or [parent_id]
        yield {**record, "parent_run_id": record.get("parent_run_id") or ancestors[-1]}
        yield from _with_descendants(
            objects(pick(record, "child_runs", "children")), pick(record, "id", "run_id")
        )


def _top(run_id: str, runs: dict[str, Json]) -> str:
    for _ in runs:  # No longer, in case the parents form a circle.
        if not (parent_id := text_of(runs.get(run_id, {}).get("parent_run_id"))):
            break
        run_id = parent_id
    return run_id


def _trace(trace_id: str, runs: list[Json]) -> PlatformTrace:
    root = min(runs, key=lambda run: "parent_run_id" in run)
    metadata = _metadata(root)
    return PlatformTrace(
        trace_id,
        text_of(pick(root, "session_name") or metadata.get("LANGSMITH_PROJECT")) or "langsmith",
        list(map(_observation, runs)),
        session=text_of(pick(metadata, *_THREAD_KEYS)) or None,
        metadata={key: value for key, value in metadata.items() if not key.startswith(_SDK_METADATA)}
        | {"tags": ",".join(map(text_of, sequence(root.get("tags"))))},
        scores=[(run["id"], score) for run in runs for score in _scores(run)],
    )


def _observation(run: Json) -> Observation:
    kind, metadata = kind_of(run.get("run_type")), _metadata(run)
    if kind is Kind.CHAIN and metadata.get("ls_method") == "traceable" and run.get("run_type") == "chain":
        kind = Kind.FUNCTION  # A decorated function is a chain unless its author says otherwise.
    inputs, outputs = parsed(run.get("inputs")), parsed(run.get("outputs"))
    if kind is not Kind.MODEL:
        inputs, outputs = _unwrapped(inputs, "input"), _unwrapped(outputs, "output")
    return Observation(
        run["id"],
        text_of(run.get("parent_run_id")),
        text_of(run.get("name")),
        kind,
        run.get("start_time"),
        run.get("end_time"),
        inputs,
        outputs,
        # The exception comes first, and then its traceback.
        text_of(run["error"]).partition("Traceback (most")[0].strip() or text_of(run["error"])
        if "error" in run
        else None,
        metadata,
        {
            "gen_ai.request.model": metadata.get("ls_model_name"),
            "gen_ai.usage.input_tokens": run.get("prompt_tokens"),
            "gen_ai.usage.output_tokens": run.get("completion_tokens"),
        },
    )


def _metadata(run: Json) -> Json:
    return mapping(mapping(run.get("extra")).get("metadata") or pick(run, "metadata", "custom_metadata"))


def _unwrapped(value: Any, key: str) -> Any:
    """LangSmith keeps only objects, so it wraps any other value in one."""
    return value[key] if isinstance(value, dict) and value.keys() == {key} else value


def _scores(run: Json) -> Iterator[Score]:
    for feedback in objects(run.get("feedback")):
        yield Score(
            text_of(feedback.get("key")), pick(feedback, "value", "score"), text_of(feedback.get("comment"))
        )
    for key, summary in ({} if "feedback" in run else mapping(run.get("feedback_stats"))).items():
        labels = list(mapping(mapping(summary).get("values")))
        yield Score(key, labels[0] if len(labels) == 1 else mapping(summary).get("avg"))
