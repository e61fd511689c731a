"""The stored run that is replayed: its recording, how to change its steps, and what counts as a success."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from failtrace.core.attributes import PROCESS
from failtrace.core.errors import BadInput, NotFound
from failtrace.core.replay import Action, CallKind, Change, Part, RecordedCall, recording
from failtrace.core.run import Mark, Outcome, Run, Step, StepKind, SymptomKind
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery, Store
from failtrace.core.tool_calls import read_arguments
from failtrace.core.values import numbers
from failtrace_collector.assembly import assemble

_NEIGHBOURS = 500
_STRANGERS_IN_A_ROW = 20
"""Processes that ran at the same time have their runs stored among each other's."""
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


class Original:
    def __init__(self, store: Store, reference: str) -> None:
        self.run = store.run(store.resolve(reference))
        self._batch = store.batch(self.run.trace_id)
        self.calls = {call.span_id: call for call in recording(self._batch)}
        self.other_calls: list[RecordedCall] = []
        """Of the other runs that the same process made, which it will make again."""
        self.earlier_twins = 0
        """How many of those came first with the same name and task."""
        recorded = _first_recorded(store, self.run)
        for other, batch in _same_process(store, recorded):
            try:
                self.other_calls += (replace(call, other_run=True) for call in recording(batch))
            except BadInput:
                continue
            is_twin = (other.name, other.task) == (recorded.name, recorded.task)
            self.earlier_twins += is_twin and (other.start_ns or 0) < (recorded.start_ns or 0)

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

    @cached_property
    def by_rules(self) -> Run:
        """The run without a person's or a judge's word on it, which no replay will have."""
        runs = assemble(self._batch, Mark(Outcome.UNKNOWN, self.run.expected))
        return next((run for run in runs if run.trace_id == self.run.trace_id), self.run)

    def is_healed(self, replay: Run) -> bool:
        """An answer that dodges the question also ends cleanly, so it must match wherever it can."""
        if replay.outcome is not Outcome.UNKNOWN:
            return replay.outcome is Outcome.PASSED
        symptom = self.by_rules.symptom
        if symptom is None or symptom.kind is SymptomKind.WRONG_ANSWER:
            return False
        return not numbers(self.run.expected or "")


def _first_recorded(store: Store, run: Run) -> Run:
    """Of a replay's process only one run is kept, so the others are found beside the run that it replays."""
    seen = set()
    while run.replay_of and run.trace_id not in seen:
        seen.add(run.trace_id)
        try:
            run = store.run(run.replay_of)
        except NotFound:
            break
    return run


def _same_process(store: Store, run: Run) -> Iterator[tuple[Run, Batch]]:
    process = _process_of(store.batch(run.trace_id))
    if process is None:
        return
    query = RunQuery(service=run.service, replays=False)
    earlier = store.summaries(replace(query, until_ns=run.start_ns, limit=_NEIGHBOURS))
    later = store.summaries(replace(query, since_ns=run.start_ns))[::-1][:_NEIGHBOURS]
    for neighbours in (earlier, later):
        strangers = 0
        for summary in neighbours:
            if strangers == _STRANGERS_IN_A_ROW:
                break
            if summary.trace_id != run.trace_id:
                batch = store.batch(summary.trace_id)
                strangers = 0 if _process_of(batch) == process else strangers + 1
                if not strangers:
                    yield store.run(summary.trace_id), batch


def _process_of(batch: Batch) -> object:
    return next(filter(None, (span.origin.resource.get(PROCESS) for span in batch.spans)), None)
