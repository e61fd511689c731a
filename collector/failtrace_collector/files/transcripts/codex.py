"""Codex's rollout files: items of the Responses API, among events that repeat them."""

from collections.abc import Iterator

from failtrace_collector.dialects.messages import (
    ASSISTANT,
    SYSTEM,
    USER,
    is_message,
    read_message,
)
from failtrace_collector.dialects.values import mapping, text_of
from failtrace_collector.files.json_values import Json
from failtrace_collector.files.transcripts.saved_run import SavedRun

_BOOKKEEPING = ("ghost_snapshot", "compaction", "compaction_summary")
# The program writes these in the user's name.
_NOT_THE_USER = (
    "<environment_context>",
    "<user_instructions>",
    "<permissions",
    "<turn_aborted>",
    "# AGENTS.md",
)


def recognises(record: Json) -> bool:
    is_line = record.get("type") in ("session_meta", "response_item") and "payload" in record
    return is_line or record == {"record_type": "state"}


def read(records: list[Json]) -> Iterator[SavedRun]:
    run = SavedRun()
    for record in records:
        # The first versions wrote items with no envelope.
        item, time = mapping(record.get("payload", record)), record.get("timestamp")
        if record.get("type") == "event_msg" and item.get("type") == "error":
            run.add_error(text_of(item.get("message")), time=time)
        elif "payload" in record and record.get("type") != "response_item":
            continue
        elif is_message(item):
            message = read_message(item, ASSISTANT)
            if message.role == USER and message.text.lstrip().startswith(_NOT_THE_USER):
                message.role = SYSTEM
            run.add(message, time=time)
        elif "type" in item and item["type"] not in _BOOKKEEPING:
            run.left_out[f"items of the type {text_of(item['type'])}"] += 1
    yield run
