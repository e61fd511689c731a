"""One question over the whole run."""

from failtrace.core.run import Run
from failtrace.core.verdict import Verdict
from failtrace_attributor.judge.answers import read_opinion
from failtrace_attributor.judge.forms import BLAME
from failtrace_attributor.judge.inquiry import Inquiry
from failtrace_attributor.method import Context

QUESTION = "Read the whole run. Which agent is responsible for the failure, at which step, and why?"


def attribute(run: Run, context: Context) -> Verdict:
    return Inquiry(run, context.judge, "all-at-once").conduct(_search)


def _search(inquiry: Inquiry) -> Verdict:
    step, fields = inquiry.ask_who(QUESTION, BLAME)
    return inquiry.blame(step, read_opinion(fields))
