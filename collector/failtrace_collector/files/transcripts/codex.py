"""Codex's rollout files: items of the Responses API, among events that repeat them.

Also the events of `codex exec --json`, which leave out the request.
"""

import re
from collections.abc import Iterator

from failtrace_collector.dialects.messages import (
    ASSISTANT,
    SYSTEM,
    USER,
    Call,
    Message,
    Result,
    is_message,
    plain_text,
    read_message,
)
from failtrace_collector.dialects.values import mapping, name_of, text_of
from failtrace_collector.files.json_values import Json, pick
from failtrace_collector.files.transcripts.saved_run import SavedRun, calling, returning

_BOOKKEEPING = ("ghost_snapshot", "compaction", "compaction_summary")
# The program writes these in the user's name.
_NOT_THE_USER = re.compile(
    r"\s*(?:# AGENTS\.md|<(?:\w+_context|\w+_instructions|permissions|skill|turn_aborted|hook_prompt"
    r"|recommended_plugins|subagent_notification|user_shell_command)\b)"
)
_ARGUMENTS = ("command", "arguments", "changes", "query", "items", "prompt")


def recognises(record: Json) -> bool:
    if record.get("type") == "item.completed":
        return "item" in record
    is_line = record.get("type") in ("session_meta", "response_item") and "payload" in record
    return is_line or record == {"record_type": "state"}


def read(records: list[Json]) -> Iterator[SavedRun]:
    run = SavedRun()
    is_exec = any(record.get("type") == "item.completed" for record in records)
    for record in records:
        (_add_exec_event if is_exec else _add_line)(run, record)
    yield run


def _add_line(run: SavedRun, record: Json) -> None:
    # The first versions wrote items with no envelope.
    item, time = mapping(record.get("payload", record)), record.get("timestamp")
    if record.get("type") == "event_msg" and item.get("type") == "error":
        run.add_error(text_of(item.get("message")), time=time)
    elif "payload" in record and record.get("type") != "response_item":
        return
    elif is_message(item):
        message = read_message(item, ASSISTANT)
        if message.role == USER and _NOT_THE_USER.match(message.text):
            message.role = SYSTEM
        run.add(message, time=time)
    elif "type" in item and item["type"] not in _BOOKKEEPING:
        run.left_out[f"items of the type {text_of(item['type'])}"] += 1


def _add_exec_event(run: SavedRun, event: Json) -> None:
    item = mapping(event.get("item")) if event.get("type") == "item.completed" else {}
    kind = text_of(pick(item, "type", "item_type"))
    if event.get("type") == "turn.failed":
        run.add_error(text_of(mapping(event.get("error")).get("message")))
    elif "text" in item:
        text = text_of(item["text"])
        run.add(Message(ASSISTANT, reasoning=text) if kind == "reasoning" else Message(ASSISTANT, text))
    elif item and kind != "error":  # An error item is only a warning.
        run.add(calling(Call(None, name_of(item.get("tool")) or kind, pick(item, *_ARGUMENTS))))
        output = pick(item, "aggregated_output", "result", "error", "status")
        text = plain_text(mapping(output).get("content", output))
        run.add(returning(Result(None, text, item.get("status") in ("failed", "declined"))))
