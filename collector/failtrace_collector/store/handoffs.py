"""Which agent follows which in a run. A hand-off is stored as the JSON of its two names."""

import json
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby, pairwise

from failtrace.core.run import Run, StepKind
from failtrace.core.verdict import Category, Verdict
from failtrace_collector.store.engine import storable
from failtrace_collector.store.outline import Place

_NAME_LIMIT = 200


def made_in(run: Run) -> str:
    """Each of the run's hand-offs once, on a line of its own."""
    turns = (agent for agent, _ in groupby(step.agent for step in run.steps if step.kind != StepKind.TASK))
    return "\n".join(sorted(_pair_json(*pair) for pair in set(pairwise(turns))))


def broken_by(verdict: Verdict, outline: Iterable[Place]) -> str | None:
    """The hand-off into the guilty turn, or the one out of it if the work was passed on wrongly."""
    if verdict.category is Category.TOOL_FAILURE or verdict.origin:
        return None
    steps = (place for place in outline if place.kind != StepKind.TASK)
    turns = [(agent, {place.when for place in turn}) for agent, turn in groupby(steps, lambda at: at.agent)]
    outward = verdict.category in (Category.WRONG_HANDOFF, Category.BAD_PLAN)
    for (sender, sent), (receiver, received) in pairwise(turns):
        if verdict.when in (sent if outward else received):
            return _pair_json(sender, receiver)
    return None


@lru_cache(maxsize=1024)
def _pair_json(*agents: str) -> str:
    return json.dumps([storable(agent[:_NAME_LIMIT]) for agent in agents])
