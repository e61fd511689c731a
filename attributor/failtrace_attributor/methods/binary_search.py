"""Halves the run until one step is left, then asks about that step: ceil(log2 n) + 1 calls."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from failtrace.core.run import Run, Step
from failtrace.core.verdict import Suspect, Verdict
from failtrace_attributor.judge import forms
from failtrace_attributor.judge.answers import Opinion, read_half, read_opinion
from failtrace_attributor.judge.inquiry import NO_FAULT, Inquiry, NoVerdict, Question
from failtrace_attributor.judge.transcript import Excerpt
from failtrace_attributor.method import Context

_FORM = forms.Form(
    forms.text("reason", "the mistake that you see in that half, in at most three sentences"),
    forms.choice("half", ["first", "second"], '"first" or "second"'),
    forms.CONFIDENCE,
)
_LEAD_IN = 2


def attribute(run: Run, context: Context) -> Verdict:
    return Inquiry(run, context.judge, "binary-search").conduct(_search)


def _search(inquiry: Inquiry) -> Verdict:
    segment: Sequence[Step] = inquiry.candidates
    choices: list[Opinion] = []
    while len(segment) > 1:
        segment, opinion = _halve(inquiry, segment)
        choices.append(opinion)
    (step,) = segment
    if not choices:
        decisive, opinion = _examine(inquiry, step, again=True)
        if not decisive:
            raise NoVerdict(NO_FAULT)
        return inquiry.blame(step, opinion)
    # One wrong turn loses the step, so the search is as sure as its least sure choice.
    confidence = min(choice.confidence for choice in choices)
    try:
        decisive, opinion = _examine(inquiry, step, again=False)
    except NoVerdict:
        inquiry.warn("The judge did not explain the step that the search found; the reason is its last one.")
        return inquiry.blame(step, replace(choices[-1], confidence=confidence))
    if not decisive:
        inquiry.warn("Asked about the step that the search found, the judge did not hold it to be decisive.")
        return inquiry.blame(step, replace(choices[-1], confidence=confidence / 2))
    return inquiry.blame(step, replace(opinion, confidence=min(confidence, opinion.confidence)))


def _halve(inquiry: Inquiry, segment: Sequence[Step]) -> tuple[Sequence[Step], Opinion]:
    middle = (len(segment) + 1) // 2
    first, second = segment[:middle], segment[middle:]
    question = Question(
        f"Which half holds the decisive step: the first half ({_span(first)}) or the second half "
        f"({_span(second)})? The other steps are there as context.",
        _FORM,
        lambda fields: read_half(fields, inquiry.run, first, second),
        partial(_in_context, inquiry, segment),
    )
    kept, fields = inquiry.ask(question)
    # What survived longest is suspected most, and of each dropped half the steps next to the cut.
    dropped = second if kept is first else first[::-1]
    ranked = [*kept, *dropped, *(inquiry.run.step(lead.when) for lead in inquiry.leads)]
    unique = list({step.index: step for step in ranked}.values())
    inquiry.leads = [Suspect.at(step, 1 / (len(segment) + rank)) for rank, step in enumerate(unique[:5])]
    return kept, read_opinion(fields)


def _examine(inquiry: Inquiry, step: Step, *, again: bool) -> tuple[bool, Opinion]:
    question = f"The search has narrowed to step {step.index}. Is step {step.index} the decisive step?"
    return inquiry.ask_whether(step, question, partial(_in_context, inquiry, [step]), again=again)


def _in_context(inquiry: Inquiry, segment: Sequence[Step], room: int) -> Excerpt:
    """The segment, its inputs and its neighbours in full, inside an outline of the whole run."""
    run = inquiry.run
    start, end = run.positions[segment[0].index], run.positions[segment[-1].index]
    nearby = run.steps[max(start - _LEAD_IN, 0) : end + 2]
    in_full = {step.index for step in nearby} | {index for step in segment for index in step.depends_on}
    return inquiry.transcript.show(run.steps, room, in_full)


def _span(steps: Sequence[Step]) -> str:
    return f"steps {steps[0].index} to {steps[-1].index}" if len(steps) > 1 else f"step {steps[0].index}"
