"""The span that every adapter writes, and the context through which spans find their parent.

An adapter that knows a span's parent names it. Otherwise the parent is the span that is `active`
around the running code. Never keep a span active across a `yield`: see `streams`.
"""

import asyncio
import os
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Self

from opentelemetry import context, trace

from failtrace.core.attributes import CONVERSATION, ENDED_BY, PLUMBING
from failtrace.core.span import STATUS_ERROR, Attributes, Event, Link, Origin, Span
from failtrace_instrumentation import tracer as tracing
from failtrace_instrumentation.content import as_text, conversation_id, plain_text
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.memory import RunMemory
from failtrace_instrumentation.provider import LOCAL_PARENT, REMOTE_PARENT, hex_ids, span_context

INTERNAL, CLIENT = 1, 3
_NO_ORIGIN = Origin()
_TRACEBACK_FRAMES = 12

_active: ContextVar["OpenSpan | None"] = ContextVar("failtrace_span", default=None)
last_root: ContextVar[list[Span] | None] = ContextVar("failtrace_last_root", default=None)
"""The outermost span that this context began last. An empty list waits for one from a child task."""

control_flow: list[Callable[[BaseException], str | None]] = []
"""Adapters add functions that name the exceptions with which their framework pauses or hands off."""


class ReplayStopped(SystemExit):
    """Ends a replay that cannot go on. As an exit, it passes the program's `except Exception` and retries."""


