"""LangChain's messages and results in our terms."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from failtrace_instrumentation.adapters.langchain.commands import State, detached
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.messages import (
    Encoded,
    Message,
    Reply,
    ToolRequest,
    encode,
    incomplete_reason,
    message,
    text_of,
    tool_response,
)
from failtrace_instrumentation.spans import OpenSpan

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "HumanMessageChunk": "user"}
_CACHED_MESSAGES = 4_096
_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_DERIVED = ("parsed", "tool_calls")


def input_messages(history: Iterable[BaseMessage], parent: OpenSpan | None) -> Iterator[Message | Encoded]:
    """Each message is translated once in a run, or a chat would cost the square of its length."""
    if not (parent and parent.tracer):
        yield from map(to_message, history)
        return
    cache = parent.memory.cache.setdefault("messages", {})
    if len(cache) > _CACHED_MESSAGES:
        cache.clear()
    for item in history:
        fields = item.__dict__  # Asking pydantic for a field that a message lacks is slow.
        content = fields["content"]
        if type(content) is not str or "role" in fields:
            yield to_message(item)
            continue
        calls = fields.get("tool_calls") or fields.get("invalid_tool_calls")
        key = (content, type(item), fields["name"], repr(calls) if calls else fields.get("tool_call_id"))
        if (encoded := cache.get(key)) is None:
            encoded = cache[key] = encode(to_message(item), parent.tracer.masker)
        yield encoded


def to_message(item: BaseMessage) -> Message:
    fields = item.__dict__
    if "tool_call_id" in fields:
        return tool_response(fields["tool_call_id"], item.content)
    role = fields.get("role") or _ROLES.get(item.type, item.type)
    return message(role, item.content, _requests(fields), item.name)


@guarded
def to_reply(result: Any) -> Reply | None:
    if not (result and result.generations and result.generations[0]):
        return None
    generation = result.generations[0][0]
    item = generation.__dict__.get("message")
    if item is None:
        return Reply(generation.text)
    fields, details = item.__dict__, item.response_metadata
    usage = fields.get("usage_metadata") or {}
    return Reply(
        text_of(item.content) or item.additional_kwargs.get("refusal") or "",
        _requests(fields),
        next((details[key] for key in _FINISH_KEYS if details.get(key)), None) or incomplete_reason(details),
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        details.get("model_name"),
        _native(fields),
    )


def is_command(value: object) -> bool:
    """By name, since LangGraph may not be installed."""
    return type(value).__name__ == "Command" and type(value).__module__.startswith("langgraph.")


@guarded
def tool_output(output: Any, state: State) -> tuple[Any, Any]:
    """What a tool returned, and what the model is shown of it."""
    if isinstance(output, ToolMessage):
        shown = text_of(output.content)
        return (output.content if output.artifact is None else (output.content, output.artifact)), shown
    if is_command(output):
        history = output.update.get("messages") if isinstance(output.update, Mapping) else None
        last = history[-1] if isinstance(history, list) and history else None
        passed_on = state.get("messages") or []
        shown = "" if last is None or last in passed_on[-2:] else said(last)
        return detached(output, state, shown), (output.update if last is None else shown) or ""
    return output, None


def said(item: Any) -> str:
    """The text of a message in any of the forms that LangChain takes."""
    if isinstance(item, BaseMessage):
        return text_of(item.content)
    if isinstance(item, Mapping) and "content" in item:
        return text_of(item["content"])
    return text_of(item[1] if isinstance(item, tuple) and len(item) == 2 else item)


def _native(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of an AIMessage that its text and tool calls do not give back."""
    extras = fields["additional_kwargs"]
    native = {
        "content": None if isinstance(fields["content"], str) else fields["content"],
        "name": fields["name"],
        "response_metadata": fields["response_metadata"],
        "additional_kwargs": {key: extras[key] for key in extras if extras[key] and key not in _DERIVED},
    }
    return {name: value for name, value in native.items() if value}


def _requests(fields: Mapping[str, Any]) -> list[ToolRequest]:
    calls = (*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ()))
    return [ToolRequest(call.get("id"), call.get("name") or "", call.get("args")) for call in calls]
