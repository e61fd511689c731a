"""From findings and structure to each step's chance of being the decisive one, by one fitted table."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.contrast import CONTRAST_RULES
from failtrace_attributor.evidence.finding import Finding
from failtrace_attributor.evidence.graph import Role
from failtrace_attributor.evidence.structure import Features, structure

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
"""Written by `python -m benchmarks.accuracy --fit`."""


@cache
def fitted_weights() -> Mapping[str, float]:
    weights: dict[str, float] = json.loads(WEIGHTS_FILE.read_text())
    return weights


def step_features(case: Case, findings: Sequence[Finding]) -> dict[int, Features]:
    """By index, in order, for each step that could be blamed: agents' steps, and results with a finding."""
    structural = dict(structure(case))
    by_step: dict[int, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_step[finding.when].append(finding)
    flagged = {finding.when for finding in findings if finding.rule not in CONTRAST_RULES}
    rows = {}
    seen: Counter[str] = Counter()
    tainted: set[int] = set()
    for node in case.nodes:
        own = by_step[node.step.index]
        has_fault, follows = any(finding.is_fault for finding in own), not tainted.isdisjoint(node.parents)
        if has_fault or follows:
            tainted.add(node.position)
        if node.role is Role.GIVEN or not (own or node in structural):
            continue
        # The decisive step is the earliest, so a rule says less each time that it fires again.
        rules = {f"rule:{finding.rule}" for finding in own}
        rules.update(["findings:differs"] if any(finding.rule in CONTRAST_RULES for finding in own) else [])
        rules.update(
            ["findings:decisive_fault"] if any(is_decisive(case, finding) for finding in own) else []
        )
        seen.update(rules)
        facts = {
            "findings:has_fault": has_fault and not follows,
            "findings:share": node.step.index in flagged and 1 / len(flagged),
            "findings:follows_a_fault": follows,
            "findings:substitute_is_used": any(
                f.wrong and f.right and case.used_after(f.wrong, node) for f in own
            ),
            "findings:correction_gives_expected": any(case.leads_to_expected(f.wrong, f.right) for f in own),
        }
        row = structural.get(node, {}) | {rule: 1 / seen[rule] for rule in sorted(rules)}
        rows[node.step.index] = row | {name: float(value) for name, value in facts.items() if value}
    return rows


def is_decisive(case: Case, finding: Finding) -> bool:
    """Whether it is a fault that the run did not put right, in a step that acted or that others built on."""
    node, wrong, right = case.node(finding.when), finding.wrong, finding.right
    following = next((other for other in case.after(node) if other.authored), node)
    is_handed_on = node.position in case.feeds_failure or following.step.agent != node.step.agent
    matters = is_handed_on or node.is_lasting or case.failure_of(node) or case.has_no_answer
    if wrong is not None and right is not None and wrong not in case.answer.keys:
        is_put_right = right in case.answer.keys - case.task.keys and case.last_use.get(
            right, 0
        ) > case.last_use.get(wrong, 0)
        matters = matters and not is_put_right
    return finding.is_fault and bool(matters)


def probabilities(rows: Mapping[int, Features], weights: Mapping[str, float]) -> dict[int, float]:
    """A softmax over the steps, likeliest first; of equals, the earliest."""
    scores = {
        index: sum(weights.get(name, 0.0) * value for name, value in row.items())
        for index, row in rows.items()
    }
    odds = {index: math.exp(score) for index, score in sorted(scores.items(), key=lambda item: -item[1])}
    total = sum(odds.values())
    return {index: value / total for index, value in odds.items()}
