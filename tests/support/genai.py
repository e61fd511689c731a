"""Builds small traces in the GenAI conventions, a span after another in time."""

import json
from contextlib import contextmanager

from failtrace.core.span import STATUS_ERROR, Batch, Event, Origin, Span
from failtrace_collector.assembly import assemble

TASK = "What does a lamp cost?"


def text(role, content, **fields):
    return {"role": role, "parts": [{"type": "text", "content": content}], **fields}


def call(tool, call_id, **arguments):
    part = {"type": "tool_call", "id": call_id, "name": tool, "arguments": arguments}
    return {"role": "assistant", "parts": [part]}


def raised(kind, message):
    """The fields of a span that ended in an exception."""
    event = Event("exception", attributes={"exception.type": kind, "exception.message": message})
    return {"status": STATUS_ERROR, "status_message": f"{kind}: {message}", "events": (event,)}


class Tracer:
    """`spans` is in the order of export: a span follows its children."""

    def __init__(self, scope="library", **resource):
        self.spans = []
        self.origin = Origin({"service.name": "shop", **resource}, scope=scope)
        self.clock = 1_700_000_000 * 10**9
        self._open = []
        self._count = 0

    @contextmanager
    def span(self, name, attributes=None, **fields):
        self._count += 1
        parent = self._open[-1] if self._open else None
        ids = (parent.trace_id if parent else f"{self._count:032x}", f"{self._count:016x}")
        fields = {"parent_id": parent.span_id if parent else "", "origin": self.origin, **fields}
        span = Span(*ids, name=name, start_ns=self._tick(), attributes=attributes or {}, **fields)
        self._open.append(span)
        yield span
        span.end_ns = self._tick()
        self.spans.append(self._open.pop())

    def operation(self, name, attributes=None, **fields):
        return self.span(name, {"gen_ai.operation.name": name.split()[0], **(attributes or {})}, **fields)

    def workflow(self, attributes=None, task=TASK, **fields):
        asked = {"gen_ai.input.messages": json.dumps([text("user", task)])}
        return self.operation("invoke_workflow quote", asked | (attributes or {}), **fields)

    def agent(self, name, **fields):
        return self.operation(f"invoke_agent {name}", {"gen_ai.agent.name": name}, **fields)

    def chat(self, said, given=(), attributes=None, **fields):
        content = {
            "gen_ai.input.messages": json.dumps(given or [text("user", TASK)]),
            "gen_ai.output.messages": json.dumps(
                [text("assistant", said) if isinstance(said, str) else said]
            ),
        }
        with self.operation("chat model", content | (attributes or {}), **fields) as span:
            return span

    def tool(self, name, result, call_id=None, arguments=None, **fields):
        values = {
            "name": name,
            "call.id": call_id,
            "call.arguments": json.dumps(arguments),
            "call.result": result,
        }
        attributes = {f"gen_ai.tool.{key}": value for key, value in values.items() if value is not None}
        with self.operation(f"execute_tool {name}", attributes, **fields) as span:
            return span

    def turn(self, agent, said, given=()):
        with self.agent(agent):
            return self.chat(said, given)

    def uses(self, tool, result, failure=None, **arguments):
        """A model asks for a tool, which is then run."""
        call_id = f"call{self._count}"
        self.chat(call(tool, call_id, **arguments))
        return self.tool(tool, result, call_id, arguments, **(failure or {}))

    def runs(self, mark=None):
        return assemble(Batch(self.spans), mark)

    def run(self, mark=None):
        (run,) = self.runs(mark)
        return run

    def _tick(self):
        self.clock += 10**6
        return self.clock


def history(run):
    return [(step.agent, step.content) for step in run.steps]


def gaps(run):
    return [gap.kind for gap in run.gaps]
