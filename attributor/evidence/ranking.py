"""From findings to a score for every step."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from failtrace.attributor.evidence.case import Case
from failtrace.attributor.evidence.finding import Finding
from failtrace.attributor.evidence.graph import Node, Role
from failtrace.attributor.evidence.wording import stems

STRONG = 0.5
"""From this score a step can be a cause in its own right, and explains what follows from it."""

_MOST_CAUSES = 16
_CHANGES_THE_WORLD = stems(
    "add apply approve book buy cancel charge close commit create delete deploy edit exchange insert issue "
    "modify move pay place post publish purchase refund remove reserve return save schedule send set submit "
    "transfer update write"
)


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
    weighed = []
    steps_by_rule: dict[str, set[int]] = defaultdict(set)
    for finding in sorted(findings, key=lambda finding: finding.when):
        node = case.nodes[case.run.positions[finding.when]]
        if case.is_recovered(node) or (finding.wrong is not None and finding.wrong in case.expected.keys):
            continue
        weight = finding.weight
        if finding.right in case.answer.keys and finding.wrong not in case.answer.keys | node.keys - {
            finding.wrong
        }:
            weight *= 1 if finding.right in case.task.keys else 0.3  # Someone put it right.
        elif _explains_the_miss(case, finding):
            weight += (1 - weight) * 0.6
        # The decisive step is the earliest; a rule that keeps firing describes a habit.
        earlier = steps_by_rule[finding.rule]
        earlier.add(finding.when)
        weighed.append(replace(finding, weight=weight * max(0.85 ** (len(earlier) - 1), 0.1)))
    return weighed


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
    """What goes wrong downstream of a cause is more likely its effect than a second cause."""
    inherited: list[float] = []
    for standing in standings:
        node = standing.node
        upstream = max((inherited[parent] for parent in node.parents), default=0.0)
        standing.follows = upstream >= STRONG
        # Far stronger evidence downstream stands on its own.
        explained = standing.follows and upstream >= standing.evidence - 0.18
        standing.score = standing.evidence * (1 - 0.8 * upstream if explained else 1)
        inherited.append(max(upstream, standing.evidence))


def _opportunity(case: Case, node: Node) -> float:
    """How much room a step had to do harm. It orders the steps against which there is no evidence."""
    if not node.authored:
        return 0.002 if node.role is Role.GIVEN and node.position and node.step.kind != "task" else 0.0
    if case.is_recovered(node):
        return 0.002
    room = 0.01
    if node.role is Role.CALL or node.result:
        room += 0.04 if stems(node.tool.split("_")[0]) & _CHANGES_THE_WORLD else 0.01
    if node.position in case.feeds_failure and node.fresh:
        room += 0.01
    return room
