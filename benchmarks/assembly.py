"""How the CPU time of assembly grows with the length of a run, for several shapes of trace.

python benchmarks/assembly.py [--steps 1000 10000] [--repeats 5]
"""

import argparse
import gc
import json
import time

from failtrace.core import attributes
from failtrace.core.span import Batch, Link, Origin, Span
from failtrace_collector.assembly import assemble

AGENTS = ("planner", "researcher", "accountant", "writer")
WINDOW = 10
TEAM = "0" * 8 + "-0000" * 3 + "-" + "0" * 12


class Spans(list):
    def __init__(self, scope=""):
        super().__init__()
        self.origin = Origin({"service.name": "benchmark"}, scope=scope)

    def add(self, name, parent, values, start=None, end=None, **rest):
        """A span with no parent begins a trace. With no times, it follows the one before it."""
        number = len(self) + 1
        trace_id, parent_id = (parent.trace_id, parent.span_id) if parent else (f"{number:032x}", "")
        times = (number * 1000 if start is None else start), (end or number * 1000 + 900)
        self.append(Span(trace_id, f"{number:016x}", parent_id, name, *times, values, self.origin, **rest))
        return self[-1]

    def operation(self, name, parent, values=None, **times):
        return self.add(name, parent, {"gen_ai.operation.name": name.split()[0], **(values or {})}, **times)

    def chat(self, agent, parent, given, said, **times):
        content = {"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps([said])}
        return self.operation("chat", parent, {"gen_ai.agent.name": agent, **content}, **times)


def text(number):
    return f"Finding {number}: " + "the figures for this quarter are in line with the forecast. " * 4


def message(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def tool_loop(steps):
    """GenAI: a tool loop, the last 10 messages as input"""
    spans = Spans()
    root, history = spans.operation("invoke_agent clerk", None), [message("user", "Audit the books.")]
    for number in range(steps // 2):
        call = {"type": "tool_call", "id": f"c{number}", "name": "read", "arguments": {"page": number}}
        said = {"role": "assistant", "parts": [call]}
        spans.chat("clerk", root, history[-WINDOW:], said)
        fields = {"name": "read", "call.id": call["id"], "call.result": text(number)}
        spans.operation("execute_tool", root, {f"gen_ai.tool.{key}": value for key, value in fields.items()})
        result = {"type": "tool_call_response", "id": call["id"], "response": text(number)}
        history += [said, {"role": "tool", "parts": [result]}]
    return spans


def compact_chat(steps):
    """failtrace: a group chat, the whole history in compact form"""
    spans = Spans(attributes.SCOPE)
    root = spans.operation("invoke_workflow audit", None, {attributes.TASK: "Audit the books."})
    base, new = "", message("user", "Audit the books.")
    for number in range(steps):
        turn = spans.operation(f"invoke_agent {AGENTS[number % 4]}", root)
        form = {"v": 1, "base": base, "keep": number, "messages": [new]}
        new = message("assistant", text(number))
        content = {attributes.INPUT: json.dumps(form), "gen_ai.output.messages": json.dumps([new])}
        base = spans.operation("chat", turn, content).span_id
    return spans


def flattened_chat(steps):
    """OpenInference: graph nodes, the last 10 messages as input"""
    spans = Spans()
    root = spans.add(
        "LangGraph", None, {"openinference.span.kind": "CHAIN", "input.value": "Audit the books."}
    )
    for number in range(steps):
        agent = AGENTS[number % 4]
        metadata = {"metadata": json.dumps({"langgraph_node": agent, "langgraph_step": number})}
        node = spans.add(agent, root, {"openinference.span.kind": "CHAIN", **metadata})
        values = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": text(number)}
        for position, earlier in enumerate(range(max(0, number - WINDOW), number)):
            values[f"llm.input_messages.{position}.message.role"] = "assistant"
            values[f"llm.input_messages.{position}.message.content"] = text(earlier)
        spans.add("ChatOpenAI", node, values | metadata)
    return spans


def linked_traces(steps):
    """AutoGen's runtime: one linked trace for each turn"""
    spans, sender = Spans(), None
    for number in range(steps):
        agent = AGENTS[number % 4]
        links = (Link(sender.trace_id, sender.span_id),) if sender else ()
        said = {"id": str(number - 1), "source": AGENTS[(number - 1) % 4], "content": text(number - 1)}
        body = {"message": said} if number else {"messages": [{**said, "source": "user"}]}
        values = {"messaging.operation": "process", "message": json.dumps(body)}
        delivery = spans.add(f"autogen process {agent}.({TEAM})-A", None, values, links=links)
        turn = spans.operation(f"invoke_agent {agent}", delivery)
        sender = spans.add(f"autogen create group.({TEAM})-T", turn, {"messaging.operation": "create"})
    return spans


def side_by_side(steps):
    """GenAI: every model call at once"""
    spans = Spans()
    root = spans.operation("invoke_workflow audit", None)
    for number in range(steps):
        said = message("assistant", text(number))
        spans.chat(AGENTS[number % 4], root, [message("user", "Audit the books.")], said, end=10**12)
    return spans


def nested(steps):
    """GenAI: each agent inside the one before"""
    spans, turn = Spans(), None
    for number in range(steps):
        turn = spans.operation(f"invoke_agent {AGENTS[number % 4]}", turn, end=10**12)
        spans.chat(
            AGENTS[number % 4], turn, [message("user", text(number - 1))], message("assistant", text(number))
        )
    return spans


SHAPES = (tool_loop, compact_chat, flattened_chat, linked_traces, side_by_side, nested)


def measure(shape, steps, repeats):
    """The least CPU time of several tries, and the number of spans."""
    batch, seconds = Batch(shape(steps)), []
    for _ in range(repeats):
        gc.collect()
        start = time.process_time()
        (run,) = assemble(batch)
        seconds.append(time.process_time() - start)
        if abs(len(run.steps) - steps) > 1:
            raise SystemExit(f"{shape.__name__} gave {len(run.steps)} steps, not {steps}")
    return min(seconds), len(batch.spans)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs=2, default=[1000, 10_000])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    few, many = options.steps
    print(f"| Trace | {few:,} steps, ms | {many:,} steps, ms | Ratio | µs per span |\n|---|--:|--:|--:|--:|")
    for shape in SHAPES:
        (short, _), (long, spans) = (measure(shape, steps, options.repeats) for steps in options.steps)
        figures = f"{short * 1e3:,.0f} | {long * 1e3:,.0f} | {long / short:.1f} | {long / spans * 1e6:.0f}"
        print(f"| {shape.__doc__} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