class OpenSpan:
    """Starts when it is made. With tracing off it records nothing, and no method raises.

    `with span:` makes it active, and ends it on the way out, as failed if an exception passes.
    """

    last_said: str | None = None
    """By anyone within this span."""
    last_returned: object = None
    """By an agent function within it. A graph node that only passes that on has nothing to add."""

    def __init__(
        self,
        operation: str,
        subject: str | None,
        parent: "OpenSpan | None" = None,
        agent: str | None = None,
        kind: int = INTERNAL,
        traced: bool = True,
        sampled: bool | None = None,
    ) -> None:
        """`sampled` is for an outermost span that must go the way of an earlier trace."""
        self.tracer = tracing.active if traced else None
        self.parent: OpenSpan | None = parent or current()
        self.agent: str | None = agent or (self.parent.agent if self.parent else None)
        self.memory: RunMemory = self.parent.memory if self.parent else RunMemory()
        self.attributes: Attributes = {"gen_ai.operation.name": operation}
        self.records = self.tracer is not None and self.tracer.content != "none"
        """Whether content is recorded."""
        self.ended = False
        self.has_children = False
        self._mirror: Any = None
        self._handle: trace.Span | None = None
        self.data: Span = Span(
            self.parent.data.trace_id if self.parent else _new_trace_id(self.tracer, sampled),
            os.urandom(8).hex(),
            self.parent.data.span_id if self.parent else "",
            f"{operation} {subject}" if subject else operation,
            time.time_ns(),
            0,
            self.attributes,
            _NO_ORIGIN,
            kind,
            flags=LOCAL_PARENT,
        )
        if self.parent and traced:
            self.parent.has_children = True
        if self.tracer:
            if parent is None or self.tracer.bridge.tracer:
                self._join_program(self.tracer, explicit=parent is not None)
            if self.parent is None:
                self.tracer.learn_secrets()
                if (awaited := last_root.get()) == []:
                    awaited.append(self.data)
                else:
                    last_root.set([self.data])
            self.tracer.open[self.data.span_id] = self
            self.tracer.exporter.start()

    def active(self) -> "Activation":
        """`with span.active():` makes it the parent of what the block starts, and does not end it."""
        return Activation(self)

    def is_within(self, other: "OpenSpan") -> bool:
        span: OpenSpan | None = self
        while span and span is not other:
            span = span.parent
        return span is other

    def note_said(self, text: str | None) -> None:
        span: OpenSpan | None = self
        while span:
            span.last_said, span = text, span.parent

    def exchange(self) -> tuple[str, str] | None:
        """What the span was asked and what it answered, if it may join another trace by them."""
        return None

    def sample_as(self, sampled: bool | None) -> None:
        """For an outermost call that learns, only once it has begun, which run or conversation it is of."""
        if sampled is not None and not (self.data.parent_id or self.has_children):
            self.memory.sampled = sampled

    def mark_plumbing(self) -> None:
        self.attributes[PLUMBING] = True

    @guarded
    def set_conversation(self, conversation: object) -> None:
        if self.tracer and (text := conversation_id(conversation, self.tracer.masker)):
            self.attributes[CONVERSATION] = text

    @guarded
    def set_content(self, key: str, value: object) -> None:
        if self.records and self.tracer and value is not None and not self.ended:
            self.attributes[key] = as_text(value, self.tracer.masker)

    @guarded
    def set_error(self, error: BaseException | str, error_type: str = "Error") -> None:
        """Text is for a failure that the framework reports without an exception."""
        if self.ended or not self.tracer:
            return
        raised = error if isinstance(error, BaseException) else None
        self.attributes["error.type"] = type(raised).__name__ if raised is not None else error_type
        details = {"exception.type": _qualified_name(type(raised)) if raised is not None else error_type}
        self.data.status = STATUS_ERROR
        if self.records:
            mask = self.tracer.masker.text
            self.data.status_message = details["exception.message"] = mask(plain_text(_text_of(error)))
            if raised is not None:
                frames = traceback.format_tb(raised.__traceback__, -_TRACEBACK_FRAMES)
                details["exception.stacktrace"] = mask(plain_text("".join(frames)))
        self.data.events = (Event("exception", time.time_ns(), details),)

    def fail(self, error: BaseException | str, error_type: str = "Error") -> None:
        """End with what was raised. Cancelling, closing a stream, pausing and handing off are no failures."""
        reason = self._early_end(error) if isinstance(error, BaseException) else None
        if reason is None or reason == "limit":
            self.set_error(error, error_type)
        self.end(reason)

    def end(self, ended_by: str | None = None) -> None:
        """Only the first end counts."""
        self.ended = True
        if self.tracer and self.tracer.open.pop(self.data.span_id, None):
            if ended_by:
                self.attributes[ENDED_BY] = ended_by
            if self.agent:
                self.attributes["gen_ai.agent.name"] = self.agent
            self.data.end_ns = self.data.end_ns or time.time_ns()
            self.data.origin = self.tracer.bridge.origin
            if not self.data.parent_id:
                self._link_to_earlier(self.tracer)
            if self._mirror is not None:
                self.tracer.bridge.end_mirror(self._mirror, self.data)
            if self.memory.sampled or self.tracer.replay:
                self.tracer.exporter.add(self.data)

    def discard(self) -> None:
        """End a span that turned out to hold nothing, without exporting it."""
        self.ended = True
        if self.tracer and self.tracer.open.pop(self.data.span_id, None) and self._mirror is not None:
            self._mirror.end()

    def handle(self) -> trace.Span:
        """What OpenTelemetry's API sees as the current span."""
        if self._handle is None:
            self._handle = trace.NonRecordingSpan(span_context(self.data, self.memory.sampled))
        return self._handle

    def __enter__(self) -> Self:
        self._activation = Activation(self)
        self._activation.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, frames: TracebackType | None) -> None:
        self._activation.__exit__()
        del self._activation
        if error is None:
            self.end()
        else:
            self.fail(error)

    @guarded
    def _early_end(self, error: BaseException) -> str | None:
        if isinstance(error, ReplayStopped):
            return "cancel"
        if not isinstance(error, Exception) and self.tracer and self.tracer.signalled:
            return "signal"
        if isinstance(error, GeneratorExit | asyncio.CancelledError | KeyboardInterrupt):
            return "cancel"
        if isinstance(error, SystemExit) and not error.code:
            return ""
        return next(filter(None, (recognise(error) for recognise in control_flow)), None)

    @guarded
    def _link_to_earlier(self, tracer: tracing.Tracer) -> None:
        if exchange := self.exchange():
            tracer.sequels.relay(self.data, *exchange, self.memory.sampled)

    def _continue(self, earlier: "OpenSpan") -> None:
        """Move a new span, with none of ours around it, into an earlier one's run."""
        if self._mirror is None and not self.data.parent_id:
            self.data.trace_id = earlier.data.trace_id
        if self.data.trace_id == earlier.data.trace_id:
            self.memory = earlier.memory
        elif not self.data.parent_id:  # The program's provider has given it a trace already.
            self.data.links = (Link(earlier.data.trace_id, earlier.data.span_id),)
            self.sample_as(earlier.memory.sampled)

    @guarded
    def _join_program(self, tracer: tracing.Tracer, explicit: bool) -> None:
        """Hang under the program's own span if that is nearer than ours, and mirror into its provider."""
        above = self.parent.handle() if self.parent else trace.INVALID_SPAN
        if not explicit and (theirs := trace.get_current_span()) is not above:
            ids = theirs.get_span_context()
            trace_id, span_id = hex_ids(ids)
            ours = _active.get()
            stale = ours is not None and theirs is ours._handle
            # A span that is not sampled, or is another provider's, never reaches the collector with ours.
            is_sent = span_id in tracer.open or tracer.bridge.receives(theirs)
            is_inside = trace_id == self.data.trace_id and (is_sent or ids.is_remote)
            if ids.is_valid and not stale and (self.parent is None or is_inside):
                above, self.data.trace_id, self.data.parent_id = theirs, trace_id, span_id
                self.data.flags = LOCAL_PARENT if is_sent and not ids.is_remote else REMOTE_PARENT
        if self.parent is None and tracer.sampler:
            self.memory.sampled = tracer.sampler.keeps(self.data.trace_id, above.get_span_context())
        if mirror := tracer.bridge.start_mirror(self.data, above):
            self._mirror = self._handle = mirror


