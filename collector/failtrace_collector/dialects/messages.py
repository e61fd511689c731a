"""The one reader of chat messages, for spans and for files.

It knows the shapes of the GenAI conventions, OpenAI (Chat and Responses), Anthropic, Gemini, Bedrock,
LangChain, AutoGen, pydantic-ai and the Vercel AI SDK. A part of any other shape is kept as JSON text.
"""

import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from failtrace_collector.dialects.values import mapping, name_of, parsed, sequence, text_of

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"

# Roles, and the class names that LangChain and AutoGen write in their place.
_ROLES = {
    **dict.fromkeys(("system", "developer", "systemmessage"), SYSTEM),
    **dict.fromkeys(("user", "human", "humanmessage", "usermessage", "request"), USER),
    **dict.fromkeys(("assistant", "ai", "model", "tool-call", "response"), ASSISTANT),
    **dict.fromkeys(("aimessage", "aimessagechunk", "assistantmessage"), ASSISTANT),
    **dict.fromkeys(("tool", "function", "tool-response"), TOOL),
    **dict.fromkeys(("toolmessage", "functionmessage", "functionexecutionresultmessage"), TOOL),
}
# A part says what it is by its `type`, or in Gemini and Bedrock by its key.
_CALL_TYPE = re.compile(r"tool-call|(?:\w+_)?tool_use|\w+_call")
_RESULT_TYPE = re.compile(
    r"tool-(?:result|error|return)|retry-prompt|(?:\w+_)?tool_(?:result|call_response)|\w+_(?:call|search)_output"
)
_CALL_KEYS = ("toolUse", "function_call", "functionCall")
_CODE_KEYS = ("executable_code", "executableCode")
_CODE_RESULT_KEYS = ("code_execution_result", "codeExecutionResult")
_RESULT_KEYS = ("toolResult", "function_response", "functionResponse")
_OWN_RESULT_KEYS = ("result", "results", "output", "outputs", "errorText")
_FAILURES = ("tool-error", "retry-prompt")
_REASONING_TYPES = ("reasoning", "thinking", "redacted_thinking")
_MEDIA = ("image", "image_url", "input_image", "audio", "input_audio", "video", "document", "binary")
_MEDIA_TYPES = (*_MEDIA, "blob", "uri", "file", "input_file")
_MEDIA_KEYS = (*_MEDIA, "inline_data", "inlineData", "file_data", "fileData")
_MARKER_KEYS = frozenset({"cachePoint", "thought_signature", "thoughtSignature"})
_PART_KEYS = frozenset(
    {"type", "part_kind", "text", "content", "json", "reasoningContent", "toolName", "arguments", "function"}
).union(_CALL_KEYS, _CODE_KEYS, _CODE_RESULT_KEYS, _RESULT_KEYS, _MEDIA_KEYS, _MARKER_KEYS)
_ESCAPED = "__lc_escaped__"  # LangChain's wrapper around a message that was serialised twice.
_MESSAGE_KEYS = frozenset({"role", "content", "parts", "tool_calls", "toolCalls", "kwargs", _ESCAPED})
_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "toolCallId", "id")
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
    tool: str | None = None


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()
    name: str | None = None
    """Who said it, where a history of several agents tells."""
    reasoning: str = ""


def role_of(value: Any, default: str) -> str:
    return _ROLES.get(value.strip().lower(), default) if isinstance(value, str) else default


def read_request(value: Any) -> list[Message]:
    """The messages in the arguments of a model call, with its instructions first."""
    value = parsed(value)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and not _is_pair(value[0]):
        value = value[0]  # LangChain sends a batch of one.
    if not isinstance(value, dict) or "role" in value:
        return [message for message in read_messages(value, USER) if not _is_tool_definition(message)]
    settings = {**mapping(value.get("kwargs")), **mapping(value.get("config")), **value}
    history = _first(settings, "messages", "contents", "input", "prompt", "prompts")
    if history is None:
        return [read_message(value, USER) if is_message(value) else Message(USER, text_of(value))]
    system = _first(settings, "system", "instructions", "system_instruction", "systemInstruction")
    instructions = [Message(SYSTEM, read_message(system, SYSTEM).text)] if system else []
    return instructions + read_request(history)


