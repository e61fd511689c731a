"""`--check`: whether an edited program still fails as the recorded one did."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from failtrace.core.errors import FailtraceError
from failtrace.core.replay import Action, CallKind, Change
from failtrace.core.run import Step
from failtrace.core.verdict import Verdict
from failtrace_attributor.replay.original import cut_at
from failtrace_attributor.replay.replayer import Replay, Replayer

TRIALS = 5
_MOST_TRIALS = 30
_LUCK = 0.05
"""There are enough trials that the unchanged program would pass them all less often than this."""


@dataclass(frozen=True)
class Divergence:
    """The first call that is not as it was recorded."""

    trace_id: str | None
    """Of the recorded run, which may be an earlier turn."""
    when: int | None
    who: str | None
    what: str


class FixCheck:
    def __init__(self, replayer: Replayer, verdict: Verdict | None, live_from: Step | None = None) -> None:
        """`verdict` may tell how often the unchanged program passed. `live_from` is live at the latest."""
        replayer.original.require_outcome_check()
        self._replayer, self._verdict, self._live_from = replayer, verdict, live_from
        self.replays: list[Replay] = []

    def run(self, trials: int | None) -> Iterator[Replay]:
        """Yields each replay as it ends. Without `trials`, their number follows from the control."""
        while (left := self._needed(trials) - len(self.replays)) > 0:
            count = min(left, self._replayer.program.jobs) if self.replays else 1
            replays = self._trials(count)
            self.replays += replays
            yield from replays

    @property
    def passed(self) -> int:
        return sum(map(self._replayer.succeeded, self.replays))

    @property
    def is_fixed(self) -> bool:
        return 0 < self.passed == len(self.replays)

    @property
    def is_live(self) -> bool:
        return any(replay.result.live_calls for replay in self.replays)

    @property
    def divergence(self) -> Divergence | None:
        original = self._replayer.original
        edits = next((replay.result.edits for replay in self.replays if replay.result.edits), [])
        for span_id, what in edits:
            if turn := original.turn_of(span_id):
                step = turn.steps_of(next(call for call in turn.calls if call.span_id == span_id))[0]
                return Divergence(turn.run.trace_id, step.index, step.agent, what)
        return next((Divergence(None, None, None, what) for _, what in edits), None)

    @property
    def control(self) -> tuple[int, int]:
        """How many replays of the unchanged program passed, and of how many, by the run's proof.

        An edit at or before the guilty step also samples that step again, which alone may pass.
        """
        proof = self._verdict.verification if self._verdict else None
        if self._verdict is None or proof is None or not self.is_live:
            return 0, 0
        guilty = proof.when if proof.when is not None else math.inf
        if self._is_live_at(self._verdict, guilty):
            counts = [(point.passed, point.trials) for point in proof.curve if point.when <= guilty]
            counts = counts or [
                (each.flipped, each.trials) for each in proof.tried if each.correction is None
            ]
        else:
            counts = [
                (each.control_flipped, each.control_trials) for each in proof.tried if each.when == guilty
            ][-1:]
        return sum(passed for passed, _ in counts), sum(trials for _, trials in counts)

    @property
    def unchecked_tools(self) -> list[str]:
        """Tools with model calls inside, where an edit goes unseen unless the tool runs."""
        calls = self._replayer.original.calls
        inner = (call for call in calls.values() if call.kind is CallKind.MODEL)
        names = {calls[tool].name for call in inner for tool in call.inside}
        return sorted(name for name in names if not self._replayer.may_run(name))

    def _trials(self, count: int) -> list[Replay]:
        try:
            return self._replayer.trials([self._cut()] * count, allows_edits=True)
        except FailtraceError:
            if self.replays or self._live_from or self._replayer.model_calls:
                raise
            # The program may have crashed for lack of a key, which it needs only if something has changed.
            offline = self._replayer.replay(None)
            if offline.run is None or offline.result.edits:
                raise
            return [offline]

    def _is_live_at(self, verdict: Verdict, when: float) -> bool:
        turns = [turn.run.trace_id for turn in self._replayer.original.turns]
        guilty_turn = verdict.origin.trace_id if verdict.origin else turns[-1]
        starts = [(len(turns) - 1, self._live_from.index)] if self._live_from else []
        if (edit := self.divergence) and edit.trace_id and edit.when is not None:
            starts.append((turns.index(edit.trace_id), edit.when))
        return guilty_turn in turns and min(starts, default=(0, 0)) <= (turns.index(guilty_turn), when)

    def _needed(self, trials: int | None) -> int:
        if not (self.replays and self.is_live):
            return 1  # With no live call, every replay would be the same.
        passed, tried = self.control
        if trials or not passed or not self.is_fixed:
            return trials or TRIALS
        enough = math.log(_LUCK) / math.log((passed + 1) / (tried + 2))
        return min(max(TRIALS, math.ceil(enough)), _MOST_TRIALS)

    def _cut(self) -> Change | None:
        if self._live_from is None:
            return None
        original = self._replayer.original
        return cut_at(original.calls[original.change(self._live_from, Action.LIVE).span_id])
