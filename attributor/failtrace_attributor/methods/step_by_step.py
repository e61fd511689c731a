"""Shows the run one step longer each time, and stops at the first step that the judge finds decisive."""

from collections.abc import Sequence
from functools import partial

from failtrace.core.run import Run, Step
from failtrace.core.verdict import Suspect, Verdict
from failtrace_attributor.judge.session import JudgeSession, NoVerdict
from failtrace_attributor.judge.transcript import Excerpt
from failtrace_attributor.method import Context


def attribute(run: Run, context: Context) -> Verdict:
    return JudgeSession(run, context.judge, "step-by-step").verdict(
        lambda session: scan(session, session.candidates)
    )


def scan(session: JudgeSession, steps: Sequence[Step]) -> Verdict:
    for step in steps:
        question = f"The recording pauses after step {step.index}. Is step {step.index} the decisive step?"
        decisive, opinion = session.ask_whether(step, question, partial(_up_to, session, step))
        if decisive:
            return session.blame(step, opinion)
        # The steps that the judge was least sure to clear are the suspects; among equals, the latest.
        doubt = Suspect.at(step, min(1 - opinion.confidence, 0.5))
        session.leads = sorted([doubt, *session.leads], key=lambda lead: -lead.score)[:5]
    raise NoVerdict(f"The judge found none of the {len(steps)} steps that it examined decisive.")


def _up_to(session: JudgeSession, last: Step, room: int) -> Excerpt:
    """Each prompt starts with the one before, so that a server's prompt cache takes nearly all of it.

    Once the steps outgrow the room, the older ones are condensed in large blocks, and the start of the
    prompt changes only then.
    """
    transcript, steps = session.transcript, session.run.steps[: session.run.positions[last.index] + 1]
    if sum(map(transcript.tokens, steps)) <= room:
        return transcript.show(steps, room)
    start, used = 0, 0
    for position, step in enumerate(steps):
        size = transcript.tokens(step)
        if used + size > room // 2:
            start, used = position, 0
        used += size
    recent = transcript.show(steps[start:], room // 2)
    return transcript.show(steps[:start], room // 2) + recent