def read_reply(value: Any) -> list[Message]:
    """The messages in what a model call returned. Of several choices, the first."""
    reply = parsed(value)
    if isinstance(reply, dict) and "role" not in reply:
        for key in ("choices", "generations", "candidates"):
            if choices := sequence(reply.get(key)):
                choice = mapping((sequence(choices[0]) or choices)[0])
                return read_reply(_first(choice, "message", "delta", "content", "text"))
        for key in ("output", "message", "messages"):
            if isinstance(reply.get(key), dict | list) or (key in reply and len(reply) == 1):
                return read_reply(reply[key])
        if is_message(content := reply.get("content")):
            reply = content
    if isinstance(reply, list) and reply and all(map(is_message, reply)):
        return read_messages(reply, ASSISTANT)
    if is_message(reply) or (isinstance(reply, list) and _is_parts(reply)):
        return [read_message(reply, ASSISTANT)]
    return [] if reply is None else [Message(ASSISTANT, text_of(value))]  # Such as a structured answer.


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if "data" in value and role_of(value.get("type"), ""):
        return True
    return not _MESSAGE_KEYS.isdisjoint(value) or _is_item(value)


def read_messages(value: Any, role: str) -> list[Message]:
    """A list of messages or a single one. `role` is for those that name none."""
    value = parsed(value)
    if value is None:
        return []
    items = value if isinstance(value, list) else [value]
    return [read_message(one, role) for item in items for one in _without_inner_prompt(item)]


def _without_inner_prompt(item: Any) -> list[Any]:
    """pydantic-ai puts the system prompt among the parts of the first request."""
    if not isinstance(item, dict) or item.get("kind") != "request":
        return [item]
    prompts = [p for p in sequence(item.get("parts")) if mapping(p).get("part_kind") == "system-prompt"]
    rest = {**item, "parts": [part for part in sequence(item.get("parts")) if part not in prompts]}
    return [{"role": SYSTEM, "parts": prompts}, rest] if prompts else [item]


def read_message(value: Any, role: str) -> Message:
    if _is_pair(value):
        value = {"role": value[0], "content": value[1]}
    if not isinstance(value, dict):
        return with_content(role, value)
    if "role" not in value:
        if _ESCAPED in value:
            return read_message(value[_ESCAPED], role)
        if _is_item(value):
            return with_content(role, [value])
        # LangChain wraps a message's fields in one of two ways.
        if isinstance(inner := value.get("kwargs") or value.get("data"), dict):
            class_path = sequence(value.get("id")) or [value.get("type")]
            value = {"type": class_path[-1], **inner}
        elif "models_usage" in value:  # AutoGen's chat messages have a source in place of a role.
            role, value = (
                USER if value.get("source") == USER else ASSISTANT,
                {"name": value.get("source"), **value},
            )
    role = role_of(value.get("role") or value.get("type") or value.get("kind"), role)
    content = value["parts"] if "parts" in value else value.get("content")
    message = with_content(role, _first(value, "text", "refusal") if content is None else content)
    message.name = name_of(value.get("name"))
    if reasoning := name_of(value.get("reasoning_content")):
        message.reasoning = reasoning
    if role == TOOL:
        if not message.results:
            call_id = name_of(_first(value, *_ID_KEYS))
            message.results, message.text = (Result(call_id, message.text, _failed(value), message.name),), ""
    elif not message.calls:
        message.calls = _listed_calls(value) or _listed_calls(mapping(value.get("additional_kwargs")))
    return message


def with_content(role: str, content: Any) -> Message:
    """`content` is text or a list of parts."""
    if not _is_parts(content):
        return Message(role, text_of(content))
    texts, thoughts, calls, results = [], [], [], []
    for part in content:
        if isinstance(part, str):
            texts.append(part)
            continue
        kind = name_of(_first(part, "type", "part_kind")) or ""
        if kind == "text":
            texts.append(text_of(_first(part, "text", "content")))
        elif (result := _result_in(part, kind)) is not None:
            results.append(_read_result(result))
        elif (call := _call_in(part, kind)) is not None:
            calls.append(read_call(call))
            # A tool that the provider runs has its result in the same part.
            if kind != "image_generation_call" and _first(call, *_OWN_RESULT_KEYS):
                results.append(_read_result(call))
        elif kind in _REASONING_TYPES or part.get("thought") is True or "reasoningContent" in part:
            thoughts.append(_reasoning_in(part))
        else:
            texts.append(_text_in(part, kind))
    text, reasoning = "\n".join(filter(None, texts)), "\n".join(filter(None, thoughts))
    return Message(role, text, tuple(calls), tuple(results), None, reasoning)


def read_call(call: dict[str, Any]) -> Call:
    function = mapping(call.get("function")) or call
    kind = name_of(call.get("type")) or ""
    built_in = kind.removesuffix("_call") if kind.endswith("_call") else None
    return Call(
        name_of(_first(call, *_ID_KEYS)),
        name_of(_first(function, "name", "toolName", "tool_name", "function_name", "function"))
        or built_in
        or "tool",
        _first(function, "arguments", "args", "input", "action", "queries", "code"),
    )


