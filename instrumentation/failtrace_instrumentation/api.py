"""The functions that a traced program calls."""

import os
import re
import threading
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Self

from failtrace.core import attributes as names
from failtrace.core.errors import FailtraceError
from failtrace.core.replay import PLAN_VARIABLE
from failtrace_instrumentation import adapters, exits, feedback, run_context, threads
from failtrace_instrumentation import tracer as tracing
from failtrace_instrumentation.calls import Workflow
from failtrace_instrumentation.decorators import agent, tool
from failtrace_instrumentation.final_answer import answer_in
from failtrace_instrumentation.guard import guarded, warn_once
from failtrace_instrumentation.replaying import Session

__all__ = ["RunHandle", "agent", "current_trace_id", "instrument", "mark", "run", "tool", "uninstrument"]

_lock = threading.RLock()
_switched_off = False


def instrument(
    *,
    endpoint: str | None = None,
    content: str | None = None,
    mask: Iterable[str | re.Pattern[str]] = (),
    tracer_provider: object = None,
    mask_personal: bool = False,
) -> None:
    """Trace every supported framework that the program has imported or imports later.

    Calling it again is harmless: the other arguments then apply from there on,
    and the first endpoint stays, so that `failtrace run` keeps getting a program's spans.

    Args:
        endpoint: The collector's OTLP address. Defaults to FAILTRACE_ENDPOINT, then to the standard
            OTEL_EXPORTER_OTLP_* variables, then to `failtrace serve` on this machine.
        content: `compact`, `full` or `none`. Defaults to FAILTRACE_CONTENT, then to `compact`.
        mask: Regular expressions for secrets, besides the built-in ones and FAILTRACE_MASK.
        tracer_provider: A provider to join that is not the global one.
        mask_personal: Also mask email addresses, phone numbers, payment cards and IBANs.
    """
    global _switched_off
    with _lock:
        _switched_off = False
        if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" and not os.environ.get(PLAN_VARIABLE):
            return
        tracer = tracing.active or tracing.Tracer(os.environ, endpoint, Session.from_environment(os.environ))
        tracer.configure(content, [mask] if isinstance(mask, str | re.Pattern) else mask)
        tracer.masker.personal |= bool(mask_personal)
        if tracing.active is None:
            tracing.active = tracer
            guarded(tracer.bridge.install)(tracer.patches)
            guarded(exits.install)(tracer)
            threads.install(tracer.patches)
            adapters.install(tracer.patches)
        if tracer_provider is not None:
            tracer.bridge.join(tracer_provider)


def uninstrument() -> None:
    """Send what has been recorded, and undo `instrument`."""
    global _switched_off
    with _lock:
        _switched_off = True
        if tracer := tracing.active:
            tracing.active = None
            tracer.end_open_spans("cancel")
            tracer.patches.undo()
            tracer.exporter.close()


def run(
    name: str = "run",
    *,
    task: object = None,
    expected: object = None,
    conversation: object = None,
    metadata: Mapping[str, object] | None = None,
) -> "RunHandle":
    """Mark one attempt at one task, with `with` or `async with`. All that happens inside is one trace.

    Runs with the same `conversation` id are the turns of one chat. `metadata` is for finding runs again.
    It switches tracing on if the program has called neither `instrument` nor `uninstrument`.

        with failtrace.run("quote", task=question, expected="600 USD") as run:
            run.answer(team.invoke(question))
    """
    return RunHandle(name, task, expected, conversation, metadata)


def current_trace_id() -> str | None:
    """The id of the run around this code, or else of the last one that this task or thread began."""
    return run_context.current_trace_id()


def mark(
    trace_id: str | None = None,
    *,
    conversation: object = None,
    failed: bool = True,
    expected: object = None,
    reason: object = None,
) -> None:
    """Say that a run failed or passed, from any process and at any time. It never waits or raises.

    Args:
        trace_id: The run. With neither this nor `conversation`, it is `current_trace_id()`.
        conversation: Marks the latest turn of this conversation, in this service.
        failed: False says that the run passed.
        expected: The answer that would have been right.
        reason: What was wrong, such as the user's comment.
    """
    if tracer := _ensure_tracing():
        feedback.send(tracer, trace_id, conversation, failed, expected, reason)


def _ensure_tracing() -> tracing.Tracer | None:
    if tracing.active is None and not _switched_off:
        instrument()
    return tracing.active


class RunHandle:
    def __init__(
        self,
        name: str,
        task: object,
        expected: object,
        conversation: object,
        metadata: Mapping[str, object] | None,
    ) -> None:
        self._conversation, self._metadata = conversation, metadata
        self._name, self._task, self._expected = str(name), task, expected
        self._span: Workflow | None = None

    @property
    def trace_id(self) -> str:
        """What `failtrace show` and `failtrace attribute` take."""
        return self._entered().data.trace_id

    def answer(self, value: object) -> None:
        """The run's final answer, which is compared with the expected one."""
        span = self._open()
        span.set_content(names.ANSWER, guarded(answer_in)(value, span.memory.graph_result))

    def fail(self, reason: object = None) -> None:
        """The run failed, whatever its answer. This raises nothing."""
        self._report("failed", reason)

    def succeed(self) -> None:
        self._report("passed", None)

    def __enter__(self) -> Self:
        _ensure_tracing()
        self._span = Workflow(self._name, self._task, conversation=self._conversation)
        run_context.label_run(self._span, self._conversation, self._metadata)
        self._span.set_content(names.EXPECTED, self._expected)
        self._span.__enter__()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, frames: TracebackType | None
    ) -> None:
        self._entered().__exit__(kind, error, frames)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, frames: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, frames)

    def _report(self, outcome: str, reason: object) -> None:
        span = self._open()
        if not span.ended:
            span.attributes[names.REPORTED_OUTCOME] = outcome
            span.attributes.pop(names.REPORTED_REASON, None)
            span.set_content(names.REPORTED_REASON, reason)

    def _open(self) -> Workflow:
        span = self._entered()
        if span.ended and span.tracer:
            warn_once(
                "late word",
                "a run's `with` block has ended, so this word on it is lost; use `failtrace.mark()`",
            )
        return span

    def _entered(self) -> Workflow:
        if self._span is None:
            raise FailtraceError("this run has not begun; write `with failtrace.run(...) as run:`")
        return self._span
