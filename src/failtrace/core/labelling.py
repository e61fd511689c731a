"""Turns what a person says about a stored run into the causes of a label."""

from failtrace.core.errors import BadInput
from failtrace.core.label import Cause, LabelSource
from failtrace.core.run import Run
from failtrace.core.store import Review


def cause_at(run: Run, when: int, who: str | None, why: str | None, category: str | None) -> Cause:
    """`who` may differ from the step's own agent, as when a log gives a tool a speaker's name."""
    if when not in run.positions:
        held = f"steps {run.steps[0].index} to {run.steps[-1].index}" if run.steps else "no steps"
        raise BadInput(f"there is no step {when}: the run has {held}; see failtrace show {run.trace_id[:12]}")
    step = run.step(when)
    names = dict.fromkeys([step.agent, *run.agents])
    spelled = [name for name in names if who is None or name.casefold() == who.casefold()]
    if not spelled:
        raise BadInput(f"the run has no agent {who!r}; its agents are {', '.join(run.agents)}")
    return Cause(who if who in spelled else spelled[0], when, why or "", step.span_id, category)


def standing_causes(review: Review) -> tuple[Cause, ...]:
    """What confirming the blame records. If a person's label stands, that is the label again."""
    verdict, label = review.verdict, review.label
    if verdict is None or verdict.when is None:
        raise BadInput("the run has no verdict that blames a step; name the step with --step")
    if label and label.source is LabelSource.USER:
        return label.causes
    return (cause_at(review.run, verdict.when, None, verdict.why, verdict.category),)
