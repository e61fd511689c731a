"""Scripted judges, and a small run to try them on."""

import json
import re
from contextlib import contextmanager

from failtrace.core.run import Outcome, Run, Step, StepKind, Symptom, SymptomKind
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.settings import JudgeSettings
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method
from tests.support.model_server import ModelServer, Raw, Reply

PUBLISHED = ("all-at-once", "step-by-step", "binary-search", "hybrid", "a2p")
JUDGED = (*PUBLISHED, "focus", "investigate")


def run_of(*turns, first=0, stride=1, task="What do 3 nights at 200 USD cost?", **rest):
    """A failed run from (agent, content) pairs. The user's turns set the task."""
    steps = tuple(
        Step(
            first + n * stride,
            agent,
            StepKind.TASK if agent == "user" else StepKind.MESSAGE,
            content,
            span_id=f"s{n}",
        )
        for n, (agent, content) in enumerate(turns)
    )
    rest.setdefault("symptom", Symptom(SymptomKind.REPORTED, "the guest complained"))
    return Run("trace", steps, task, outcome=Outcome.FAILED, **rest)


def hotel(**options):
    """The accountant goes wrong at the third step."""
    return run_of(
        ("user", "What do 3 nights at 200 USD cost?"),
        ("planner", "Multiply the nights by the price."),
        ("accountant", "3 times 200 is 500."),
        ("writer", "The stay costs 500 USD."),
        **options,
    )


def long_run(steps=60, words=150):
    return run_of(
        *((f"agent{n % 3}", f"opening{n} " + "word " * words + f"closing{n}") for n in range(steps))
    )


def blame(agent="accountant", step=2, **rest):
    return json.dumps({"reason": "It multiplied wrongly.", "agent": agent, "step": step, **rest})


def error(status, message, headers=None, **details):
    return Raw(status, {"error": {"message": message, **details}}, headers or {})


def knowing(agent, step):
    """Answers each question truthfully, and says no more than it was asked."""

    def script(request):
        question = request.last_text.rpartition("</trace>")[2]
        if halves := re.search(r"first half \(steps? (?:\d+ to )?(\d+)\)", question):
            return json.dumps(
                {"reason": "It is there.", "half": "first" if step <= int(halves[1]) else "second"}
            )
        if asked := re.search(r"Is step (\d+) the decisive step", question):
            return json.dumps({"reason": "It multiplied wrongly.", "decisive": int(asked[1]) == step})
        return blame(agent, step)

    return script


def metered(script):
    """Counts prompt tokens as a real server does."""
    return lambda request: Reply(script(request), usage=(len(request.text) // 4, 50))


class ScriptedJudge:
    """A judge and the server that plays it."""

    def __init__(self, server, judge):
        self.server, self.judge, self.requests = server, judge, server.requests

    def attribute(self, run=None, method="all-at-once"):
        return find_method(method)(run or hotel(), Context(self.judge))


@contextmanager
def scripted_judge(script, ledger=None, **settings):
    with ModelServer(script) as server:
        yield ScriptedJudge(server, Judge(JudgeSettings("scripted", server.url, **settings), ledger))
