import os

import harness
from harness import INSTRUMENTOR, MODEL, TASK, Total, price, prompt, scenario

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


@scenario
def relay():
    graph(("finder", "writer"))(TASK)


@scenario
def parallel():
    graph(("finder", "writer"), ("checker", "writer"))(TASK)


@scenario
def nested():
    builder = GraphBuilder()
    builder.add_node(graph(("finder", "checker")), "buying")
    builder.add_node(agent("writer"), "writer")
    builder.add_edge("buying", "writer")
    builder.build()(TASK)


@scenario
def delegation():
    @tool
    def ask_finder(request: str) -> str:
        """Ask the finder."""
        return str(agent("finder")(request))

    agent("boss", [ask_finder])(TASK)


@scenario
def handoff():
    Swarm([agent("router"), agent("writer")])(TASK)


@scenario
def crash():
    graph(("finder", "broken"))(TASK)


@scenario
def recovered():
    graph(("clumsy", "writer"))(TASK)


@scenario
def in_a_row():
    agent("writer")(str(agent("finder")(TASK)))


@scenario
def invented_tool():
    agent("inventor")(TASK)


@scenario
def typed():
    agent("typist")(TASK, structured_output_model=Total)


@scenario
def ping_pong():
    Swarm([agent("ping"), agent("pong")], max_handoffs=8, max_iterations=8)(TASK)


@scenario
def endless_review():
    builder = GraphBuilder()
    for name in ("drafter", "critic"):
        builder.add_node(agent(name), name)
    builder.add_edge("drafter", "critic")
    builder.add_edge("critic", "drafter")
    builder.set_entry_point("drafter").set_max_node_executions(8).build()(TASK)


harness.run()
