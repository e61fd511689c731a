"""From findings to a score for every step."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.rules.counterfactual import WRONG_FORMULA
from failtrace_attributor.evidence.values import Key

STRONG = 0.5
"""From this score a step can be a cause in its own right, and explains what follows from it."""

_FIRM = 0.66


@dataclass(slots=True)
class Standing:
    node: Node
    findings: list[Finding] = field(default_factory=list)
    """Strongest first."""
    evidence: float = 0.0
    score: float = 0.0
    follows: bool = False
    """Whether it used what an earlier cause produced."""


def weigh(case: Case, findings: Iterable[Finding]) -> list[Finding]:
    """Set each finding against the rest of the run, and drop those that cannot be the cause."""
    standing = [
        finding
        for finding in sorted(findings, key=lambda finding: finding.when)
        if not case.is_recovered(case.node(finding.when)) and finding.wrong not in case.expected.keys
    ]
    standing = [finding for finding in standing if not _was_misled(case, finding, standing)]
    steps_by_rule: dict[str, dict[int, int]] = defaultdict(dict)
    for finding in standing:
        steps = steps_by_rule[finding.rule]
        steps.setdefault(finding.when, len(steps))
    weighed = []
    for finding in standing:
        weight = finding.weight
        if _was_put_right(case, finding):
            weight *= 0.3
        elif _explains_the_miss(case, finding):
            weight += (1 - weight) * 0.6
        # The decisive step is the earliest whose correction would have saved the run.
        weight *= max(0.85 ** steps_by_rule[finding.rule][finding.when], 0.1)
        weighed.append(replace(finding, weight=weight))
    return weighed


def _was_misled(case: Case, finding: Finding, findings: list[Finding]) -> bool:
    """A calculation misses the expected answer through no fault of its own if it was fed a wrong value."""
    if finding.rule != WRONG_FORMULA.name:
        return False
    node = case.node(finding.when)
    for earlier in findings:
        if earlier.when < finding.when and earlier.weight >= STRONG:
            culprit = case.node(earlier.when)
            fetched = culprit.result.fresh & culprit.result.marks if culprit.result else set()
            if earlier.wrong in node.marks or not fetched.isdisjoint(node.marks):
                return True
    return False


def _was_put_right(case: Case, finding: Finding) -> bool:
    """Whether the run went back to the right value and kept to it."""
    wrong, right = finding.wrong, finding.right
    if wrong is None or right is None or right in case.task.keys or wrong in case.answer.keys:
        return False
    return right in case.answer.keys and case.last_use.get(right, 0) > case.last_use.get(wrong, 0)


def _explains_the_miss(case: Case, finding: Finding) -> bool:
    """Whether the right value in place of the wrong one would have given the expected answer."""
    wrong, right = finding.wrong, finding.right
    if right is not None and right in case.vouched and right not in case.task.keys:
        return True
    if not (case.wanted and isinstance(wrong, float) and isinstance(right, float) and wrong and right):
        return False
    wanted = case.wanted
    return any(
        abs(outcome - wanted.number) <= wanted.tolerance
        for got in (value.number for value in case.answer.values)
        for outcome in (got * right / wrong, got * wrong / right, got + right - wrong, got - right + wrong)
    )


def rank(case: Case, findings: Iterable[Finding]) -> list[Standing]:
    """Every step that could be blamed, most suspect first."""
    standings = [Standing(node) for node in case.nodes]
    for finding in sorted(findings, key=lambda finding: -finding.weight):
        standings[case.run.positions[finding.when]].findings.append(finding)
    for standing in standings:
        doubt = 1.0
        seen: Counter[str] = Counter()
        for finding in standing.findings:
            # Rules that fire on one step mostly see the same fault, so further ones count for half.
            doubt *= 1 if seen[finding.rule] else 1 - finding.weight * (0.5 if seen else 1)
            seen[finding.rule] += 1
        standing.evidence = 1 - doubt
    _discount_consequences(standings)
    for standing in standings:
        standing.score += (1 - standing.score) * _opportunity(case, standing.node)
    return sorted(
        (standing for standing in standings if standing.score), key=lambda standing: -standing.score
    )


def _discount_consequences(standings: list[Standing]) -> None:
    """What goes wrong after a cause is more likely its effect than a second cause."""
    inherited: list[float] = []
    earlier = 0.0
    tainted: dict[Key, float] = {}
    for standing in standings:
        evidence = standing.evidence
        upstream = max((inherited[parent] for parent in standing.node.parents), default=0.0)
        firm = bool(standing.findings) and standing.findings[0].weight >= _FIRM
        # Only firm evidence shows that a step went wrong by itself, if none of the cause's values reach it.
        cause = upstream if firm else earlier
        standing.follows = cause >= STRONG
        handed_on = any(tainted[key] >= _FIRM for key in tainted.keys() & standing.node.marks)
        for found in standing.findings:
            if found.wrong in standing.node.fresh and found.wrong is not None:
                tainted.setdefault(found.wrong, found.weight)
        if standing.follows and (handed_on or cause >= evidence - 0.18):
            standing.score = evidence * (1 - 0.8 * cause)
        else:
            standing.score = evidence * (0.85 if earlier >= _FIRM else 1)
        inherited.append(max(upstream, evidence))
        earlier = max(earlier, evidence)


def _opportunity(case: Case, node: Node) -> float:
    """How much room a step had to do harm. It orders the steps against which there is no evidence."""
    if not node.authored:
        return 0.002 if node.role is Role.GIVEN and node.position and node.step.kind != "task" else 0.0
    if case.is_recovered(node):
        return 0.002
    # A step that only repeats what it was told adds no fault, and the earlier of two faults decides.
    room = 0.005 + 0.03 * min(2.5 * len(node.fresh) / max(len(node.keys), 1), 1)
    if node.role is Role.CALL or node.result:
        room += 0.05 if node.changes_the_world and case.failed else 0.01
    if node.position in case.feeds_failure and node.fresh:
        room += 0.02
    if not node.fresh.isdisjoint(case.answer.marks):
        room += 0.02
    return room * (1 - 0.4 * node.position / len(case.nodes))
