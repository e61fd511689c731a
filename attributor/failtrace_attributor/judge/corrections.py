"""Has a judge write what a step should have been, for a replay to try."""

from dataclasses import replace

from failtrace.core.run import Run, Step
from failtrace.core.text import well_formed
from failtrace_attributor.judge import prompts
from failtrace_attributor.judge.answers import InvalidReply
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.reply_parser import ParsedReply
from failtrace_attributor.judge.session import JudgeSession, NoVerdict, Question

_SYSTEM_PROMPT = f"You correct one step of a run of AI agents.\n{prompts.FENCE}"
_FORMAT = prompts.ReplyFormat(
    prompts.text("reason", "what is wrong with the step, in one or two sentences"),
    prompts.text(
        "fix",
        'the whole corrected step and nothing else, in the same form; a tool call as name({"key": "value"}). '
        "Empty if the step is right as it is",
    ),
)


def write_correction(run: Run, step: Step, judge: Judge) -> str | None:
    """The step's whole new content, or None if the judge has no correction.

    The judge sees neither later steps nor the expected answer, so that it cannot make a replay pass by
    planting the answer in an innocent step.
    """
    so_far = run.steps[: run.positions[step.index] + 1]
    session = JudgeSession(
        replace(run, steps=so_far, expected=None, answer=None, symptom=None), judge, "correction"
    )
    question = Question(
        f"The run failed later on. Rewrite step {step.index} as its agent should have taken it, using only "
        "what stands before it. Change as little as you can, and do no work that belongs to later steps.",
        _FORMAT,
        _read_fix,
        lambda room: session.transcript.show(so_far, room, {step.index, *step.depends_on}),
        _SYSTEM_PROMPT,
    )
    try:
        fix, _ = session.ask(question)
    except NoVerdict:
        return None
    return fix if fix and fix != step.content.strip() else None


def _read_fix(reply: ParsedReply) -> str:
    if not reply.has("fix"):
        raise InvalidReply("it had no fix")
    return well_formed(reply.words("fix"))
