"""Spectrum-based fault localisation: what this run does that passing runs of the same program never do."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from failtrace.core.run import Outcome, Run
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, replaced, short
from failtrace_attributor.evidence.graph import READ_LIMIT
from failtrace_attributor.evidence.rules import findings_in
from failtrace_attributor.evidence.traits import (
    ARGUMENT,
    CHANGED_RESULT,
    MOVE,
    OUTPUT,
    TURN,
    Slot,
    Trait,
    traits_of,
    value_from,
)
from failtrace_attributor.evidence.wording import share

_MOST_RUNS = 60
_FEWEST_RUNS = 4
_MOST_CHARACTERS = 450_000
"""Bounds the time spent on other runs. A step costs as much as `_STEP_COST` characters."""
_STEP_COST = 150
_MOST_KNOWN = 400
_STRONGEST = 0.66
"""Being unusual is less than being wrong, so a difference never outweighs firm evidence."""
_FIRM = 0.8


class Spectrum:
    """How many passing runs gave each answer to each question."""

    def __init__(self, runs: Iterable[set[tuple[Slot, str]]]) -> None:
        self.answers: dict[Slot, Counter[str]] = defaultdict(Counter)
        for answered in runs:
            for slot, value in answered:
                self.answers[slot][value] += 1

    def surprise(self, trait: Trait) -> float:
        """0 for an answer seen before. For a new one, the chance that a sound run gives an old one.

        That chance is the Good-Turing estimate, so a question that gets a new answer in every run, or that
        came up once, tells nothing.
        """
        seen = self.answers.get(trait.slot)
        if not seen or trait.value in seen:
            return 0.0
        lone = sum(count == 1 for count in seen.values())
        if len(seen) == 1 and len(trait.slot) > 1 and trait.aspect in (CHANGED_RESULT, OUTPUT):
            return 0.9 - 0.2 * lone  # One run with the very same input is a witness.
        return max(0.0, 1 - (lone + 0.3 * len(seen)) / seen.total()) ** 2


_Habit = tuple[str, str, str | None]
"""A rule, and the agent and tool that it fires on."""


@dataclass(frozen=True, slots=True, eq=False)
class _Peer:
    """All that is needed of a run that did not fail."""

    answers: set[tuple[Slot, str]]
    habits: set[_Habit]
    task: frozenset[str]


_known_peers: dict[int, _Peer] = {}
"""A storm of failures is set against the same few runs, so each is read once, by one thread."""
_reading_peers = threading.Lock()


def contrasted(case: Case, findings: Iterable[Finding], similar: Sequence[Run]) -> list[Finding]:
    """The findings, less what passing runs show to be harmless, and with what they show to be unusual."""
    with _reading_peers:
        peers = tuple(map(_peer, _usable(case, similar)))
    task = case.task.stems
    likeness = [share(task, peer.task) + share(peer.task, task) for peer in peers]
    closest = sorted(likeness, reverse=True)[:4]
    alike = tuple(peer for peer, like in zip(peers, likeness, strict=True) if like >= closest[-1])
    return [*_excused(case, findings, peers), *_differences(case, _spectrum(peers), _spectrum(alike))]


@lru_cache(maxsize=16)
def _spectrum(peers: tuple[_Peer, ...]) -> Spectrum:
    return Spectrum(peer.answers for peer in peers)


def _usable(case: Case, similar: Sequence[Run]) -> Iterator[Run]:
    budget, agents, taken = _MOST_CHARACTERS, set(case.run.agents), 0
    for run in similar[:_MOST_RUNS]:
        if run.outcome is Outcome.FAILED or run is case.run or agents.isdisjoint(run.agents):
            continue
        size = sum(min(len(step.content), READ_LIMIT) + _STEP_COST for step in run.steps)
        if size <= budget or (taken < _FEWEST_RUNS and size <= 3 * _MOST_CHARACTERS):
            budget, taken = budget - size, taken + 1
            yield run


def _peer(run: Run) -> _Peer:
    said = ((step.agent, step.kind, step.content, step.error) for step in run.steps)
    key = hash((run.trace_id, run.outcome, run.task, *said))
    if (peer := _known_peers.get(key)) is None:
        case = Case(replace(run, expected=None))
        # A run that merely ended cleanly may hold the same fault, so it excuses no firm finding.
        passed = run.outcome is Outcome.PASSED
        habits = {_habit(case, found) for found in findings_in(case) if passed or found.weight < _FIRM}
        peer = _Peer({(trait.slot, trait.value) for trait in traits_of(case)}, habits, case.task.stems)
        if len(_known_peers) >= _MOST_KNOWN:
            _known_peers.clear()
        _known_peers[key] = peer
    return peer


def _habit(case: Case, finding: Finding) -> _Habit:
    step = case.run.step(finding.when)
    return finding.rule, step.agent, step.tool


def _excused(case: Case, findings: Iterable[Finding], peers: Sequence[_Peer]) -> Iterator[Finding]:
    """What a rule also finds in most passing runs is how the program works."""
    habits = Counter(habit for peer in peers for habit in peer.habits)
    for finding in findings:
        rate = habits[_habit(case, finding)] / (len(peers) + 1)
        yield replace(finding, weight=finding.weight * (1 - rate)) if rate > 0.5 else finding


def _differences(case: Case, everyone: Spectrum, alike: Spectrum) -> Iterator[Finding]:
    strongest: dict[int, tuple[float, Trait, Spectrum]] = {}
    for trait in traits_of(case):
        # Which way to go, and with which arguments, depends on the task; so like tasks have their own say.
        by_task = trait.aspect is MOVE or trait.slot[0].startswith("the arguments")
        for spectrum, trust in ((everyone, 1.0), (alike, 0.9 * by_task)):
            surprise = trust * trait.aspect.strength * spectrum.surprise(trait)
            surprise *= 0.3 if trait.copied else 1
            if surprise > strongest.get(trait.node.position, (0.2,))[0]:
                strongest[trait.node.position] = surprise, trait, spectrum
    weight = _STRONGEST if case.failed else 0.6 * _STRONGEST
    for _, (surprise, trait, spectrum) in sorted(strongest.items()):
        yield _finding(case, trait, spectrum.answers[trait.slot], weight * surprise, spectrum is not everyone)
        weight *= 1 - 0.6 * surprise  # Once a run has left the beaten path, all that follows is new.


def _finding(case: Case, trait: Trait, seen: Counter[str], weight: float, like_tasks: bool) -> Finding:
    node = trait.node
    usual, count = min(seen.items(), key=lambda item: (-item[1], item[0]))
    runs = f"{count} passing run{'s' * (count != 1)}" + " with a similar task" * like_tasks
    why = (
        f"differs from {runs}: {short(trait.slot[0], 120)} {short(trait.value, 90)}, not {short(usual, 90)}."
    )
    correction = None
    if trait.aspect is CHANGED_RESULT:
        correction = usual
    elif len(seen) == 1 and trait.aspect is ARGUMENT and trait.slot[0].endswith(" is"):
        correction = replaced(node, {trait.quote: usual.strip('"')})
    elif len(seen) == 1 and trait.slot[0].endswith("brings in") and ", " not in usual + trait.value:
        correction = replaced(node, {trait.value: usual})
    elif right := value_from(case, node, usual):
        correction = replaced(node, {trait.quote: right})
    category = trait.aspect.category
    if trait.aspect is MOVE and (node.step.recipient or trait.value.startswith(TURN)):
        category = Category.WRONG_HANDOFF
    elif trait.aspect is MOVE and not node.step.tool:
        category = Category.PREMATURE_STOP if node is case.nodes[-1] else Category.BAD_PLAN
    return Rule(trait.aspect.rule, category).at(node, weight, why, quote=trait.quote, correction=correction)
