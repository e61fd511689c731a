"""The tree as a sequence of moments, at which a span that matters opens or closes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from failtrace.collector.assembly.lineage import Sources
from failtrace.collector.dialects.reading import Reading, Role
from failtrace.core.run import Step


class Frame:
    """A span at work, and what has happened inside it so far."""

    agent: str | None = None
    turn: "Frame | None" = None
    """The innermost turn, which may be this frame."""
    label: Reading | None = None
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
    has_turns = False
    showed_error = False
    end_ns = 0

    def __init__(self, node: Reading | None, parent: "Frame | None") -> None:
        self.node, self.parent = node, parent


class Moment(NamedTuple):
    time_ns: int
    order: int
    opens: bool
    node: Reading
    frame: Frame


def moments(tops: Sequence[Reading], root: Frame) -> list[Moment]:
    """In order of time. Whatever the clocks said, a span opens after its parent and closes before it."""
    found: list[Moment] = []
    stack: list[tuple[Reading, Frame, int | None]] = [(top, root, 0) for top in reversed(tops)]
    while stack:
        node, frame, earliest = stack.pop()
        if earliest is None:
            found.append(Moment(frame.end_ns, len(found), False, node, frame))
            if frame.parent is not None and frame.parent.end_ns < frame.end_ns:
                frame.parent.end_ns = frame.end_ns
            continue
        if node.role is Role.PLUMBING:
            continue
        start = max(earliest, node.span.start_ns) if earliest >= 0 else -earliest
        frame = _frame(node, frame)
        frame.end_ns = max(start, node.span.end_ns)
        found.append(Moment(start, len(found), True, node, frame))
        stack.append((node, frame, None))
        if node.children:
            stack += reversed(_starts(node.children, frame, start))
    found.sort()
    return found


def _starts(children: Sequence[Reading], frame: Frame, start: int) -> list[tuple[Reading, Frame, int | None]]:
    """Each child with its earliest start. A negative one is exact: that of the first in its wave."""
    waves: dict[Any, int] = {}
    return [
        (
            child,
            frame,
            start if child.wave is None else -waves.setdefault(child.wave, max(start, child.span.start_ns)),
        )
        for child in children
    ]


def _frame(node: Reading, parent: Frame) -> Frame:
    frame = Frame(node, parent)
    role = node.role
    frame.agent = node.agent or parent.agent or node.fallback_name
    frame.turn = frame if role is Role.TURN else parent.turn
    frame.label = node if role in (Role.OTHER, Role.WORKFLOW, Role.TURN) or not parent.label else parent.label
    if role is Role.MODEL and frame.label is node:
        frame.label = None
    if role is Role.TOOL or parent.in_tool:
        frame.in_tool = True
    if role is not Role.TURN and (parent.in_call or role is Role.MODEL or role is Role.TOOL):
        frame.in_call = True
    return frame
