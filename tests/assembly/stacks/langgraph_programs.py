import operator
import os
from typing import Annotated, TypedDict

import harness
import langchain.agents
from harness import INSTRUMENTOR, MODEL, TASK, Total, app_span, price, prompt, provider, scenario
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.types import Command, RetryPolicy, Send, interrupt
from openinference.instrumentation.openai import OpenAIInstrumentor

if INSTRUMENTOR == "openinference":
    from openinference.instrumentation.langchain import LangChainInstrumentor
elif INSTRUMENTOR == "openllmetry":
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor as LangChainInstrumentor
elif INSTRUMENTOR == "genai":
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor
else:
    from platforms import LangChainInstrumentor
LangChainInstrumentor().instrument(tracer_provider=provider)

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


@scenario
def relay():
    chain(agent("finder"), agent("writer")).invoke(ASKED)


@scenario
async def streamed():
    async for _ in chain(agent("finder"), agent("writer")).astream(ASKED, stream_mode="messages"):
        pass


@scenario
def parallel():
    graph = StateGraph(MessagesState)
    for name in ("finder", "checker", "writer"):
        graph.add_node(name, agent(name))
    graph.add_edge(START, "finder").add_edge(START, "checker").add_edge(["finder", "checker"], "writer")
    graph.compile().invoke(ASKED)


@scenario
def nested():
    chain(chain(agent("finder"), agent("checker"), name="buying"), agent("writer")).invoke(ASKED)


@scenario
def delegation():
    @tool
    def ask_finder(request: str) -> str:
        """Ask the finder."""
        return agent("finder").invoke({"messages": [("user", request)]})["messages"][-1].content

    agent("boss", [ask_finder]).invoke(ASKED)


@scenario
def handoff():
    @tool
    def pass_on() -> Command:
        """Hand over."""
        return Command(goto="writer", graph=Command.PARENT)

    graph = StateGraph(MessagesState).add_node("router", agent("router", [pass_on]))
    graph.add_node("writer", agent("writer")).add_edge(START, "router").compile().invoke(ASKED)


@scenario
def crash():
    chain(agent("finder"), agent("broken")).invoke(ASKED)


@scenario
def loop():
    agent("looper").invoke(ASKED, {"recursion_limit": 8})


@scenario
def paused():
    def approval(state):
        interrupt("Go on?")

    graph, thread = (
        chain(agent("finder"), approval, agent("broken"), checkpointer=InMemorySaver()),
        {"thread_id": "7"},
    )
    graph.invoke(ASKED, {"configurable": thread})
    graph.invoke(Command(resume="yes"), {"configurable": thread})


@scenario
def long_chat():
    history = [message for n in range(40) for message in (("user", f"Note {n}."), ("ai", f"Noted {n}."))]
    chain(agent("finder"), agent("writer")).invoke({"messages": [*history, ("user", TASK)]})


class Quote(TypedDict):
    question: str
    notes: Annotated[list[str], operator.add]
    tax: int


