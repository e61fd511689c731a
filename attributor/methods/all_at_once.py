"""One question over the whole run."""

from failtrace.attributor.judge.answers import read_opinion
from failtrace.attributor.judge.forms import BLAME
from failtrace.attributor.judge.inquiry import Inquiry
from failtrace.attributor.method import Context
from failtrace.core.run import Run
from failtrace.core.verdict import Verdict

QUESTION = "Read the whole run. Which agent is responsible for the failure, at which step, and why?"


def attribute(run: Run, context: Context) -> Verdict:
    return Inquiry(run, context.judge, "all-at-once").conduct(_search)


def _search(inquiry: Inquiry) -> Verdict:
    step, fields = inquiry.ask_who(QUESTION, BLAME)
    return inquiry.blame(step, read_opinion(fields))
