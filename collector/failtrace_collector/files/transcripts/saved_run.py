"""Builds a run from messages. Each thought, text, call and result is a step, numbered from 0."""

from collections import Counter
from dataclasses import dataclass, field

from failtrace.core.run import Outcome, Run, Step, StepKind, Symptom, SymptomKind
from failtrace.core.text import one_line, well_formed
from failtrace.core.tool_calls import read_arguments, write_call
from failtrace_collector.dialects.messages import ASSISTANT, SYSTEM, USER, Call, Message, Result
from failtrace_collector.dialects.values import agent_name, name_of, text_of, without_media
from failtrace_collector.files import dates
from failtrace_collector.files.left_out import as_gaps
from failtrace_collector.files.plain.steps import reported_error

_ANSWER_TOOLS = ("finish", "submit", "final_answer")
_ANSWER_ARGUMENTS = ("answer", "message", "final_thought")


@dataclass
class SavedRun:
    """A format's reader adds the messages in order, and sets what else its file says."""

    agent: str = ASSISTANT
    """Who speaks where a message names nobody."""
    task: str = ""
    answer: str | None = None
    expected: str | None = None
    outcome: Outcome = Outcome.UNKNOWN
    symptom: Symptom | None = None
    metadata: dict[str, object] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    steps: list[Step] = field(default_factory=list)
    _prompts: list[str] = field(default_factory=list)
    _open_calls: list[Step] = field(default_factory=list)
    _thought: Step | None = None
    _time_ns: int | None = None

    def add(self, message: Message, agent: str | None = None, time: object = None) -> None:
        self._time_ns = dates.nanoseconds(time)
        speaker = agent or (message.name if message.role == ASSISTANT else None) or self.agent
        is_request = message.role in (USER, SYSTEM) and not agent
        # A result that comes with a call belongs to it; any other came before the words beside it.
        for result in () if message.calls else message.results:
            self._add_result(result, speaker)
        if message.reasoning.strip():
            self._thought = self._add(speaker, StepKind.MESSAGE, message.reasoning)
        own_results = message.results if message.calls else ()
        if own_results:
            self._add_calls(message, speaker)
            for result in own_results:
                self._add_result(result, speaker)
        if message.role == SYSTEM and not self.has_work:
            self._prompts.append(message.text)
        elif message.text.strip():
            who, kind = (message.role, StepKind.TASK) if is_request else (speaker, StepKind.MESSAGE)
            self._add(who, kind, message.text)
        if not own_results:
            self._add_calls(message, USER if is_request else speaker)

    def add_error(self, text: str, agent: str | None = None, time: object = None) -> None:
        self._time_ns = dates.nanoseconds(time)
        step = self._add(agent or self.agent, StepKind.MESSAGE, text)
        step.error = one_line(step.content, 300) or "error"

    def hand_off(self, recipient: str) -> None:
        """The last step was a hand-off."""
        if self.steps:
            self.steps[-1].kind, self.steps[-1].recipient = StepKind.HANDOFF, well_formed(recipient)

    def fail(self, reason: str, kind: SymptomKind = SymptomKind.REPORTED) -> None:
        when = self.steps[-1].index if self.steps else None
        self.outcome, self.symptom = Outcome.FAILED, Symptom(kind, well_formed(one_line(reason, 300)), when)

    @property
    def has_work(self) -> bool:
        return any(step.kind is not StepKind.TASK for step in self.steps)

    @property
    def awaits_result(self) -> bool:
        return bool(self._open_calls) and self._open_calls[-1] is self.steps[-1]

    def build(self) -> Run:
        prompt = _clean("\n\n".join(filter(None, self._prompts)))
        times = [step.time_ns for step in self.steps if step.time_ns]
        answer = self.answer or self._last_words()
        return Run(
            "",
            tuple(self.steps),
            task=_clean(self.task) or self._first_request(),
            instructions=dict.fromkeys(Run("", tuple(self.steps)).agents[:1], prompt) if prompt else {},
            answer=answer and _clean(answer),
            expected=self.expected and _clean(self.expected),
            outcome=self.outcome,
            symptom=self.symptom,
            gaps=as_gaps(self.left_out),
            start_ns=min(times, default=None),
            end_ns=max(times, default=None),
            metadata={
                _clean(key): _clean(text_of(value))
                for key, value in self.metadata.items()
                if value is not None
            },
        )

    def _add(self, agent: str, kind: StepKind, content: str) -> Step:
        step = Step(
            len(self.steps),
            agent_name(well_formed(one_line(agent))),
            kind,
            _clean(content),
            time_ns=self._time_ns,
        )
        step.depends_on = self._inputs(step)
        self.steps.append(step)
        return step

    def _inputs(self, step: Step) -> tuple[int, ...]:
        """The step before, or all the results before. Calls that are made together share their inputs."""
        if not self.steps:
            return ()
        last = self.steps[-1]
        if step.kind is last.kind is StepKind.TOOL_CALL and step.agent == last.agent:
            return last.depends_on
        first = last.index
        while first and self.steps[first].kind is self.steps[first - 1].kind is StepKind.TOOL_RESULT:
            first -= 1
        return tuple(range(first, step.index))

    def _add_calls(self, message: Message, agent: str) -> None:
        for call in message.calls:
            step = self._add(agent, StepKind.TOOL_CALL, write_call(call.tool, call.arguments))
            step.tool, step.call_id = well_formed(call.tool), call.id and well_formed(call.id)
            self._open_calls.append(step)

    def _add_result(self, result: Result, agent: str) -> None:
        call, before = self._take_call(result), self.steps[-1:]
        step = self._add(call.agent if call else agent, StepKind.TOOL_RESULT, result.text)
        step.error = reported_error(step.content, is_output=True)
        if result.failed:
            step.error = step.error or one_line(step.content, 300) or "error"
        step.tool = result.tool and well_formed(result.tool)
        if call:
            # If another agent spoke since the call, the tool was that agent.
            delegated = [other.index for other in before if other.agent != call.agent]
            step.tool, step.call_id, step.depends_on = call.tool, call.call_id, (call.index, *delegated)

    def _take_call(self, result: Result) -> Step | None:
        """By id; without one, the first call of the latest batch that is still unanswered."""
        found = [call for call in self._open_calls if result.call_id and call.call_id == result.call_id][-1:]
        if not found:
            fitting = [call for call in self._open_calls if result.tool in (None, call.tool)]
            fitting = [call for call in fitting if not (result.call_id and call.call_id)]
            found = [call for call in fitting if call.depends_on == fitting[-1].depends_on][:1]
        if found:
            self._open_calls.remove(found[0])
        return found[0] if found else None

    def _first_request(self) -> str:
        requests: list[str] = []
        for step in self.steps:
            if step.kind is StepKind.TASK and step.agent == USER:
                requests.append(step.content)
            elif requests:
                break
        return "\n\n".join(requests)

    def _last_words(self) -> str | None:
        """The last thing that an agent said, unless the run went on working after it."""
        for step in reversed(self.steps):
            text = step.content.strip().removesuffix("TERMINATE").strip()
            if step.tool in _ANSWER_TOOLS and not step.error:
                given = (read_arguments(step.content) or {}) if step.kind is StepKind.TOOL_CALL else {}
                if answer := next(filter(None, (name_of(given.get(key)) for key in _ANSWER_ARGUMENTS)), None):
                    # OpenHands shows the person both what comes with `finish` and what is in it.
                    before = self.steps[step.index - 1]
                    is_shown = (
                        step.tool == "finish"
                        and before.kind is StepKind.MESSAGE
                        and before is not self._thought
                    )
                    return f"{before.content}\n{answer}" if is_shown else answer
            elif step.kind is not StepKind.TASK and (text or step.kind is not StepKind.MESSAGE):
                is_answer = step.kind is StepKind.MESSAGE and not step.error and step is not self._thought
                return text if is_answer else None
        return None


def calling(call: Call, text: str = "", reasoning: str = "") -> Message:
    return Message(ASSISTANT, text, (call,), reasoning=reasoning)


def returning(result: Result) -> Message:
    return Message(ASSISTANT, results=(result,))


def _clean(text: str) -> str:
    return well_formed(without_media(text))
