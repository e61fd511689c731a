"""A run as a learner sees it, and the verdict that a learner's probabilities make of it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from failtrace.core.run import Outcome, Run
from failtrace.core.verdict import Category, Certainty, Evidence, Suspect, Verdict
from failtrace_attributor.evidence.analysis import SUSPECTS_SHOWN, analyse
from failtrace_attributor.evidence.finding import excerpt, short
from failtrace_attributor.learning.encoder import Encoder
from failtrace_attributor.learning.features import step_features
from failtrace_attributor.learning.norms import Norms
from failtrace_attributor.learning.ranker import Candidates, Ranker

METHOD = "embedding"

_UNSUSPECTED = 0.003
"""The prior of a step that the evidence rules out, so that labels can still overrule it."""
_MOST_EMBEDDED = 150
_EMBEDDING_LENGTH = 1.5


class RunFeatures:
    def __init__(self, run: Run, similar_runs: Sequence[Run], encoder: Encoder | None) -> None:
        self.run = run
        self.analysis = analyse(run, similar_runs)
        self.untrained = {suspect.when: suspect for suspect in self.analysis.suspects}
        prior = [math.log(self.untrained_chance(step.index) + _UNSUSPECTED) for step in run.steps]
        rows = step_features(self.analysis, Norms(similar_runs))
        for row, value in zip(rows, prior, strict=True):
            row["evidence:prior"] = 2 * value  # So that labels can soon say how far to trust it.
        self.candidates = Candidates(
            rows, prior, _vectors(run, prior, encoder) if encoder and run.steps else None
        )

    def untrained_chance(self, index: int) -> float:
        return self.untrained[index].score if index in self.untrained else 0.0

    def verdict(
        self, probabilities: Sequence[float], ranker: Ranker, warnings: Iterable[str] = ()
    ) -> Verdict:
        run = self.run
        order = sorted(range(len(probabilities)), key=lambda position: -probabilities[position])
        # A model learns which step is to blame, given that one is. It cannot tell whether one is.
        blames = bool(order) and self.analysis.blames
        trust = 0.5 if run.outcome is Outcome.PASSED else 1.0
        every = (
            self._suspect(at, trust * probabilities[at], first=blames and at == order[0]) for at in order
        )
        suspects = [suspect for rank, suspect in enumerate(every) if rank < SUSPECTS_SHOWN or suspect.cause]
        if not blames:
            why = "Nothing shows that the run failed." if order else "The run has no steps."
            return Verdict.inconclusive(run, suspects, why=why, method=METHOD, warnings=tuple(warnings))
        when = suspects[0].when
        findings = self.analysis.findings_at(when)
        is_firm = self.analysis.is_firm and when == self.analysis.suspects[0].when
        return Verdict.blaming(
            run,
            suspects,
            why=findings[0].why if findings else self._likeness(order[0], ranker),
            category=findings[0].category if findings else Category.OTHER,
            fix=self.analysis.fix(when),
            certainty=Certainty.FIRM if is_firm else None,
            method=METHOD,
            warnings=tuple(warnings),
        )

    def _suspect(self, position: int, chance: float, *, first: bool) -> Suspect:
        step = self.run.steps[position]
        untrained = self.untrained.get(step.index)
        evidence = list(untrained.evidence) if untrained else []
        if first:
            evidence.append(
                Evidence("trained_model", step.index, excerpt(self.analysis.case.nodes[position]))
            )
        # The evidence's own first suspect is a rival to ours, and no second cause.
        independent = untrained and untrained.cause and untrained is not self.analysis.suspects[0]
        why = untrained.why if untrained and untrained.evidence else None
        return Suspect.at(step, chance, cause=first or bool(independent), evidence=evidence, why=why)

    def _likeness(self, position: int, ranker: Ranker) -> str:
        """What counted most against the step, of the features that can be put in words."""
        row = self.candidates.rows[position]
        pulls = {name: ranker.weights.get(name, 0.0) * value for name, value in row.items()}
        phrases: dict[str, str] = {}
        for name in sorted((name for name in pulls if pulls[name] > 0.05), key=lambda name: -pulls[name]):
            family, _, detail = name.partition(":")
            if family in ("sign", "norm"):
                plain = detail.removesuffix(", first")
                phrases.setdefault(plain, plain if plain == detail else f"is the first that {plain}")
        step = self.run.steps[position]
        grounds = ", and ".join(list(phrases.values())[:2]) or "has a like place and wording"
        return f"{short(step.agent)}'s step resembles the labelled causes: it {grounds}."


def _vectors(run: Run, prior: Sequence[float], encoder: Encoder) -> NDArray[np.float32]:
    """Less the run's mean, so that the steps of a very long run that are left out count as average."""
    chosen = sorted(range(len(prior)), key=lambda position: -prior[position])[:_MOST_EMBEDDED]
    embedded = encoder.embed([run.steps[position].content for position in chosen])
    vectors = np.zeros((len(prior), embedded.shape[1]), dtype=embedded.dtype)
    vectors[chosen] = _EMBEDDING_LENGTH * (embedded - embedded.mean(axis=0))
    return vectors
