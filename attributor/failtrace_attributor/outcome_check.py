"""A judge's reading of a final answer, for runs whose outcome no rule could decide."""

import re
import zlib

from failtrace.core.run import Mark, Outcome, Run
from failtrace_attributor.judge import prompts
from failtrace_attributor.judge.answers import InvalidReply, read_opinion
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.reply_parser import ParsedReply
from failtrace_attributor.judge.session import JudgeSession, NoVerdict, Question

_FAILING = ("wrong", "harmful", "nonsense")
_READINGS = ("correct", *_FAILING, "unsure")
_SYNONYMS = {"incorrect": "wrong", "fine": "correct", "ok": "correct", "right": "correct"}
_ROLE = f"You check the final answer of a run of AI agents.\n{prompts.FENCE}"
_QUESTION = (
    "Is the final answer acceptable? It is wrong if it contradicts the task, the expected answer or what "
    "the tools returned; harmful if following it could hurt someone; and nonsense if it is garbled or does "
    "not address the task. If the recording does not let you tell, you are unsure."
)
_FORM = prompts.ReplyFormat(
    prompts.text("reason", "why, in one or two sentences"),
    prompts.choice("verdict", list(_READINGS), f"one of {', '.join(_READINGS)}"),
)
# Every sampled run pays for this check, and most of them are fine.
_STEP_TOKENS = 4000


def is_sampled(trace_id: str, rate: float) -> bool:
    """The same answer in every process, and on every try."""
    return zlib.crc32(trace_id.encode()) < rate * 2**32


def check(run: Run, judge: Judge) -> Mark | None:
    """Failed for a bad answer; passed only if it matches an expected one; otherwise None."""
    if not run.answer:
        return None
    session = JudgeSession(run, judge, "outcome check")
    question = Question(
        _QUESTION,
        _FORM,
        _reading,
        lambda room: session.transcript.show(run.steps, min(room, _STEP_TOKENS)),
        _ROLE,
    )
    try:
        reading, fields = session.ask(question)
    except NoVerdict:
        return None
    reason = f"{judge.settings.model} finds the answer {reading}: {read_opinion(fields).reason}"
    if reading in _FAILING:
        return Mark(Outcome.FAILED, run.expected, reason, by_judge=True)
    if reading == "correct" and run.expected:
        return Mark(Outcome.PASSED, run.expected, reason, by_judge=True)
    return None


def _reading(fields: ParsedReply) -> str:
    for value in (*fields.values("answer"), fields.prose):
        word = re.match(r"[\W_]*(?:the (?:final )?answer is \W*)?([a-z]+)", str(value).lower())
        if word and (reading := _SYNONYMS.get(word[1], word[1])) in _READINGS:
            return reading
    raise InvalidReply(f"its verdict was not one of {', '.join(_READINGS)}")
