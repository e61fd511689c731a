"""Evidence shortlists the suspects, and the judge tests each by a counterfactual, in one short prompt."""

from collections.abc import Sequence
from functools import partial

from failtrace.core.run import Run, Step
from failtrace.core.verdict import Suspect, Verdict
from failtrace_attributor.evidence import analyse
from failtrace_attributor.judge import forms
from failtrace_attributor.judge.answers import read_opinion
from failtrace_attributor.judge.inquiry import Inquiry
from failtrace_attributor.judge.transcript import Excerpt
from failtrace_attributor.method import Context

# Steps shown in full take this share of the run's tokens, within these bounds. A short run is shown whole.
_SHARE = 0.3
_LEAST_TOKENS, _MOST_TOKENS = 4000, 16_000
_MOST_SUSPECTS = 8

_TEST = forms.Form(
    forms.Field("suspect", {"type": "integer"}, ""), forms.text("finding", ""), forms.flag("would_pass", "")
)
_FORM = forms.Form(
    forms.Field(
        "tests",
        {"type": "array", "items": _TEST.schema},
        'for each suspect, {"suspect": its number, "finding": one sentence, "would_pass": true or false}',
    ),
    *forms.BLAME.fields,
)


def attribute(run: Run, context: Context, shortlist: Sequence[Suspect] | None = None) -> Verdict:
    """`shortlist` is ranked, and by default comes from the run's own evidence."""
    inquiry = Inquiry(run, context.judge, "focus")
    ranked = analyse(run).suspects if shortlist is None else shortlist
    return inquiry.conduct(partial(_search, ranked))


def _search(ranked: Sequence[Suspect], inquiry: Inquiry) -> Verdict:
    inquiry.leads = list(ranked[:_MOST_SUSPECTS])
    suspects = [inquiry.run.step(suspect.when) for suspect in ranked] or inquiry.candidates
    tested, _ = _choose(inquiry, suspects, _allowance(inquiry))
    question = (
        f"Automatic checks suspect these steps, but are often wrong: {', '.join(map(str, tested))}. Test "
        "each: was it mistaken, given what its agent knew, and would the run have passed had that step "
        "alone been right? Name the earliest for which both hold, or another step if it fits better."
    )
    step, fields = inquiry.ask_who(question, _FORM, partial(_show, inquiry, suspects))
    if step.index not in inquiry.seen_in_full:
        inquiry.warn(f"The judge saw only part of step {step.index}; all-at-once shows it more of the run.")
    return inquiry.blame(step, read_opinion(fields))


def _allowance(inquiry: Inquiry) -> int:
    whole_run = sum(map(inquiry.transcript.tokens, inquiry.run.steps))
    return min(max(int(whole_run * _SHARE), _LEAST_TOKENS), _MOST_TOKENS)


def _show(inquiry: Inquiry, suspects: Sequence[Step], room: int) -> Excerpt:
    _, in_full = _choose(inquiry, suspects, min(_allowance(inquiry), room * 2 // 3))
    return inquiry.transcript.show(inquiry.run.steps, min(room, 2 * _MOST_TOKENS), in_full)


def _choose(inquiry: Inquiry, suspects: Sequence[Step], allowance: int) -> tuple[list[int], set[int]]:
    """The suspects to test, and the steps to show in full: theirs and those around them, best first."""
    tested: list[int] = []
    in_full: set[int] = set()

    def admit(step: Step, *, always: bool = False) -> bool:
        nonlocal allowance
        if step.index not in in_full and (always or inquiry.transcript.tokens(step) <= allowance):
            in_full.add(step.index)
            allowance -= inquiry.transcript.tokens(step)
        return step.index in in_full

    for suspect in suspects:
        if len(tested) < _MOST_SUSPECTS and admit(suspect, always=not tested):
            tested.append(suspect.index)
            for neighbour in _neighbourhood(inquiry.run, suspect):
                admit(neighbour)
    for step in (*suspects, *inquiry.run.steps):
        admit(step)
    return sorted(tested), in_full


def _neighbourhood(run: Run, step: Step) -> list[Step]:
    """What the step had before it, and what came of it."""
    position = run.positions[step.index]
    inputs = [run.step(index) for index in step.depends_on if index in run.positions]
    return [*inputs, *run.steps[max(position - 1, 0) : position + 2]]
