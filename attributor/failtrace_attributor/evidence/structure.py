"""Features of a step that mean the same in any system. None reads an agent's name or a step's number."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.conclusion import is_sign_off
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.wording import share

Features = dict[str, float]
"""A name that is absent means 0."""

PHRASES = {
    "first_lasting": "made the run's first lasting change",
    "is_lasting": "changed something outside the run",
    "holds_code": "wrote code",
    "new_figures": "brought in new figures",
    "new_words": "said much that was new",
}
"""For the reason of a lead. Each goes on from the agent's name."""


def structure(case: Case) -> Iterator[tuple[Node, Features]]:
    """For each step of an agent. Amounts are relative to the largest of their kind in the run."""
    nodes = case.authored
    lasting = [node for node in nodes if node.is_lasting and not case.failure_of(node)]
    sizes = _relative([len(node.terms) for node in nodes])
    new_words = _relative([len(node.fresh & node.terms) for node in nodes])
    new_figures = _relative([len(node.fresh & node.figures) for node in nodes])
    turns: Counter[str] = Counter()
    for rank, (previous, node) in enumerate(pairwise([None, *nodes])):
        assert node
        turns[node.step.agent] += 1
        figures = node.fresh & node.figures
        sources = [case.nodes[position] for position in node.parents]
        features = {
            # Who authors, and who relays.
            "size": sizes[rank],
            "new_words": new_words[rank],
            "new_figures": new_figures[rank],
            "figures_unused": bool(figures) and not any(case.used_after(key, node) for key in figures),
            "holds_code": node.has_code,
            "is_filler": _is_filler(case, node),
            "restates_task": len(case.task.terms) > 3 and share(case.task.terms, node.keys) > 0.9,
            "asks": node.role is Role.CLAIM and "?" in node.text[-200:],
            "awaits_person": any(other.role is Role.GIVEN for other in case.after(node, 1)),
            "builds_on_own": any(used.authored and used.step.agent == node.step.agent for used in sources),
            "only_concludes": node is nodes[-1] and node.role is Role.CLAIM and not node.heard,
            # Its turn.
            "opens_run": previous is None,
            "takes_over": previous is not None and previous.step.agent != node.step.agent,
            "agents_turn": math.log(turns[node.step.agent]) / 2,
            "reads_result": bool(node.heard),
            "reads_failure": any(result.position in case.failures for result in node.heard),
            # What it did.
            "only_reads": node.role is Role.CALL and node.only_reads,
            "is_lasting": node.is_lasting and not case.failure_of(node),
            "first_lasting": node in lasting[:1],
            "changes_what_it_found": node.is_lasting
            and any(s.caller and s.caller.only_reads for s in sources),
            "recovered": node.role is Role.CALL and case.is_recovered(node),
        }
        yield node, {name: float(value) for name, value in features.items() if value}


def _relative(counts: list[int]) -> list[float]:
    most = math.log1p(max(counts, default=0)) or 1.0
    return [math.log1p(count) / most for count in counts]


def _is_filler(case: Case, node: Node) -> bool:
    """A sign-off, a few words with nothing new, or the sentence that announces a call in the same reply."""
    if node.step.tool or node.step.recipient or node.fresh & node.figures:
        return False
    following = case.after(node, 1)
    announces = any(
        other.step.tool and other.step.span_id == node.step.span_id is not None for other in following
    )
    return announces or is_sign_off(node.text) or (len(node.terms) <= 3 and not node.fresh & node.terms)
