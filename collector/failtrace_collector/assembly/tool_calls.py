"""The steps of a tool or hand-off span. They go by the agent that asked, wherever the span hangs."""

from failtrace.core.run import Step, StepKind
from failtrace_collector.assembly.naming import span_name
from failtrace_collector.assembly.timeline import Frame
from failtrace_collector.assembly.transcript import Transcript, clean
from failtrace_collector.dialects.base import PAUSE, Reading, Role
from failtrace_collector.dialects.messages import Call, Result


def open_tool(told: Transcript, node: Reading, frame: Frame) -> None:
    tool, arguments = clean(node.tool or "tool"), node.arguments()
    call = told.claim(tool, node.call_id, arguments)
    if call is None:
        if arguments is None and node.twin is not None:
            arguments = node.twin.arguments()
        agent = _agent(told, frame)
        call = frame.last = told.add_unasked_call(
            agent, Call(node.call_id, tool, arguments), node.span, frame
        )
    if node.recipient:
        told.hand_off(call, node.recipient)
    approvals = [i for i in frame.before if i > call.index and told.steps[i].kind is StepKind.TASK]
    frame.call, frame.before = call, told.lineage.nearest((call.index, *approvals))
    told.latest[call.agent] = call


def close_tool(told: Transcript, node: Reading, frame: Frame, call: Step) -> None:
    if node.ended_by == PAUSE:
        told.release(call)
    if node.ended_by or (call.kind is not StepKind.TOOL_CALL and not node.fault):
        return
    twin = node.twin
    if node.role is Role.TOOL:
        result = node.result() or (twin.result() if twin else None) or Result(None, "")
    else:
        result = Result(None, "".join(message.text for message in node.outputs()[-1:]))
    fault = node.fault or (twin.fault if twin else None)
    error = None
    if fault and (fault.message or not result.text):
        error = str(fault)
    elif fault or result.failed:
        error = result.text or "error"
    step = told.add_result(call, result.text or error or "", node.span, frame.before)
    step.error = error and clean(error)
    frame.ended_with([step])


def tell_hand_off(told: Transcript, node: Reading, frame: Frame) -> None:
    """Where a tool call made the hand-off, that call is its step."""
    agent = _agent(told, frame)
    latest = told.latest.pop(agent, None)
    if latest is not None and latest.kind is StepKind.HANDOFF and node.recipient in (None, latest.recipient):
        return
    if latest is not None and told.is_waiting(latest):
        told.hand_off(latest, node.recipient)
        return
    text = "".join(message.text for message in node.outputs())
    step = told.add(
        agent,
        StepKind.HANDOFF,
        text or f"Hands off to {node.recipient or 'another agent'}.",
        node.span,
        frame.before,
    )
    told.hand_off(step, node.recipient)
    frame.ended_with([step])


def _agent(told: Transcript, frame: Frame) -> str:
    """A span that belongs to no agent acts for the one that last spoke before it."""
    if frame.agent:
        return frame.agent
    last = told.steps[frame.before[-1]] if frame.before else None
    return last.agent if last and last.kind is not StepKind.TASK else span_name(frame.label)
