"""A recorded call's output, as it was or as a replay changes it."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from failtrace.core.masking import PLACEHOLDER
from failtrace.core.replay import Action, CallKind, Change, Part, RecordedCall
from failtrace_instrumentation.content import parsed
from failtrace_instrumentation.messages import Reply, ToolRequest
from failtrace_instrumentation.replacement import in_place_of
from failtrace_instrumentation.typed import Unrecorded, unpack

_WRITTEN_CALL = re.compile(r"\s*([\w.-]+)\((.*)\)\s*", re.DOTALL)
_OMITTED = re.compile(r"\[omitted: [^\]]*\]")


def reply_of(call: RecordedCall) -> Reply:
    item = parsed(call.output) or {"parts": []}
    text = "".join(part["content"] for part in item["parts"] if part["type"] == "text")
    calls = [part for part in item["parts"] if part["type"] == "tool_call"]
    requests = [ToolRequest(part["id"], part["name"], part["arguments"]) for part in calls]
    reply = Reply(text, requests, item.get("finish_reason"), call.input_tokens, call.output_tokens)
    if call.output and call.typed and not _placeholder_in(call.typed):
        with suppress(Unrecorded):
            reply.native = unpack(parsed(call.typed))
    return reply


def result_of(call: RecordedCall) -> Any:
    if call.output is not None and call.typed:
        return unpack(parsed(call.typed))
    return call.output if call.output_type == "text" else parsed(call.output)


def lost_from(call: RecordedCall) -> str | None:
    """What the trace holds in place of a part of this call's output, if anything."""
    return _placeholder_in((call.kind is CallKind.TOOL and call.typed) or call.output or "")


def new_text(change: Change) -> str:
    return "" if change.action is Action.DROP else change.text


def changed_reply(call: RecordedCall, change: Change) -> Reply | None:
    """None if the reply has no such tool call."""
    reply = replace(reply_of(call), finish_reason=None, native=None)
    requests = reply.tool_calls = list(reply.tool_calls)
    if change.part is Part.TEXT:
        return replace(reply, text=new_text(change))
    if change.position == len(requests):
        name, arguments = read_call(new_text(change), "")
        requests.append(ToolRequest(f"call_{os.urandom(12).hex()}", name, arguments))
        return replace(reply, text="") if name and isinstance(arguments, dict) else None
    if not 0 <= change.position < len(requests):
        return None
    old = requests.pop(change.position)
    name, arguments = read_call(change.text, old.name)
    if change.action is Action.DROP:
        return reply
    if not isinstance(arguments, dict):
        return replace(reply, text=change.text)  # What if it had answered, and not called the tool?
    requests.insert(change.position, ToolRequest(old.id, name, arguments))
    return reply


def changed_result(call: RecordedCall, change: Change) -> Any:
    try:
        return in_place_of(result_of(call), new_text(change))
    except Unrecorded:
        return parsed(new_text(change))


def read_call(text: str, tool: str) -> tuple[str, Any]:
    """From `name({...})`, or from the arguments alone of a call to `tool`."""
    if written := _WRITTEN_CALL.fullmatch(text):
        return written[1], parsed(written[2].strip() or "{}")
    return tool, parsed(text)


def _placeholder_in(text: str) -> str | None:
    for pattern, what in ((PLACEHOLDER, "a masked value"), (_OMITTED, "a placeholder")):
        if found := pattern.search(text):
            return f"{what}, {found[0]}"
    return None
