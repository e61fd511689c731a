"""Halves the run until one step is left, then asks about that step: ceil(log2 n) + 1 calls."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from failtrace.core.run import Run, Step
from failtrace.core.verdict import Suspect, Verdict
from failtrace_attributor.judge import prompts
from failtrace_attributor.judge.answers import Opinion, read_half, read_opinion
from failtrace_attributor.judge.session import NO_FAULT, JudgeSession, NoVerdict, Question
from failtrace_attributor.judge.transcript import Excerpt
from failtrace_attributor.method import Context

_FORM = prompts.ReplyFormat(
    prompts.text("reason", "the mistake that you see in that half, in at most three sentences"),
    prompts.choice("half", ["first", "second"], '"first" or "second"'),
    prompts.CONFIDENCE,
)
_LEAD_IN = 2


def attribute(run: Run, context: Context) -> Verdict:
    return JudgeSession(run, context.judge, "binary-search", fold=True).verdict(_search)


def _search(session: JudgeSession) -> Verdict:
    segment: Sequence[Step] = session.candidates
    choices: list[Opinion] = []
    while len(segment) > 1:
        segment, opinion = _halve(session, segment)
        choices.append(opinion)
    (step,) = segment
    if not choices:
        decisive, opinion = _examine(session, step, again=True)
        if not decisive:
            raise NoVerdict(NO_FAULT)
        return session.blame(step, opinion)
    # One wrong turn loses the step, so the search is as sure as its least sure choice.
    confidence = min(choice.confidence for choice in choices)
    try:
        decisive, opinion = _examine(session, step, again=False)
    except NoVerdict:
        session.warn("The judge did not explain the step that the search found; the reason is its last one.")
        return session.blame(step, replace(choices[-1], confidence=confidence))
    if not decisive:
        session.warn("Asked about the step that the search found, the judge did not hold it to be decisive.")
        return session.blame(step, replace(choices[-1], confidence=confidence / 2))
    return session.blame(step, replace(opinion, confidence=min(confidence, opinion.confidence)))


def _halve(session: JudgeSession, segment: Sequence[Step]) -> tuple[Sequence[Step], Opinion]:
    middle = (len(segment) + 1) // 2
    first, second = segment[:middle], segment[middle:]
    question = Question(
        f"Which half holds the decisive step: the first half ({_span(first)}) or the second half "
        f"({_span(second)})? The other steps are there as context.",
        _FORM,
        lambda fields: read_half(fields, session.run, first, second),
        partial(_in_context, session, segment),
    )
    kept, fields = session.ask(question)
    # What survived longest is suspected most, and of each dropped half the steps next to the cut.
    dropped = second if kept is first else first[::-1]
    ranked = [*kept, *dropped, *(session.run.step(lead.when) for lead in session.leads)]
    unique = list({step.index: step for step in ranked}.values())
    session.leads = [Suspect.at(step, 1 / (len(segment) + rank)) for rank, step in enumerate(unique[:5])]
    return kept, read_opinion(fields)


def _examine(session: JudgeSession, step: Step, *, again: bool) -> tuple[bool, Opinion]:
    question = f"The search has narrowed to step {step.index}. Is step {step.index} the decisive step?"
    return session.ask_whether(step, question, partial(_in_context, session, [step]), again=again)


def _in_context(session: JudgeSession, segment: Sequence[Step], room: int) -> Excerpt:
    """The whole run. If it does not fit, the segment, its inputs and its neighbours are shortened last."""
    run = session.run
    start, end = run.positions[segment[0].index], run.positions[segment[-1].index]
    nearby = run.steps[max(start - _LEAD_IN, 0) : end + 2]
    priority = {step.index for step in nearby} | {index for step in segment for index in step.depends_on}
    return session.transcript.show(run.steps, room, priority)


def _span(steps: Sequence[Step]) -> str:
    return f"steps {steps[0].index} to {steps[-1].index}" if len(steps) > 1 else f"step {steps[0].index}"
