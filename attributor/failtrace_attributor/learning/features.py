"""What a learner sees of each step.

Only what was said and by whom: no time, span id or link to a replay, any of which could give away where a
fault was injected. A feature is named `family:detail`, and one that is absent is 0.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from sys import intern

from failtrace.core.values import Key
from failtrace_attributor.evidence import Analysis
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.graph import Node
from failtrace_attributor.evidence.wording import share, words
from failtrace_attributor.learning.norms import Norms, move, move_at
from failtrace_attributor.learning.ranker import Features

_HEAD = 600
_ENDING = 300
_SUPPOSES = re.compile(
    r"\b(?:assum\w+|simulat\w+|hypothetic\w+|suppos\w+|placeholder|for example|example data|sample data"
    r"|mock|let's say|approximat\w+|estimat\w+|likely|probably|guess\w*)\b",
    re.I,
)
_SETBACK = re.compile(
    r"\b(?:apolog\w+|sorry|mistake|incorrect|unfortunately|it seems|it appears|unable|cannot|could not"
    r"|did not|failed|instead|different approach|try again|issue|error)\b",
    re.I,
)
_CONCLUDES = re.compile(r"\b(?:therefore|thus|hence|in conclusion|final answer|the answer is|total)\b", re.I)
_APPROVES = re.compile(r"\b(?:verified|confirmed|is correct|are correct|successfully|completed)\b", re.I)


def step_features(analysis: Analysis, norms: Norms) -> list[Features]:
    """One row for each step of the run."""
    case = analysis.case
    signs = _with_firsts(_signs(case, norms))
    general = []
    for node, marks in zip(case.nodes, signs, strict=True):
        row = {
            f"evidence:{name}": value for name, value in analysis.features.get(node.step.index, {}).items()
        }
        general.append({name: value for name, value in (row | marks | _amounts(case, node)).items() if value})
    rows = []
    for node, own, place in zip(case.nodes, general, _places(case), strict=True):
        row = own | {name: value for name, value in place.items() if value}
        # What a feature means may depend on the agent and on the steps around, though less than on itself.
        row |= _scaled(f"in {move(node.step)}", row)
        for family, position in (("previous", node.position - 1), ("next", node.position + 1)):
            row |= _scaled(family, general[position] if 0 <= position < len(general) else {})
        rows.append(row | _identity(case, node) | _wording(node))
    return rows


def _marks(node: Node) -> set[Key]:
    """The keys of its figures and names."""
    return node.figures | {value.key for value in node.values}


def _scaled(family: str, row: Features) -> Features:
    return {intern(f"{family}:{name}"): value / 2 for name, value in row.items()}


def _places(case: Case) -> Iterator[Features]:
    count = len(case.nodes)
    totals = Counter(node.step.agent for node in case.nodes)
    turns: Counter[str] = Counter()
    moves: Counter[str] = Counter()
    for node in case.nodes:
        agent = node.step.agent
        turns[agent] += 1
        moves[move(node.step)] += 1
        yield {
            "place:share": node.position / count,
            "place:log": math.log1p(node.position) / 2,
            f"place:{min(node.position, 10)} from the start": 1.0,
            f"place:{min(count - 1 - node.position, 4)} from the end": 1.0,
            f"place:turn {min(turns[agent], 5)} of its agent": 1.0,
            "place:log of such steps so far": math.log(moves[move(node.step)]),
            "place:last turn of its agent": float(turns[agent] == totals[agent]),
            "place:agent's share of turns": totals[agent] / count,
        }


def _signs(case: Case, norms: Norms) -> Iterator[set[str]]:
    """What is simply true or false of each step."""
    answer = _marks(case.answer) - case.task.keys
    wrong = answer - case.expected.keys
    right = _marks(case.expected) - case.task.keys
    latest: dict[str, Node] = {}
    for node, departures in zip(case.nodes, norms.departures(case), strict=True):
        text, earlier = node.text[:4000], latest.get(move(node.step))
        following = case.after(node, 1)
        new = node.fresh & _marks(node)
        signs = {
            "holds code": "```" in text,
            "asks a question": "?" in text[-200:],
            "supposes something": _SUPPOSES.search(text),
            "meets a setback": _SETBACK.search(text[:_HEAD]),
            "precedes a setback": following and _SETBACK.search(following[0].text[:_HEAD]),
            "draws a conclusion": _CONCLUDES.search(text),
            "gives approval": _APPROVES.search(text),
            "repeats itself": earlier
            and min(share(node.keys, earlier.keys), share(earlier.keys, node.keys)) > 0.8,
            "states the answer": wrong and share(wrong, node.keys) > 0.6,
            "brings in part of the answer": wrong & new,
            "gets a result that brings in part of the answer": node.result and wrong & node.result.fresh,
            "states the expected answer": right and share(right, node.keys) > 0.6,
            "brings in numbers": float in map(type, new),
            "brings in numbers that are used": any(
                isinstance(key, float) and case.used_after(key, node) for key in new
            ),
            "makes a call that fails": case.failure_of(node),
            "makes a call that works": node.result and not case.failure_of(node),
            "follows a failure": any(result.position in case.failures for result in node.heard),
            "changes the world": node.is_lasting,
        }
        latest[move(node.step)] = node
        own = {f"sign:{name}" for name, holds in signs.items() if holds and node.authored}
        if departures:
            departures.add("departs from the passing runs")
        yield own | {f"norm:{name}" for name in departures}


def _with_firsts(signs: Iterator[set[str]]) -> Iterator[Features]:
    """The decisive step is the earliest that went wrong, so being the first with a sign is a sign too."""
    seen: set[str] = set()
    for held in signs:
        yield dict.fromkeys(sorted([*held, *(f"{name}, first" for name in held - seen)]), 1.0)
        seen |= held


def _amounts(case: Case, node: Node) -> Features:
    new = node.fresh & _marks(node)
    following = case.after(node, 1)
    return {
        "amount:length": math.log1p(len(node.text)) / 4,
        "amount:new values": math.log1p(len(new)) / 3,
        "amount:new values used later": math.log1p(sum(case.used_after(key, node) for key in new)) / 3,
        "amount:share of the answer": share(_marks(case.answer), node.keys),
        "amount:share of the answer brought in": share(_marks(case.answer), node.fresh),
        "amount:new in the next step": share(following[0].keys, following[0].fresh) if following else 0.0,
    }


def _identity(case: Case, node: Node) -> Features:
    names = [
        f"agent {node.step.agent[:80]}",
        move(node.step),
        f"after {move_at(case, node.position - 1)}",
        f"before {move_at(case, node.position + 1)}",
        *(f"named {word}" for word in words(node.step.agent[:80])),
    ]
    return {f"who:{name}": 1.0 for name in names}


def _wording(node: Node) -> Features:
    row = {f"opening:{' '.join(words(node.text[:60])[:2])}": 1.0}
    ending = set(words(node.text[-_ENDING:]))
    for family, held, length in (("word", node.stems, 3.0), ("ending", ending, 2.0)):
        # A longer vector is penalised less, and so is learnt sooner.
        row |= {intern(f"{family}:{word}"): length / len(held) ** 0.5 for word in sorted(held)}
    return row
