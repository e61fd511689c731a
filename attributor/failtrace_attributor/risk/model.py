"""A risk model: logistic regression on a run's terms. Using it needs no numpy."""

import json
import math
from dataclasses import dataclass
from typing import Self

from failtrace.core.errors import BadInput
from failtrace.core.records import from_json, to_json
from failtrace_attributor.risk.terms import Terms, weighted

_VERSION = 1


@dataclass(frozen=True)
class RiskModel:
    idf: dict[str, float]
    weights: dict[str, float]
    bias: float

    def risk(self, terms: Terms) -> float:
        vector = weighted(terms, self.idf)
        log_odds = self.bias + sum(value * self.weights.get(term, 0.0) for term, value in vector.items())
        return (1 + math.tanh(log_odds / 2)) / 2

    def to_document(self) -> str:
        return json.dumps({"version": _VERSION, **to_json(self)})

    @classmethod
    def from_document(cls, text: str | None) -> Self | None:
        """None if there is no model that this release can use. Risk is only a hint, so that stops nothing."""
        try:
            document = json.loads(text or "{}")
            return from_json(cls, document) if document.get("version") == _VERSION else None
        except (ValueError, AttributeError, BadInput):
            return None
