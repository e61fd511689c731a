"""Answers LangChain's calls from a recording.

Only the innermost method of a model, tool or retriever is stood in for, on a copy of the object.
LangChain's own callbacks, streaming and error handling then run around it as they always do.
"""

import copy
import dataclasses
import functools
import sys
import uuid
from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool, ToolException

from failtrace_instrumentation.adapters.langchain import commands, state
from failtrace_instrumentation.adapters.langchain.handler import Handler, Run
from failtrace_instrumentation.adapters.langchain.translate import is_command
from failtrace_instrumentation.calls import ModelCall, Recorded, ToolCall, Turn, stop_replay
from failtrace_instrumentation.content import fields_of, parsed
from failtrace_instrumentation.messages import Reply
from failtrace_instrumentation.patching import Function, Patches
from failtrace_instrumentation.replacement import Spoken, in_place_of, shaped_like
from failtrace_instrumentation.spans import current


def install(patches: Patches, handler: Handler) -> None:
    for owner, method, inner in (
        (BaseTool, "run", "_run"),
        (BaseTool, "arun", "_arun"),
        (BaseRetriever, "invoke", "_get_relevant_documents"),
        (BaseRetriever, "ainvoke", "_aget_relevant_documents"),
    ):
        patches.wrap(owner, method, functools.partial(_use_tool, handler, inner))


class _RecordedModel(BaseChatModel):
    reply: Any

    @property
    def _llm_type(self) -> str:
        return "recorded"

    def _generate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        whole = message_chunk_to_message(_chunk(self.reply, kwargs).message)
        return ChatResult(generations=[ChatGeneration(message=whole)])

    def _stream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        yield _chunk(self.reply, kwargs)


def answering(call: ModelCall, model: Any) -> Any:
    """The model that is to answer this call: the program's own, unless it is replayed."""
    reply = call.recorded()
    return (
        model
        if reply is None
        else _RecordedModel(reply=reply, cache=False, output_version=model.output_version)
    )


def streaming(model: Any) -> Any:
    def recorded() -> Reply | None:
        return call.recorded() if isinstance(call := current(), ModelCall) else None

    def stream(*args: Any, **kwargs: Any) -> Iterator[Any]:
        reply = recorded()
        yield from [_chunk(reply, kwargs)] if reply else model._stream(*args, **kwargs)

    async def stream_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        if reply := recorded():
            yield _chunk(reply, kwargs)
        else:
            async for chunk in model._astream(*args, **kwargs):
                yield chunk

    stand_in = copy.copy(model)
    vars(stand_in).update(_stream=stream, _astream=stream_async)
    return stand_in


def _chunk(reply: Reply, request: dict[str, Any]) -> ChatGenerationChunk:
    calls: Any = [
        {"id": call.id, "name": call.name, "args": call.arguments_text, "index": index}
        for index, call in enumerate(reply.tool_calls)
    ]
    # ChatOpenAI hands structured output to its parser in this field.
    structured = parsed(reply.text) if "response_format" in request else None
    fields: dict[str, Any] = {
        "content": reply.text,
        "additional_kwargs": {},
        "response_metadata": {"finish_reason": reply.finish_reason or ("tool_calls" if calls else "stop")},
        **(reply.native or {}),
    }
    if isinstance(structured, dict):
        fields["additional_kwargs"]["parsed"] = structured
    if reply.input_tokens is not None:
        counts = zip(("input_tokens", "output_tokens", "total_tokens"), reply.tokens, strict=True)
        fields["usage_metadata"] = dict(counts)
    return ChatGenerationChunk(
        message=AIMessageChunk(**fields, tool_call_chunks=calls, chunk_position="last")
    )


