"""Blame across the turns of a conversation.

A method sees the earlier turns and the failed one as a single run. Its verdict is then put back into
the failed turn's own step numbers, with `origin` set if the blamed step lies in an earlier turn.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from failtrace.core.run import Run, Step, StepKind
from failtrace.core.values import find_values, keys_in
from failtrace.core.verdict import BlameOrigin, Suspect, Verdict

MOST_TURNS = 12
_MOST_STEPS = 400
_STEP_NUMBER = re.compile(r"\b([Ss]tep) (\d{1,6})\b")


def earlier_turns(run: Run, candidates: Iterable[Run]) -> list[Run]:
    """The latest turns before this run, oldest first, within the bounds."""
    before = [
        other
        for other in candidates
        if run.conversation
        and (other.service, other.conversation) == (run.service, run.conversation)
        and (other.start_ns or 0) < (run.start_ns or 0)
    ]
    kept: list[Run] = []
    for turn in sorted(before, key=lambda turn: turn.start_ns or 0, reverse=True)[:MOST_TURNS]:
        if kept and sum(len(each.steps) for each in (turn, *kept)) > _MOST_STEPS:
            break
        kept.insert(0, turn)
    return kept


class Conversation:
    def __init__(self, earlier: Sequence[Run], run: Run) -> None:
        self._turns, self._last = [*earlier, run], run
        self._places: list[tuple[Run, Step]] = []
        """For each step of the joined run, its turn and the step as that turn has it."""
        steps: list[Step] = []
        for turn in self._turns:
            steps += _renumbered(turn, len(steps))
            self._places += ((turn, step) for step in turn.steps)
        symptom = run.symptom
        if symptom and symptom.when in run.positions:
            symptom = replace(symptom, when=len(steps) - len(run.steps) + run.positions[symptom.when])
        self.joined = replace(
            run,
            steps=tuple(steps),
            symptom=symptom,
            instructions={agent: text for turn in self._turns for agent, text in turn.instructions.items()},
            inherited=self._turns[0].inherited,
        )

    def localised(self, verdict: Verdict) -> Verdict:
        """A verdict on the joined run, as a verdict on its last turn."""
        suspects: dict[int, Suspect] = {}
        for suspect in map(self._suspect, verdict.suspects):
            suspects.setdefault(suspect.when, suspect)
        verdict = replace(
            verdict,
            suspects=tuple(suspects.values()),
            why=verdict.why and self._reworded(verdict.why),
            advice=verdict.advice and self._reworded(verdict.advice),
            warnings=tuple(map(self._reworded, verdict.warnings)),
        )
        if verdict.when is None:
            return verdict
        (turn, blamed), here = self._places[verdict.when], self._here(verdict.when)
        if turn is not self._last:
            verdict = replace(
                verdict, origin=BlameOrigin(turn.trace_id, blamed.agent, blamed.index, blamed.span_id)
            )
        return replace(verdict, who=here.agent, when=here.index, span_id=here.span_id)

    def _suspect(self, suspect: Suspect) -> Suspect:
        evidence = (
            replace(each, when=self._places[each.when][1].index)
            for each in suspect.evidence
            if self._places[each.when][0] is self._last
        )
        here, why = self._here(suspect.when), suspect.why and self._reworded(suspect.why)
        return Suspect.at(here, suspect.score, cause=suspect.cause, evidence=evidence, why=why)

    def _here(self, number: int) -> Step:
        """That step, or the first of the last turn to use one of its values, or else the first to act."""
        turn, step = self._places[number]
        if turn is self._last:
            return step
        acts = [each for each in self._last.steps if each.kind is not StepKind.TASK] or self._last.steps
        values = {value.key for value in find_values(step.content)} - keys_in(self._last.task)
        return next((each for each in acts if not values.isdisjoint(keys_in(each.content))), acts[0])

    def _reworded(self, text: str) -> str:
        def place(match: re.Match[str]) -> str:
            if int(match[2]) >= len(self._places):
                return match[0]
            turn, step = self._places[int(match[2])]
            return f"{match[1]} {step.index}" + (
                "" if turn is self._last else f" of turn {turn.trace_id[:8]}"
            )

        return _STEP_NUMBER.sub(place, text)


def _renumbered(turn: Run, start: int) -> list[Step]:
    """Steps that had only the turn's request as input also had the end of the turn before."""
    steps = []
    for position, step in enumerate(turn.steps):
        sources = [start + turn.positions[index] for index in step.depends_on if index in turn.positions]
        if start and step.kind is not StepKind.TASK and sources in ([], [start]):
            sources.insert(0, start - 1)
        steps.append(replace(step, index=start + position, depends_on=tuple(sources)))
    return steps
