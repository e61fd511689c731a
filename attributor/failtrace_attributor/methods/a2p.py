"""Abduct, act, predict: one question that has the judge test its suspect by a counterfactual."""

from dataclasses import replace

from failtrace.core.run import Run
from failtrace.core.verdict import Verdict
from failtrace_attributor.judge import prompts
from failtrace_attributor.judge.answers import read_opinion, read_yes_or_no
from failtrace_attributor.judge.session import JudgeSession
from failtrace_attributor.method import Context

_QUESTION = (
    "Find the decisive step by cause and effect.\n"
    "1. Abduct: work out the hidden cause behind the suspect step, such as a false belief or a missed fact.\n"
    "2. Act: state the smallest correction to that one step.\n"
    "3. Predict: play the next three to five steps forward from the correction, and see whether the task "
    "then succeeds.\n"
    "If it would still fail, the step is not decisive, so try another. Report the earliest that passes."
)
_FORM = prompts.ReplyFormat(
    prompts.text("hidden_cause", "the false belief or missed fact behind the step"),
    prompts.text("fix", "the smallest correction, as what that step should have said or done"),
    prompts.text("prediction", "the steps that would follow, briefly"),
    prompts.flag("succeeds", "true if the task would then succeed"),
    prompts.REASON,
    prompts.AGENT,
    prompts.STEP,
    prompts.QUOTE,
    prompts.CATEGORY,
    prompts.ADVICE,
    prompts.CONFIDENCE,
    prompts.OTHERS,
)


def attribute(run: Run, context: Context) -> Verdict:
    return JudgeSession(run, context.judge, "a2p").verdict(_search)


def _search(session: JudgeSession) -> Verdict:
    step, fields = session.ask_who(_QUESTION, _FORM)
    opinion = read_opinion(fields)
    if read_yes_or_no(fields, "succeeds") is False:
        session.warn("The judge predicts that its correction alone would not make the run succeed.")
        opinion = replace(opinion, confidence=opinion.confidence / 2)
    return session.blame(step, opinion)
