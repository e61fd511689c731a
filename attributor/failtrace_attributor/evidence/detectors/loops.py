"""Repetition without progress."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.failures import FailureKind
from failtrace_attributor.evidence.finding import Finding, Rule, place, short
from failtrace_attributor.evidence.graph import Node, Role

LOOP_START = Rule("loop_start", Category.LOOP, is_fault=True)
REPEATED_CALL = Rule("repeated_call", Category.LOOP)

_SENDS_BACK = re.compile(
    r"\b(?:again|revise|redo|rewrite|reject\w*|not (?:good|yet|approved)|needs? (?:more|work|revision)"
    r"|rework|request(?:ing)? changes|changes requested|insufficient|improve|one more|not enough)\b",
    re.I,
)
_REPEATS = 3
_LAST_STEPS = 100


def check(case: Case) -> Iterator[Finding]:
    yield from _endless(case) if case.hit_limit else _repeated_calls(case)


def _endless(case: Case) -> Iterator[Finding]:
    """The run was cut off while the same agents took the same kinds of turn."""
    turns: dict[tuple[str, str | None], list[Node]] = defaultdict(list)
    for node in case.authored[-_LAST_STEPS:]:
        turns[node.step.agent, node.step.tool or node.step.recipient].append(node)
    loops = [nodes for nodes in turns.values() if len(nodes) >= _REPEATS and not _is_down(case, nodes[0])]
    if loops:
        # Of two agents that go round together, the one that sends the work back keeps the loop going.
        nodes = max(
            loops, key=lambda n: (_sends_back(case, n[0]), -len({x.text for x in n}) / len(n), len(n))
        )
        texts = Counter(node.text for node in nodes)
        first = next((node for node in nodes if texts[node.text] > 1), nodes[0])
        why = f"took the first of {len(nodes)} such turns, and the run was still looping when it was cut off."
        yield LOOP_START.at(first, why, beside=[(nodes[-1], "")])


def _is_down(case: Case, call: Node) -> bool:
    """Retrying a tool that is down is no fault of the caller."""
    failure = case.failure_of(call)
    return failure is not None and failure.kind is FailureKind.OUTAGE


def _sends_back(case: Case, node: Node) -> bool:
    """By its words, or by a hand-off to the agent that opened the run."""
    if node.step.recipient:
        return node.step.recipient == case.run.agents[0]
    return node.role is Role.CLAIM and bool(_SENDS_BACK.search(node.text[:400]))


def _repeated_calls(case: Case) -> Iterator[Finding]:
    """The same call with the same result three times, or a lasting call that worked made twice."""
    calls: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in case.authored:
        if node.arguments and node.result and not _is_down(case, node):
            calls[f"{node.tool} {node.arguments}", "" if node.is_lasting else node.result.text].append(node)
    for first, *again in calls.values():
        if again and first.is_lasting and not case.failure_of(first):
            why = f"called {short(first.tool)} again, though the same call had worked at {place(first)}."
            yield REPEATED_CALL.at(again[0], why, beside=[(first, "")])
        elif len(again) >= _REPEATS - 1:
            why = f"called {short(first.tool)} here and {len(again)} more times, with the same result."
            yield REPEATED_CALL.at(first, why, beside=[(again[-1], "")])
