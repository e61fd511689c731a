"""Calls to any `ChatCompletionClient`."""

from collections.abc import AsyncGenerator, Iterator
from typing import Any

from autogen_core import FunctionCall
from autogen_core.models import (
    AssistantMessage,
    CreateResult,
    FunctionExecutionResultMessage,
    RequestUsage,
    SystemMessage,
)

from failtrace_instrumentation.adapters.agentchat.runs import TeamRun, mixed_text
from failtrace_instrumentation.adapters.autogen_shared import first_argument
from failtrace_instrumentation.calls import ModelCall, inside_model_call
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.messages import Message, Reply, ToolRequest, message, tool_response
from failtrace_instrumentation.patching import Function
from failtrace_instrumentation.spans import current
from failtrace_instrumentation.streams import traced_async_generator


async def create(original: Function, client: Any, *args: Any, **kwargs: Any) -> Any:
    if inside_model_call():  # A cache or a subclass is passing the call on.
        return await original(client, *args, **kwargs)
    with _begin(client, first_argument(args, kwargs, "messages"), kwargs) as call:
        if reply := call.recorded():
            return _to_result(reply)
        result = await original(client, *args, **kwargs)
        call.finish(_to_reply(result))
        return result


def create_stream(original: Function, client: Any, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
    stream: AsyncGenerator[Any, Any] = original(client, *args, **kwargs)
    if inside_model_call():
        return stream

    def start() -> Any:
        call = _begin(client, first_argument(args, kwargs, "messages"), kwargs)

        def on_item(item: object) -> None:
            if isinstance(item, CreateResult):
                call.finish(_to_reply(item))

        try:
            reply = call.recorded()
        except BaseException as error:
            call.fail(error)
            raise
        return call, _replayed_stream(reply) if reply else stream, on_item, lambda _: None

    return traced_async_generator(start)


async def _replayed_stream(reply: Reply) -> AsyncGenerator[str | CreateResult, None]:
    if reply.text:
        yield reply.text
    yield _to_result(reply)


def _begin(client: Any, history: Any, options: dict[str, Any]) -> ModelCall:
    if type(client).__name__ == "ChatCompletionCache":
        client = client.client
    settings = _settings(client, options) or {}
    provider = type(client).__name__.removesuffix("ChatCompletionClient").lower()
    around = current()
    team = around if isinstance(around, TeamRun) else None
    return ModelCall(
        settings.get("model"),
        _messages(history),
        provider=provider,
        settings=settings,
        agent=team.manager if team else None,
        plumbing=team is not None and not team.manager_plans,
    )


@guarded
def _settings(client: Any, options: dict[str, Any]) -> dict[str, Any]:
    return {
        **getattr(client, "_create_args", {}),
        "tools": [getattr(tool, "schema", tool) for tool in options.get("tools") or ()],
        "tool_choice": getattr(options.get("tool_choice"), "name", options.get("tool_choice")),
        "output_format": options.get("json_output"),
        **(options.get("extra_create_args") or {}),
    }


def _messages(history: Any) -> Iterator[Message]:
    for item in history:
        if isinstance(item, SystemMessage):
            yield message("system", item.content)
        elif isinstance(item, AssistantMessage):
            yield message("assistant", *_text_and_calls(item))
        elif isinstance(item, FunctionExecutionResultMessage):
            yield from (tool_response(result.call_id, result.content) for result in item.content)
        else:
            text = item.content if isinstance(item.content, str) else mixed_text(item.content)
            yield message("user", text, name=item.source)


def _text_and_calls(said: AssistantMessage | CreateResult) -> tuple[str, list[ToolRequest]]:
    """Beside tool calls, `thought` holds the reply's text; beside text, it holds private reasoning."""
    if isinstance(said.content, str):
        return said.content, []
    return said.thought or "", [ToolRequest(call.id, call.name, call.arguments) for call in said.content]


@guarded
def _to_reply(result: CreateResult) -> Reply:
    reason = {"function_calls": "tool_calls", "unknown": None}.get(result.finish_reason, result.finish_reason)
    usage = result.usage
    return Reply(*_text_and_calls(result), reason, usage.prompt_tokens, usage.completion_tokens)


def _to_result(reply: Reply) -> CreateResult:
    calls = [FunctionCall(call.id or "", call.arguments_text, call.name) for call in reply.tool_calls]
    cut_short = reply.finish_reason in ("length", "content_filter")
    reason: Any = reply.finish_reason if cut_short else "function_calls" if calls else "stop"
    return CreateResult(
        finish_reason=reason,
        content=calls or reply.text,
        thought=(reply.text or None) if calls else None,
        usage=RequestUsage(*reply.tokens[:2]),
        cached=True,
    )
