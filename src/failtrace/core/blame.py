"""A verdict as span attributes, laid over spans wherever they leave."""

from collections.abc import Iterable
from dataclasses import replace

from failtrace.core.run import Run
from failtrace.core.span import Attributes, Span
from failtrace.core.verdict import Category, Status, Verdict

BLAMED = "failtrace.blamed"
OUTCOME = "failtrace.outcome"
PREFIX = "failtrace.blame."


def guilty_attributes(verdict: Verdict) -> Attributes:
    return {
        BLAMED: True,
        PREFIX + "agent": verdict.who,
        PREFIX + "step": verdict.when,
        PREFIX + "reason": verdict.why or "",
        PREFIX + "category": (verdict.category or Category.OTHER).value,
        PREFIX + "confidence": float(verdict.confidence),
        PREFIX + "method": verdict.method,
        PREFIX + "verified": verdict.verified,
    }


def root_attributes(run: Run, verdict: Verdict | None) -> Attributes:
    attributes: Attributes = {OUTCOME: run.outcome.value}
    if verdict and verdict.status is Status.BLAMED:
        blame = {"agent": verdict.who, "step": verdict.when, "span_id": verdict.span_id}
        attributes.update({PREFIX + key: value for key, value in blame.items() if value is not None})
    return attributes


def with_blame(spans: Iterable[Span], run: Run, verdict: Verdict | None) -> list[Span]:
    """The run's spans with this verdict in place of any that they came with. None of them is changed."""
    blamed = []
    for span in spans:
        attributes = {
            key: value
            for key, value in span.attributes.items()
            if key not in (BLAMED, OUTCOME) and not key.startswith(PREFIX)
        }
        if verdict and verdict.status is Status.BLAMED and span.span_id == verdict.span_id:
            attributes |= guilty_attributes(verdict)
        if span.span_id == run.root_span_id:
            attributes |= root_attributes(run, verdict)
        blamed.append(replace(span, attributes=attributes))
    return blamed