def _use_tool(handler: Handler, inner: str, original: Function, tool: Any, *args: Any, **kwargs: Any) -> Any:
    run_id = kwargs["run_id"] = kwargs.get("run_id") or uuid.uuid4()
    stand_in, real = copy.copy(tool), getattr(tool, inner)
    rejected: list[Exception] = []

    def check_arguments(*given: Any) -> Any:
        # Bad arguments are raised later, so that the call is matched with its recording first.
        try:
            return tool._to_args_and_kwargs(*given)
        except Exception as error:
            rejected.append(error)
            return (), {}

    def recorded() -> Recorded | None:
        run = handler.run_of(run_id)
        if run is None:
            stop_replay(f"a call of the tool {tool.name} could not be traced")
        if not (run and run.owns_span and isinstance(run.span, ToolCall)):
            return None  # A retriever inside a tool that is running live.
        if (
            rejected
            and run.span.tracer
            and run.span.tracer.replay
            and run.span.tracer.replay.pass_over(run.span)
        ):
            raise rejected[0]
        run.span.redirectable = True
        answer = run.span.recorded()
        if answer is None and rejected:
            raise rejected[0]
        if answer and answer.failed:
            vars(stand_in)["handle_tool_error"] = True
            raise ToolException(answer.value)
        if answer and answer.paused:
            return Recorded(sys.modules["langgraph.types"].interrupt(answer.value))
        return answer and Recorded(_as_returned(answer.value, tool, run))

    def run_live(given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        run = handler.run_of(run_id)
        if run and run.owns_span and isinstance(run.span, ToolCall) and (new := run.span.new_arguments):
            if given:  # One text: a retriever's query, or the input of a simple tool.
                given = tuple(new.values())
            else:
                checked = tool._to_args_and_kwargs(
                    named | new, run.span.attributes.get("gen_ai.tool.call.id")
                )
                given, named = checked[0], named | checked[1]
        return real(*given, **named)

    def run(*given: Any, **named: Any) -> Any:
        return answer.value if (answer := recorded()) else run_live(given, named)

    async def run_async(*given: Any, **named: Any) -> Any:
        return answer.value if (answer := recorded()) else await run_live(given, named)

    # LangChain reads the method's signature to decide what to pass.
    is_async = inner.startswith("_a")
    inspected = tool._run if inner == "_arun" and type(tool)._arun is BaseTool._arun else real
    vars(stand_in)[inner] = functools.wraps(inspected)(run_async if is_async else run)
    vars(stand_in)["_to_args_and_kwargs"] = check_arguments
    return original(stand_in, *args, **kwargs)


def _as_returned(value: Any, tool: Any, run: Run) -> Any:
    if isinstance(value, Spoken) and run.span:
        return commands.attached(value, run.state or {}, run.span.attributes.get("gen_ai.tool.call.id"))
    if isinstance(tool, BaseRetriever):  # A change gives texts.
        found = value if isinstance(value, list) else [value]
        return [item if isinstance(item, Document) else Document(str(item)) for item in found]
    if tool.response_format == "content_and_artifact" and not isinstance(value, tuple):
        return value, None
    return value


def invoke_node(
    handler: Handler, original: Function, node: Any, given: Any, config: Any = None, **kwargs: Any
) -> Any:
    return _revised(handler, config, original(node, given, config, **kwargs))


async def invoke_node_async(
    handler: Handler, original: Function, node: Any, given: Any, config: Any = None, **kwargs: Any
) -> Any:
    result = await original(node, given, config, **kwargs)
    return _revised(handler, config, result) if node.afunc else result  # Or `invoke` has been through here.


def _revised(handler: Handler, config: Any, result: Any) -> Any:
    """A node's function is the first step of its run; the later steps write and route its result."""
    callbacks: Any = (config or {}).get("callbacks")
    run = handler.run_of(getattr(callbacks, "parent_run_id", None))
    if not (run and run.before and isinstance(run.span, Turn) and "seq:step:1" in callbacks.tags):
        return result
    news = state.news(result, run.before, run.span)
    text = run.span.revised(state.as_output(news))
    if text is None:
        return result
    if state.RESULT in news:
        return in_place_of(result, text)
    update = _changed_update(dict(state.updates_in(result) or {}), news, text, run.before)
    if is_command(result):
        return dataclasses.replace(result, update=update)
    if state.is_chat("", result):
        return update.get("messages")
    if fields_of(result) is None:
        return update
    changed = copy.copy(result)
    for name, value in update.items():
        object.__setattr__(changed, name, value)
    return changed if text else update


def _changed_update(update: dict[str, Any], news: dict[str, Any], text: str, before: state.Before) -> Any:
    given = parsed(text)
    if not text:
        return {key: value for key, value in update.items() if key not in news}
    if isinstance(given, dict) and news.keys() != {"messages"}:
        changes = given if given.keys() & update.keys() or len(news) != 1 else dict.fromkeys(news, given)
    else:
        key = "messages" if "messages" in news else next(iter(news))
        changes = {key: in_place_of(news[key], text)}
    for key, value in changes.items():
        old = update.get(key)
        if key in news and state.is_chat(key, old) and isinstance(value, str):
            value = _with_last_text(old, value)
        elif type(old) is list and type(news.get(key)) is list and news[key] is not old:
            value = old[: before.lengths[key]] + (value if type(value) is list else [value])
        elif isinstance(given, dict):
            value = shaped_like(old, value)
        update[key] = value
    return update


def _with_last_text(chat: Any, text: str) -> Any:
    match chat:
        case list():
            return [*chat[:-1], _with_last_text(chat[-1], text)]
        case BaseMessage():
            return chat.model_copy(update={"content": text})
        case dict():
            return {**chat, "content": text}
        case (role, _):
            return role, text
    return text
