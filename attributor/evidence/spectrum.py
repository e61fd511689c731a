"""Spectrum-based fault localisation: what this run does that passing runs of the same program never do."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from failtrace.attributor.evidence.case import Case
from failtrace.attributor.evidence.finding import Finding, Rule, replaced, short
from failtrace.attributor.evidence.rules import findings_in
from failtrace.attributor.evidence.traits import (
    ARGUMENT,
    CHANGED_RESULT,
    MOVE,
    OUTPUT,
    Slot,
    Trait,
    traits_of,
    value_from,
)
from failtrace.attributor.evidence.wording import share
from failtrace.core.run import Outcome, Run
from failtrace.core.verdict import Category

_MOST_RUNS = 60
_MOST_STEPS = 6000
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


def contrasted(case: Case, findings: Iterable[Finding], similar: Sequence[Run]) -> list[Finding]:
    """The findings, less what passing runs show to be harmless, and with what they show to be unusual."""
    peers = _peers(case, similar)
    answers = [{(trait.slot, trait.value) for trait in traits_of(peer)} for peer in peers]
    likeness = [
        share(case.task.stems, peer.task.stems) + share(peer.task.stems, case.task.stems) for peer in peers
    ]
    closest = sorted(likeness, reverse=True)[:4]
    alike = [answered for answered, like in zip(answers, likeness, strict=True) if like >= closest[-1]]
    return [*_excused(case, findings, peers), *_differences(case, Spectrum(answers), Spectrum(alike))]


def _peers(case: Case, similar: Sequence[Run]) -> list[Case]:
    peers, budget = [], _MOST_STEPS
    agents = set(case.run.agents)
    for run in similar[:_MOST_RUNS]:
        usable = (
            run.outcome is not Outcome.FAILED and run is not case.run and not agents.isdisjoint(run.agents)
        )
        if usable and len(run.steps) <= budget:
            budget -= len(run.steps)
            peers.append(Case(replace(run, expected=None)))
    return peers


def _habit(case: Case, finding: Finding) -> tuple[str, str, str | None]:
    step = case.run.step(finding.when)
    return finding.rule, step.agent, step.tool


def _excused(case: Case, findings: Iterable[Finding], peers: list[Case]) -> Iterator[Finding]:
    """What a rule also finds in most passing runs is how the program works."""
    habits: Counter[tuple[str, str, str | None]] = Counter()
    for peer in peers:
        # A run that merely ended cleanly may hold the same fault, so it excuses no firm finding.
        passed = peer.run.outcome is Outcome.PASSED
        habits.update({_habit(peer, found) for found in findings_in(peer) if passed or found.weight < _FIRM})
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
            if surprise > strongest.get(trait.node.position, (0.2,))[0]:
                strongest[trait.node.position] = surprise, trait, spectrum
    weight = _STRONGEST if case.failed else 0.6 * _STRONGEST
    for _, (surprise, trait, spectrum) in sorted(strongest.items()):
        yield _finding(case, trait, spectrum.answers[trait.slot], weight * surprise, spectrum is alike)
        weight *= 1 - 0.6 * surprise  # Once a run has left the beaten path, all that follows is new.


def _finding(case: Case, trait: Trait, seen: Counter[str], weight: float, like_tasks: bool) -> Finding:
    node = trait.node
    usual, count = min(seen.items(), key=lambda item: (-item[1], item[0]))
    runs = f"{count} passing run{'s' * (count != 1)}" + " with a like task" * like_tasks
    here = f"{short(trait.slot[0], 120)} {short(trait.value)}"
    why = f"departs from the passing runs: here {here}, but {short(usual)} in {runs}."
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
    if trait.aspect is MOVE and (node.step.recipient or trait.value.startswith("a turn of")):
        category = Category.WRONG_HANDOFF
    elif trait.aspect is MOVE and not node.step.tool:
        category = Category.PREMATURE_STOP if node is case.nodes[-1] else Category.BAD_PLAN
    return Rule(trait.aspect.rule, category).at(node, weight, why, quote=trait.quote, correction=correction)
