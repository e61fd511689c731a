"""A verdict as span attributes, laid over spans wherever they leave."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Self

from failtrace.core.attributes import SCOPE
from failtrace.core.run import Outcome
from failtrace.core.span import STATUS_ERROR, STATUS_UNSET, Attributes, Event, Origin, Span
from failtrace.core.verdict import Category, Certainty, Status, Verdict

BLAMED = "failtrace.blamed"
OUTCOME = "failtrace.outcome"
PREFIX = "failtrace.blame."
REVISION = PREFIX + "revision"
FAILED_RUN = PREFIX + "failed_run"
"""On the span where a mistake began: the later turn of the conversation that failed by it."""
VERDICT_SPAN = "failtrace.verdict"
EVALUATION = "failtrace.blame"
"""The `gen_ai.evaluation.name` of the event that mirrors the blame."""


@dataclass(frozen=True, slots=True)
class Blame:
    """The attributes for a run's root span and its guilty span. An empty one only removes earlier blame."""

    root_span_id: str | None = None
    root: Attributes = field(default_factory=dict)
    span_id: str | None = None
    guilty: Attributes = field(default_factory=dict)

    @classmethod
    def of(cls, root_span_id: str | None, outcome: Outcome, verdict: Verdict | None) -> Self:
        root: Attributes = {OUTCOME: outcome.value}
        if verdict is None or verdict.status is not Status.BLAMED:
            return cls(root_span_id, root)
        place = {"agent": verdict.who, "step": verdict.when, "span_id": verdict.span_id}
        root |= {PREFIX + key: value for key, value in place.items() if value is not None}
        guilty = {
            BLAMED: True,
            PREFIX + "agent": verdict.who,
            PREFIX + "step": verdict.when,
            PREFIX + "reason": verdict.why or "",
            PREFIX + "category": (verdict.category or Category.OTHER).value,
            PREFIX + "confidence": float(verdict.confidence),
            PREFIX + "certainty": (verdict.certainty or Certainty.LEAD).value,
            PREFIX + "method": verdict.method,
            PREFIX + "verified": verdict.verified,
        }
        return cls(root_span_id, root, verdict.span_id, guilty)

    def with_later_turns(self, verdicts: Sequence[Verdict]) -> Self:
        """Add the latest blame that began in this run, unless one of its spans is blamed already."""
        if self.guilty or not verdicts or not (origin := verdicts[-1].origin):
            return self
        there = replace(verdicts[-1], who=origin.who, when=origin.when, span_id=origin.span_id)
        guilty = self.of(None, Outcome.FAILED, there).guilty | {FAILED_RUN: there.trace_id}
        return replace(self, span_id=origin.span_id, guilty=guilty)

    @property
    def statement(self) -> Attributes:
        """The attributes of both spans together, as a verdict span has them."""
        return {BLAMED: False, **self.root, **self.guilty}

    @property
    def digest(self) -> str:
        return sha256(json.dumps(self.statement, sort_keys=True).encode()).hexdigest()[:16]

    def laid_over(self, span: Span, *, with_event: bool = True) -> Span:
        """A copy with this blame in place of any that the span came with."""
        attributes = {key: value for key, value in span.attributes.items() if not is_blame_key(key)}
        events = tuple(event for event in span.events if not is_own_evaluation(event.attributes))
        if span.span_id == self.span_id:
            attributes |= self.guilty
            events += self._events(span) if with_event else ()
        if span.span_id == self.root_span_id:
            attributes |= self.root
        return replace(span, attributes=attributes, events=events)

    def as_span(self, parent: Span, revision: int) -> Span:
        """A verdict span, for a trace that a back end already has. The same arguments give the same span.

        It copies its parent's times and service, or Jaeger would warn of clock skew and draw a dependency.
        """
        seed = f"{parent.trace_id} {parent.span_id} {revision} {self.digest}"
        return Span(
            parent.trace_id,
            sha256(seed.encode()).hexdigest()[:16],
            parent.span_id,
            VERDICT_SPAN,
            parent.start_ns,
            parent.end_ns,
            {**self.statement, REVISION: revision},
            Origin(parent.origin.resource, SCOPE, resource_schema_url=parent.origin.resource_schema_url),
            status=STATUS_ERROR if self.guilty else STATUS_UNSET,
            events=self._events(parent),
        )

    def _events(self, span: Span) -> tuple[Event, ...]:
        if not self.guilty:
            return ()
        fields = {
            "gen_ai.evaluation.name": EVALUATION,
            "gen_ai.evaluation.score.label": self.guilty[PREFIX + "category"],
            "gen_ai.evaluation.score.value": self.guilty[PREFIX + "confidence"],
            "gen_ai.evaluation.explanation": self.guilty[PREFIX + "reason"],
        }
        return (Event("gen_ai.evaluation.result", span.end_ns, fields),)


def is_blame_key(key: str) -> bool:
    return key in (BLAMED, OUTCOME) or key.startswith(PREFIX)


def is_own_evaluation(fields: Attributes) -> bool:
    """Such an event is our verdict coming back, and says nothing new about the run."""
    return fields.get("gen_ai.evaluation.name") == EVALUATION
