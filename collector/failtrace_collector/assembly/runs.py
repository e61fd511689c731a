"""Builds one `Run` from the traces that belong to it."""

import re
from collections.abc import Sequence

from failtrace.core import attributes as keys
from failtrace.core.run import Outcome, Run, Step, StepKind, Symptom, SymptomKind
from failtrace_collector.assembly import ending
from failtrace_collector.assembly.context import conversation_of, metadata_of, models_of
from failtrace_collector.assembly.deliveries import place_deliveries
from failtrace_collector.assembly.duplicate_spans import mark_duplicates
from failtrace_collector.assembly.gaps import find_gaps
from failtrace_collector.assembly.joining import is_paused
from failtrace_collector.assembly.naming import span_name
from failtrace_collector.assembly.steps import build_transcript
from failtrace_collector.assembly.trace import Trace
from failtrace_collector.assembly.transcript import clean
from failtrace_collector.dialects.autogen import Delivery
from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.values import name_of, text_of
from failtrace_collector.otlp.replies import made_up_ids

_UUID = re.compile(r"[_ -]?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def build_run(traces: Sequence[Trace]) -> Run | None:
    """None if no agent did anything. The outcome is only what the traces themselves say."""
    nodes = [node for trace in traces for node in trace.nodes]
    if not any(trace.has_agent_work for trace in traces):
        return None
    mark_duplicates(nodes)
    place_deliveries(nodes)
    transcript = build_transcript([top for trace in traces for top in trace.tops])
    steps = transcript.steps
    if not steps or not (any(step.kind is not StepKind.TASK for step in steps) or nodes[0].own):
        return None

    outcome, symptom = ending.reported(nodes, steps)
    abnormal_end = ending.abnormal_end(traces, nodes, steps)
    if outcome is Outcome.UNKNOWN and abnormal_end:
        outcome, symptom = Outcome.FAILED, abnormal_end
    answer = ending.declared(nodes, keys.ANSWER)
    first, root = traces[0], traces[0].tops[0]
    resource = first.origin.resource
    return Run(
        trace_id=first.id,
        steps=tuple(steps),
        task=steps[0].content if steps[0].kind is StepKind.TASK else "",
        instructions=transcript.instructions,
        answer=_answer(traces[-1], steps, abnormal_end) if answer is None else answer,
        expected=ending.declared(nodes, keys.EXPECTED),
        outcome=outcome,
        symptom=symptom,
        gaps=find_gaps(traces, nodes, transcript),
        name=clean(_name(first)),
        service=clean(first.origin.service),
        version=clean(text_of(resource.get("service.version"))),
        trace_ids=(*(trace.id for trace in traces), *made_up_ids(log for node in nodes for log in node.logs)),
        root_span_id=root.span.span_id,
        span_count=len(nodes),
        start_ns=first.start_ns,
        end_ns=max(trace.end_ns for trace in traces),
        tokens=transcript.tokens,
        replay_of=name_of(resource.get(keys.REPLAY_OF)),
        conversation=conversation_of(first),
        metadata=metadata_of(first),
        inherited=tuple(transcript.inherited),
        models=models_of(nodes),
        recorded=any(node.own for node in nodes),
    )


def _answer(trace: Trace, steps: Sequence[Step], abnormal_end: Symptom | None) -> str | None:
    """A run that crashed, died or waits at a pause has given no answer."""
    top = trace.tops[-1]
    crashed = abnormal_end is not None and (
        abnormal_end.kind is not SymptomKind.LIMIT or top.fault is not None
    )
    if crashed or steps[-1].error or steps[-1].kind is StepKind.HANDOFF:
        return None
    if steps[-1].kind is not StepKind.MESSAGE and is_paused(trace):
        return None
    if returned := _returned(top):
        return None if abnormal_end and abnormal_end.text == returned else clean(returned)
    last = next((step for step in reversed(steps[-3:]) if step.content != "TERMINATE"), steps[-1])
    # A loop that was stopped while its model still called tools has not answered.
    is_stopped = abnormal_end is not None or top.finish_reason() == "tool-calls"
    is_final_result = last.kind is StepKind.TOOL_RESULT and not is_stopped
    return last.content or None if last.kind is StepKind.MESSAGE or is_final_result else None


def _returned(top: SpanReader) -> str | None:
    if top.role is Role.WORKFLOW and len(top.children) == 1 and not top.outputs():
        top = top.children[0]
    said = top.outputs() if top.role in (Role.WORKFLOW, Role.TURN) else []
    text = said[-1].text.strip() if said else ""
    return text if text != "TERMINATE" else None


def _name(trace: Trace) -> str:
    """The same for every run of a program, so with no id in it."""
    top = trace.tops[0]
    if isinstance(top, Delivery):
        return top.span.name.rpartition(" ")[2].partition("_")[0].removesuffix("Manager")
    if trace.is_headless or top.role is Role.MODEL:
        return ""
    return name_of(top.attributes.get("gen_ai.workflow.name")) or _UUID.sub("", span_name(top))
