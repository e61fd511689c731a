"""Going round in circles. The step to blame is the first of the repeats."""

import re
from collections import defaultdict
from collections.abc import Iterator

from failtrace.attributor.evidence.case import Case
from failtrace.attributor.evidence.failures import Trouble
from failtrace.attributor.evidence.finding import Finding, Rule, place, short
from failtrace.attributor.evidence.graph import Node, Role
from failtrace.attributor.evidence.wording import share
from failtrace.core.run import SymptomKind
from failtrace.core.verdict import Category

LOOP_START = Rule("loop_start", Category.LOOP)
UNMET_REQUEST = Rule("unmet_request", Category.OTHER)

_DIGITS = re.compile(r"\d+")


def check(case: Case) -> Iterator[Finding]:
    yield from _repeats(case)
    yield from _asked_again(case)


def _repeats(case: Case) -> Iterator[Finding]:
    stuck = case.shows(SymptomKind.LOOP, SymptomKind.LIMIT)
    groups: dict[tuple[str, str | None, str], list[Node]] = defaultdict(list)
    for node in case.authored():
        text = " ".join(node.text[:2000].lower().split())
        if stuck:  # A counter in the text does not make a round different.
            text = _DIGITS.sub("0", text)
        if text or node.step.tool or stuck:
            groups[node.step.agent, node.step.tool or node.step.recipient, text].append(node)
    loops = [nodes for nodes in groups.values() if len(nodes) >= 3 and _got_nowhere(case, nodes, stuck)]
    for rank, nodes in enumerate(loops):
        first = nodes[0]
        failure = case.failure_of(first)
        if failure and failure.trouble is Trouble.OUTAGE:
            continue  # Retrying a tool that is down is no fault of the caller.
        acts = bool(first.step.tool and first.arguments)
        to_the_end = len(case.nodes) - nodes[-1].position <= 2 * (nodes[1].position - first.position) + 2
        if stuck and (to_the_end or acts):
            weight = 0.85 if not rank else 0.3
        else:
            weight = 0.65 if acts else 0.1
        did = f"called {short(first.tool)}" if first.step.tool else "said this"
        why = f"{did} here and {len(nodes) - 1} more times in the same way, and the run got no further."
        yield LOOP_START.at(first, weight, why, beside=[(nodes[1], ""), (nodes[-1], "")])


def _got_nowhere(case: Case, nodes: list[Node], stuck: bool) -> bool:
    """Polling or retrying that ends in a new result is no loop."""
    first, last = nodes[0].result, nodes[-1].result
    if case.is_recovered(nodes[0]):
        return False
    return stuck or not first or not last or first.text == last.text


def _asked_again(case: Case) -> Iterator[Finding]:
    """A request that has to be made again was not met by the reply to it."""
    asked: dict[tuple[str, str | None], tuple[Node, Node]] = {}
    for node in case.nodes:
        if node.role is not Role.HANDOFF or len(node.stems) < 4:
            continue
        pair = (node.step.agent, node.step.recipient or node.step.tool)
        if pair in asked:
            request, reply = asked.pop(pair)
            overlap = share(node.stems, request.stems)
            if overlap >= 0.4:
                why = f"did not deliver what step {request.step.index} asked for: {place(node)} had to ask again."
                yield UNMET_REQUEST.at(reply, 0.2 + 0.2 * overlap, why, beside=[(request, ""), (node, "")])
        replies = (other for other in case.after(node) if other.step.agent != node.step.agent)
        if answer := next(replies, None):
            asked[pair] = (node, answer.author)
