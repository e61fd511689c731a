"""Replays one recorded run, with or without a change, and decides how each replay came out."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.replay import CallKind, Change, Plan, Result, Stop
from failtrace.core.replay_limits import MAX_MODEL_CALLS
from failtrace.core.run import Mark, Outcome, Run, Step
from failtrace.core.span import STATUS_ERROR, Batch
from failtrace.core.store import Store
from failtrace.core.text import one_line
from failtrace.core.volatile import Volatile
from failtrace_attributor.replay.original import Original, places

_RETRIES = 2
"""Of a replay whose model was down, or that ended without a run."""


@dataclass(frozen=True)
class Execution:
    """One start of the program."""

    result: Result
    batch: Batch
    runs: Sequence[Run]
    exit_code: int | None
    """None if the time ran out."""
    last_line: str = ""
    """Of the program's output, where a crash leaves its reason."""


class Program(Protocol):
    """The user's command. It never comes from a trace, the database or the API."""

    @property
    def seconds(self) -> float:
        """The time limit of one start."""

    @property
    def jobs(self) -> int:
        """How many starts run side by side."""

    def execute(self, plans: Sequence[Plan], expected: str | None) -> list[Execution]:
        """One start for each plan. The runs' outcomes are decided with `expected`."""


@dataclass(frozen=True)
class Rules:
    """What replays may do. Most fields are those of `Plan`."""

    live_tools: tuple[str, ...] = ()
    stub_tools: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    max_model_calls: int = MAX_MODEL_CALLS
    max_replays: int = 150
    """For the searches: bisection and verification."""


@dataclass(frozen=True)
class Replay:
    result: Result
    run: Run | None = None
    """None if it did not come to an end; `problem` then says why."""
    batch: Batch = field(default_factory=Batch)
    """Of `run` and `earlier_turns`."""
    problem: str | None = None
    """With a run: a live model call broke down, so its outcome says nothing about the change."""
    overran: bool = False
    """It came to the change, and then ran into a limit: as a run that loops does."""
    earlier_turns: Sequence[Run] = ()

    @property
    def counts(self) -> bool:
        """Whether it shows what the change leads to."""
        return self.problem is None or self.overran


