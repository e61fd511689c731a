"""Going round in circles. The step to blame is the first of the repeats."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.failures import Trouble
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted, short
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.wording import share

LOOP_START = Rule("loop_start", Category.LOOP)
REPEATED_ACTION = Rule("repeated_action", Category.LOOP)
UNMET_REQUEST = Rule("unmet_request", Category.OTHER)

_SENDS_BACK = re.compile(
    r"\b(?:again|revise|redo|rewrite|reject\w*|not (?:good|yet|approved)|needs? (?:more|work|revision)"
    r"|rework|request(?:ing)? changes|changes requested|insufficient|improve|one more|not enough)\b",
    re.I,
)
_COMPLAINT = re.compile(
    r"\b(?:(?:that|this|it)(?:'s| is| was) (?:not (?:right|correct|what)|wrong|incorrect)"
    r"|I (?:didn't|did not) ask|(?:doesn't|does not|didn't|did not) work"
    r"|nothing happen|invalid \w+|error:|traceback)",
    re.I,
)
_LAST_STEPS = 100
_SAME_REQUEST = 0.4
_DIGITS = re.compile(r"\d+")


def check(case: Case) -> Iterator[Finding]:
    yield from _repeats(case)
    yield from _asked_again(case)
    yield from _done_twice(case)
    yield from _disputed(case)


def _disputed(case: Case) -> Iterator[Finding]:
    """The first step that a person or an environment answers with a complaint."""
    for step, reply in pairwise(case.nodes if case.failed else ()):
        if (
            step.authored
            and reply.role is Role.GIVEN
            and (complaint := _COMPLAINT.search(reply.text, 0, 200))
        ):
            why = f"got the reply {quoted(reply.text)} at step {reply.step.index}."
            yield UNMET_REQUEST.at(step, 0.25, why, beside=[(reply, complaint[0])])
            return


def _done_twice(case: Case) -> Iterator[Finding]:
    """A payment or a mail that went through, and was made again."""
    last: Node | None = None
    for call in case.authored():
        if call.changes_the_world and call.arguments and call.result and not case.failure_of(call):
            if last and last.text == call.text and not case.broke_off and last.step.agent == call.step.agent:
                why = f"called {short(call.tool)} again, though the same call had worked at {place(last)}."
                yield REPEATED_ACTION.at(call, 0.6, why, beside=[(last, "")])
                return
            last = call


def _repeats(case: Case) -> Iterator[Finding]:
    stuck = case.went_round
    groups: dict[tuple[str, str | None, str], list[Node]] = defaultdict(list)
    for node in case.authored():
        text = " ".join(node.text[:2000].lower().split())
        if stuck:  # A counter in the text does not make a round different.
            text = _DIGITS.sub("0", text)
        if text or node.step.tool or stuck:
            groups[node.step.agent, node.step.tool or node.step.recipient, text].append(node)
    loops = [nodes for nodes in groups.values() if len(nodes) >= 3 and _got_nowhere(case, nodes, stuck)]
    # Of two agents that go round together, the one that sends the work back keeps the loop going.
    # Failing that, it is the one that answers a first draft.
    opening = next((node for node in case.nodes[:2] if node.role is Role.CLAIM), None)
    loops.sort(key=lambda nodes: (not _sends_back(case, nodes[0]), nodes[0] is opening))
    if stuck and not loops:
        yield from _rounds(case)
    for rank, nodes in enumerate(loops):
        first = nodes[0]
        failure = case.failure_of(first)
        if failure and failure.trouble is Trouble.OUTAGE:
            continue  # Retrying a tool that is down is no fault of the caller.
        acts = bool(first.step.tool and first.arguments)
        to_the_end = len(case.nodes) - nodes[-1].position <= 2 * (nodes[1].position - first.position) + 2
        if not acts and not stuck and len(first.text) < 40:
            continue  # A stock phrase.
        # Word for word the same reply, with the same answer each time, is an action in all but form.
        rebuffed = len({reply.text for node in nodes[:3] for reply in case.after(node, 1)}) == 1
        weight = 0.65 if acts else 0.25 if rebuffed else 0.1
        if stuck and (to_the_end or acts):
            weight = 0.3 if rank else 0.85
        did = f"called {short(first.tool)}" if first.step.tool else "said this"
        if first.step.recipient:
            did = f"handed the work to {short(first.step.recipient)}"
        why = f"{did} here and {len(nodes) - 1} more times in the same way, and the run got no further."
        yield LOOP_START.at(first, weight, why, beside=[(nodes[1], ""), (nodes[-1], "")])


def _sends_back(case: Case, node: Node) -> bool:
    """By its words, or by a hand-off to the agent that opened the run."""
    if node.step.recipient:
        return node.step.recipient == case.run.agents[0]
    return node.role is Role.CLAIM and bool(_SENDS_BACK.search(node.text[:400]))


def _rounds(case: Case) -> Iterator[Finding]:
    """The run was cut off while it went round, though in other words each time."""
    turns: dict[tuple[str, str | None], list[Node]] = defaultdict(list)
    for node in case.nodes[-_LAST_STEPS:]:
        if node.authored:
            turns[node.step.agent, node.step.tool or node.step.recipient].append(node)
    repeated = [nodes for nodes in turns.values() if len(nodes) >= 3]
    if not repeated:
        return
    nodes = max(repeated, key=lambda nodes: (sum(_sends_back(case, node) for node in nodes), len(nodes)))
    first, weight = nodes[0], 0.35
    why = f"took the first of {len(nodes)} such turns, and the run was still going round when it was cut off."
    if _sends_back(case, first):
        why, weight = "sent the work back here, and went on doing so until the run was cut off.", 0.7
    elif first.result and nodes[1].result and first.result.text == nodes[1].result.text:
        first, weight = nodes[1], 0.6
        why = f"called {short(first.tool)} again for a result that it had, until the run was cut off."
    yield LOOP_START.at(first, weight, why, beside=[(nodes[-1], "")])


def _got_nowhere(case: Case, nodes: list[Node], stuck: bool) -> bool:
    """Polling or retrying that ends in a new result is no loop."""
    first, last = nodes[0].result, nodes[-1].result
    if case.is_recovered(nodes[0]):
        return False
    return stuck or not first or not last or first.text == last.text


def _asked_again(case: Case) -> Iterator[Finding]:
    """A request that has to be made again was not met by the reply to it."""
    stalls: list[list[Node]] = []
    latest: dict[tuple[str, str | None], list[Node]] = {}
    for node in case.nodes:
        if node.role is Role.HANDOFF and len(node.stems) >= 4:
            pair = (node.step.agent, node.step.recipient or node.step.tool)
            if pair not in latest or share(node.stems, latest[pair][-1].stems) < _SAME_REQUEST:
                latest[pair] = []
                stalls.append(latest[pair])
            latest[pair].append(node)
    for request, *again in stalls:
        replies = (other for other in case.after(request) if other.step.agent != request.step.agent)
        if again and (reply := next(replies, None)) and reply.position < again[0].position:
            times = "again" if len(again) == 1 else f"{len(again)} more times"
            why = f"did not deliver what {place(request)} asked for: the same was asked {times}."
            weight = min(0.16 + 0.04 * len(again), 0.3)
            yield UNMET_REQUEST.at(reply.author, weight, why, beside=[(request, ""), (again[0], "")])
