"""Keeps a span active while a generator works, and only then.

Between two items the consumer runs, perhaps in another task, and it may never come back. So the
span is made active for each step alone, and ended however the generator ends.
"""

import contextlib
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.spans import OpenSpan, Resumption

Observer = Callable[[Any], object]


def traced_generator(
    span: OpenSpan, inner: Generator[Any, Any, Any], on_item: Observer, on_end: Observer
) -> Generator[Any, Any, Any]:
    """Passes items, sent values and exceptions through. `on_end` gets the return value and ends the span."""
    on_item, scope = guarded(on_item), Resumption(span)
    resume: Callable[[Any], Any] = inner.send
    value = None
    try:
        while True:
            try:
                with scope:
                    item = resume(value)
            except StopIteration as stop:
                guarded(on_end)(stop.value)
                return stop.value
            on_item(item)
            try:
                resume, value = inner.send, (yield item)
            except GeneratorExit:
                with scope:
                    inner.close()
                raise
            except BaseException as error:
                resume, value = inner.throw, error
    except BaseException as error:
        span.fail(error)
        raise
    finally:
        span.end()


def traced_async_generator(
    start: Callable[[], tuple[OpenSpan, AsyncGenerator[Any, Any], Observer, Observer]],
) -> AsyncGenerator[Any, Any]:
    """As `traced_generator`. `start` is called at the first step, and returns that function's arguments."""
    return async_generator_function(start)()


def async_generator_function(
    start: Callable[..., tuple[OpenSpan, AsyncGenerator[Any, Any], Observer, Observer]],
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """A real async generator function, since frameworks inspect that. Its arguments go to `start`."""

    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        span, inner, on_item, on_end = start(*args, **kwargs)
        on_item, scope = guarded(on_item), Resumption(span)
        resume: Callable[[Any], Any] = inner.asend
        value = None
        try:
            while True:
                try:
                    with scope:
                        item = await resume(value)
                except StopAsyncIteration:
                    guarded(on_end)(None)
                    return
                on_item(item)
                try:
                    resume, value = inner.asend, (yield item)
                except GeneratorExit:
                    # When a loop shuts down, it closes both generators at once.
                    with scope, contextlib.suppress(*[RuntimeError] * getattr(inner, "ag_running", False)):
                        await inner.aclose()
                    raise
                except BaseException as error:
                    resume, value = inner.athrow, error
        except BaseException as error:
            span.fail(error)
            raise
        finally:
            span.end()

    return traced
