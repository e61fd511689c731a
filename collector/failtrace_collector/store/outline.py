"""Keeps verdicts and labels on their spans when late spans shift a run's step numbers.

Each is stored with the outline that the run had then, and renumbered when it is read.
"""

import json
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from failtrace.core.label import Label
from failtrace.core.run import Run
from failtrace.core.verdict import Status, Verdict
from failtrace.report.causes import error_kind


class Place(NamedTuple):
    when: int
    span_id: str | None
    kind: str
    agent: str
    tool: str | None
    error: str | None = None
    """The kind of the step's error, by which patterns group."""


def write_outline(run: Run) -> bytes:
    places = [
        (step.index, step.span_id, step.kind, step.agent, step.tool, step.error and error_kind(step.error))
        for step in run.steps
    ]
    return json.dumps(places, separators=(",", ":")).encode()


def read_outline(outline: bytes) -> list[Place]:
    return [Place(*place) for place in json.loads(outline)]


def move_verdict(verdict: Verdict, then: bytes, now: bytes) -> Verdict:
    if then == now:
        return verdict
    moved = _moves(then, now)
    suspects = tuple(
        replace(
            suspect,
            when=moved[suspect.when].when,
            who=moved[suspect.when].agent,
            evidence=tuple(
                replace(item, when=moved[item.when].when) for item in suspect.evidence if item.when in moved
            ),
        )
        for suspect in verdict.suspects
        if suspect.when in moved
    )
    verdict = replace(verdict, suspects=suspects)
    if (check := verdict.verification) and not verdict.origin:  # Else its steps are of an earlier turn.
        tried = tuple(replace(item, when=moved[item.when].when) for item in check.tried if item.when in moved)
        when = moved[check.when].when if check.when in moved else None
        curve = tuple(replace(item, when=moved[item.when].when) for item in check.curve if item.when in moved)
        verdict = replace(verdict, verification=replace(check, when=when, tried=tried, curve=curve))
    if verdict.when is None:
        return verdict
    if place := moved.get(verdict.when):
        return replace(verdict, when=place.when, who=place.agent)
    return Verdict(
        verdict.trace_id,
        Status.INCONCLUSIVE,
        why="The blamed step is no longer part of the run.",
        method=verdict.method,
        model=verdict.model,
        suspects=suspects,
    )


def move_label(label: Label, then: bytes, now: bytes) -> Label:
    """A cause whose step is gone stays as it was written."""
    if then == now:
        return label
    moved = _moves(then, now)
    causes = tuple(
        replace(cause, when=moved[cause.when].when) if cause.when in moved else cause
        for cause in label.causes
    )
    return replace(label, causes=causes)


def _moves(then: bytes, now: bytes) -> dict[int, Place]:
    current = _by_anchor(now)
    return {place.when: current[anchor] for anchor, place in _by_anchor(then).items() if anchor in current}


def _by_anchor(outline: bytes) -> dict[tuple[str | None, str, int], Place]:
    """One span can give several steps, so an anchor is its nth step of a kind."""
    seen: Counter[tuple[str | None, str]] = Counter()
    places = {}
    for place in read_outline(outline):
        seen[place.span_id, place.kind] += 1
        places[place.span_id, place.kind, seen[place.span_id, place.kind]] = place
    return places
