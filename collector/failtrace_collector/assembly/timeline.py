"""Flattens a tree of spans into their starts and ends, in order of time."""

from collections.abc import Sequence
from typing import Any

from failtrace.core.run import Step
from failtrace.core.span import Span
from failtrace_collector.assembly.lineage import Sources
from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.values import agent_name


class Frame:
    """A span at work, and what has happened inside it so far."""

    agent: str | None = None
    turn: "Frame | None" = None
    """The innermost turn, which may be this frame."""
    label: SpanReader | None = None
    """The nearest span whose name could stand in for the agent's."""
    in_call = False
    """Directly inside a model or tool call, where errors are the call's own business."""
    in_tool = False
    before: Sources = ()
    """The newest steps that had finished in or before this frame."""
    last: Step | None = None
    call: Step | None = None
    """The tool call that this frame carries out."""
    has_work = False
    """It holds a call or another turn."""
    showed_error = False
    start_ns = end_ns = 0

    def __init__(self, node: SpanReader, parent: "Frame | None") -> None:
        self.node = node
        self.parent: Frame = parent or self
        if parent is None:
            return
        role = node.role
        self.agent = (node.agent and agent_name(node.agent)) or parent.agent or node.fallback_name
        self.in_tool = parent.in_tool or role is Role.TOOL
        if role is Role.TURN:
            self.turn, self.label = self, node
        else:
            self.turn = parent.turn
            self.label = node if role is Role.OTHER or role is Role.WORKFLOW else parent.label
            self.in_call = parent.in_call or role is Role.MODEL or role is Role.TOOL

    def ended_with(self, steps: Sequence[Step]) -> None:
        self.last = last = steps[-1]
        self.before = tuple(step.index for step in steps) if len(steps) > 1 else (last.index,)
        self.showed_error = last.error is not None


Boundary = tuple[int, int, bool, Frame]
"""The time, a rank among equal times, whether the frame opens or closes, and the frame."""


def timeline_of(tops: Sequence[SpanReader]) -> list[Boundary]:
    """In order of time. Whatever the clocks said, a span opens after its parent and closes before it."""
    found: list[Boundary] = []
    stack = _frames(tops, Frame(SpanReader(Span("", "")), None))
    opened: set[Frame] = set()
    while stack:
        frame = stack.pop()
        if frame not in opened:
            found.append((frame.start_ns, len(found), True, frame))
            if children := frame.node.children:
                opened.add(frame)
                stack.append(frame)
                stack += _frames(children, frame)
                continue
        found.append((frame.end_ns, len(found), False, frame))
        if frame.parent.end_ns < frame.end_ns:
            frame.parent.end_ns = frame.end_ns
    found.sort()
    return found


def _frames(nodes: Sequence[SpanReader], parent: Frame) -> list[Frame]:
    """In reverse order. Nodes of one superstep all open at once, so that none depends on another."""
    frames = []
    supersteps: dict[Any, int] = {}
    for node in nodes:
        if node.role is not Role.PLUMBING:
            frame, start, end = Frame(node, parent), node.span.start_ns, node.span.end_ns
            start = start if start > parent.start_ns else parent.start_ns
            frame.end_ns = end if end > start else start
            frame.start_ns = start if node.superstep is None else supersteps.setdefault(node.superstep, start)
            frames.append(frame)
    frames.reverse()
    return frames
