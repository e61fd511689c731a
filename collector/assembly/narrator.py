"""Walks the timeline and decides which spans are steps, so that each thing said or done is told once."""

from collections.abc import Sequence

from failtrace.collector.assembly.lineage import Sources
from failtrace.collector.assembly.naming import name_the_unnamed, span_name
from failtrace.collector.assembly.timeline import Frame, moments
from failtrace.collector.assembly.trace import request_in
from failtrace.collector.assembly.transcript import Transcript, clean
from failtrace.collector.dialects.autogen import Spoken
from failtrace.collector.dialects.messages import ASSISTANT, SYSTEM, USER, Call, Message, Result
from failtrace.collector.dialects.reading import PAUSE, Reading, Role
from failtrace.core.run import Step, StepKind

THE_USER = "user"
_PEOPLE = frozenset({"user", "_User"})
_CALL_KINDS = (StepKind.TOOL_CALL, StepKind.HANDOFF)
_PROMPT_KINDS = (StepKind.TASK, *_CALL_KINDS)


class Narrator:
    def __init__(self, tops: Sequence[Reading]) -> None:
        self.instructions: dict[str, str] = {}
        self.tokens = 0
        self.silent_calls: list[Reading] = []
        """Model calls that ended well, and whose reply the trace does not hold."""
        timeline = moments(tops, Frame(None, None))
        self.unnamed = name_the_unnamed(timeline)
        self.transcript = Transcript({moment.frame.agent for moment in timeline if moment.frame.agent})
        self.steps, self._lineage = self.transcript.steps, self.transcript.lineage
        self._latest: dict[str, Step] = {}
        """Each agent's last reply or call."""
        self._timeline = timeline
        self._has_content: bool | None = None
        for _, _, opens, node, frame in timeline:
            parent = frame.parent
            assert parent is not None
            if opens:
                frame.before = parent.before
                if not node.is_double:
                    self._open(node, frame)
            else:
                if not node.is_double:
                    self._close(node, frame)
                self._report_to(parent, node, frame)

    def _open(self, node: Reading, frame: Frame) -> None:
        role = node.role
        if role is Role.MODEL:
            self._model_call(node, frame)
        elif role is Role.TOOL:
            self._tool_call(node, frame)
        elif role is Role.HANDOFF:
            self._hand_off(node, frame)
        elif role is Role.WORKFLOW or role is Role.TURN:
            self._request(node, frame)
            if role is Role.TURN and node.agent and not frame.in_tool:
                # A managed agent is called like a tool, but with no tool span.
                frame.call = self.transcript.claim(node.agent, None, None)
                if frame.call is not None:
                    frame.before = (frame.call.index,)

    def _close(self, node: Reading, frame: Frame) -> None:
        role = node.role
        if role is Role.TURN:
            self._turn_output(node, frame)
        if node.fault and role in (Role.TURN, Role.PART) and not frame.in_call and not frame.showed_error:
            self._turn_error(node, frame)
        if frame.call is not None:
            self._tool_result(node, frame, frame.call)

    def _report_to(self, parent: Frame, node: Reading, frame: Frame) -> None:
        if frame.last is not None:
            merged = parent.before + frame.before
            parent.before = self._lineage.nearest(merged) if parent.before else frame.before
            if parent.last is None or parent.last.index < frame.last.index:
                parent.last, parent.showed_error = frame.last, frame.showed_error
            elif frame.showed_error:
                parent.showed_error = True
        if frame.has_work or node.role is Role.MODEL or node.role is Role.TOOL:
            parent.has_work = True
        if frame.has_turns or node.role is Role.TURN:
            parent.has_turns = True

    def _told(self, frame: Frame, *steps: Step) -> None:
        frame.last = steps[-1]
        frame.before = tuple(step.index for step in steps) if len(steps) > 1 else (steps[0].index,)
        frame.showed_error = frame.last.error is not None

    def _say(self, node: Reading, frame: Frame, text: str, error: str | None = None) -> None:
        agent = frame.agent or span_name(frame.label)
        kind = StepKind.TASK if agent in _PEOPLE and not error else StepKind.MESSAGE
        step = self.transcript.add(
            THE_USER if kind is StepKind.TASK else agent, kind, text, node.span, frame.before
        )
        step.error = error and clean(error)
        self._told(frame, step)

    def _ask(self, node: Reading, frame: Frame, text: str) -> None:
        step = self.transcript.add(THE_USER, StepKind.TASK, text, node.span, frame.before)
        frame.before = (step.index,)
        outer = frame.parent
        while outer is not None and step.index == 0:
            outer.before, outer = frame.before, outer.parent

    def _request(self, node: Reading, frame: Frame) -> None:
        """What a person asked: the task, a later request, or the answer to a pause."""
        assert frame.parent is not None
        is_outermost = frame.parent.turn is None and not frame.in_tool
        if self.steps and not is_outermost:
            return
        if (answer := node.resumption()) is not None:
            if answer and not (self.steps and self.steps[-1].content == answer):
                self._ask(node, frame, answer)
        elif not self.steps:
            if request := node.task() or request_in(node.inputs()):
                self._ask(node, frame, request)
        elif node.role is Role.WORKFLOW:
            request = node.task() if node.own else request_in(node.inputs())
            if request and self._is_new(request):
                self._ask(node, frame, request)

    def _is_new(self, text: str) -> bool:
        return not self._lineage.is_known(text) and not self._lineage.quoted_in(text)

    def _model_call(self, node: Reading, frame: Frame) -> None:
        agent, twin = frame.agent or "", node.twin
        given = node.inputs() or (twin.inputs() if twin and not node.base() else [])
        if not self.steps and (request := request_in(given) or node.task()):
            self._ask(node, frame, request)
        if given:
            self._listen(node, frame, given)
        sources = frame.before
        if given or node.base():
            sources = self._lineage.of_input(node.span.span_id, node.base(), given, sources)
            if prompted := self._prompts(frame.before, sources):
                sources = self._lineage.nearest((*sources, *prompted))
        self.tokens += node.tokens() or (twin.tokens() if twin else 0)

        told = self._reply(node, agent, self._outputs(node), sources)
        if node.fault:
            if not told:
                told = [self.transcript.add(agent, StepKind.MESSAGE, str(node.fault), node.span, sources)]
            told[-1].error = clean(str(node.fault))
        elif not told and not node.ended_by and not (isinstance(node, Spoken) and node.is_echo):
            self.silent_calls.append(node)
            told = [self.transcript.add(agent, StepKind.MESSAGE, "", node.span, sources)]
        if told:
            self._latest[agent] = told[-1]
            self._told(frame, *told)

    def _prompts(self, before: Sources, known: Sources) -> list[int]:
        """A request, a delegation or a hand-off sets work going even if its words are not passed on."""
        return [index for index in before if index not in known and self.steps[index].kind in _PROMPT_KINDS]

    def _reply(self, node: Reading, agent: str, said: list[Message], sources: Sources) -> list[Step]:
        told = []
        for message in said:
            if text := message.text.strip():
                kind = StepKind.TASK if agent in _PEOPLE else StepKind.MESSAGE
                told.append(self.transcript.add(agent, kind, text, node.span, sources))
                sources = (told[-1].index,)
            for call in message.calls:
                told.append(self.transcript.add_call(agent, call, node.span, sources))
        return told

    def _outputs(self, node: Reading) -> list[Message]:
        said = node.outputs()
        if said and (said[0].text or said[0].calls):
            return said
        if node.twin is not None and (copy := node.twin.outputs()):
            return copy
        if (node.span.dropped_attributes or node.damaged) and node.parent is not None:
            return [message for message in node.parent.outputs() if message.role == ASSISTANT][-1:] or said
        return said

    def _listen(self, node: Reading, frame: Frame, given: list[Message]) -> None:
        """An input may hold what no span does: the instructions, a tool's result, the user's next turn."""
        agent = frame.agent or ""
        if agent not in self.instructions and (prompts := [m.text for m in given if m.role == SYSTEM]):
            self.instructions[clean(agent)] = clean("\n".join(dict.fromkeys(prompts)))
        # Where ids repeat, the last result is the one that belongs to the last call.
        results = {result.call_id: result for message in given for result in message.results}
        latest = self._latest.get(agent)
        for call_id, result in results.items():
            unanswered = latest if not call_id and latest and self.transcript.is_waiting(latest) else None
            if step := self.transcript.hear(result, node.span, unanswered):
                frame.before = self._lineage.nearest((*frame.before, step.index))
                frame.last = step
        is_first_of_turn = frame.turn is None or frame.turn.last is None
        if len(given) > 1 and is_first_of_turn and not frame.in_tool:
            answered, asked = given[-2:]
            if (
                (answered.role, asked.role) == (ASSISTANT, USER)
                and self.steps
                and answered.text.strip() == self.steps[-1].content
                and asked.text
                and self._is_new(asked.text)
            ):
                self._ask(node, frame, asked.text)

    def _tool_call(self, node: Reading, frame: Frame) -> None:
        tool, arguments = clean(node.tool or "tool"), node.arguments()
        call = self.transcript.claim(tool, node.call_id, arguments)
        if call is None:
            if arguments is None and node.twin is not None:
                arguments = node.twin.arguments()
            asker = frame.last or (frame.parent.last if frame.parent else None)
            agent = frame.agent or (asker.agent if asker else span_name(frame.label))
            call = self.transcript.add_call(
                agent, Call(node.call_id, tool, arguments), node.span, frame.before
            )
            self.transcript.claim(tool, node.call_id, arguments)
            frame.last = call
        if node.recipient:
            self.transcript.hand_off(call, node.recipient)
        approvals = [i for i in frame.before if i > call.index and self.steps[i].kind is StepKind.TASK]
        frame.call, frame.before = call, self._lineage.nearest((call.index, *approvals))
        self._latest[call.agent] = call

    def _tool_result(self, node: Reading, frame: Frame, call: Step) -> None:
        if node.ended_by == PAUSE:
            self.transcript.release(call)
        if node.ended_by or (call.kind is StepKind.HANDOFF and not node.fault):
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
        step = self.transcript.add_result(call, result.text or error or "", node.span, frame.before)
        step.error = error and clean(error)
        self._told(frame, step)

    def _hand_off(self, node: Reading, frame: Frame) -> None:
        agent = frame.agent or (self.steps[-1].agent if self.steps else span_name(frame.label))
        latest = self._latest.pop(agent, None)
        if latest is not None and latest.kind in _CALL_KINDS:
            if latest.kind is StepKind.HANDOFF and latest.recipient == node.recipient:
                return
            if self.transcript.is_waiting(latest):
                self.transcript.hand_off(latest, node.recipient)
                return
        text = (
            "".join(message.text for message in node.outputs())
            or f"Hands off to {node.recipient or 'another agent'}."
        )
        recipient = node.recipient and clean(node.recipient)
        self._told(
            frame,
            self.transcript.add(agent, StepKind.HANDOFF, text, node.span, frame.before, recipient=recipient),
        )

    def _turn_output(self, node: Reading, frame: Frame) -> None:
        """What an agent returns is a step only where no call inside it already said so."""
        last = frame.last
        if node.fault or (
            not node.own and (frame.has_turns or frame.has_work) and not self._lacks_reply(frame)
        ):
            return
        said = node.outputs()[-1:]
        text = said[0].text.strip() if said else ""
        if last is not None and self._lacks_reply(frame) and text:
            last.content = clean(text)
            self._lineage.note_text(last)
            self.silent_calls.pop()
        elif said and said[0].calls and last is None:
            self._told(frame, *self._reply(node, frame.agent or span_name(node), said, frame.before))
        elif text:
            if (last is None and (node.own or not self._repeats_another(text, frame))) or (
                last is not None and not self._lineage.is_known(text) and text not in last.content
            ):
                self._say(node, frame, text)
        elif last is None and not (
            frame.has_work or frame.has_turns or node.ended_by or self._holds_content()
        ):
            self._say(node, frame, "")

    def _lacks_reply(self, frame: Frame) -> bool:
        last, silent = frame.last, self.silent_calls
        return bool(last and silent and not last.content and last.span_id == silent[-1].span.span_id)

    def _repeats_another(self, text: str, frame: Frame) -> bool:
        """A node that passes the state on returns the last thing that somebody else said."""
        return any(self.steps[i].content == text and self.steps[i].agent != frame.agent for i in frame.before)

    def _holds_content(self) -> bool:
        if self._has_content is None:
            spoken = (node.outputs() for _, _, opens, node, _ in self._timeline if opens)
            self._has_content = any(message.text or message.calls for said in spoken for message in said)
        return self._has_content

    def _turn_error(self, node: Reading, frame: Frame) -> None:
        """An error that no call inside has shown. After a reply, the reply is what could not be used."""
        last, error = frame.last, str(node.fault)
        if last is not None and last.agent == frame.agent and last.kind is not StepKind.TOOL_RESULT:
            last.error, frame.showed_error = clean(error), True
        elif frame.agent is not None:
            self._say(node, frame, error, error)
