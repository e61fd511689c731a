"""Replays one stored run, with or without a change, and decides how each replay came out."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from failtrace.app.replay.process import Ending, execute
from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.replay import CallKind, Change, Plan, Result
from failtrace.core.run import Mark, Outcome, Run, Step
from failtrace.core.span import STATUS_ERROR, Batch
from failtrace.core.store import Store
from failtrace.core.text import one_line
from failtrace_attributor.replay.original import Original, places
from failtrace_collector.assembly import assemble
from failtrace_instrumentation.matching import stable_text


@dataclass(frozen=True)
class Program:
    """Only ever made from the user's command line: never from a trace, the database or the API."""

    command: Sequence[str]
    live_tools: tuple[str, ...]
    seconds: float
    max_model_calls: int

    def may_run(self, tool: str) -> bool:
        return Plan("", (), live_tools=self.live_tools).runs_live(tool)


@dataclass(frozen=True)
class Replay:
    result: Result
    run: Run | None = None
    """None if it did not come to an end; `problem` then says why."""
    batch: Batch = field(default_factory=Batch)
    problem: str | None = None
    """With a run: a live model call broke down, so its outcome says nothing about the change."""
    overran: bool = False
    """It came to the change, and then ran into a limit: as a run that loops does."""

    @property
    def counts(self) -> bool:
        """Whether it shows what the change leads to."""
        return self.problem is None or self.overran


class Replayer:
    def __init__(self, original: Original, program: Program, *, quiet: bool = True) -> None:
        self.original, self.program, self._quiet = original, program, quiet
        self.expected = original.run.expected
        self.starts = 0
        self._reproduces = False

    def replay(self, change: Change | None) -> Replay:
        original, program = self.original, self.program
        calls = sorted([*original.calls.values(), *original.other_calls], key=lambda call: call.start_ns)
        try:
            plan = Plan(
                original.run.trace_id, tuple(calls), change, program.live_tools, program.max_model_calls
            )
        except BadInput as error:
            return Replay(Result(), problem=str(error))
        self.starts += 1
        with tempfile.TemporaryDirectory(prefix="failtrace-replay-") as folder:
            path = Path(folder, "plan.json")
            plan.write(path)
            ending = execute(program.command, path, program.seconds, quiet=self._quiet)
            return self._concluded(Result.read(path), ending)

    def experiment(self, change: Change) -> Replay:
        """One replay of many. Raises if the program cannot even repeat the recording: none would work."""
        starts = self.starts
        replay = self.replay(change)
        in_doubt = self.starts > starts and not (replay.result.changed or self._reproduces)
        if in_doubt and (pure := self.replay(None)).run is None:
            raise FailtraceError(str(pure.problem))
        self._reproduces |= self.starts > starts
        return replay

    def keep(self, store: Store, replays: Iterable[Replay]) -> None:
        kept = [(replay.run, replay.batch) for replay in replays if replay.run]
        if not kept:
            return
        spans = [span for _, batch in kept for span in batch.spans]
        store.add(Batch(spans, [record for _, batch in kept for record in batch.logs]))
        store.assemble(tuple(trace_id for run, _ in kept for trace_id in run.trace_ids))
        for run, _ in kept:
            if store.run(run.trace_id).expected != self.expected:
                store.mark(run.trace_id, Mark(Outcome.UNKNOWN, self.expected))

    def _concluded(self, result: Result, ending: Ending) -> Replay:
        problem = result.problem
        if ending.exit_code is None and not (result.stopped and result.trace_ids):
            problem = f"the replay reached its limit of {self.program.seconds:g} s; raise it with --timeout"
            return Replay(result, problem=problem, overran=result.changed)
        if problem:
            if overran := problem.startswith("the replay reached its limit"):
                problem += "; raise it with --max-model-calls"
            elif ending.exit_code and ending.last_line and not (result.stopped and result.trace_ids):
                problem += f" (it exited with {ending.exit_code}: {ending.last_line})"
            return Replay(result, problem=problem, overran=overran)
        run = self._counterpart(assemble(ending.batch, Mark(Outcome.UNKNOWN, self.expected)))
        if run is None:
            return Replay(result, problem="the replay left no run; see: failtrace doctor")
        spans = [span for span in ending.batch.spans if span.trace_id in run.trace_ids]
        batch = Batch(spans, [record for record in ending.batch.logs if record.trace_id in run.trace_ids])
        return Replay(result, run, batch, self._breakdown(run, batch))

    def _counterpart(self, runs: list[Run]) -> Run | None:
        wanted = self.original.run
        twins = [
            run
            for run in runs
            if (run.name, stable_text(run.task)) == (wanted.name, stable_text(wanted.task))
        ]
        if not twins:
            return runs[0] if len(runs) == 1 else None
        return twins[min(self.original.earlier_twins, len(twins) - 1)]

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


def first_difference(original: Run, replay: Run) -> tuple[Step | None, Step | None] | None:
    """The first step that only one of them has, or that reads otherwise in the replay."""
    before, after = places(original), places(replay)
    for place, step in before.items():
        other = after.pop(place, None)
        if other is None or stable_text(other.content) != stable_text(step.content):
            return step, other
    return (None, next(iter(after.values()))) if after else None
