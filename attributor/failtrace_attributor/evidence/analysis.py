"""A run's findings and ranked suspects, and the verdict that they support."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from failtrace.core.run import Outcome, Run
from failtrace.core.verdict import Category, Certainty, Suspect, Verdict
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.contrast import contrasted
from failtrace_attributor.evidence.detectors import detect
from failtrace_attributor.evidence.detectors.answer import ORIGIN_RULES, inherited_values
from failtrace_attributor.evidence.detectors.arithmetic import BAD_ARITHMETIC
from failtrace_attributor.evidence.finding import Finding, quoted, short
from failtrace_attributor.evidence.ranking import fitted_weights, is_decisive, probabilities, step_features
from failtrace_attributor.evidence.structure import PHRASES

SUSPECTS_SHOWN = 10
_FINDINGS_SHOWN = 3
_FIRM_FROM = 0.5
"""A firm verdict needs a decisive fault, in a step that is likelier than all others together."""
_HIGHEST_FIRM = 0.9
_HIGHEST_LEAD = 0.45
"""On real runs, leads are right no more often than this, however far the first step stands out."""


class Analysis:
    def __init__(self, case: Case, findings: Sequence[Finding], weights: Mapping[str, float]) -> None:
        self.case = case
        self.run = case.run
        self.findings = sorted(findings, key=lambda found: (not found.is_fault, found.rule in ORIGIN_RULES))
        """The most telling first."""
        self.features = step_features(case, findings)
        """By step index, for each step that could be blamed."""
        self._weights = weights
        self._probabilities = probabilities(self.features, weights)
        self._first = next(iter(self._probabilities), None)
        self._by_step: dict[int, list[Finding]] = {}
        for finding in self.findings:
            self._by_step.setdefault(finding.when, []).append(finding)

    @cached_property
    def is_firm(self) -> bool:
        """Whether the first suspect holds the run's first decisive fault, and no rival comes close."""
        if self._first is None or self.run.outcome is Outcome.PASSED:
            return False
        is_first_fault = self.features[self._first].get("findings:decisive_fault") == 1
        return is_first_fault and self._probabilities[self._first] >= _FIRM_FROM

    @cached_property
    def blames(self) -> bool:
        """A failed run always has a lead, unless its mistake was inherited. Any other run needs a finding."""
        found = self.findings_at(self._first) if self._first is not None else ()
        if self.run.outcome is Outcome.PASSED:
            return any(finding.is_fault for finding in found)
        if self._inherited:
            return self.is_firm
        return bool(found) or (self._first is not None and self.case.failed)

    @cached_property
    def suspects(self) -> tuple[Suspect, ...]:
        """Every step that could be blamed, likeliest first. A score is the chance that it is decisive."""
        scale = _HIGHEST_FIRM
        if not self.is_firm and self._first is not None:
            # The probabilities take it for granted that something went wrong.
            scale = min(1.0, _HIGHEST_LEAD / self._probabilities[self._first]) / (
                1 if self.case.failed else 2
            )
        return tuple(
            Suspect.at(
                self.run.step(index),
                scale * probability,
                cause=self.blames and (index == self._first or self._is_further_cause(index)),
                evidence=dict.fromkeys(
                    item for finding in self.findings_at(index)[:_FINDINGS_SHOWN] for item in finding.evidence
                ),
                why=self.reason(index) if rank < SUSPECTS_SHOWN else None,
            )
            for rank, (index, probability) in enumerate(self._probabilities.items())
        )

    def _is_further_cause(self, index: int) -> bool:
        row = self.features[index]
        return self.is_firm and "findings:decisive_fault" in row and "findings:follows_a_fault" not in row

    def findings_at(self, index: int) -> Sequence[Finding]:
        return self._by_step.get(index, ())

    def reason(self, index: int) -> str:
        """One sentence on why the step is suspect: its first finding, or else what ranked it."""
        if findings := self.findings_at(index):
            return findings[0].why
        row, agent = self.features.get(index, {}), short(self.run.step(index).agent)
        pulls = {
            name: self._weights.get(name, 0.0) * row[name] for name in PHRASES if row.get(name, 0) >= 0.5
        }
        pulls.pop("is_lasting" if "first_lasting" in pulls else "", None)
        grounds = [
            PHRASES[name] for name in sorted(pulls, key=pulls.__getitem__, reverse=True) if pulls[name] > 0
        ]
        return (
            f"{agent} {' and '.join(grounds[:2]) or 'acted here'}; nothing in the run shows that it is wrong."
        )

    def corrections(self, index: int) -> list[str]:
        """What the step's whole content may have been meant to be, for a replay to try; likeliest first."""
        return list(dict.fromkeys(found.correction for found in self.findings_at(index) if found.correction))

    def fix(self, index: int) -> str | None:
        """A correction that is known to be true: arithmetic or the expected answer confirms it."""
        case, node = self.case, self.case.node(index)
        if "findings:follows_a_fault" in self.features.get(index, {}):
            return None
        for found in self.findings_at(index):
            is_exact = found.rule == BAD_ARITHMETIC.name and not case.expected.text
            # Other figures may have been worked out from the wrong one, or describe the wrong thing.
            others = [value for value in node.numbers if value.key != found.wrong]
            is_alone = not any(
                case.is_new(value, node) if isinstance(found.wrong, float) else not case.is_given(value.key)
                for value in others
            )
            is_confirmed = is_exact or case.leads_to_expected(found.wrong, found.right)
            if found.correction and is_decisive(case, found) and is_confirmed and is_alone:
                return found.correction
        return None

    def path(self, index: int) -> list[int]:
        """The steps from this one to where the failure showed, both included."""
        return [node.step.index for node in self.case.path(self.case.node(index))]

    @cached_property
    def _inherited(self) -> str:
        values = inherited_values(self.case) if self.run.inherited and self.case.failed else []
        named = ", ".join(dict.fromkeys(short(value.text) for value in values))
        return named and f"The answer rests on {named}, inherited from an earlier turn that is not stored."

    def verdict(self, method: str, warnings: Iterable[str] = ()) -> Verdict:
        suspects = [one for rank, one in enumerate(self.suspects) if rank < SUSPECTS_SHOWN or one.cause]
        if not self.blames:
            why = self._inherited or self._why_nobody()
            return Verdict.inconclusive(self.run, suspects, method=method, why=why, warnings=tuple(warnings))
        when = suspects[0].when
        findings = self.findings_at(when)
        return Verdict.blaming(
            self.run,
            suspects,
            method=method,
            why=self.reason(when),
            category=findings[0].category if findings else Category.OTHER,
            certainty=Certainty.FIRM if self.is_firm else None,
            fix=self.fix(when),
            warnings=(*warnings, *filter(None, [self._inherited])),
        )

    def _why_nobody(self) -> str:
        if not self.run.steps:
            return "The run has no steps."
        if not self.features and self.run.answer:
            return "The run has an answer, but no agent's step was traced; see `failtrace doctor`."
        if not self.features:
            error = self.run.symptom.text if self.run.symptom and self.case.crashed else ""
            return f"The run stopped before any agent acted{f', with {quoted(error, 200)}' if error else ''}."
        return "Nothing shows that the run failed, or that a step went wrong."


def analyse(
    run: Run, similar_runs: Sequence[Run] = (), weights: Mapping[str, float] | None = None
) -> Analysis:
    """`similar_runs` are runs of the same program that did not fail. `weights` replace the fitted table."""
    case = Case(run)
    findings = detect(case)
    if similar_runs:
        findings = contrasted(case, findings, similar_runs)
    return Analysis(case, findings, fitted_weights() if weights is None else weights)
