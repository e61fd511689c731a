"""One question over the whole run names the agent; a step-by-step scan of its steps finds the step."""

from failtrace.core.run import Run
from failtrace.core.verdict import Suspect, Verdict
from failtrace_attributor.judge.answers import read_agent, step_number
from failtrace_attributor.judge.prompts import BLAME
from failtrace_attributor.judge.session import NO_FAULT, JudgeSession, NoVerdict, Question
from failtrace_attributor.method import Context
from failtrace_attributor.methods.all_at_once import QUESTION
from failtrace_attributor.methods.step_by_step import scan


def attribute(run: Run, context: Context) -> Verdict:
    return JudgeSession(run, context.judge, "hybrid").verdict(_search)


def _search(session: JudgeSession) -> Verdict:
    agent, fields = session.ask(Question(QUESTION, BLAME, lambda fields: read_agent(fields, session.run)))
    if agent is None:
        raise NoVerdict(NO_FAULT)
    steps = [step for step in session.candidates if step.agent == agent]
    first_guess = step_number(fields.get("step"))
    session.leads = [Suspect.at(step, 0.5) for step in steps if step.index == first_guess]
    return scan(session, steps)