@scenario
def plain_nodes():
    def checker(state):
        reply = ChatOpenAI(model=MODEL).invoke([("system", prompt("checker")), ("user", state["question"])])
        return {"notes": [reply.content]}

    def taxer(state):
        return {"tax": 0}

    def divider(state):
        return {"tax": 240 // state["tax"]}

    chain(checker, taxer, divider, state=Quote).invoke({"question": TASK})


def speaker(name, tools=()):
    """A plain function as a node, with no agent object inside."""

    def node(state):
        model = ChatOpenAI(model=MODEL)
        model = model.bind_tools(tools) if tools else model
        return {"messages": [model.invoke([("system", prompt(name)), *state["messages"]])]}

    node.__name__ = name
    return node


def with_tool_node(first, **options):
    graph = StateGraph(MessagesState)
    graph.add_node(first, speaker(first, [price])).add_node("run_tools", ToolNode([price], **options))
    graph.add_node("writer", speaker("writer")).add_edge(START, first).add_edge("run_tools", first)
    graph.add_conditional_edges(first, tools_condition, {"tools": "run_tools", END: "writer"})
    graph.compile().invoke(ASKED)


@scenario
def shared_tools():
    with_tool_node("finder")


@scenario
def recovered():
    with_tool_node("clumsy", handle_tool_errors=True)


@scenario
def tool_crash():
    chain(agent("clumsy"), agent("writer")).invoke(ASKED)


@scenario
def invented_tool():
    agent("inventor").invoke(ASKED)


@scenario
def mangled_call():
    agent("mangler").invoke(ASKED)


@scenario
def endless_review():
    graph = StateGraph(MessagesState).add_sequence([speaker("drafter"), speaker("critic")])
    graph.add_edge(START, "drafter").add_conditional_edges("critic", lambda state: "drafter")
    graph.compile().invoke(ASKED, {"recursion_limit": 70})


@scenario
def garbled():
    def garbler(state):
        model = ChatOpenAI(model=MODEL).with_structured_output(Total)
        model.invoke([("system", prompt("garbler")), *state["messages"]])

    chain(agent("finder"), garbler).invoke(ASKED)


@scenario
def typed():
    langchain.agents.create_agent(
        ChatOpenAI(model=MODEL),
        system_prompt=prompt("typist"),
        name="typist",
        response_format=ToolStrategy(Total),
    ).invoke(ASKED)


@scenario
def wrapped():
    def wrap(name):
        def node(state):
            inner = langchain.agents.create_agent(
                ChatOpenAI(model=MODEL), [price], system_prompt=prompt(name)
            )
            return {"messages": [HumanMessage(inner.invoke(state)["messages"][-1].content, name=name)]}

        node.__name__ = name
        return node

    chain(wrap("finder"), wrap("writer")).invoke(ASKED)


@scenario
def supervised():
    def supervisor(state):
        return Command(goto={1: "finder", 5: "writer"}.get(len(state["messages"]), END))

    graph = StateGraph(MessagesState).add_node(supervisor).add_edge(START, "supervisor")
    for name in ("finder", "writer"):
        graph.add_node(name, agent(name)).add_edge(name, "supervisor")
    graph.compile().invoke(ASKED)


@scenario
def in_a_row():
    found = agent("finder").invoke(ASKED)["messages"][-1].content
    agent("writer").invoke({"messages": [("user", found)]})


@scenario
def twice():
    graph = chain(agent("finder"), agent("writer"), checkpointer=InMemorySaver())
    for _ in range(2):
        graph.invoke(ASKED, {"configurable": {"thread_id": "8"}})


@scenario
def late_crash():
    def step(name):
        ask = ChatPromptTemplate([("system", prompt(name)), ("user", "{question} Notes: {notes}")])
        writing = ask | ChatOpenAI(model=MODEL) | StrOutputParser()
        return name, lambda state: {"notes": [writing.invoke(state)]}

    def dispatcher(state):
        raise KeyError(state["notes"][0].split()[-1].strip("."))

    graph = StateGraph(Quote).add_sequence([step("planner"), step("checker"), dispatcher])
    graph.add_edge(START, "planner").compile().invoke({"question": TASK})


@scenario
def bad_route():
    graph = StateGraph(MessagesState).add_node(speaker("planner")).add_node(speaker("writer"))
    graph.add_conditional_edges("planner", lambda state: state["messages"][-1].content, {"Write.": "writer"})
    graph.add_edge(START, "planner").compile().invoke(ASKED)


@scenario
def retried():
    failures = [ConnectionError("try later")]

    def finder(state):
        if failures:
            raise failures.pop()
        return {"messages": [("ai", harness.FOUND)]}

    graph = StateGraph(MessagesState).add_node(
        finder, retry_policy=RetryPolicy(initial_interval=0, jitter=False)
    )
    graph.add_node("writer", agent("writer")).add_edge(START, "finder").add_edge("finder", "writer")
    graph.compile().invoke(ASKED)


@scenario
def limit():
    langchain.agents.create_agent(
        ChatOpenAI(model=MODEL),
        [price],
        system_prompt=prompt("finder"),
        name="finder",
        middleware=[ModelCallLimitMiddleware(run_limit=1)],
    ).invoke(ASKED)


@scenario
def doubled():
    second = OpenAIInstrumentor()
    second.instrument(tracer_provider=provider)
    with app_span("quote"):
        chain(agent("finder"), agent("writer")).invoke(ASKED)
    second.uninstrument()


@scenario
def prebuilt_limit():
    create_react_agent(ChatOpenAI(model=MODEL), [price], prompt=prompt("finder"), name="finder").invoke(
        ASKED, {"recursion_limit": 2}
    )


@scenario
def prebuilt_delegation():
    def prebuilt(name, tools):
        return create_react_agent(ChatOpenAI(model=MODEL), tools, prompt=prompt(name), name=name)

    @tool
    def ask_finder(request: str) -> str:
        """Ask the finder."""
        return prebuilt("finder", [price]).invoke({"messages": [("user", request)]})["messages"][-1].content

    prebuilt("boss", [ask_finder]).invoke(ASKED)


@scenario
def fanned_out():
    def pricer(state):
        return {"notes": [tool(price).invoke({"item": state["question"]})]}

    def writer(state):
        reply = ChatOpenAI(model=MODEL).invoke(
            [("system", prompt("writer")), ("user", " ".join(state["notes"]))]
        )
        return {"notes": [reply.content]}

    graph = StateGraph(Quote).add_sequence([pricer, writer])
    graph.add_conditional_edges(
        START, lambda state: [Send("pricer", {"question": item}) for item in ("lamp", "desk")]
    )
    graph.compile().invoke({"question": TASK})


@scenario
def no_graph():
    def link(name):
        ask = ChatPromptTemplate([("system", prompt(name)), ("user", "{question}")])
        return (ask | ChatOpenAI(model=MODEL) | StrOutputParser()).with_config(run_name=name)

    def pipeline(text):
        return link("writer").invoke({"question": link("checker").invoke({"question": text})})

    RunnableLambda(pipeline).invoke(TASK)


class Catalogue(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document("Lamp: 40 EUR"), Document("Desk: 200 EUR")]


@scenario
def retrieved():
    def writer(state):
        passages = " / ".join(each.page_content for each in Catalogue().invoke(TASK))
        asked = [("system", f"{prompt('writer')} {passages}"), *state["messages"]]
        return {"messages": [ChatOpenAI(model=MODEL).invoke(asked)]}

    chain(writer, name="writer").invoke(ASKED)


def silent():
    os.environ.update(
        TRACELOOP_TRACE_CONTENT="false", OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="no_content"
    )
    os.environ.update(OPENINFERENCE_HIDE_INPUTS="true", OPENINFERENCE_HIDE_OUTPUTS="true")
    LangChainInstrumentor().uninstrument()
    LangChainInstrumentor().instrument(tracer_provider=provider)
    relay()


if INSTRUMENTOR not in ("langfuse", "langsmith"):  # Those two record content unless it is masked.
    scenario(silent)
harness.run()
