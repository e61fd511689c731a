"""Walks the timeline and decides which spans are steps, so that each message or call is one step."""

from collections.abc import Sequence
from functools import cached_property

from failtrace.core.run import StepKind
from failtrace_collector.assembly.model_calls import close_model_call, open_model_call
from failtrace_collector.assembly.naming import name_the_unnamed, span_name
from failtrace_collector.assembly.timeline import Frame, timeline_of
from failtrace_collector.assembly.tool_calls import add_handoff, close_tool, open_tool
from failtrace_collector.assembly.trace import request_in
from failtrace_collector.assembly.transcript import Transcript, clean
from failtrace_collector.dialects.base import Role, SpanError, SpanReader
from failtrace_collector.dialects.values import mapping, text_of

_NO_REPLIES = (StepKind.TASK, StepKind.TOOL_RESULT)
_INTERNAL = 1
"""The span kind of what is neither a request nor its handling."""


def build_transcript(tops: Sequence[SpanReader]) -> Transcript:
    return _StepBuilder(tops).transcript


class _StepBuilder:
    def __init__(self, tops: Sequence[SpanReader]) -> None:
        self._timeline = timeline_of(tops)
        unnamed = name_the_unnamed(self._timeline)
        self.transcript = Transcript(
            {frame.agent for _, _, _, frame in self._timeline if frame.agent}, unnamed
        )
        for _, _, opens, frame in self._timeline:
            if opens:
                self._open(frame.node, frame)
            else:
                self._close(frame.node, frame)

    def _open(self, node: SpanReader, frame: Frame) -> None:
        frame.before = frame.parent.before
        role, transcript = node.role, self.transcript
        if node.is_duplicate:
            return
        if role is Role.MODEL:
            open_model_call(transcript, node, frame)
        elif role is Role.TOOL:
            if node.retrieves and not transcript.steps:
                self._request_before_lookup(node, frame)
            open_tool(transcript, node, frame)
        elif role is Role.HANDOFF:
            add_handoff(transcript, node, frame)
        elif role is Role.WORKFLOW or role is Role.TURN:
            self._request(node, frame)
            # A managed agent is called like a tool, but with no tool span.
            if node.agent and not frame.in_tool and (call := transcript.claim(node.agent, None, None)):
                frame.call, frame.before = call, (call.index,)

    def _close(self, node: SpanReader, frame: Frame) -> None:
        role, parent = node.role, frame.parent
        if role is Role.MODEL or role is Role.TOOL:
            frame.has_work = True
            if role is Role.MODEL and not node.is_duplicate:
                close_model_call(self.transcript, node, frame)
        elif not node.is_duplicate and (role is Role.TURN or role is Role.PART):
            if node.fault:
                self._error(node, frame, node.fault)
            elif role is Role.TURN:
                self._returned(node, frame)
            else:
                self._observed(node, frame)
            frame.has_work |= role is Role.TURN
        elif role is Role.OTHER and node.fault and self._stands_for_agent(node, frame):
            frame.agent = frame.agent or (frame.last.agent if frame.last else span_name(node))
            self._error(node, frame, node.fault)
        if frame.call is not None:
            close_tool(self.transcript, node, frame, frame.call)

        if frame.has_work or role is Role.TURN:
            parent.has_work = True
        if (last := frame.last) is not None:
            parent.before = self.transcript.lineage.nearest(parent.before + frame.before)
            if parent.last is None or parent.last.index < last.index:
                parent.last, parent.showed_error = last, frame.showed_error
            elif frame.showed_error:
                parent.showed_error = True

    def _request(self, node: SpanReader, frame: Frame) -> None:
        """What a person asked: the task, a later request, or the answer to a pause."""
        transcript = self.transcript
        if transcript.steps and (frame.parent.turn is not None or frame.in_tool):
            return
        if (request := node.resumption()) is not None:
            if transcript.steps and transcript.steps[-1].content == request:
                return  # A graph inside a run repeats what the run was given.
        elif not transcript.steps:
            request = node.task() or request_in(node.inputs())
        elif node.role is Role.WORKFLOW:
            request = node.task() if node.own else request_in(node.inputs())
            request = request if request and transcript.lineage.is_new(request) else None
        if request:
            transcript.add_request(request, node.span, frame)

    def _request_before_lookup(self, lookup: SpanReader, frame: Frame) -> None:
        """A run that begins with a retrieval shows its request only in the prompt that follows."""
        calls = (other.node for _, _, _, other in self._timeline if other.node.role is Role.MODEL)
        first = next(calls, None)
        request = (request_in(first.inputs()) if first else None) or ""
        query = text_of(mapping(lookup.arguments()).get("query", lookup.arguments()))
        # A prompt that quotes the query holds the retrieved text too.
        if request := query if query and query in request else request:
            self.transcript.add_request(request, lookup.span, frame)

    def _returned(self, node: SpanReader, frame: Frame) -> None:
        """What an agent returns is a step only where no call inside it already said so."""
        if frame.has_work and not node.own:
            return
        transcript, last = self.transcript, frame.last
        agent, said = frame.agent or span_name(node), node.outputs()[-1:]
        text = said[0].text.strip() if said else ""
        if last is not None:
            is_step = bool(text) and not transcript.lineage.is_known(text) and text not in last.content
        elif text:
            # A node that passes the state on returns the last thing that somebody else said.
            before = (transcript.steps[index] for index in frame.before)
            is_step = node.own or not any(step.content == text and step.agent != agent for step in before)
        elif said and said[0].calls:
            is_step = True
        else:
            if not (frame.has_work or node.ended_by or self._holds_content):
                frame.ended_with([transcript.add(agent, StepKind.MESSAGE, "", node.span, frame.before)])
            return
        if is_step:
            frame.ended_with(transcript.add_reply(agent, said, node.span, frame.before))

    def _observed(self, node: SpanReader, frame: Frame) -> None:
        """Code that a model wrote was run, with no span of its own."""
        if frame.last is not None and (result := node.result()):
            agent = frame.agent or frame.last.agent
            step = self.transcript.add(agent, StepKind.TOOL_RESULT, result.text, node.span, frame.before)
            step.tool = node.tool
            frame.ended_with([step])

    def _error(self, node: SpanReader, frame: Frame, fault: SpanError) -> None:
        """An error that no call inside has shown. After a reply, the reply is what could not be used."""
        last, error = frame.last, clean(str(fault))
        # A limit says nothing about the step at which it happened to strike.
        is_run_limit = fault.is_limit and (last is not None or fault.type != "TimeoutError")
        if frame.in_call or frame.showed_error or (is_run_limit and self.transcript.steps):
            return
        follows_request = last is not None and last.kind is StepKind.TASK
        if last is not None and last.kind not in _NO_REPLIES and frame.agent in (None, last.agent):
            last.error, frame.showed_error = error, True
        elif frame.agent is not None or follows_request:
            agent = frame.agent or span_name(node)
            step = self.transcript.add(agent, StepKind.MESSAGE, error, node.span, frame.before)
            step.error = error
            frame.ended_with([step])

    def _stands_for_agent(self, node: SpanReader, frame: Frame) -> bool:
        """The program's own span: it names an agent, or lies beside those that agents go by."""
        if node.agent:
            return node.agent != frame.parent.agent
        return node.span.kind == _INTERNAL and (node.parent, node.span.origin.scope) in self._stages

    @cached_property
    def _stages(self) -> set[tuple[SpanReader | None, str]]:
        labels = {
            frame.label: frame.agent for _, _, _, frame in self._timeline if frame.node.role is Role.MODEL
        }
        return {
            (label.parent, label.span.origin.scope)
            for label, agent in labels.items()
            if label is not None and label.parent is not None and agent == span_name(label)
        }

    @cached_property
    def _holds_content(self) -> bool:
        """If not, a turn with no output did something unseen, rather than nothing."""
        spoken = (frame.node.outputs() for _, _, opens, frame in self._timeline if opens)
        return any(message.text or message.calls for said in spoken for message in said)
