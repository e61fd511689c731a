"""Replays inside this process, as a test needs them."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from failtrace.core.span import Span
from failtrace_instrumentation import tracer as tracing
from failtrace_instrumentation.api import instrument, uninstrument
from failtrace_instrumentation.patching import Patches
from failtrace_instrumentation.replaying import Session

_DISABLED = "OTEL_SDK_DISABLED"


@contextmanager
def capture(session: Session, *, export: bool = False) -> Iterator[list[Span]]:
    """Carries out the session's plan in the block. Its spans go to the list, and on only with `export`."""
    spans: list[Span] = []
    with ExitStack() as stack:
        tracer = tracing.active or stack.enter_context(_traced())
        patches, send = Patches(), tracer.exporter.add
        stack.callback(patches.undo)

        def add(span: Span) -> None:
            spans.append(span)
            if export:
                send(span)

        patches.set(tracer.exporter, "add", add)
        if tracer.content == "none" and not export:
            stack.callback(tracer.configure, "none", ())
            tracer.configure("compact", ())
        stack.callback(tracer.set_replay, tracer.replay)
        tracer.set_replay(session)
        yield spans


@contextmanager
def _traced() -> Iterator[tracing.Tracer]:
    # Untraced, a replay would make every call for real.
    disabled = os.environ.pop(_DISABLED, None)
    instrument()
    os.environ.update({} if disabled is None else {_DISABLED: disabled})
    assert tracing.active
    try:
        yield tracing.active
    finally:
        uninstrument()
