"""Messages of Gemini, Bedrock, Vercel, pydantic-ai and LangChain's `dumpd`, and OpenAI's built-in tools."""

from collections.abc import Iterator

from failtrace_collector.dialects.messages import ASSISTANT, USER, is_message, read_messages
from failtrace_collector.dialects.values import mapping
from failtrace_collector.files.json_values import Json, objects
from failtrace_collector.files.transcripts.saved_run import SavedRun

_PART_KEYS = frozenset(
    {
        "toolUse",
        "toolResult",
        "toolCallId",
        "function_call",
        "functionCall",
        "function_response",
        "functionResponse",
    }
)
_BUILT_IN_CALLS = tuple(
    f"{tool}_call"
    for tool in ("custom_tool", "web_search", "file_search", "code_interpreter", "computer", "mcp")
)


def recognises(record: Json) -> bool:
    if "agent" in record:
        return False  # A plain log, which keeps its step numbers.
    if record.get("type") in _BUILT_IN_CALLS:
        return True
    if record.get("lc") == 1:
        return "content" in mapping(record.get("kwargs"))
    parts = objects(record.get("parts") or record.get("content"))
    if "parts" in record and (record.get("role") == "model" or record.get("kind") == "response"):
        return True
    return "role" in record and any(not _PART_KEYS.isdisjoint(part) for part in parts)


def read(records: list[Json]) -> Iterator[SavedRun]:
    run = SavedRun()
    for record in records:
        if is_message(record):
            for message in read_messages(record, USER if "role" in record or "lc" in record else ASSISTANT):
                run.add(message)
        else:
            run.left_out["entries that are no message"] += 1
    yield run
