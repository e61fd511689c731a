"""CPU that tracing adds to a LangGraph step, beside OpenInference and OpenLLMetry.

    python benchmarks/overhead.py [--python PYTHON] [--processes 5] [--steps 750] [--baseline CHECKOUT]

Every contender runs in the same interpreter, which needs failtrace, LangGraph and both other
instrumentors; `.ci/setup.d/instrumentors.sh` makes one. A step is a node, a fake chat model and a router.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import TypedDict

STEPS_PER_RUN = 50
SCENARIOS = {"One message": False, "History growing to 50": True}
JOINED = "failtrace, also into the program's own provider"
BASELINE = "failtrace, from the baseline checkout"
OURS = ("failtrace", JOINED, BASELINE)
RIVALS = ("OpenInference", "OpenLLMetry")
CONTENDERS = ("untraced", "A handler that does nothing", *OURS, *RIVALS)
TELEMETRY_OFF = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "TRACELOOP_TELEMETRY": "false",
}
SENTENCE = "The order has three lamps and a desk, and the customer asks what it will cost with delivery. "


def build_graph(growing):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langgraph.graph import END, START, StateGraph

    class Model(BaseChatModel):
        calls: int = 0

        @property
        def _llm_type(self):
            return "fake"

        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            self.calls += 1  # No two replies are the same, so no cache can flatter anyone.
            return ChatResult(generations=[ChatGeneration(message=AIMessage(f"{self.calls}. {SENTENCE}"))])

    model = Model()

    def speak(state):
        history = state["messages"]
        reply = model.invoke(history)
        return {"messages": [*history, reply] if growing else [reply], "step": state["step"] + 1}

    graph = StateGraph(TypedDict("State", {"messages": list, "step": int}))
    graph.add_node("speaker", speak).add_edge(START, "speaker")
    graph.add_conditional_edges("speaker", lambda state: "speaker" if state["step"] < STEPS_PER_RUN else END)
    return graph.compile()


def start_tracing(contender, sizes):
    """Returns a function that flushes. Each contender batches and encodes OTLP, and adds to `sizes`."""
    if contender in OURS:
        import failtrace

        package = failtrace.instrument.__module__.rpartition(".")[0]  # An older checkout has another.
        tracer, transport = import_module(f"{package}.tracer"), import_module(f"{package}.export.transport")
        transport.Http.send = lambda self, request: sizes.append(len(request)) or b""
        provider = encoding_provider(sizes) if contender == JOINED else None
        failtrace.instrument(tracer_provider=provider)
        return provider.force_flush if provider else tracer.active.exporter.flush
    if contender in RIVALS:
        return start_rival(contender, sizes)
    if contender != "untraced":
        from langchain_core.callbacks import BaseCallbackHandler
        from langchain_core.tracers.context import register_configure_hook

        class Idle(BaseCallbackHandler):
            def on_chat_model_start(self, *args, **kwargs):
                pass

        register_configure_hook(ContextVar("idle", default=Idle()), inheritable=True)  # noqa: B039
    return lambda: None


def encoding_provider(sizes):
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Encoder(SpanExporter):
        def export(self, spans):
            sizes.append(len(encode_spans(spans).SerializeToString()))
            return SpanExportResult.SUCCESS

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Encoder()))
    return provider


def start_rival(contender, sizes):
    provider = encoding_provider(sizes)
    if contender == "OpenInference":
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    else:
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
    Instrumentor().instrument(tracer_provider=provider)
    return provider.force_flush


def serve(contender):
    """In a process of its own: for each scenario named on stdin, one run's CPU seconds and exported bytes."""
    from langchain_core.messages import HumanMessage

    sizes = []
    flush = start_tracing(contender, sizes)
    graphs = {scenario: build_graph(growing) for scenario, growing in SCENARIOS.items()}
    for line in sys.stdin:
        sizes.clear()
        began = time.process_time()
        graphs[line.strip()].invoke(
            {"messages": [HumanMessage(SENTENCE)], "step": 0}, {"recursion_limit": 1000}
        )
        flush()
        spent = time.process_time() - began
        if not sizes and contender in (*OURS, *RIVALS):
            sys.exit(f"{contender} exported nothing")
        print(spent, sum(sizes), flush=True)


def measure(python, steps, baseline):
    """For each contender and scenario: CPU µs of all threads and exported bytes, per step."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("FAILTRACE_", "OTEL_"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def start(contender):
        checkout = baseline if contender == BASELINE else Path(__file__).resolve().parents[1]
        path = {"PYTHONPATH": os.pathsep.join(str(checkout / part) for part in ("src", "instrumentation"))}
        return subprocess.Popen(
            [python, __file__, "--serve", contender], env=env | TELEMETRY_OFF | path, **pipes
        )

    runs = max(1, steps // STEPS_PER_RUN)
    figures = {contender: {} for contender in CONTENDERS if baseline or contender != BASELINE}
    with ExitStack() as stack:
        processes = {contender: stack.enter_context(start(contender)) for contender in figures}
        for scenario in SCENARIOS:
            # They take turns run by run, so that a busy second falls on all alike. The first run warms up.
            turns = [{name: one_run(processes[name], scenario) for name in figures} for _ in range(runs + 1)]
            for name in figures:
                seconds, size = map(statistics.mean, zip(*(turn[name] for turn in turns[1:]), strict=True))
                figures[name][scenario] = seconds * 1e6 / STEPS_PER_RUN, size / STEPS_PER_RUN
    return figures


def one_run(process, scenario):
    print(scenario, file=process.stdin, flush=True)
    return [float(figure) for figure in process.stdout.readline().split()] or sys.exit("a contender failed")


def print_table(samples):
    def median(contender, scenario, figure):
        return statistics.median(sample[contender][scenario][figure] for sample in samples)

    def added(contender, scenario):
        return median(contender, scenario, 0) - median("untraced", scenario, 0)

    def share(contender, scenario):
        return added(contender, scenario) / min(added(name, scenario) for name in RIVALS)

    def row(title, cell, last=""):
        print(f"| {title} | {' | '.join(map(cell, SCENARIOS))} | {last} |")

    row("CPU µs per step", str, "kB exported per step")
    print("|---|---:|---:|---:|")
    row("Untraced, in all", lambda scenario: f"{median('untraced', scenario, 0):,.0f}")
    for name in list(samples[0])[1:]:
        sizes = " to ".join(f"{median(name, scenario, 1) / 1000:.1f}" for scenario in SCENARIOS)
        row(f"Added by: {name}", lambda scenario, name=name: f"{added(name, scenario):,.0f}", sizes)
    for name in filter(samples[0].__contains__, OURS):
        row(
            f"Share of the better rival's: {name}", lambda scenario, name=name: f"{share(name, scenario):.2f}"
        )


def main():
    tools = Path(os.environ.get("TEST_TOOLS", Path(__file__).parents[1] / ".ci" / "tools"))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", default=str(tools / "instrumentors" / "bin" / "python"))
    parser.add_argument("--processes", type=int, default=5)
    parser.add_argument("--steps", type=int, default=750)
    parser.add_argument("--baseline", type=Path, help="another checkout of failtrace, to measure beside this")
    parser.add_argument("--serve", choices=CONTENDERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve)
        return
    if not shutil.which(options.python):
        sys.exit(f"{options.python} does not exist; run .ci/setup.d/instrumentors.sh or give --python")
    print_table([measure(options.python, options.steps, options.baseline) for _ in range(options.processes)])


if __name__ == "__main__":
    main()
