import os

import harness
from harness import INSTRUMENTOR, MODEL, TASK, price, prompt

os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = {
    "latest": "gen_ai_latest_experimental",
    "redacted": "gen_ai_unredacted_attributes=",
}.get(INSTRUMENTOR, "")

from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.multiagent import GraphBuilder, Swarm


def agent(name, tools=None):
    options = {"system_prompt": prompt(name), "tools": tools or [tool(price)], "callback_handler": None}
    return Agent(OpenAIModel(model_id=MODEL), name=name, **options)


def graph(*edges):
    builder = GraphBuilder()
    for name in dict.fromkeys(name for edge in edges for name in edge):
        builder.add_node(agent(name), name)
    for edge in edges:
        builder.add_edge(*edge)
    return builder.build()


def relay():
    graph(("finder", "writer"))(TASK)


def parallel():
    graph(("finder", "writer"), ("checker", "writer"))(TASK)


def nested():
    builder = GraphBuilder()
    builder.add_node(graph(("finder", "checker")), "buying")
    builder.add_node(agent("writer"), "writer")
    builder.add_edge("buying", "writer")
    builder.build()(TASK)


def delegation():
    @tool
    def ask_finder(request: str) -> str:
        """Ask the finder."""
        return str(agent("finder")(request))

    agent("boss", [ask_finder])(TASK)


def handoff():
    Swarm([agent("router"), agent("writer")])(TASK)


def crash():
    graph(("finder", "broken"))(TASK)


def recovered():
    graph(("clumsy", "writer"))(TASK)


harness.run(relay, parallel, nested, delegation, handoff, crash, recovered)
