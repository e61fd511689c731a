"""`@agent` and `@tool`, for code without a framework. While tracing is off they only call the function."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, overload

from failtrace.core.attributes import ANSWER, OUTPUT_TYPE
from failtrace_instrumentation import tracer as tracing
from failtrace_instrumentation.calls import ImpliedRun, Recorded, ToolCall, Turn
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.patching import Function
from failtrace_instrumentation.replacement import in_place_of, spoken
from failtrace_instrumentation.spans import OpenSpan, Transparent, current
from failtrace_instrumentation.streams import async_generator_function, traced_generator

_F = TypeVar("_F", bound=Callable[..., Any])


@overload
def agent(name: _F) -> _F: ...
@overload
def agent(name: str | None = None) -> Callable[[_F], _F]: ...
def agent(name: Any = None) -> Any:
    """Record each call as a turn of the named agent, with the result as what it said.

    The name defaults to the function's. Sync and async functions and generators all work.
    """
    return _decorator(name, _AgentUse)


@overload
def tool(name: _F) -> _F: ...
@overload
def tool(name: str | None = None) -> Callable[[_F], _F]: ...
def tool(name: Any = None) -> Any:
    """Record each call as a tool call of the current agent, with its arguments and its result or error."""
    return _decorator(name, _ToolUse)


class _Use:
    """One call of a decorated function. This plain kind records nothing."""

    span: OpenSpan

    def __init__(self, name: str, arguments: Callable[[], Any]) -> None:
        self.items: list[Any] = []
        self.span = Transparent()

    def recorded(self) -> Recorded | None:
        return None

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)

    def finish(self, result: Any) -> Any:
        return result

    def on_item(self, item: Any) -> None:
        if self.span.records:
            self.items.append(item)

    def finish_stream(self, _: object) -> None:
        self.span.end()

    def holds_back(self) -> bool:
        """Whether a generator's items must be gathered first, because replay may replace them."""
        return False

    def revised_items(self, items: list[Any]) -> list[Any]:
        return items


class _FunctionCall(ToolCall):
    """A tool call that a decorator records, and no adapter."""

    redirectable = True


class _FunctionTurn(Turn):
    """A turn that a decorator records, and no adapter."""


class _RootTurn(_FunctionTurn):
    """An agent that is called outside any run is a run of its own."""

    def end(self, ended_by: str | None = None) -> None:
        super().end(ended_by)
        if self.parent:
            self.parent.end(ended_by)

    def set_error(self, error: BaseException | str, error_type: str = "Error") -> None:
        super().set_error(error, error_type)
        if self.parent:
            self.parent.set_error(error, error_type)


class _AgentUse(_Use):
    span: Turn

    def __init__(self, name: str, arguments: Callable[[], Any]) -> None:
        self.items = []
        if current():
            self.span = _FunctionTurn(name)
        else:
            given = arguments() or None
            task = next(iter(given.values())) if given and len(given) == 1 else given
            self.span = _RootTurn(name, parent=ImpliedRun(name, task))

    def finish(self, result: Any) -> Any:
        if (text := self.span.revised(spoken(result))) is not None:
            result = in_place_of(result, text)
        if self.span.parent:
            self.span.parent.last_returned = result
        self._write(spoken(result))
        return result

    def finish_stream(self, _: object) -> None:
        self._write(_joined(self.items))

    def holds_back(self) -> bool:
        return bool(
            self.span.tracer and self.span.tracer.replay and self.span.tracer.replay.may_revise(self.span)
        )

    def revised_items(self, items: list[Any]) -> list[Any]:
        output = _joined(items)
        if (text := self.span.revised(output)) is None:
            return items
        replacement = in_place_of(output, text)
        return replacement if isinstance(replacement, list) else [replacement]

    def _write(self, output: object) -> None:
        if isinstance(self.span, _RootTurn) and self.span.parent:
            self.span.parent.set_content(ANSWER, output)
        self.span.finish(output)