class Transparent(OpenSpan):
    """Records nothing and counts as ended, so what runs inside it belongs to its parent."""

    def __init__(self, parent: OpenSpan | None = None) -> None:
        super().__init__("", None, parent, traced=False)
        self.ended = True


class Activation:
    """Makes a span, or none, the active one for a block."""

    def __init__(self, span: OpenSpan | None) -> None:
        self._span = span

    def __enter__(self) -> None:
        span = self._span
        self._token = _active.set(span)
        shown = span.handle() if span and span.tracer else None
        self._program_token = context.attach(trace.set_span_in_context(shown)) if shown else None

    def __exit__(self, *_: object) -> None:
        try:
            _active.reset(self._token)
        except ValueError:
            return  # A generator was closed from another context, which never had the span.
        if self._program_token:
            context.detach(self._program_token)


class Resumption:
    """Activation for the steps of a generator: each step finds the context as the last one left it.

    So a span that the generator's own body holds open across a `yield` stays inside the generator.
    """

    def __init__(self, span: OpenSpan) -> None:
        self._span: OpenSpan | None = span
        self._context = trace.set_span_in_context(span.handle()) if span.tracer else context.get_current()

    def __enter__(self) -> None:
        self._tokens = _active.set(self._span), context.attach(self._context)

    def __exit__(self, *_: object) -> None:
        self._span, self._context = _active.get(), context.get_current()
        try:
            _active.reset(self._tokens[0])
        except ValueError:
            return
        context.detach(self._tokens[1])


def current() -> OpenSpan | None:
    """The innermost span around the running code that has not ended."""
    span = _active.get()
    while span and span.ended:
        span = span.parent
    return span


def innermost() -> OpenSpan | None:
    """The active span, even if it has ended."""
    return _active.get()


def _new_trace_id(tracer: tracing.Tracer | None, sampled: bool | None) -> str:
    if tracer and tracer.sampler and sampled is not None:
        return tracer.sampler.trace_id(sampled)
    return os.urandom(16).hex()


def _qualified_name(kind: type) -> str:
    return kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__name__}"


def _text_of(error: object) -> str:
    try:
        return str(error)
    except Exception:
        return ""
