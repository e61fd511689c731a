"""Sends `failtrace.mark()` as a span. `failtrace.core.feedback` has the format."""

import os
import re
import time
from dataclasses import replace

from failtrace.core.feedback import FEEDBACK_SCOPE, FEEDBACK_SPAN, Feedback
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Span
from failtrace_instrumentation.content import as_text, conversation_id
from failtrace_instrumentation.guard import guarded, warn_once
from failtrace_instrumentation.run_context import current_trace_id
from failtrace_instrumentation.tracer import Tracer


@guarded
def send(
    tracer: Tracer, trace_id: object, conversation: object, failed: bool, expected: object, reason: object
) -> None:
    def content(value: object) -> str | None:
        return None if value is None or tracer.content == "none" else as_text(value, tracer.masker)

    if trace_id is None and conversation is None:
        trace_id = current_trace_id()
    run = str(trace_id).strip().lower().replace("-", "") if trace_id else None
    chat = conversation_id(conversation, tracer.masker)
    if not (re.fullmatch("[0-9a-f]{32}", run) if run else chat):
        warn_once("mark", "mark() needs a trace id of 32 hex digits or a conversation; this mark is lost")
        return
    if tracer.replay and run not in tracer.replay.result.trace_ids:
        return  # A replay must not mark the real runs again.
    mark = Mark(Outcome.FAILED if failed else Outcome.PASSED, content(expected), content(reason))
    span = Span(os.urandom(16).hex(), os.urandom(8).hex(), name=FEEDBACK_SPAN)
    span.start_ns = span.end_ns = time.time_ns()
    span.attributes = Feedback(mark, run, chat).attributes()
    span.origin = replace(tracer.bridge.origin, scope=FEEDBACK_SCOPE)
    tracer.exporter.start()
    tracer.exporter.add(span)
