"""LangChain and LangGraph. A callback handler records; a few wrappers do what callbacks cannot."""

import sys
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.runnables import config as runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tracers import context as tracer_context

from failtrace_instrumentation.adapters.langchain import replay
from failtrace_instrumentation.adapters.langchain.commands import state_in
from failtrace_instrumentation.adapters.langchain.handler import (
    Handler,
    ModelStream,
    graph_control_flow,
    tool_state,
)
from failtrace_instrumentation.calls import ModelCall, replaying, stop_replay, when_replaying
from failtrace_instrumentation.patching import Function, Patches
from failtrace_instrumentation.run_context import expect_run
from failtrace_instrumentation.spans import Transparent, control_flow, current
from failtrace_instrumentation.streams import traced_async_generator, traced_generator

_UNTRACED = "a model call could not be traced"


def install(patches: Patches) -> None:
    handler = Handler()
    variable: ContextVar[Any] = ContextVar("failtrace_handler", default=handler)
    hooks = tracer_context._configure_hooks
    tracer_context.register_configure_hook(variable, inheritable=True)
    patches.on_undo(partial(hooks.remove, hooks[-1]))
    control_flow.append(graph_control_flow)
    patches.on_undo(partial(control_flow.remove, graph_control_flow))

    def wrap(owner: Any, name: str, wrapper: Function) -> None:
        # These names are private, so a release may lack one. The rest then still works.
        if hasattr(owner, name):
            patches.wrap(owner, name, partial(wrapper, handler))

    def attach_to_nodes() -> None:
        module = sys.modules["langgraph._internal._runnable"]
        wrap(module, "_set_config_context", _enter_context)
        when_replaying(partial(wrap, module.RunnableCallable, "invoke", replay.invoke_node))
        when_replaying(partial(wrap, module.RunnableCallable, "ainvoke", replay.invoke_node_async))

    def attach_to_loop() -> None:
        wrap(sys.modules["langgraph.pregel._loop"].PregelLoop, "_suppress_interrupt", _leave_loop)

    wrap(runnable_config, "_set_config_context", _enter_context)
    wrap(BaseChatModel, "_generate_with_cache", _generate)
    wrap(BaseChatModel, "_agenerate_with_cache", _generate_async)
    patches.wrap(Runnable, "astream_events", _stream_events)
    patches.wrap(BaseTool, "run", _run_tool)
    patches.wrap(BaseTool, "arun", _run_tool_async)
    wrap(BaseChatModel, "stream", _stream)
    wrap(BaseChatModel, "astream", _stream_async)
    wrap(BaseChatModel, "_iter_v2_events", _events)
    wrap(BaseChatModel, "_aiter_v2_events", _events_async)
    patches.when_imported("langgraph._internal._runnable", attach_to_nodes)
    patches.when_imported("langgraph.pregel._loop", attach_to_loop)
    when_replaying(partial(replay.install, patches, handler))


def _enter_context(handler: Handler, original: Function, config: Any, *args: Any, **kwargs: Any) -> Any:
    """LangChain calls this in a fresh copy of the context, just before it runs the program's code there."""
    handler.activate(config)
    return original(config, *args, **kwargs)


def _leave_loop(handler: Handler, original: Function, loop: Any, *args: Any) -> Any:
    """A pause at `interrupt_before` or `interrupt_after` passes through no callback."""
    if getattr(loop, "status", None) in ("interrupt_before", "interrupt_after"):
        handler.note_pause(getattr(loop, "manager", None))
    return original(loop, *args)


def _stream_events(original: Function, *args: Any, **kwargs: Any) -> Any:
    expect_run()  # LangChain runs the chain in a task of its own.
    return original(*args, **kwargs)


def _run_tool(original: Function, tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    with _given(tool_input):
        return original(tool, tool_input, *args, **kwargs)


async def _run_tool_async(original: Function, tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    with _given(tool_input):
        return await original(tool, tool_input, *args, **kwargs)


@contextmanager
def _given(tool_input: Any) -> Iterator[None]:
    before = tool_state.get()
    tool_state.set(state_in(tool_input))
    try:
        yield
    finally:
        tool_state.set(before)  # A token would raise if the coroutine is collected in another context.


def _generate(handler: Handler, original: Function, model: Any, *args: Any, **kwargs: Any) -> Any:
    call = handler.model_call(kwargs.get("run_manager"))
    if call is None:
        stop_replay(_UNTRACED)
        return original(model, *args, **kwargs)
    with call.active():
        return original(replay.answering(call, model), *args, **kwargs)


async def _generate_async(handler: Handler, original: Function, model: Any, *args: Any, **kwargs: Any) -> Any:
    call = handler.model_call(kwargs.get("run_manager"))
    if call is None:
        stop_replay(_UNTRACED)
        return await original(model, *args, **kwargs)
    with call.active():
        return await original(replay.answering(call, model), *args, **kwargs)


def _stream(
    _: Handler, original: Function, model: Any, *args: Any, **kwargs: Any
) -> Generator[Any, Any, Any]:
    inner = original(replay.streaming(model) if replaying() else model, *args, **kwargs)
    return (yield from traced_generator(ModelStream(), inner, _ignore, _ignore))


def _stream_async(
    _: Handler, original: Function, model: Any, *args: Any, **kwargs: Any
) -> AsyncGenerator[Any, Any]:
    inner = original(replay.streaming(model) if replaying() else model, *args, **kwargs)
    return traced_async_generator(lambda: (ModelStream(), inner, _ignore, _ignore))


def _events(handler: Handler, original: Function, model: Any, *args: Any, **kwargs: Any) -> Any:
    if (call := _call_outside_generate(handler, kwargs)) is None:
        return original(model, *args, **kwargs)
    inner = original(replay.answering(call, model), *args, **kwargs)
    return traced_generator(Transparent(call), inner, _ignore, _ignore)


def _events_async(handler: Handler, original: Function, model: Any, *args: Any, **kwargs: Any) -> Any:
    if (call := _call_outside_generate(handler, kwargs)) is None:
        return original(model, *args, **kwargs)
    inner = original(replay.answering(call, model), *args, **kwargs)
    return traced_async_generator(lambda: (Transparent(call), inner, _ignore, _ignore))


def _call_outside_generate(handler: Handler, kwargs: dict[str, Any]) -> ModelCall | None:
    call = handler.model_call(kwargs.get("run_manager"))
    return None if call is current() else call


def _ignore(_: object) -> None:
    """The callbacks see what a stream holds."""
