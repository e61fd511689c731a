"""Chat messages in any of their shapes: GenAI parts, OpenAI, Anthropic, Bedrock and LangChain."""

import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from failtrace_collector.dialects.values import mapping, name_of, parsed, sequence, text_of

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"

_ROLES = {
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("user", "human"), USER),
    **dict.fromkeys(("assistant", "ai", "aimessagechunk", "model", "tool-call"), ASSISTANT),
    **dict.fromkeys(("tool", "function", "tool-response"), TOOL),
}
_CALL_PARTS = ("tool_call", "tool_use", "function_call", "server_tool_call")
_RESULT_PARTS = ("tool_call_response", "tool_result", "function_call_output", "server_tool_call_response")
_MEDIA_PARTS = ("image", "image_url", "input_image", "blob", "uri", "file", "audio", "input_audio", "binary")
_TEXT_FIELD = re.compile(r'"(?:content|text)": ?"((?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])*+)')
_ROLE_FIELD = re.compile(r'"role": ?"(\w+)"')


class Call(NamedTuple):
    id: str | None
    tool: str
    arguments: Any


class Result(NamedTuple):
    call_id: str | None
    text: str
    failed: bool = False


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()
    name: str | None = None
    """Who said it, where a history of several agents tells."""


def role_of(value: Any, default: str) -> str:
    return _ROLES.get(value.lower(), default) if isinstance(value, str) else default


def read_messages(value: Any, role: str) -> list[Message]:
    """A list of messages or a single one. `role` is for those that name none."""
    value = parsed(value)
    if value is None:
        return []
    return [read_message(item, role) for item in (value if isinstance(value, list) else [value])]


def read_message(value: Any, role: str) -> Message:
    if isinstance(value, list) and len(value) == 2 and role_of(value[0], ""):
        value = {"role": value[0], "content": value[1]}
    if not isinstance(value, dict):
        return with_content(role, value)
    if "role" not in value:
        # LangChain wraps a message's fields in one of two ways.
        inner = value.get("kwargs") or value.get("data")
        value = {**value, **inner} if isinstance(inner, dict) else value
    if value.get("type") in _CALL_PARTS + _RESULT_PARTS:
        return with_content(role, [value])
    role = role_of(value.get("role") or value.get("type"), role)
    message = with_content(role, value["parts"] if "parts" in value else value.get("content"))
    message.name = name_of(value.get("name"))
    if not message.calls and (calls := value.get("tool_calls") or value.get("invalid_tool_calls")):
        message.calls = tuple(read_call(call) for call in sequence(calls) if isinstance(call, dict))
    if role == TOOL and not message.results:
        call_id = name_of(value.get("tool_call_id") or value.get("call_id") or value.get("id"))
        failed = value.get("status") == "error" or value.get("is_error") is True
        message.results, message.text = (Result(call_id, message.text, failed),), ""
    return message


def with_content(role: str, content: Any) -> Message:
    """`content` is text or a list of parts."""
    if not _is_parts(content):
        return Message(role, text_of(content))
    texts, calls, results = [], [], []
    for part in content:
        if isinstance(part, str):
            texts.append(part)
            continue
        kind = part.get("type")
        if kind in _CALL_PARTS or "toolUse" in part:
            calls.append(read_call(mapping(part.get("toolUse")) or part))
        elif kind in _RESULT_PARTS or "toolResult" in part:
            results.append(_read_result(mapping(part.get("toolResult")) or part))
        elif kind in _MEDIA_PARTS or "image" in part:
            texts.append(f"[{part.get('modality') or kind or 'image'}]")
        elif kind not in ("reasoning", "thinking"):
            texts.append(text_of(_first(part, "text", "content", "json", "refusal")))
    return Message(role, "\n".join(filter(None, texts)), tuple(calls), tuple(results))


def read_call(call: dict[str, Any]) -> Call:
    function = mapping(call.get("function")) or call
    return Call(
        name_of(_first(call, "call_id", "id", "toolUseId")),
        name_of(function.get("name")) or "tool",
        _first(function, "arguments", "args", "input"),
    )


def plain_text(value: Any) -> str:
    """A tool's output as text: blocks of text are joined, and other data is written as JSON."""
    blocks = value if isinstance(value, list) else None
    if blocks and all(isinstance(block, dict) and _is_text_block(block) for block in blocks):
        return "\n".join(text_of(_first(block, "text", "content", "json")) for block in blocks)
    return text_of(value)


def salvage(damaged: str, role: str) -> list[Message]:
    """The text that is still legible in a list of messages that was cut in the middle."""
    pieces = _ROLE_FIELD.split(damaged)
    found = []
    for named, piece in zip([role, *pieces[1::2]], pieces[::2], strict=True):
        if texts := [json.loads(f'"{text}"', strict=False) for text in _TEXT_FIELD.findall(piece)]:
            found.append(Message(role_of(named, role), "\n".join(texts)))
    return found


def _read_result(part: dict[str, Any]) -> Result:
    return Result(
        name_of(_first(part, "call_id", "tool_use_id", "toolUseId", "id")),
        plain_text(_first(part, "response", "result", "content", "output")),
        part.get("status") == "error" or part.get("is_error") is True,
    )


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(part, dict | str) for part in content)


def _is_text_block(block: dict[str, Any]) -> bool:
    return block.get("type") == "text" or (len(block) == 1 and ("text" in block or "json" in block))


def _first(fields: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None
