"""The result of reading a run for evidence."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from failtrace.core.run import Outcome, Run
from failtrace.core.verdict import Certainty, Suspect, Verdict
from failtrace_attributor.evidence.calibration import confidences
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding
from failtrace_attributor.evidence.ranking import STRONG, Standing, rank, weigh
from failtrace_attributor.evidence.rules import findings_in
from failtrace_attributor.evidence.rules.counterfactual import WRONG_FORMULA
from failtrace_attributor.evidence.spectrum import contrasted
from failtrace_attributor.evidence.traits import CONTRAST_RULES

_ENOUGH_IF_FAILED = 0.15
_ENOUGH_IF_DOUBTED = 0.3
"""Where nothing says that the run failed, a hint is no ground for blame, but a finding is."""
_ENOUGH_OTHERWISE = 0.45
_HINTS = frozenset({"unasked_setting", "unmet_request"})
"""Those that are raised without a failure."""
_TELLING = 0.3
_SUSPECTS_SHOWN = 10
_FINDINGS_SHOWN = 3


class Analysis:
    def __init__(self, case: Case, findings: Iterable[Finding]) -> None:
        self.case = case
        self.run = case.run
        self.findings: Sequence[Finding] = sorted(findings, key=lambda finding: -finding.weight)
        """Strongest first."""
        self._ranked = rank(case, self.findings)
        self._standings = {standing.node.step.index: standing for standing in self._ranked}

    @cached_property
    def conclusive(self) -> bool:
        if not self._ranked:
            return False
        case, first = self.case, self._ranked[0]
        found = (finding.weight for finding in first.findings if finding.rule not in _HINTS)
        if case.doubted and case.plain and max(found, default=0) >= _ENOUGH_IF_DOUBTED:
            return True
        enough = _ENOUGH_IF_FAILED if case.failed else _ENOUGH_OTHERWISE + 0.15 * (not case.plain)
        return first.evidence >= enough

    @property
    def scores(self) -> list[float]:
        """The suspects' scores before calibration."""
        return [standing.score for standing in self._ranked]

    @cached_property
    def suspects(self) -> tuple[Suspect, ...]:
        """Every step that could be blamed, most suspect first. A score is the chance that it is decisive."""
        chances = confidences(self.scores, self.case.plain)
        trust = 0.5 if self.run.outcome is Outcome.PASSED else 1.0
        if not self.case.failed and self._ranked:
            # The weaker the evidence, the likelier that nothing went wrong at all.
            trust *= min(0.4 + self._ranked[0].evidence, 1.0)
        return tuple(
            Suspect.at(
                standing.node.step,
                chance * trust,
                cause=self._is_cause(standing),
                evidence=dict.fromkeys(
                    item for finding in standing.findings[:_FINDINGS_SHOWN] for item in finding.evidence
                ),
            )
            for standing, chance in zip(self._ranked, chances, strict=True)
        )

    def _is_cause(self, standing: Standing) -> bool:
        independent = standing.score >= STRONG + 0.1 and not standing.follows
        # A formula that alone accounts for the whole miss is a rival to the first cause, and no second one.
        independent = independent and not any(one.rule == WRONG_FORMULA.name for one in standing.findings[:1])
        return self.conclusive and (standing is self._ranked[0] or independent)

    def findings_at(self, index: int) -> Sequence[Finding]:
        return self._standings[index].findings if index in self._standings else ()

    def corrections(self, index: int) -> list[str]:
        """What the step's whole content should have been, where the evidence implies it; best first."""
        return list(dict.fromkeys(found.correction for found in self.findings_at(index) if found.correction))

    def path(self, index: int) -> list[int]:
        """The steps from this one to where the failure showed, both included."""
        return [node.step.index for node in self.case.path(self.case.node(index))]

    def features(self, index: int) -> dict[str, float]:
        """What a learner may use. A name that is absent means 0."""
        case = self.case
        node = case.node(index)
        standing = self._standings.get(index) or Standing(node)
        failure = case.failure_of(node)
        features = {f"rule:{finding.rule}": finding.weight for finding in reversed(standing.findings)}
        return features | {
            f"role:{node.role}": 1.0,
            "evidence": standing.evidence,
            "score": standing.score,
            "first_suspect": float(bool(self._ranked) and standing is self._ranked[0]),
            "follows_a_cause": float(standing.follows),
            "feeds_failure": float(node.position in case.feeds_failure),
            "call_failed": float(failure is not None),
            "call_recovered": float(case.is_recovered(node)),
            "has_result": float(node.result is not None),
            "reacts_to_result": float(bool(node.heard)),
            "reacts_to_failure": float(any(result.position in case.failures for result in node.heard)),
            "novelty": len(node.fresh) / max(len(node.keys), 1),
            "answer_words_introduced": math.log1p(len(node.fresh & case.answer.keys)),
            "expected_words_held": len(node.keys & case.expected.keys) / max(len(case.expected.keys), 1),
            "task_words_held": len(node.keys & case.task.keys) / max(len(case.task.keys), 1),
        }

    def verdict(self, method: str, warnings: Iterable[str] = ()) -> Verdict:
        suspects = [
            suspect for rank, suspect in enumerate(self.suspects) if rank < _SUSPECTS_SHOWN or suspect.cause
        ]
        if not self.conclusive:
            why = "No rule found evidence against any step." if self.run.steps else "The run has no steps."
            if self.findings:
                why = "The evidence against each step is too weak to blame it."
            return Verdict.inconclusive(self.run, suspects, method=method, why=why, warnings=tuple(warnings))
        # "Wrote 240 where the tool has 420" says more than "departs from the passing runs".
        findings = self._ranked[0].findings
        plain = (found for found in findings if found.weight >= _TELLING and found.rule not in CONTRAST_RULES)
        finding = next(plain, findings[0])
        return Verdict.blaming(
            self.run,
            suspects,
            method=method,
            why=finding.why,
            category=finding.category,
            certainty=Certainty.FIRM if suspects[0].score >= 0.5 else None,
            fix=next(iter(self.corrections(finding.when)), None),
            warnings=tuple(warnings),
        )


def analyse(run: Run, similar_runs: Sequence[Run] = ()) -> Analysis:
    """`similar_runs` are runs of the same program that did not fail."""
    case = Case(run)
    findings = findings_in(case)
    if similar_runs:
        findings = contrasted(case, findings, similar_runs)
    return Analysis(case, weigh(case, findings))