def plain_text(value: Any) -> str:
    """A tool's output as text: blocks of text are joined, and other data is written as JSON."""
    blocks = value if isinstance(value, list) else None
    if blocks and all(isinstance(block, dict) and _is_content_block(block) for block in blocks):
        return with_content(TOOL, blocks).text
    return text_of(value)


def salvage(damaged: str, role: str) -> list[Message]:
    """The text that is still legible in a list of messages that was cut in the middle."""
    pieces = _ROLE_FIELD.split(damaged)
    found = []
    for named, piece in zip([role, *pieces[1::2]], pieces[::2], strict=True):
        if texts := [json.loads(f'"{text}"', strict=False) for text in _TEXT_FIELD.findall(piece)]:
            found.append(Message(role_of(named, role), "\n".join(texts)))
    return found


def _listed_calls(message: dict[str, Any]) -> tuple[Call, ...]:
    listed = message.get("tool_calls") or message.get("toolCalls") or message.get("invalid_tool_calls")
    calls = sequence(listed) if listed else [message.get("function_call")]
    return tuple(read_call(call) for call in calls if isinstance(call, dict))


def _call_in(part: dict[str, Any], kind: str) -> dict[str, Any] | None:
    if _CALL_TYPE.fullmatch(kind):
        return part
    if "toolCallId" in part and "state" in part:  # In Vercel's UI messages, the type names the tool.
        return {"toolName": kind.removeprefix("tool-"), **part}
    if kind not in ("", "function"):
        return None
    if code := _first(part, *_CODE_KEYS):
        return {"name": "code_execution", "arguments": code}
    is_bare = "toolName" in part or ("arguments" in part and "name" in part)
    if is_bare or "arguments" in mapping(part.get("function")):
        return part
    return mapping(_first(part, *_CALL_KEYS)) or None


def _result_in(part: dict[str, Any], kind: str) -> dict[str, Any] | None:
    if kind:
        return part if _RESULT_TYPE.fullmatch(kind) else None
    if ran := mapping(_first(part, *_CODE_RESULT_KEYS)):
        return {**ran, "is_error": ran.get("outcome") not in (None, "OUTCOME_OK")}
    return part if "call_id" in part and "content" in part else mapping(_first(part, *_RESULT_KEYS)) or None


def _read_result(part: dict[str, Any]) -> Result:
    output = _first(part, "response", "result", "results", "content", *_OWN_RESULT_KEYS, "tools", "error")
    failed = _failed(part) or _first(part, "type", "part_kind") in _FAILURES or "errorText" in part
    if isinstance(output, dict):
        if output.keys() == {"type", "value"}:  # Vercel
            output, failed = output["value"], failed or text_of(output["type"]).startswith("error")
        elif output.keys() == {"result"}:  # Gemini takes only objects.
            output = output["result"]
    tool = name_of(_first(part, "name", "toolName", "tool_name"))
    return Result(name_of(_first(part, *_ID_KEYS)), plain_text(output), failed, tool)


def _failed(result: dict[str, Any]) -> bool:
    return result.get("status") == "error" or _first(result, "is_error", "isError") is True


def _reasoning_in(part: dict[str, Any]) -> str:
    part = mapping(mapping(part.get("reasoningContent")).get("reasoningText")) or part
    readable = (
        ("summary",) if part.get("redacted") else ("thinking", "reasoning", "text", "content", "summary")
    )
    return with_content(ASSISTANT, _first(part, *readable)).text


def _text_in(part: dict[str, Any], kind: str) -> str:
    if kind in _MEDIA_TYPES or (not kind and _first(part, *_MEDIA_KEYS) is not None):
        return f"[{part.get('modality') or kind.removeprefix('input_').removesuffix('_url') or 'image'}]"
    if (text := _first(part, "text", "content", "json", "refusal")) is not None:
        return text_of(text)
    rest = {key: value for key, value in part.items() if value is not None and key not in _MARKER_KEYS}
    return text_of(rest) if rest.keys() - {"type"} else ""


def _is_item(value: dict[str, Any]) -> bool:
    """The Responses API lists calls, results and reasoning beside its messages."""
    kind = name_of(value.get("type")) or ""
    return kind == "reasoning" or bool(_CALL_TYPE.fullmatch(kind) or _RESULT_TYPE.fullmatch(kind))


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and bool(role_of(value[0], ""))


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(part, str) or (isinstance(part, dict) and not _PART_KEYS.isdisjoint(part))
        for part in content
    )


def _is_content_block(block: dict[str, Any]) -> bool:
    if block.get("type") in ("text", "input_text", "image", "input_image"):
        return True
    return len(block) == 1 and ("text" in block or "json" in block)


def _is_tool_definition(message: Message) -> bool:
    """Langfuse lists the tools that a model may call as messages."""
    return any(not r.call_id and r.text.startswith('{"type": "function"') for r in message.results)


def _first(fields: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None
