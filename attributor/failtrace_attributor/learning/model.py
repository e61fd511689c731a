"""A trained model, and the JSON document that holds it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from failtrace.core.errors import BadInput
from failtrace.core.records import from_json, to_json
from failtrace.core.run import Run
from failtrace.core.verdict import Verdict
from failtrace_attributor.learning.encoder import load_encoder
from failtrace_attributor.learning.run_features import RunFeatures
from failtrace_attributor.learning.selection import CalibratedRanker

_FORMAT = "failtrace-model"
_VERSION = 1
"""It rises when a feature changes its meaning, since older weights would then mislead."""
_LARGEST_WEIGHT = 1e6


@dataclass(frozen=True)
class TrainedModel:
    service: str
    trained_at: str
    runs: int
    agents: tuple[str, ...]
    encoder: str | None
    trusted: bool
    """Whether it did at least as well as the evidence alone on held-out runs."""
    steps: CalibratedRanker
    voters: tuple[str, ...] = ()
    vote: CalibratedRanker | None = None
    """Fitted to exactly these voters."""

    def knows(self, run: Run) -> bool:
        """Whether the run comes from the system that the model learnt."""
        if run.service and self.service:
            return run.service == self.service
        return 2 * len(set(run.agents).intersection(self.agents)) >= max(len(run.agents), 1)

    def verdict(self, run: Run, similar_runs: Sequence[Run]) -> Verdict:
        features = RunFeatures(run, similar_runs, load_encoder(self.encoder) if self.encoder else None)
        vectors, weights = features.candidates.embeddings, self.steps.ranker.embedding_weights
        if run.steps and len(weights) != (0 if vectors is None else vectors.shape[1]):
            raise BadInput(f"the model does not fit its encoder {self.encoder}; run failtrace train again")
        probabilities = self.steps.probabilities(features.candidates)
        if self.knows(run):
            return features.verdict(probabilities, self.steps.ranker)
        warning = "The model was trained on another system, and may do worse than chance on this one."
        return features.verdict([chance / 2 for chance in probabilities], self.steps.ranker, [warning])

    def to_document(self) -> str:
        return json.dumps({"format": _FORMAT, "version": _VERSION, **to_json(self)}, allow_nan=False)

    @classmethod
    def from_document(cls, text: str | bytes, origin: str = "the stored model") -> Self:
        try:
            document = json.loads(text, parse_float=_weight, parse_constant=_weight)
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, dict) or document.get("format") != _FORMAT:
            raise BadInput(f"{origin} is damaged, or was not written by failtrace train")
        if document.get("version") != _VERSION:
            raise BadInput(
                f"{origin} has format version {document.get('version')!r:.20}, and this release reads "
                f"version {_VERSION}; run failtrace train again"
            )
        try:
            return from_json(cls, document)
        except (BadInput, OverflowError) as error:
            raise BadInput(f"{origin} is damaged ({error}); run failtrace train again") from None

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            return cls.from_document(path.read_bytes(), str(path))
        except OSError as error:
            raise BadInput(f"cannot read the model {path}: {error.strerror}") from None


def _weight(text: str) -> float:
    if not abs(number := float(text)) < _LARGEST_WEIGHT:
        raise ValueError(text)
    return number
