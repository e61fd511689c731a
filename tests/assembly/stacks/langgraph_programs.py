import operator
import os
from typing import Annotated, TypedDict

import harness
from harness import INSTRUMENTOR, MODEL, TASK, price, prompt, provider

if "openinference" in INSTRUMENTOR:
    from openinference.instrumentation.langchain import LangChainInstrumentor
elif INSTRUMENTOR == "openllmetry":
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor as LangChainInstrumentor
else:
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor
LangChainInstrumentor().instrument(tracer_provider=provider)

import langchain.agents
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

ASKED = {"messages": [("user", TASK)]}


def agent(name, tools=(price,)):
    return langchain.agents.create_agent(
        ChatOpenAI(model=MODEL), tools, system_prompt=prompt(name), name=name
    )


def chain(*nodes, state=MessagesState, **options):
    graph = StateGraph(state)
    graph.add_sequence([(getattr(node, "name", None) or node.__name__, node) for node in nodes])
    graph.add_edge(START, next(iter(graph.nodes)))
    return graph.compile(**options)


def relay():
    chain(agent("finder"), agent("writer")).invoke(ASKED)


async def streamed():
    async for _ in chain(agent("finder"), agent("writer")).astream(ASKED, stream_mode="messages"):
        pass


def parallel():
    graph = StateGraph(MessagesState)
    for name in ("finder", "checker", "writer"):
        graph.add_node(name, agent(name))
    graph.add_edge(START, "finder").add_edge(START, "checker").add_edge(["finder", "checker"], "writer")
    graph.compile().invoke(ASKED)


def nested():
    chain(chain(agent("finder"), agent("checker"), name="buying"), agent("writer")).invoke(ASKED)


def delegation():
    @tool
    def ask_finder(request: str) -> str:
        """Ask the finder."""
        return agent("finder").invoke({"messages": [("user", request)]})["messages"][-1].content

    agent("boss", [ask_finder]).invoke(ASKED)


def handoff():
    @tool
    def pass_on() -> Command:
        """Hand over."""
        return Command(goto="writer", graph=Command.PARENT)

    graph = StateGraph(MessagesState).add_node("router", agent("router", [pass_on]))
    graph.add_node("writer", agent("writer")).add_edge(START, "router").compile().invoke(ASKED)


def crash():
    chain(agent("finder"), agent("broken")).invoke(ASKED)


def loop():
    agent("looper").invoke(ASKED, {"recursion_limit": 8})


def paused():
    def approval(state):
        interrupt("Go on?")

    graph, thread = (
        chain(agent("finder"), approval, agent("broken"), checkpointer=InMemorySaver()),
        {"thread_id": "7"},
    )
    graph.invoke(ASKED, {"configurable": thread})
    graph.invoke(Command(resume="yes"), {"configurable": thread})


def long_chat():
    history = [message for n in range(40) for message in (("user", f"Note {n}."), ("ai", f"Noted {n}."))]
    chain(agent("finder"), agent("writer")).invoke({"messages": [*history, ("user", TASK)]})


class Quote(TypedDict):
    question: str
    notes: Annotated[list[str], operator.add]
    tax: int


def plain_nodes():
    def checker(state):
        reply = ChatOpenAI(model=MODEL).invoke([("system", prompt("checker")), ("user", state["question"])])
        return {"notes": [reply.content]}

    def taxer(state):
        return {"tax": 0}

    def divider(state):
        return {"tax": 240 // state["tax"]}

    chain(checker, taxer, divider, state=Quote).invoke({"question": TASK})


def silent():
    os.environ.update(
        TRACELOOP_TRACE_CONTENT="false", OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="no_content"
    )
    os.environ.update(OPENINFERENCE_HIDE_INPUTS="true", OPENINFERENCE_HIDE_OUTPUTS="true")
    LangChainInstrumentor().uninstrument()
    LangChainInstrumentor().instrument(tracer_provider=provider)
    relay()


harness.run(
    relay,
    streamed,
    parallel,
    nested,
    delegation,
    handoff,
    crash,
    loop,
    paused,
    long_chat,
    plain_nodes,
    silent,
)
