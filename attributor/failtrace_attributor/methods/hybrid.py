"""One question over the whole run names the agent; a step-by-step scan of its steps finds the step."""

from failtrace.core.run import Run
from failtrace.core.verdict import Suspect, Verdict
from failtrace_attributor.judge.answers import read_agent, step_number
from failtrace_attributor.judge.forms import BLAME
from failtrace_attributor.judge.inquiry import NO_FAULT, Inquiry, NoVerdict, Question
from failtrace_attributor.method import Context
from failtrace_attributor.methods.all_at_once import QUESTION
from failtrace_attributor.methods.step_by_step import scan


def attribute(run: Run, context: Context) -> Verdict:
    return Inquiry(run, context.judge, "hybrid").conduct(_search)


def _search(inquiry: Inquiry) -> Verdict:
    agent, fields = inquiry.ask(Question(QUESTION, BLAME, lambda fields: read_agent(fields, inquiry.run)))
    if agent is None:
        raise NoVerdict(NO_FAULT)
    steps = [step for step in inquiry.candidates if step.agent == agent]
    first_guess = step_number(fields.get("step"))
    inquiry.leads = [Suspect.at(step, 0.5) for step in steps if step.index == first_guess]
    return scan(inquiry, steps)
