"""How a run ended, by its trace alone. `failtrace.core.outcome` adds marks and the expected answer."""

from collections.abc import Sequence

from failtrace.core import attributes as keys
from failtrace.core.run import Outcome, Step, StepKind, Symptom, SymptomKind
from failtrace.core.tool_calls import read_arguments
from failtrace_collector.assembly.evaluations import evaluated
from failtrace_collector.assembly.trace import Trace
from failtrace_collector.assembly.transcript import clean
from failtrace_collector.dialects.base import SIGNAL, Role, SpanError, SpanReader
from failtrace_collector.dialects.values import text_of

_CUT_OFF = frozenset({"length", "max_tokens", "max_output_tokens", "model_length"})
_FILTERED = frozenset({"content_filter", "content-filter", "safety", "refusal", "prohibited_content"})


def declared(nodes: Sequence[SpanReader], key: str) -> str | None:
    """An attribute that a program set on any span; that of the span that ended last holds."""
    holders = [node for node in nodes if key in node.attributes]
    last = max(holders, key=lambda node: node.span.end_ns, default=None)
    return clean(text_of(last.attributes[key])) if last else None


def reported(nodes: Sequence[SpanReader], steps: Sequence[Step]) -> tuple[Outcome, Symptom | None]:
    """The program's own word, or else its evaluations, of which one failure is enough."""
    word, reason = declared(nodes, keys.REPORTED_OUTCOME), None
    outcome = Outcome(word) if word in (Outcome.FAILED, Outcome.PASSED) else Outcome.UNKNOWN
    if outcome is Outcome.FAILED:
        reason = declared(nodes, keys.REPORTED_REASON) or "the program reported a failure"
    elif outcome is Outcome.UNKNOWN:
        outcome, reason = evaluated(nodes)
    return outcome, Symptom(SymptomKind.REPORTED, clean(reason), steps[-1].index) if reason else None


def abnormal_end(
    traces: Sequence[Trace], nodes: Sequence[SpanReader], steps: Sequence[Step]
) -> Symptom | None:
    """An error that ended the run, a limit, or a process that died."""
    last = steps[-1]
    fatal = _fatal_fault(traces, last)
    failing = next((step for step in reversed(steps) if step.error), last)
    if fatal is not None:
        kind = SymptomKind.LIMIT if fatal.is_limit else SymptomKind.ERROR
        # A team wraps its member's error in another, with the whole traceback.
        if failing.error and failing.error in fatal.message:
            return Symptom(kind, failing.error, failing.index)
        shown = failing.error is not None and (fatal.message in failing.error or failing is last)
        return Symptom(kind, clean(str(fatal)), failing.index if shown else last.index)
    for node in nodes:
        if node.role in (Role.TURN, Role.WORKFLOW, Role.PART) and (limit := node.limit_reached()):
            inside = [step for step in steps if (step.time_ns or 0) <= node.span.end_ns] or steps
            return Symptom(SymptomKind.LIMIT, clean(limit), inside[-1].index)
    if any(node.ended_by == SIGNAL for node in nodes):
        return Symptom(SymptomKind.DIED, "the process was stopped by a signal", last.index)
    if any(trace.is_headless for trace in traces):
        return Symptom(SymptomKind.DIED, "the run never ended: its process probably died", last.index)
    return _unusable_reply(nodes, last)


def _fatal_fault(traces: Sequence[Trace], last: Step) -> SpanError | None:
    """The error of an outermost span after which nothing more was done."""
    stack = [top for trace in reversed(traces) for top in reversed(trace.tops)]
    while stack:
        node = stack.pop()
        if node.span.end_ns < (last.time_ns or 0):
            continue
        is_call = node.role in (Role.MODEL, Role.TOOL) and not node.children
        is_wrapper = node.role in (Role.OTHER, Role.TRANSPORT)
        if node.fault and not is_call and (not is_wrapper or _holds(node, last)):
            return node.fault
        # A program that caught the error and gave an answer has recovered.
        if keys.ANSWER not in node.attributes and (is_wrapper or node.role is not Role.TURN) and not is_call:
            stack += (child for child in reversed(node.children) if child.role not in (Role.MODEL, Role.TOOL))
    return None


def _holds(node: SpanReader, step: Step) -> bool:
    """Whether the error of a span that is no agent's concerns the run."""
    if node.role is Role.TRANSPORT:
        return False
    return node.parent is None or (bool(node.children) and node.span.start_ns <= (step.time_ns or 0))


def _unusable_reply(nodes: Sequence[SpanReader], last: Step) -> Symptom | None:
    """The run's last step is a reply that was cut off, filtered, or a call that nothing could read."""
    call = next((node for node in reversed(nodes) if node.span.span_id == last.span_id), None)
    if call is None or call.role is not Role.MODEL or last.kind is StepKind.TOOL_RESULT:
        return None
    reason = (call.finish_reason() or (call.duplicate.finish_reason() if call.duplicate else "")).lower()
    if reason in _CUT_OFF:
        return Symptom(
            SymptomKind.LIMIT, f"the reply of {last.agent} was cut off at its token limit", last.index
        )
    if reason in _FILTERED:
        return Symptom(SymptomKind.ERROR, f"a content filter stopped the reply of {last.agent}", last.index)
    if last.tool and last.content.startswith(f"{last.tool}({{") and read_arguments(last.content) is None:
        text = f"{last.agent} called {last.tool} with arguments that are not valid JSON, and nothing followed"
        return Symptom(SymptomKind.ERROR, text, last.index)
    return None
