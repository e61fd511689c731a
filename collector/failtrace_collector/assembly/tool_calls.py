"""The steps of a tool or hand-off span. They belong to the agent that asked, whatever the span's parent."""

from failtrace.core.run import Step, StepKind
from failtrace_collector.assembly.naming import span_name
from failtrace_collector.assembly.timeline import Frame
from failtrace_collector.assembly.transcript import Transcript, clean
from failtrace_collector.dialects.base import PAUSE, Role, SpanReader
from failtrace_collector.dialects.messages import Call, Result


def open_tool(transcript: Transcript, node: SpanReader, frame: Frame) -> None:
    tool, arguments = clean(node.tool or "tool"), node.arguments()
    call = transcript.claim(tool, node.call_id, arguments)
    if call is None:
        if arguments is None and node.duplicate is not None:
            arguments = node.duplicate.arguments()
        agent = _agent(transcript, frame)
        call = frame.last = transcript.add_unasked_call(
            agent, Call(node.call_id, tool, arguments), node.span, frame
        )
    if node.recipient:
        transcript.hand_off(call, node.recipient)
    approvals = [i for i in frame.before if i > call.index and transcript.steps[i].kind is StepKind.TASK]
    frame.call, frame.before = call, transcript.lineage.nearest((call.index, *approvals))
    transcript.latest[call.agent] = call


def close_tool(transcript: Transcript, node: SpanReader, frame: Frame, call: Step) -> None:
    if node.ended_by == PAUSE:
        transcript.release(call)
    if node.ended_by or (call.kind is not StepKind.TOOL_CALL and not node.fault):
        return
    duplicate = node.duplicate
    if node.role is Role.TOOL:
        result = node.result() or (duplicate.result() if duplicate else None) or Result(None, "")
    else:
        result = Result(None, "".join(message.text for message in node.outputs()[-1:]))
    fault = node.fault or (duplicate.fault if duplicate else None)
    error = None
    if fault and (fault.message or not result.text):
        error = str(fault)
    elif fault or result.failed:
        error = result.text or "error"
    step = transcript.add_result(call, result.text or error or "", node.span, frame.before)
    step.error = error and clean(error)
    if node.retrieves:
        transcript.retrieved.add(step.index)
    frame.ended_with([step])


def add_handoff(transcript: Transcript, node: SpanReader, frame: Frame) -> None:
    """Where a tool call made the hand-off, that call is its step."""
    agent = _agent(transcript, frame)
    latest = transcript.latest.pop(agent, None)
    if latest is not None and latest.kind is StepKind.HANDOFF and node.recipient in (None, latest.recipient):
        return
    if latest is not None and transcript.is_waiting(latest):
        transcript.hand_off(latest, node.recipient)
        return
    text = "".join(message.text for message in node.outputs())
    step = transcript.add(
        agent,
        StepKind.HANDOFF,
        text or f"Hands off to {node.recipient or 'another agent'}.",
        node.span,
        frame.before,
    )
    transcript.hand_off(step, node.recipient)
    frame.ended_with([step])


def _agent(transcript: Transcript, frame: Frame) -> str:
    """A span that belongs to no agent acts for the one that last spoke before it."""
    if frame.agent:
        return frame.agent
    last = transcript.steps[frame.before[-1]] if frame.before else None
    return last.agent if last and last.kind is not StepKind.TASK else span_name(frame.label)
