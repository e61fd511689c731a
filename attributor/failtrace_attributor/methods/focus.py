"""Evidence shortlists the suspects, and the judge tests each by a counterfactual, in one prompt."""

from functools import partial

from failtrace.core.run import Run, Step
from failtrace.core.verdict import Verdict
from failtrace_attributor.evidence import analyse
from failtrace_attributor.judge import prompts
from failtrace_attributor.judge.answers import read_opinion
from failtrace_attributor.judge.session import JudgeSession
from failtrace_attributor.judge.transcript import Excerpt
from failtrace_attributor.method import Context

_MOST_SUSPECTS = 5

_TEST = prompts.ReplyFormat(
    prompts.Field("suspect", {"type": "integer"}, ""),
    prompts.text("finding", ""),
    prompts.flag("would_pass", ""),
)
_FORMAT = prompts.ReplyFormat(
    prompts.Field(
        "tests",
        {"type": "array", "items": _TEST.schema},
        'for each suspect, {"suspect": its number, "finding": one sentence, "would_pass": true or false}',
    ),
    *prompts.BLAME.fields,
)


def attribute(run: Run, context: Context) -> Verdict:
    session = JudgeSession(run, context.judge, "focus", fold=True)
    session.leads = list((context.key_free or analyse(run)).suspects[:_MOST_SUSPECTS])
    return session.verdict(_search)


def _search(session: JudgeSession) -> Verdict:
    suspects = [session.run.step(lead.when) for lead in session.leads] or session.candidates[:_MOST_SUSPECTS]
    numbers = ", ".join(map(str, sorted(step.index for step in suspects)))
    question = (
        f"Automatic checks suspect these steps, but are often wrong: {numbers}. Test each: was it mistaken, "
        "given what its agent knew, and would the run have passed had that step alone been right? Name "
        "the earliest for which both hold, or another step if it fits better."
    )
    step, reply = session.ask_who(question, _FORMAT, partial(_show, session, suspects))
    if step.index not in session.seen_in_full:
        session.warn(f"The judge saw only part of step {step.index}; with investigate it can open any step.")
    return session.blame(step, read_opinion(reply))


def _show(session: JudgeSession, suspects: list[Step], room: int) -> Excerpt:
    """The whole run. If it does not fit, the best suspects and the steps around them stay whole."""
    priority: set[int] = set()
    left = room * 2 // 3
    for step in (near for suspect in suspects for near in _neighbourhood(session.run, suspect)):
        if step.index not in priority and (not priority or session.transcript.tokens(step) <= left):
            priority.add(step.index)
            left -= session.transcript.tokens(step)
    return session.transcript.show(session.run.steps, room, priority)


def _neighbourhood(run: Run, step: Step) -> list[Step]:
    """The step, its inputs, and the steps just before and after it."""
    position = run.positions[step.index]
    inputs = [run.step(index) for index in step.depends_on if index in run.positions]
    return [step, *inputs, *run.steps[max(position - 1, 0) : position + 2]]
