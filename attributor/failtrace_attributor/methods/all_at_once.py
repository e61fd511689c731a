"""One question over the whole run."""

from failtrace.core.run import Run
from failtrace.core.verdict import Verdict
from failtrace_attributor.judge.answers import read_opinion
from failtrace_attributor.judge.prompts import BLAME
from failtrace_attributor.judge.session import JudgeSession
from failtrace_attributor.method import Context

QUESTION = "Read the whole run. Which agent is responsible for the failure, at which step, and why?"


def attribute(run: Run, context: Context) -> Verdict:
    return JudgeSession(run, context.judge, "all-at-once").verdict(_search)


def _search(session: JudgeSession) -> Verdict:
    step, fields = session.ask_who(QUESTION, BLAME)
    return session.blame(step, read_opinion(fields))
