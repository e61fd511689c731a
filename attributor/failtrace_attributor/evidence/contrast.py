"""Spectrum-based fault localisation: what this run does that passing runs of the same program never do."""

import json
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from failtrace.core.run import Outcome, Run
from failtrace.core.values import Key, Kind, keys_in, written
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.detectors import detect
from failtrace_attributor.evidence.finding import Finding, Rule, quoted, short
from failtrace_attributor.evidence.graph import READ_LIMIT, Node, Role
from failtrace_attributor.evidence.traits import (
    ARGUMENT,
    CHANGED_RESULT,
    MOVE,
    OUTPUT,
    SOURCE,
    TURN,
    Slot,
    Trait,
    traits_of,
    value_from,
)
from failtrace_attributor.evidence.wording import STOP_WORDS

ACTION = Rule("unusual_action", Category.WRONG_TOOL)
CONTRAST_RULES = frozenset(rule.name for rule in (ACTION, MOVE, ARGUMENT, SOURCE, CHANGED_RESULT, OUTPUT))

_MOST_RUNS = 60
_FEWEST_RUNS = 4
_MOST_CHARACTERS = 450_000
"""Bounds the time spent on other runs. A step costs as much as `_STEP_COST` characters."""
_STEP_COST = 150
_MOST_CACHED = 400
_RARE = 0.25
"""A difference counts if a passing run would have one with a smaller chance than this."""
_OWN_ROUTES = 0.2
"""In a regular program, at most this share of passing runs take a route that no other takes."""

_Habit = tuple[str, str, str | None]
"""A rule, and the agent and tool that it fires on."""


@dataclass(frozen=True, slots=True, eq=False)
class _Profile:
    """All that is needed of a run that did not fail."""

    answers: set[tuple[Slot, str]]
    route: frozenset[tuple[Slot, str]]
    habits: set[_Habit]
    subject: set[Key]
    actions: set[str]


_profiles: dict[int, _Profile] = {}
"""Many failures are compared with the same few runs, so each is read once, by one thread."""
_profiles_lock = threading.Lock()


def contrasted(case: Case, findings: Iterable[Finding], similar: Sequence[Run]) -> list[Finding]:
    """The findings, less those that most passing runs share, and with this run's differences from them."""
    with _profiles_lock:
        profiles = tuple(map(_profile, _usable(case, similar)))
    habits = Counter(habit for profile in profiles for habit in profile.habits)
    kept = [found for found in findings if 2 * habits[_habit(case, found)] <= len(profiles) + 1]
    if not case.failed:
        return kept  # Being different is no sign of having failed.
    traits = _unusual_traits(case, _spectrum(profiles)) if _is_regular(profiles) else ()
    return [*kept, *_unusual_actions(case, profiles), *traits]


def _usable(case: Case, similar: Sequence[Run]) -> Iterator[Run]:
    budget, agents, taken = _MOST_CHARACTERS, set(case.run.agents), 0
    for run in similar[:_MOST_RUNS]:
        if run.outcome is Outcome.FAILED or run is case.run or agents.isdisjoint(run.agents):
            continue
        size = sum(min(len(step.content), READ_LIMIT) + _STEP_COST for step in run.steps)
        if size <= budget or (taken < _FEWEST_RUNS and size <= 3 * _MOST_CHARACTERS):
            budget, taken = budget - size, taken + 1
            yield run


def _profile(run: Run) -> _Profile:
    said = ((step.agent, step.kind, step.content, step.error) for step in run.steps)
    key = hash((run.trace_id, run.outcome, run.task, *said))
    if key not in _profiles:
        case = Case(replace(run, expected=None))
        traits = list(traits_of(case))
        # A run that merely ended cleanly may hold the same fault, so it excuses only hints.
        excused = (found for found in detect(case) if run.outcome is Outcome.PASSED or not found.is_fault)
        if len(_profiles) >= _MOST_CACHED:
            _profiles.clear()
        _profiles[key] = _Profile(
            {(trait.slot, trait.value) for trait in traits},
            frozenset((trait.slot, trait.value) for trait in traits if trait.rule is MOVE),
            {_habit(case, found) for found in excused},
            _subject(case),
            {action for _, action in _actions(case)},
        )
    return _profiles[key]


def _habit(case: Case, finding: Finding) -> _Habit:
    step = case.run.step(finding.when)
    return finding.rule, step.agent, step.tool


def _subject(case: Case) -> set[Key]:
    """What the run is about: the identifiers that people gave, or else the task word for word."""
    given = (value for node in (case.task, *case.nodes) if node.role is Role.GIVEN for value in node.values)
    return {v.key for v in given if v.kind is Kind.IDENTIFIER and case.is_given(v.key)} or {case.task.text}


