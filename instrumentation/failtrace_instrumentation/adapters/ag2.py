"""ag2 1.x: a middleware of ours joins every turn, innermost, so it sees what the model really gets."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, NamedTuple

from ag2 import Agent
from ag2.events import (
    DataInput,
    ModelMessage,
    ModelMessageChunk,
    ModelRequest,
    ModelResponse,
    TextInput,
    ToolCallEvent,
    ToolCallsEvent,
    ToolErrorEvent,
    ToolNotFoundEvent,
    ToolResult,
    ToolResultEvent,
    ToolResultsEvent,
    Usage,
)
from ag2.middleware import BaseMiddleware
from ag2.tools import executor

from failtrace_instrumentation.adapters.autogen_shared.conversation import run_of_its_own
from failtrace_instrumentation.adapters.autogen_shared.results import Failure, result_text, settle
from failtrace_instrumentation.calls import ModelCall, ToolCall, Turn
from failtrace_instrumentation.content import omitted
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.messages import Message, Reply, ToolRequest, message, tool_response
from failtrace_instrumentation.patching import Function, Patches
from failtrace_instrumentation.typed import rebuild_error

_READABLE = (TextInput, DataInput)  # No union: `|` on event classes makes a stream filter.


class _Parts(NamedTuple):
    """A tool's result that is more than one value, or that ends the turn."""

    values: list[Any]
    final: bool


def install(patches: Patches) -> None:
    patches.wrap(Agent, "_drive_scope", _drive_scope)
    patches.wrap(executor, "_execute_call", _execute_call)


@contextlib.asynccontextmanager
async def _drive_scope(original: Function, agent: Any, event: Any, **options: Any) -> AsyncIterator[Function]:
    """`ask`, `run`, `resume` and a reply's `ask` all pass here."""

    def recorder(event: Any, context: Any) -> _Recorder:
        return _Recorder(event, context, agent, options.get("client"))

    options["additional_middleware"] = (*options.get("additional_middleware", ()), recorder)
    async with original(agent, event, **options) as drive:

        async def traced_drive() -> Any:
            with run_of_its_own(agent.name, _task(event)) as run, Turn(agent.name) as turn:
                reply = await drive()
                if (revised := turn.revised(reply.body)) is not None:
                    reply.response.message = ModelMessage(revised)
                turn.finish(reply.body)
                if run:
                    run.hear(reply.body)
                return reply

        yield traced_drive


async def _execute_call(original: Function, context: Any, request: Any) -> Any:
    """No middleware sees a call to a tool that does not exist."""
    outcome = await original(context, request)
    if isinstance(outcome, ToolNotFoundEvent):
        with ToolCall(request.name, request.arguments, call_id=request.id) as call:
            if recorded := call.recorded():
                outcome = _to_event(request, recorded.value)
            _record(call, outcome)
    return outcome


class _Recorder(BaseMiddleware):
    def __init__(self, event: Any, context: Any, agent: Any, client: object) -> None:
        super().__init__(event, context)
        options = getattr(client, "_create_options", None)
        options = options if isinstance(options, dict) else {}
        model = options.get("model") or getattr(agent.config, "model", None)
        self._model = model if isinstance(model, str) else None
        self._settings = options
        self._streams = bool(options.get("stream") or getattr(agent.config, "streaming", False))
        self._provider = type(client).__name__.removesuffix("Client").removesuffix("Responses").lower()

    async def on_llm_call(self, call_next: Any, events: Sequence[Any], context: Any) -> Any:
        messages = _messages(context.prompt, events)
        with ModelCall(self._model, messages, provider=self._provider, settings=self._settings) as call:
            if reply := call.recorded():
                return await self._say(reply, context)
            response = await call_next(events, context)
            call.finish(_to_reply(response))
            return response

    async def on_tool_execution(self, call_next: Any, event: Any, context: Any) -> Any:
        with ToolCall(event.name, event.arguments, call_id=event.id) as call:
            recorded = call.recorded()
            outcome = _to_event(event, recorded.value) if recorded else await call_next(event, context)
            _record(call, outcome)
            return outcome

    async def _say(self, reply: Reply, context: Any) -> ModelResponse:
        """A client also sends what it gets to the stream, where the program may be listening."""
        said = ModelMessage(reply.text) if reply.text else None
        if said:
            if self._streams:
                await context.send(ModelMessageChunk(reply.text))
            await context.send(said)
        calls = [
            ToolCallEvent(id=call.id or "", name=call.name, arguments=call.arguments_text)
            for call in reply.tool_calls
        ]
        usage = Usage(*reply.tokens)
        return ModelResponse(
            said, tool_calls=ToolCallsEvent(calls), usage=usage, finish_reason=reply.finish_reason
        )


@guarded
def _record(call: ToolCall, outcome: Any) -> None:
    if not isinstance(outcome, ToolResultEvent):
        call.end("pause")  # The program's client is asked to run the tool.
        return
    parts, final = outcome.result.parts, outcome.result.final
    if isinstance(outcome, ToolErrorEvent):
        call.set_error(outcome.error)
        settle(call, Failure(_text(parts), type(outcome.error).__name__, str(outcome.error)))
    elif len(parts) == 1 and not final and isinstance(parts[0], _READABLE):
        settle(call, _value(parts[0]))
    else:
        settle(call, _Parts([_value(part) for part in parts], final), _text(parts))
        if final:
            call.note_said(_text(parts))  # The agent's reply will only repeat it.


def _to_event(request: Any, outcome: Any) -> ToolResultEvent:
    if isinstance(outcome, Failure):
        error = rebuild_error(outcome.kind, outcome.message or "", [])
        return ToolErrorEvent(
            parent_id=request.id, name=request.name, error=error, result=ToolResult(outcome.text)
        )
    if isinstance(outcome, _Parts):
        outcome = ToolResult(*outcome.values, final=outcome.final)
    return ToolResultEvent.from_call(request, outcome)


@guarded
def _to_reply(response: ModelResponse) -> Reply:
    usage = response.usage
    tokens = [
        None if count is None else int(count) for count in (usage.prompt_tokens, usage.completion_tokens)
    ]
    text = response.content or ""
    return Reply(text, _requests(response), response.finish_reason, tokens[0], tokens[1], response.model)


@guarded
def _task(event: object) -> str | None:
    return _text(event.parts) if isinstance(event, ModelRequest) else None


def _messages(prompt: Sequence[str], events: Sequence[Any]) -> Iterator[Message]:
    if prompt:
        yield message("system", "\n".join(prompt))
    for event in events:
        if isinstance(event, ModelRequest):
            yield message("user", _text(event.parts))
        elif isinstance(event, ModelResponse):
            yield message("assistant", event.content, _requests(event))
        elif isinstance(event, ToolResultsEvent):
            yield from (tool_response(each.parent_id, _text(each.result.parts)) for each in event.results)
        elif type(event).__name__ == "CompactionSummary":
            yield message("user", event.summary)


def _requests(response: ModelResponse) -> list[ToolRequest]:
    return [ToolRequest(call.id, call.name, call.arguments) for call in response.tool_calls.calls]


def _value(part: object) -> object:
    return part.content if isinstance(part, TextInput) else part.data if isinstance(part, DataInput) else part


def _text(parts: Sequence[Any]) -> str:
    return "\n".join(
        result_text(_value(part))
        if isinstance(part, _READABLE)
        else omitted(str(getattr(part, "media_type", "file")))
        for part in parts
    )
