"""Runs a real agent program in this process against a scripted model: untraced, traced or replayed."""

import asyncio
import inspect
import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from failtrace.core.replay import PLAN_VARIABLE, Action, Change, Part, Plan, Result, recording
from failtrace.core.replay_limits import ALL_TOOLS
from failtrace.core.run import StepKind
from failtrace.core.span import Batch
from failtrace_collector.assembly import assemble
from failtrace_instrumentation import tracer
from tests.support.model_server import Call, ModelServer
from tests.support.tracing import tracing

TASK = "What do 4 chairs cost?"
BUYER, ACCOUNTANT = "You are the buyer.", "You are the accountant."
PRICES = {"chair": 150, "desk": 420}
QUOTE = [
    ("buyer", "tool_call", 'unit_price({"item": "desk"})'),
    ("buyer", "tool_result", "420 USD"),
    ("buyer", "message", "One costs 420 USD."),
    ("accountant", "message", "The total is 1680 USD."),
]
"""What follows the task when a buyer and an accountant use `shop_model("desk")`."""

_PARTS = {
    StepKind.HANDOFF: Part.TOOL_CALL,
    StepKind.TOOL_CALL: Part.TOOL_CALL,
    StepKind.TOOL_RESULT: Part.TOOL_RESULT,
}
_lookups = []


def unit_price(item: str) -> str:
    """The price of one item."""
    _lookups.append(item)
    return f"{PRICES[item]} USD"


def shop_model(*items):
    """The buyer looks up these items until one has a price, and then guesses. Both react to their input."""

    def script(request):
        prices = re.findall(r"(\d+) USD", request.text)
        if request.system.startswith(BUYER):
            tried = sum(message["role"] == "tool" for message in request.messages)
            if not prices and tried < len(items):
                return Call("unit_price", {"item": items[tried]})
            return f"One costs {prices[-1] if prices else 999} USD."
        if not request.system.startswith(ACCOUNTANT):
            return "accountant" if "One costs" in request.text else "buyer"
        if prices:
            return f"The total is {4 * int(prices[-1])} USD."
        parameter = request.body["tools"][0]["function"]["parameters"]["required"][0]
        return Call(request.tools[0], {parameter: "What does a chair cost?"})

    return script


@dataclass
class Execution:
    program: object
    script: object
    result: object = None
    """What the program returned or raised."""
    requests: list = field(default_factory=list)
    lookups: list = field(default_factory=list)
    batch: Batch = field(default_factory=Batch)
    left_open: int = 0
    replay_result: Result | None = None

    @property
    def runs(self):
        return assemble(self.batch)

    @property
    def run(self):
        [run] = self.runs
        return run

    @property
    def history(self):
        """The steps after the task."""
        return [(step.agent, step.kind, step.content) for step in self.run.steps[1:]]

    def spans(self, operation):
        return [
            span for span in self.batch.spans if span.attributes.get("gen_ai.operation.name") == operation
        ]

    def replay(self, step=None, text="", live_tools=()):
        change = None
        if step is not None:
            chosen = self.run.step(step)
            part = _PARTS.get(chosen.kind, Part.TEXT)
            calls = [s for s in self.run.steps if s.span_id == chosen.span_id and _PARTS.get(s.kind) is part]
            position = calls.index(chosen) if part is Part.TOOL_CALL else 0
            change = Change(chosen.span_id, part, Action.REPLACE, text, position)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "plan")
            Plan(self.run.trace_id, recording(self.batch), change, live_tools).write(path)
            with mock.patch.dict(os.environ, {PLAN_VARIABLE: str(path)}):
                replayed = traced(self.program, self.script)
            replayed.replay_result = Result.read(path)
        return replayed

    def assert_replays_offline(self):
        replayed = self.replay()
        assert replayed.replay_result.problem is None, replayed.replay_result.problem
        assert (replayed.requests, replayed.lookups) == ([], [])
        assert replayed.history == self.history, replayed.history
        assert [step.error for step in replayed.run.steps] == [step.error for step in self.run.steps]
        return replayed

    def assert_each_step_replays(self):
        """Put in its own place, any step leaves the run as it was, and just the later calls are made."""
        spans = {span.span_id: span for span in self.batch.spans}
        for step in self.run.steps:
            if step.kind is StepKind.TASK or spans[step.span_id].name.startswith("handoff"):
                continue
            replayed = self.replay(step.index, step.content, [ALL_TOOLS])
            assert (replayed.replay_result.problem, replayed.replay_result.changed) == (None, True), step
            assert (replayed.result, replayed.history) == (self.result, self.history), step
            later = [span.name for span in spans.values() if span.start_ns > spans[step.span_id].end_ns]
            assert len(replayed.requests) == sum(name.startswith("chat") for name in later), step
            assert len(replayed.lookups) == later.count("execute_tool unit_price"), step


def untraced(program, script):
    execution = Execution(program, script)
    _execute(execution)
    return execution


def traced(program, script, **options):
    execution = Execution(program, script)
    with tracing(**options) as receiver:
        _execute(execution)
        execution.left_open = len(tracer.active.open)
        execution.batch = receiver.batch()
    return execution


def _execute(execution):
    _lookups.clear()
    with ModelServer(execution.script) as server, mock.patch.dict(os.environ, server.env):
        try:
            result = execution.program()
            execution.result = asyncio.run(result) if inspect.iscoroutine(result) else result
        except AssertionError:
            raise
        except (Exception, SystemExit) as error:
            execution.result = error
    execution.requests, execution.lookups = server.requests, list(_lookups)
