"""The recorded run that is replayed: its calls, how to change its steps, and what counts as a success."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from failtrace.core.errors import BadInput
from failtrace.core.replay import Action, CallKind, Change, Part, RecordedCall
from failtrace.core.run import Outcome, Run, Step, StepKind, SymptomKind
from failtrace.core.tool_calls import read_arguments
from failtrace.core.values import numbers

_CALL = re.compile(r"\s*[\w.-]+\(.*\)\s*", re.DOTALL)

Place = tuple[str, int]
"""An agent, and how many steps it had made before. Unlike a step's number, parallel work cannot shift it."""


def places(run: Run) -> dict[Place, Step]:
    made: Counter[str] = Counter()
    found = {}
    for step in run.steps:
        found[step.agent, made[step.agent]] = step
        made[step.agent] += 1
    return found


def place_of(run: Run, step: Step) -> Place:
    return step.agent, sum(other.agent == step.agent for other in run.steps[: run.positions[step.index]])


def is_call(text: str) -> bool:
    return bool(_CALL.fullmatch(text)) and read_arguments(text) is not None


@dataclass(frozen=True)
class RecordedRun:
    run: Run
    calls: Sequence[RecordedCall]

    def steps_of(self, call: RecordedCall) -> list[Step]:
        """For a call that is no step itself, such as a choice of speaker: the step that followed it."""
        steps = [step for step in self.run.steps if step.kind is not StepKind.TASK]
        later = [step for step in steps if (step.time_ns or 0) >= call.start_ns]
        return [step for step in steps if step.span_id == call.span_id] or later[:1] or steps[-1:]


@dataclass(frozen=True)
class Original:
    recorded: RecordedRun
    by_rules: Run
    """The run without a person's or a judge's word on it, which no replay will have."""
    earlier_turns: Sequence[RecordedRun] = ()
    """Of its conversation, oldest first."""
    later_turns: Sequence[RecordedRun] = ()
    other_runs: Sequence[RecordedRun] = ()
    """The rest of what the same process made, which the command may make again."""

    @property
    def run(self) -> Run:
        return self.recorded.run

    @property
    def turns(self) -> list[RecordedRun]:
        return [*self.earlier_turns, self.recorded]

    @cached_property
    def calls(self) -> dict[str, RecordedCall]:
        return {call.span_id: call for call in self.recorded.calls}

    def turn_of(self, span_id: str) -> RecordedRun | None:
        return next(
            (turn for turn in self.turns if any(call.span_id == span_id for call in turn.calls)), None
        )

    def all_calls(self, change: Change | None) -> Iterator[RecordedCall]:
        """The turns from the changed one on belong to the replay. Any other run need not come."""
        first = (change and self.turn_of(change.span_id)) or self.recorded
        own = self.turns[[turn is first for turn in self.turns].index(True) :]
        for each in (*self.turns, *self.later_turns, *self.other_runs):
            is_other = not any(each is turn for turn in own)
            yield from (replace(call, other_run=True) if is_other else call for call in each.calls)

    def step(self, number: int) -> Step:
        if number not in self.run.positions:
            short_id = self.run.trace_id[:12]
            raise BadInput(f"run {short_id} has no step {number}; see its steps: failtrace show {short_id}")
        return self.run.step(number)

    def can_change(self, step: Step) -> bool:
        call = self.calls.get(step.span_id or "")
        if call is None or step.kind is StepKind.TASK:
            return False
        return call.kind is CallKind.TOOL or step.kind is not StepKind.TOOL_RESULT

    def change(self, step: Step, action: Action, text: str = "") -> Change:
        if step.kind is StepKind.TASK:
            raise BadInput(f"step {step.index} is what the program was asked, which replay cannot change")
        if not self.can_change(step):
            raise BadInput(f"step {step.index} is no recorded model call, tool call or output of an agent")
        call = self.calls[step.span_id or ""]
        if call.kind is CallKind.TOOL:
            part = Part.TOOL_RESULT if step.kind is StepKind.TOOL_RESULT else Part.TOOL_CALL
            return Change(call.span_id, part, action, text)
        if call.kind is CallKind.MODEL and (step.tool or is_call(text)):
            requests = [
                other.index
                for other in self.run.steps
                if other.span_id == step.span_id and other.tool and other.kind is not StepKind.TOOL_RESULT
            ]
            position = requests.index(step.index) if step.tool else len(requests)
            return Change(call.span_id, Part.TOOL_CALL, action, text, position)
        return Change(call.span_id, Part.TEXT, action, text)

    def is_success(self, replay: Run) -> bool:
        """An answer that dodges the question also ends cleanly, so it must match wherever it can."""
        if replay.outcome is not Outcome.UNKNOWN:
            return replay.outcome is Outcome.PASSED
        symptom = self.by_rules.symptom
        if symptom is None or symptom.kind is SymptomKind.WRONG_ANSWER:
            return False
        return not numbers(self.run.expected or "")

    def require_outcome_check(self) -> None:
        if self.by_rules.outcome is Outcome.UNKNOWN and not self.run.expected:
            short_id = self.run.trace_id[:12]
            raise BadInput(
                f"nothing in run {short_id} would tell a successful replay from a failed one; give the right"
                f" answer with --expected TEXT, here or to: failtrace mark {short_id} --failed"
            )

    def require_failure(self) -> None:
        if self.run.outcome is Outcome.PASSED:
            raise BadInput(f"run {self.run.trace_id[:12]} passed, so there is no blame to prove")
        self.require_outcome_check()


def cut_at(call: RecordedCall) -> Change:
    return Change(call.span_id, Part.TOOL_RESULT if call.kind is CallKind.TOOL else Part.TEXT, Action.CUT)
