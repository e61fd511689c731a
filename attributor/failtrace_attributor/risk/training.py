"""Fits a risk model, and measures by cross-validation whether it is worth using."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from failtrace.core.run import Outcome, Run, SymptomKind
from failtrace.core.store import RunQuery, Store
from failtrace_attributor.risk.model import RiskModel
from failtrace_attributor.risk.scorer import score_all
from failtrace_attributor.risk.terms import Terms, inverse_frequencies, terms_of, weighted

FEWEST_OF_EACH = 10
USEFUL_AUROC = 0.6
"""The low end of the 95% interval must pass this."""
_MOST_OF_EACH = 1000
_FOLDS = 5
_NEWTON_STEPS = 8
_SILENT = (SymptomKind.REPORTED, SymptomKind.WRONG_ANSWER)


@dataclass(frozen=True)
class Example:
    terms: Terms
    failed: bool
    task: str
    """Runs of one task stay in one fold."""

    @classmethod
    def of(cls, run: Run) -> "Example":
        task = run.conversation or " ".join(run.task.casefold().split()) or run.trace_id
        return cls(terms_of(run), run.outcome is Outcome.FAILED, task)


@dataclass(frozen=True)
class Validation:
    failed: int
    passed: int
    auroc: float
    """The chance that a held-out failed run is given more risk than a held-out passed one."""
    low: float
    high: float

    @property
    def is_useful(self) -> bool:
        return self.low > USEFUL_AUROC


def stored_examples(store: Store, service: str) -> list[Example]:
    """The newest runs with an outcome. Crashes and loops are left out: they are never silent."""
    examples = []
    for outcome in (Outcome.FAILED, Outcome.PASSED):
        for row in store.summaries(RunQuery(outcome, service, replays=False, limit=_MOST_OF_EACH)):
            run = store.run(row.trace_id)
            if run.symptom is None or run.symptom.kind in _SILENT:
                examples.append(Example.of(run))
    return examples


def fit(examples: Sequence[Example]) -> RiskModel:
    idf = inverse_frequencies([example.terms for example in examples])
    columns = {term: column for column, term in enumerate(idf)}
    features = np.zeros((len(examples), len(idf)))
    for row, example in zip(features, examples, strict=True):
        vector = weighted(example.terms, idf)
        row[[columns[term] for term in vector]] = list(vector.values())
    # There are more terms than runs, so Newton's method solves for one coefficient a run (L2 penalty of 1).
    kernel, failed = features @ features.T + 1, np.array([example.failed for example in examples])
    coefficients = np.zeros(len(examples))
    for _ in range(_NEWTON_STEPS):
        log_odds = kernel @ coefficients
        risk = (1 + np.tanh(log_odds / 2)) / 2
        variance = risk * (1 - risk) + 1e-6
        coefficients = np.linalg.solve(kernel + np.diag(1 / variance), log_odds + (failed - risk) / variance)
    weights = (features.T @ coefficients).round(5).tolist()
    return RiskModel(idf, dict(zip(idf, weights, strict=True)), float(coefficients.sum()))


def cross_validate(examples: Sequence[Example], seed: int = 0) -> Validation | None:
    """None if there are too few runs of either outcome, or too few tasks, to tell."""
    failed = np.array([example.failed for example in examples], dtype=bool)
    tasks = sorted(
        {each.task for each in examples}, key=lambda task: sha256(f"{seed}{task!a}".encode()).digest()
    )
    if min(failed.sum(), (~failed).sum()) < FEWEST_OF_EACH or len(tasks) < _FOLDS:
        return None
    fold_of = {task: position % _FOLDS for position, task in enumerate(tasks)}
    models = [fit([each for each in examples if fold_of[each.task] != fold]) for fold in range(_FOLDS)]
    return validation_of(np.array([models[fold_of[each.task]].risk(each.terms) for each in examples]), failed)


def validation_of(risks: NDArray[np.float64], failed: NDArray[np.bool_]) -> Validation:
    """AUROC, with DeLong's interval."""
    wins = (np.sign(risks[failed][:, None] - risks[~failed]) + 1) / 2
    auroc, (positives, negatives) = float(wins.mean()), wins.shape
    margin = 1.96 * math.sqrt(wins.mean(1).var(ddof=1) / positives + wins.mean(0).var(ddof=1) / negatives)
    return Validation(
        positives,
        negatives,
        *(round(min(max(x, 0.0), 1.0), 3) for x in (auroc, auroc - margin, auroc + margin)),
    )


def train(store: Store, service: str) -> Validation | None:
    """Save a model for the service, if it proves useful, and score the runs of unknown outcome."""
    examples = stored_examples(store, service)
    validation = cross_validate(examples)
    if validation:
        # A model that no longer works must not stay in use.
        store.save_risk_model(service, fit(examples).to_document() if validation.is_useful else "")
        score_all(store, service)
    return validation