class _ToolUse(_Use):
    span: ToolCall

    def __init__(self, name: str, arguments: Callable[[], Any]) -> None:
        self.items = []
        self.span = _FunctionCall(name, arguments())

    def recorded(self) -> Recorded | None:
        return self.span.recorded()

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.span.new_arguments is None:
            return function(*args, **kwargs)
        bound = inspect.signature(function).bind(*args, **kwargs)
        named = bound.signature.parameters
        bound.arguments.update({key: value for key, value in self.span.new_arguments.items() if key in named})
        others = {key: value for key, value in self.span.new_arguments.items() if key not in named}
        return function(*bound.args, **bound.kwargs | others)

    def finish(self, result: Any) -> Any:
        self.span.finish(result)
        return result

    def finish_stream(self, _: object) -> None:
        self.span.attributes[OUTPUT_TYPE] = "stream"
        self.span.finish(self.items)


def _decorator(name: Any, kind: type[_Use]) -> Any:
    if callable(name) or isinstance(name, staticmethod | classmethod):
        return _wrap(name, None, kind)
    return lambda function: _wrap(function, name, kind)


def _wrap(function: Any, given_name: str | None, kind: type[_Use]) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_wrap(function.__func__, given_name, kind))
    own_name = getattr(function, "__name__", type(function).__name__)
    name = str(given_name or own_name)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Use:
        around = current()
        # A framework that runs this very function as its tool or its node has recorded the call already.
        if kind is _ToolUse:
            adapted = type(around) is ToolCall and around.name in (name, own_name)
        else:
            adapted = type(around) is Turn and around.agent == name and not around.has_children
        chosen = _Use if tracing.active is None or adapted else kind
        return chosen(name, lambda: _named_arguments(function, args, kwargs))

    def call(*args: Any, **kwargs: Any) -> Any:
        if tracing.active is None:
            return function(*args, **kwargs)
        use = begin(args, kwargs)
        with use.span:
            recorded = use.recorded()
            return use.finish(recorded.value if recorded else use.call(function, args, kwargs))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if tracing.active is None:
            return await function(*args, **kwargs)
        use = begin(args, kwargs)
        with use.span:
            recorded = use.recorded()
            return use.finish(recorded.value if recorded else await use.call(function, args, kwargs))

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        use = begin(args, kwargs)
        inner = _items(use, lambda: use.call(function, args, kwargs))
        return (yield from traced_generator(use.span, inner, use.on_item, use.finish_stream))

    def start_async(*args: Any, **kwargs: Any) -> Any:
        inner = function(*args, **kwargs)
        use = begin(args, kwargs)
        if use.span.tracer and use.span.tracer.replay:
            inner = _replayed_async_items(use, lambda: use.call(function, args, kwargs))
        return use.span, inner, use.on_item, use.finish_stream

    wrapper: Function = call
    if inspect.isasyncgenfunction(function):
        wrapper = async_generator_function(start_async)
    elif inspect.isgeneratorfunction(function):
        wrapper = generate
    elif inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        wrapper = call_async
    return functools.wraps(function)(wrapper)


def _items(use: _Use, start: Function) -> Generator[Any, Any, Any]:
    if recorded := use.recorded():
        return (yield from _as_items(recorded.value))
    if use.holds_back():
        return (yield from use.revised_items(list(start())))
    return (yield from start())


async def _replayed_async_items(use: _Use, start: Function) -> AsyncGenerator[Any, Any]:
    if recorded := use.recorded():
        items = _as_items(recorded.value)
    elif use.holds_back():
        items = use.revised_items([item async for item in start()])
    else:
        items = []
        async for item in start():
            yield item
    for item in items:
        yield item


def _as_items(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _joined(items: list[Any]) -> Any:
    return "".join(items) if all(isinstance(item, str) for item in items) else items


@guarded
def _named_arguments(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        signature = inspect.signature(function)
        bound = signature.bind(*args, **kwargs).arguments
    except (TypeError, ValueError):
        return {"args": args, **kwargs}
    named = {}
    for name, value in bound.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        elif name not in ("self", "cls"):
            named[name] = value
    return named
