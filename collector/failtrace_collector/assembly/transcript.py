"""The growing list of a run's steps. It ties each tool result to the call that asked for it."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from typing import Any

from failtrace.core.attributes import SCOPE
from failtrace.core.run import Step, StepKind
from failtrace.core.span import Span
from failtrace.core.text import well_formed
from failtrace.core.tool_calls import read_arguments, write_call
from failtrace_collector.assembly.lineage import Lineage, Sources
from failtrace_collector.assembly.timeline import Frame
from failtrace_collector.dialects.base import Base, SpanReader
from failtrace_collector.dialects.messages import Call, Message, Result
from failtrace_collector.dialects.values import (
    is_withheld,
    mapping,
    name_of,
    parsed,
    shared_length,
    text_of,
    without_media,
)

_TRANSFER = re.compile(r"(?:transfer|handoff|hand_off)_(?:back_)?to_(.+)")
_THE_USER = "user"
_PEOPLE = frozenset({_THE_USER, "_User"})
_NOT_A_WORD = re.compile(r"[\W_]+")
_OPEN_CALLS_SEARCHED = 64
_ANSWER_TOOLS = ("final_answer", "final_result")
"""Smolagents and pydantic-ai have a model give its answer as the arguments of these."""
_REFUSAL = re.compile(
    r"Error\b|Unknown tool|Traceback \(|[\w.]{1,80}(?:Error|Exception): |\d+ validation error"
)
"""How frameworks tell a model that its call could not be made."""


def clean(text: str) -> str:
    return well_formed(without_media(text))


class Transcript:
    def __init__(self, agents: Collection[str], unnamed: list[str]) -> None:
        self.agents = agents
        self.steps: list[Step] = []
        self.instructions: dict[str, str] = {}
        self.prompts: dict[str, str] = {}
        """The instructions in each compact input, by span id, since a later input may build on it."""
        self.tokens = 0
        self.inherited: dict[str, None] = {}
        """What was said before the run's request, in order and without repeats."""
        self.retrieved: set[int] = set()
        """The results of lookups that code made, to put into the next prompt."""
        self.unnamed = unnamed
        """The names that were made up for agents which the trace does not name."""
        self.silent_calls: list[SpanReader] = []
        """Model calls that ended well, and whose reply the trace does not hold."""
        self.latest: dict[str, Step] = {}
        """Each agent's last reply or call."""
        self.lineage = Lineage()
        self._calls: dict[str, Step] = {}
        self._own_calls: dict[tuple[str, str], Step] = {}
        """By agent too, since some servers start their ids again in every reply."""
        self._unclaimed: dict[str, dict[int, Step]] = defaultdict(dict)
        """By tool: the calls that no span has carried out yet."""
        self._results: dict[int, Step] = {}
        self._inputs: dict[str, tuple[str, list[Message]]] = {}
        """Each agent's last model call: its span id and its input."""

    def repeated_in(self, agent: str, span_id: str, given: list[Message]) -> Base | None:
        """The start that an input shares with the agent's last one. Its last message always counts as new."""
        earlier_id, earlier = self._inputs.get(agent, ("", []))
        self._inputs[agent] = span_id, given
        keep = min(len(earlier), len(given) - 1)
        if earlier[:keep] != given[:keep]:  # This compares shared messages far sooner than `==` on each.
            keep = shared_length(earlier, given)
        return Base(earlier_id, keep) if keep else None

    def add(self, agent: str, kind: StepKind, content: str, span: Span, sources: Sources) -> Step:
        number, agent, content = len(self.steps), well_formed(agent), clean(content)
        step = Step(number, agent, kind, content, None, span.span_id, span.start_ns, span.end_ns, sources)
        self.steps.append(step)
        self.lineage.add(step)
        return step

    def add_request(self, text: str, span: Span, frame: Frame) -> None:
        step = self.add(_THE_USER, StepKind.TASK, text, span, frame.before)
        frame.before = (step.index,)
        # The task comes before everything, however deep the span that holds it.
        while step.index == 0 and frame.parent is not frame:
            frame = frame.parent
            frame.before = (0,)

    def add_reply(self, agent: str, said: list[Message], span: Span, sources: Sources) -> list[Step]:
        steps = []
        for message in said:
            if text := message.text.strip():
                speaker, kind = (_THE_USER, StepKind.TASK) if agent in _PEOPLE else (agent, StepKind.MESSAGE)
                steps.append(self.add(speaker, kind, text, span, sources))
                sources = (steps[-1].index,)
            for call in message.calls:
                steps.append(
                    self._as_call(self.add(agent, StepKind.TOOL_CALL, "", span, sources), call, span)
                )
        return steps

    def add_unasked_call(self, agent: str, call: Call, span: Span, frame: Frame) -> Step:
        """A call that code made, or that a model asked for in a reply which the trace does not hold."""
        step = self.latest.get(agent)
        if (
            step is None
            or step.kind is not StepKind.MESSAGE
            or step.content
            or step.index not in frame.before
        ):
            step = self.add(agent, StepKind.TOOL_CALL, "", span, frame.before)
        self._as_call(step, call, span)
        del self._unclaimed[step.tool or ""][step.index]
        return step

    def _as_call(self, step: Step, call: Call, span: Span) -> Step:
        arguments = None if is_withheld(call.arguments) else call.arguments
        step.tool = well_formed(call.tool)
        # On our own spans it stays a call, because replay changes it as one.
        if call.tool in _ANSWER_TOOLS and span.origin.scope != SCOPE:
            step.kind, step.content = StepKind.MESSAGE, clean(_answer_in(arguments))
            self.lineage.note_text(step)
        else:
            step.kind, step.content = StepKind.TOOL_CALL, clean(write_call(step.tool, arguments))
        if call.id:
            step.call_id, self._calls[call.id] = well_formed(call.id), step
            self._own_calls[step.agent, call.id] = step
            self.lineage.note_call(call.id, step)
        self._unclaimed[step.tool][step.index] = step
        if recipient := self._transfer_target(call):
            self.hand_off(step, recipient)
        return step

    def hand_off(self, call: Step, recipient: str | None) -> None:
        """A hand-off by a tool call is one step: the call. What the tool replies is a formality."""
        call.kind, call.recipient = StepKind.HANDOFF, well_formed(recipient) if recipient else call.recipient

    def claim(self, tool: str, call_id: str | None, arguments: Any) -> Step | None:
        """The call that a tool span carries out. After a pause, a second span may claim the same one."""
        waiting = self._unclaimed.get(tool, {})
        step = self._calls.get(call_id) if call_id else None
        # Ids are not always unique, and a tool that another tool calls may inherit its id.
        if step is None or step.tool != tool or (step.index not in waiting and waiting):
            step = _best_match(waiting, arguments) if waiting else None
        elif step.index in self._results:
            return None
        if step is not None:
            waiting.pop(step.index, None)
        return step

    def release(self, call: Step) -> None:
        """Let another span claim the call, because the one that had it was paused."""
        self._unclaimed[call.tool or ""][call.index] = call

    def is_waiting(self, call: Step) -> bool:
        return call.index in self._unclaimed.get(call.tool or "", ())

    def add_result(self, call: Step, text: str, span: Span, sources: Sources) -> Step:
        self._unclaimed[call.tool or ""].pop(call.index, None)
        step = self._results[call.index] = self.add(call.agent, StepKind.TOOL_RESULT, text, span, sources)
        step.tool, step.call_id = call.tool, call.call_id
        if call.call_id:
            self.lineage.note_call(call.call_id, step)
        return step

    def add_result_from_input(
        self, agent: str, result: Result, span: Span, call: Step | None = None
    ) -> Step | None:
        """A result in a model's input may be its only record. Returns the step if it is new."""
        call_id = result.call_id or ""
        call = call or self._own_calls.get((agent, call_id)) or self._calls.get(call_id)
        if call is None or call.kind is StepKind.HANDOFF:
            return None
        known = self._results.get(call.index)
        failed = result.failed or (known is None and not call.error and bool(_REFUSAL.match(result.text)))
        if call.kind is StepKind.MESSAGE and not failed:
            return None
        step = known or self.add_result(call, result.text, span, (call.index,))
        if known is None:
            step.span_id, step.time_ns, step.end_ns = call.span_id, call.end_ns, span.start_ns
        elif result.text and step.content in ("", step.error):
            step.content = clean(result.text)
            self.lineage.note_text(step)
        if failed and not step.error:
            step.error = step.content or "error"
        return None if known else step

    def _transfer_target(self, call: Call) -> str | None:
        """`transfer_to_savings` is a hand-off only in a run that has an agent of that name."""
        match = _TRANSFER.fullmatch(call.tool)
        if not match:
            return None
        named = name_of(mapping(call.arguments).get("agent_name"))
        # Classic AutoGen numbers its transfer tools.
        slugs = {_slug(named or match[1]), _slug(match[1].rstrip("0123456789"))}
        return max((agent for agent in self.agents if _slug(agent) in slugs), default=None)


def _answer_in(arguments: Any) -> str:
    answer = parsed(arguments)
    if isinstance(answer, list) and len(answer) == 1:
        answer = answer[0]
    elif isinstance(answer, dict) and answer.keys() <= {"answer", "response"} and len(answer) == 1:
        (answer,) = answer.values()
    return text_of(answer).strip()


def _best_match(waiting: dict[int, Step], arguments: Any) -> Step:
    """The newest model call's first request with these arguments, or else its first."""
    recent = list(islice(reversed(waiting.values()), _OPEN_CALLS_SEARCHED))
    if len(recent) > 1 and (given := mapping(arguments)):
        recent = [step for step in recent if read_arguments(step.content) == given] or recent
    return [step for step in recent if step.span_id == recent[0].span_id][-1]


def _slug(name: str) -> str:
    return _NOT_A_WORD.sub("", name).lower()