class Replayer:
    def __init__(self, original: Original, program: Program, rules: Rules) -> None:
        self.original, self.program, self.rules = original, program, rules
        self.expected = original.run.expected
        self.stable_text = Volatile(rules.ignore).removed_from
        self.replays = self.model_calls = 0
        self.stubbed: set[str] = set()
        self.undecided: list[Run] = []
        """Replays that count as failures only because nothing shows that they passed."""
        self.on_progress: Callable[[], None] = lambda: None
        self._reproduces = False
        own_tasks = {call.task for turn in original.turns for call in turn.calls}
        later_tasks = {call.task for turn in original.later_turns for call in turn.calls} - own_tasks - {""}
        self._plan = Plan(
            original.run.trace_id,
            (),
            live_tools=rules.live_tools,
            max_model_calls=rules.max_model_calls,
            stub_tools=rules.stub_tools,
            ignore=rules.ignore,
            later_tasks=tuple(later_tasks),
        )

    def may_run(self, tool: str) -> bool:
        return self._plan.runs_live(tool)

    def succeeded(self, replay: Replay) -> bool:
        return replay.run is not None and self.original.is_success(replay.run)

    def replay(self, change: Change | None) -> Replay:
        return self.replay_all([change])[0]

    def replay_all(self, changes: Sequence[Change | None], *, allows_edits: bool = False) -> list[Replay]:
        try:
            plans = [self._plan_for(change, allows_edits) for change in changes]
        except BadInput as error:
            return [Replay(Result(), problem=str(error))] * len(changes)
        executions = self.program.execute(plans, self.expected)
        self.replays += len(executions)
        self.model_calls += sum(each.result.live_model_calls for each in executions)
        self.stubbed.update(tool for each in executions for tool in each.result.stubbed)
        self.on_progress()
        replays = [self._concluded(each, allows_edits) for each in executions]
        unknown = (each.run for each in replays if each.run and each.run.outcome is Outcome.UNKNOWN)
        self.undecided += [run for run in unknown if not self.original.is_success(run)]
        return replays

    def experiments(self, changes: Sequence[Change]) -> list[Replay]:
        """Raises if the program cannot even repeat the recording, for then no change would work."""
        before = self.replays
        replays = self.replay_all(changes)
        if self.replays > before and not self._reproduces:
            if not any(replay.result.changed for replay in replays):
                self.reproduce()
            self._reproduces = True
        return replays

    def reproduce(self) -> Replay:
        """A replay that makes no call. Raises unless it comes to an end."""
        replay = self.replay(None)
        if replay.run is None:
            raise FailtraceError(str(replay.problem))
        return replay

    def trials(self, changes: Sequence[Change | None], *, allows_edits: bool = False) -> list[Replay]:
        """Replays that all count. Leaving out those that stop would bias a rate, so that raises."""
        replays = self.replay_all(changes, allows_edits=allows_edits)
        for number, change in enumerate(changes):
            for _ in range(_RETRIES):
                if not (replays[number].counts or replays[number].result.stopped):
                    replays[number] = self.replay_all([change], allows_edits=allows_edits)[0]
            if not replays[number].counts:
                raise FailtraceError(str(replays[number].problem))
        return replays

    def keep(self, store: Store, replay: Replay) -> None:
        """Store a replay as a run of its own."""
        if replay.run is None:
            return
        store.add(replay.batch)
        store.assemble(tuple(replay.batch.trace_ids))
        if store.run(replay.run.trace_id).expected != self.expected:
            store.mark(replay.run.trace_id, Mark(Outcome.UNKNOWN, self.expected))

    def first_difference(self, replay: Run) -> tuple[Step | None, Step | None] | None:
        """The first step that only one of the two runs has, and the step in its place in the other."""

        def key(step: Step) -> tuple[str, str]:
            return step.agent, self.stable_text(step.content)

        before, after = places(self.original.run), places(replay)
        # Compared as sets, because parallel calls end in any order.
        old, new = Counter(map(key, before.values())), Counter(map(key, after.values()))
        lost, added = old - new, new - old
        for place, step in before.items():
            if key(step) in lost:
                return step, after.get(place)
        return next(((None, step) for step in after.values() if key(step) in added), None)

    def _plan_for(self, change: Change | None, allows_edits: bool) -> Plan:
        calls = sorted(self.original.all_calls(change), key=lambda call: call.start_ns)
        return replace(self._plan, calls=tuple(calls), change=change, allows_edits=allows_edits)

    def _concluded(self, execution: Execution, allows_edits: bool) -> Replay:
        result = execution.result
        is_live = result.changed or (allows_edits and bool(result.edits))
        has_stopped = bool(result.stopped and result.trace_ids)
        if execution.exit_code is None and not has_stopped:
            problem = f"the replay reached its limit of {self.program.seconds:g} s; raise it with --timeout"
            return Replay(result, problem=problem, overran=is_live)
        found = self._counterpart(execution)
        earlier, run = (found[:-1], found[-1]) if found else ([], None)
        if run and _stopped_after(run, execution):
            result = replace(result, stopped=None, stop=None)
        if allows_edits and run and not execution.exit_code:
            result = replace(result, missed=None)  # The edit may be that a call is no longer made.
        if result.problem:
            return Replay(
                result, problem=_explained(result, execution), overran=result.stop is Stop.CALL_LIMIT
            )
        if run is None:
            crash = _crash(execution) or "; is this the command that made the trace?"
            return Replay(result, problem=f"the program did not make this run again{crash}")
        turns = [turn for turn in earlier if turn]
        traces = {trace_id for turn in (*turns, run) for trace_id in turn.trace_ids}
        spans = [span for span in execution.batch.spans if span.trace_id in traces]
        batch = Batch(spans, [record for record in execution.batch.logs if record.trace_id in traces])
        return Replay(result, run, batch, self._breakdown(run, batch), earlier_turns=turns)

    def _counterpart(self, execution: Execution) -> list[Run]:
        """The replay's run that stands for the original, after the earlier turns of its conversation."""
        run = self._by_calls(execution, self.original.calls) or self._by_task(execution)
        if run is None:
            return []
        turns = [
            each for each in execution.runs if run.conversation and each.conversation == run.conversation
        ]
        return [*(turn for turn in turns if (turn.start_ns or 0) < (run.start_ns or 0)), run]

    def _by_calls(self, execution: Execution, span_ids: Collection[str]) -> Run | None:
        traces = [trace for span, trace in execution.result.matched.items() if span in span_ids][-1:]
        return next((run for run in execution.runs if set(traces) & set(run.trace_ids)), None)

    def _by_task(self, execution: Execution) -> Run | None:
        """For a run that was live from its first call, as it is after a change in an earlier turn."""
        runs, earlier = execution.runs, self.original.earlier_turns
        turn = self._by_calls(execution, {call.span_id for each in earlier for call in each.calls})
        if turn and turn.conversation:
            runs = [run for run in runs if run.conversation == turn.conversation]
        task = self.stable_text(self.original.run.task)
        alike = [run for run in runs if self.stable_text(run.task) == task]
        alike = [run for run in alike if run.name == self.original.run.name] or alike
        if not alike:
            return runs[0] if len(runs) == 1 and not turn else None
        repeats = sum(self.stable_text(each.run.task) == task for each in earlier)
        return alike[min(repeats, len(alike) - 1)]

    def _breakdown(self, run: Run, batch: Batch) -> str | None:
        """A missing key or a server that is down must not pass for the effect of a change."""
        recorded = {call.error for call in self.original.calls.values() if call.error_type}
        asked = [
            span for span in batch.spans if span.attributes.get("gen_ai.operation.name") == CallKind.MODEL
        ]
        last = max(asked, key=lambda span: span.start_ns, default=None)
        if run.outcome is Outcome.PASSED or last is None or last.status != STATUS_ERROR:
            return None
        if last.status_message in recorded:
            return None
        return f"a live model call failed: {one_line(last.status_message)}"


def _stopped_after(run: Run, execution: Execution) -> bool:
    """Whether the program was stopped in other work, which began once this run had ended."""
    starts = [span.start_ns for span in execution.batch.spans if span.trace_id == execution.result.stopped_in]
    return bool(starts) and min(starts) >= (run.end_ns or 0)


def _explained(result: Result, execution: Execution) -> str:
    if result.stop is Stop.DRIFT:
        return (
            f"{result.problem}. To try an edited program, use --check; to overlook such text, --ignore REGEX"
        )
    return f"{result.problem}{'' if result.stop else _crash(execution)}"


def _crash(execution: Execution) -> str:
    has_crashed = execution.exit_code and execution.last_line
    return f" (it exited with {execution.exit_code}: {execution.last_line})" if has_crashed else ""
