"""The formats that are known by their shape. To add one, write its file and list it here."""

from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Any, NamedTuple

from failtrace.core.span import Batch
from failtrace_collector.files.json_values import Json
from failtrace_collector.files.spans import flat, langfuse, langsmith, mlflow
from failtrace_collector.files.transcripts import (
    adk,
    atif,
    autogen,
    chat,
    claude_code,
    codex,
    inspect_ai,
    model_calls,
    openhands,
    swe_agent,
    tau_bench,
)
from failtrace_collector.files.transcripts.saved_run import SavedRun


class Format(NamedTuple):
    name: str
    recognises: Callable[[Json], bool]
    """Whether an object can only be of this format."""
    read: Callable[[list[Json]], Batch | Iterable[SavedRun]]
    is_event_log: bool = False
    """The objects are the events of one run, so `read` also gets those that it did not recognise."""


FORMATS = (
    Format("Langfuse", langfuse.recognises, langfuse.read),
    Format("LangSmith", langsmith.recognises, langsmith.read),
    Format("MLflow", mlflow.recognises, mlflow.read),
    Format("span lists (console, Phoenix)", flat.recognises, flat.read),
    Format("ATIF", atif.recognises, atif.read),
    Format("SWE-agent", swe_agent.recognises, swe_agent.read),
    Format("tau-bench", tau_bench.recognises, tau_bench.read),
    Format("inspect_ai", inspect_ai.recognises, inspect_ai.read),
    Format("tables of model calls", model_calls.recognises, model_calls.read),
    Format("AutoGen", autogen.recognises, autogen.read, is_event_log=True),
    Format("ADK", adk.recognises, adk.read, is_event_log=True),
    Format("OpenHands", openhands.recognises, openhands.read, is_event_log=True),
    Format("Claude Code", claude_code.recognises, claude_code.read, is_event_log=True),
    Format("Codex", codex.recognises, codex.read, is_event_log=True),
    Format("chat messages", chat.recognises, chat.read, is_event_log=True),
)

_WRAPPERS = frozenset(
    {"data", "items", "results", "result", "traces", "trace", "runs", "spans", "events", "history"}
    | {"trajectory", "messages", "contents", "conversation", "samples", "simulations", "session", "loglines"}
    | {"task_result", "team_result", "values", "channel_values", "kwargs", "outputs"}
)
# Of Langfuse and MLflow, whose rows are known only by their values.
_COLUMNS = ({"traceId", "type", "startTime"}, {"trace_id", "trace", "spans"})
_OBJECTS_TRIED = 500
_DEEPEST_WRAPPER = 4


class Found(NamedTuple):
    format: Format | None
    values: list[Any]
    wrapper: Json
    """The object around them, which may say what the task was and how the run ended."""


def is_header(columns: Json) -> bool:
    """Whether a table with these columns is in one of the formats."""
    is_listed = any(names <= columns.keys() for names in _COLUMNS)
    return is_listed or any(known.recognises(columns) for known in FORMATS)


def find(values: list[Any], wrapper: Json | None = None, depth: int = 0) -> Iterator[Found]:
    """Each list of objects in a known format, also inside the usual wrappers, and what lies beside them."""
    objects = [value for value in values if isinstance(value, dict)]
    if known := next((one for one in FORMATS if any(map(one.recognises, objects[:_OBJECTS_TRIED]))), None):
        is_known = [
            isinstance(value, dict) and (known.is_event_log or known.recognises(value)) for value in values
        ]
        yield Found(known, list(compress(values, is_known)), wrapper or {})
        if not all(is_known):
            yield Found(None, [value for value, taken in zip(values, is_known, strict=True) if not taken], {})
        return
    for value in values:
        lists = _lists_in(value) if depth < _DEEPEST_WRAPPER else []
        around = value if isinstance(value, dict) else wrapper
        # A file may hold one run twice, as events and as messages. The first is read.
        inside = (list(find(inner, around, depth + 1)) for inner in lists)
        yield from next(
            (found for found in inside if any(one.format for one in found)), [Found(None, [value], {})]
        )


def _lists_in(value: Any) -> list[list[Any]]:
    if not isinstance(value, dict):
        return [value] if isinstance(value, list) else []
    inside = (item for key, item in value.items() if key in _WRAPPERS and isinstance(item, dict | list))
    return [item if isinstance(item, list) else [item] for item in inside]