def _actions(case: Case) -> Iterator[tuple[Node, str]]:
    for call in case.authored:
        if call.is_lasting and not case.failure_of(call):
            # Free text differs from run to run.
            exact = {
                name: item
                for name, item in call.arguments.items()
                if not isinstance(item, str) or len(item) < 40
            }
            yield call, f"{call.tool} {json.dumps(exact, sort_keys=True)}"


def _unusual_actions(case: Case, profiles: Sequence[_Profile]) -> Iterator[Finding]:
    """Lasting calls that no passing run of the same task made."""
    subject = _subject(case)
    same = [one for one in profiles if 2 * len(subject & one.subject) > len(subject | one.subject)]
    for call, action in _actions(case) if same else ():
        if all(action not in profile.actions for profile in same):
            made = f"a call of {short(call.tool)} that is not in {_runs(len(same))} on the same task."
            usual = keys_in(" ".join(other for profile in same for other in profile.actions))
            odd = sorted(keys_in(action) - usual - STOP_WORDS, key=str)
            sources = (source for source in map(case.origin, odd) if source and source.authored)
            # The caller is not at fault if another agent told it what to pass.
            if told := next((one for one in sources if one.step.agent != call.step.agent), None):
                quote = next(
                    key if isinstance(key, str) else written(key) for key in odd if key in told.fresh
                )
                why = f"was the first to say {quoted(quote)}, which led to {made}"
                yield ACTION.at(told, why, quote=quote, beside=[(call, quote)], category=Category.OTHER)
            else:
                yield ACTION.at(call, f"made {made}", quote=call.tool)


@lru_cache(maxsize=16)
def _spectrum(profiles: tuple[_Profile, ...]) -> dict[Slot, Counter[str]]:
    """How many passing runs gave each answer to each question."""
    spectrum: dict[Slot, Counter[str]] = defaultdict(Counter)
    for profile in profiles:
        for slot, value in profile.answers:
            spectrum[slot][value] += 1
    return spectrum


def _is_regular(profiles: Sequence[_Profile]) -> bool:
    """Whether passing runs keep to a few routes. An agent that talks freely differs in every run."""
    alone = sum(count == 1 for count in Counter(profile.route for profile in profiles).values())
    return alone - 1 <= _OWN_ROUTES * len(profiles)


def _chance_of_new_answer(seen: Counter[str]) -> float:
    """The Good-Turing estimate, smoothed. It is high for a question that each run answers differently."""
    return (sum(count == 1 for count in seen.values()) + len(seen) / 2) / seen.total()


def _unusual_traits(case: Case, spectrum: dict[Slot, Counter[str]]) -> Iterator[Finding]:
    """For each step, the trait in which passing runs agree most, if it is one that none of them has."""
    rarest: dict[int, tuple[float, Trait]] = {}
    for trait in traits_of(case):
        if (seen := spectrum.get(trait.slot)) and trait.value not in seen:
            # One run with the very same input is enough.
            same_input = len(seen) == 1 and len(trait.slot) > 1 and trait.rule in (CHANGED_RESULT, OUTPUT)
            chance = 0.0 if same_input else _chance_of_new_answer(seen)
            if chance < rarest.get(trait.node.position, (_RARE,))[0]:
                rarest[trait.node.position] = chance, trait
    return (_finding(case, trait, spectrum[trait.slot]) for _, trait in rarest.values())


def _finding(case: Case, trait: Trait, seen: Counter[str]) -> Finding:
    node, category = trait.node, None
    usual, count = min(seen.items(), key=lambda item: (-item[1], item[0]))
    difference = f"{short(trait.slot[0], 120)} {short(trait.value, 90)}, not {short(usual, 90)}"
    why = f"differs from {_runs(count)}: {difference}."
    if trait.rule is MOVE and (node.step.recipient or trait.value.startswith(TURN)):
        category = Category.WRONG_HANDOFF
    elif trait.rule is MOVE and not node.step.tool:
        category = Category.PREMATURE_STOP if node is case.nodes[-1] else Category.BAD_PLAN
    is_fixed = len(seen) == 1 and trait.rule is ARGUMENT and trait.slot[0].endswith(" is")
    right = usual.strip('"') if is_fixed else value_from(case, node, usual)
    changes = {trait.quote: right} if right and trait.quote else None
    found = trait.rule.at(node, why, quote=trait.quote, changes=changes, category=category)
    return replace(found, correction=usual) if trait.rule is CHANGED_RESULT else found


def _runs(count: int) -> str:
    return f"{count} run{'s' * (count != 1)} that did not fail"
