import asyncio
import copy
import gc
import json
import threading
from typing import Any, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, interrupt
from opentelemetry import trace

import failtrace
from failtrace.core.history import whole_inputs
from failtrace.core.span import STATUS_ERROR
from failtrace_instrumentation import tracer
from tests.support.chat_models import ScriptedModel, ask, asking, in_a_row, side_by_side, speaker
from tests.support.model_server import ModelServer
from tests.support.tracing import agent_of, complaints, said, tracing


@pytest.fixture
def traced():
    with tracing() as receiver:
        yield receiver


@tool
def price(item: str) -> int:
    """Look up a price."""
    return {"lamp": 600}[item]


def shopper(messages):
    return (
        f"It costs {messages[-1].content}." if messages[-1].type == "tool" else asking("price", item="lamp")
    )


async def drain(stream):
    return [item async for item in stream]


DRIVERS = {
    "invoke": lambda graph, given: graph.invoke(given),
    "stream": lambda graph, given: list(graph.stream(given, stream_mode="messages")),
    "ainvoke": lambda graph, given: asyncio.run(graph.ainvoke(given)),
    "astream_events": lambda graph, given: asyncio.run(drain(graph.astream_events(given, version="v2"))),
}


def failed(receiver):
    return [span.name for span in receiver.spans() if span.status == STATUS_ERROR]


@pytest.mark.parametrize("driver", DRIVERS)
def test_an_agent_with_a_tool_is_one_trace_under_its_name(traced, driver):
    DRIVERS[driver](create_agent(ScriptedModel(script=shopper), [price], name="buyer"), ask("A lamp?"))

    root, call = traced.one("invoke_workflow"), traced.one("execute_tool price")
    assert {span.trace_id for span in traced.spans()} == {root.trace_id}
    assert (root.attributes["failtrace.task"], root.attributes["failtrace.answer"]) == (
        "A lamp?",
        "It costs 600.",
    )
    assert {agent_of(span) for span in traced.spans()[1:]} == {"buyer"}
    assert [said(span) for span in traced.spans() if said(span)] == ["It costs 600."]
    assert call.attributes["gen_ai.tool.call.arguments"] == '{"item":"lamp"}'
    assert call.attributes["gen_ai.tool.call.result"] == "600"
    assert (
        call.attributes["gen_ai.tool.call.id"] in traced.spans("chat")[0].attributes["gen_ai.output.messages"]
    )


def test_an_unnamed_agent_goes_by_the_node_that_holds_it(traced):
    in_a_row(buyer=create_agent(ScriptedModel(script=shopper), [price])).compile().invoke(ask("A lamp?"))

    assert {agent_of(span) for span in traced.spans()[1:]} == {"buyer"}
    assert [said(span) for span in traced.spans() if said(span)] == ["It costs 600."]


def test_a_shared_tool_node_runs_calls_in_the_name_of_who_asked(traced):
    in_a_row(buyer=speaker(shopper), toolbox=ToolNode([price])).compile().invoke(ask("A lamp?"))

    assert agent_of(traced.one("execute_tool")) == "buyer"
    assert traced.one("invoke_agent toolbox").attributes["failtrace.plumbing"] is True


class Order(TypedDict, total=False):
    question: str
    lines: list[str]
    total: Any


def test_a_plain_node_says_what_it_changed(traced):
    def clerk(state):
        state["lines"].append("lamp")
        return state

    graph = in_a_row(Order, clerk=clerk, accountant=lambda state: {"total": 600}).compile()
    graph.invoke({"question": "How much?", "lines": ["desk"]})

    assert [said(span) for span in traced.spans("invoke_agent")] == ['{"lines":["lamp"]}', '{"total":600}']
    assert traced.one("invoke_workflow").attributes["failtrace.answer"] == "600"


def test_a_node_that_returns_the_whole_state_does_not_say_what_it_passes_on(traced):
    def change(state):
        state["total"]["lamp"]["usd"] = 600
        return state

    def add(state):
        state["total"]["desk"] = 900
        return {**state}

    graph = in_a_row(Order, copy=lambda state: {**state, "question": "Now?"}, change=change, add=add)
    graph.compile().invoke({"question": "How much?", "total": {"lamp": {"usd": 0}}})

    assert [json.loads(said(span)) for span in traced.spans("invoke_agent")] == [
        {"question": "Now?"},
        {"total": {"lamp": {"usd": 600}}},
        {"total": {"lamp": {"usd": 600}, "desk": 900}},
    ]


def test_a_pause_is_no_error_and_its_resume_shares_the_conversation(traced):
    """https://github.com/langfuse/langfuse/issues/14034 and /issues/6704"""

    def crash(state):
        raise ValueError("not a GraphInterrupt")

    graph = in_a_row(a=speaker(lambda _: "900"), approve=lambda _: interrupt("OK?") and None, b=crash)
    graph, thread = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "t-1"}}
    graph.invoke(ask("Go"), thread)
    assert failed(traced) == []
    with pytest.raises(ValueError, match="not a"):
        graph.invoke(Command(resume=True), thread)

    first, second = (span.attributes for span in traced.spans("invoke_workflow"))
    assert (first["failtrace.ended_by"], second["failtrace.resumes"]) == ("pause", True)
    assert first["gen_ai.conversation.id"] == second["gen_ai.conversation.id"] == "t-1"
    assert failed(traced) == ["invoke_workflow LangGraph", "invoke_agent b"]


def test_a_breakpoint_is_a_pause_too(traced):
    graph = in_a_row(a=speaker(lambda _: "1"), b=speaker(lambda _: "2"))
    graph, thread = (
        graph.compile(InMemorySaver(), interrupt_before=["b"]),
        {"configurable": {"thread_id": "t"}},
    )
    graph.invoke(ask("Go"), thread)
    graph.invoke(None, thread)

    first, second = (span.attributes for span in traced.spans("invoke_workflow"))
    assert (first["failtrace.ended_by"], second["failtrace.resumes"]) == ("pause", True)
    assert "failtrace.ended_by" not in second


def test_a_hand_off_to_the_parent_graph_is_no_error(traced):
    """https://github.com/langfuse/langfuse/issues/5035"""

    @tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over to b."""
        done = ToolMessage("Over to b.", tool_call_id=runtime.tool_call_id)
        return Command(
            goto="b", graph=Command.PARENT, update={"messages": [*runtime.state["messages"], done]}
        )

    graph = in_a_row(a=create_agent(ScriptedModel(script=lambda _: asking("transfer")), [transfer], name="a"))
    graph.add_node("b", speaker(lambda _: "b here")).compile().invoke(ask("Go"))

    assert failed(traced) == []
    handoff = traced.one("handoff")
    assert (agent_of(handoff), handoff.attributes["failtrace.handoff.to"]) == ("a", "b")
    assert traced.one("execute_tool").attributes["gen_ai.tool.call.result"] == "Over to b."
    assert [agent_of(span) for span in traced.spans("chat")] == ["a", "b"]


def test_the_recursion_limit_is_recorded_as_a_limit(traced):
    graph = in_a_row(a=speaker(lambda _: "again")).add_edge("a", "a").compile()
    with pytest.raises(GraphRecursionError):
        graph.invoke(ask("Go"), {"recursion_limit": 3})

    assert traced.one("invoke_workflow").attributes["failtrace.ended_by"] == "limit"


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_span_opened_in_a_node_hangs_under_that_node(traced, driver):
    """https://github.com/traceloop/openllmetry/issues/3203"""

    def node(name):
        def work(state):
            with trace.get_tracer("app").start_as_current_span(f"own {name}"):
                return speaker(lambda _: name)(state)

        return work

    DRIVERS[driver](side_by_side(left=node("left"), right=node("right")).compile(), ask("Go"))

    assert len({span.trace_id for span in traced.spans()}) == 1
    for chat in traced.spans("chat"):
        own = traced.parent(chat)
        assert (own.name, traced.parent(own).name) == (f"own {said(chat)}", f"invoke_agent {said(chat)}")
    assert len(traced.spans("chat")) == 2


def test_gathered_runs_never_mix(traced):
    """https://github.com/open-telemetry/opentelemetry-python-genai/pull/528"""
    model = ScriptedModel(script=lambda messages: messages[0].content)

    async def echo(state):
        await asyncio.sleep(0)
        return {"messages": [await model.ainvoke(state["messages"])]}

    async def main():
        graph = in_a_row(a=echo, b=echo).compile()
        await asyncio.gather(*(graph.ainvoke(ask(f"marker {n}")) for n in range(20)))

    asyncio.run(main())

    tasks = {span.trace_id: span.attributes["failtrace.task"] for span in traced.spans("invoke_workflow")}
    assert len(tasks) == 20
    assert [said(span) == tasks[span.trace_id] for span in traced.spans("chat")] == [True] * 40


def test_a_stream_closed_from_another_task_leaves_no_trace_open(traced, caplog):
    """https://github.com/langfuse/langfuse/issues/13590"""
    graph = in_a_row(a=speaker(lambda _: "1"), b=speaker(lambda _: "2")).compile()

    async def main():
        stream = graph.astream(ask("first"))
        await anext(stream)
        await asyncio.create_task(stream.aclose())
        await graph.ainvoke(ask("second"))

    asyncio.run(main())

    first, second = traced.spans("invoke_workflow")
    assert first.trace_id != second.trace_id
    assert first.attributes["failtrace.ended_by"] == "cancel"
    assert complaints(caplog) == []


def test_abandoned_streams_all_end_and_none_fails(traced):
    """https://github.com/mlflow/mlflow/issues/25790"""
    model = ScriptedModel(script=lambda _: "a long reply")
    graph = in_a_row(a=speaker(lambda _: "1"), b=speaker(lambda _: "2")).compile()

    async def abandon():
        stream = model.astream("Go")
        await anext(stream)
        await stream.aclose()
        started = asyncio.Event()

        async def hang(state):
            started.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(in_a_row(slow=hang).compile().ainvoke(ask("Go")))
        await started.wait()
        task.cancel()
        await asyncio.wait([task])

    for _ in range(25):
        next(model.stream("Go"))
        next(graph.stream(ask("Go")))
        asyncio.run(abandon())
    gc.collect()

    assert tracer.active.open == {}
    assert failed(traced) == []
    assert len([span for span in traced.spans() if not span.parent_id]) == 100
    assert said(traced.spans("chat")[0]) == "a"


def test_odd_state_passes_through_untouched(traced):
    """https://github.com/Arize-ai/openinference/issues/3577"""

    class Unprintable:
        def __repr__(self):
            raise RuntimeError

    numbers = (n for n in range(3))
    odd = {"lock": threading.Lock(), "numbers": numbers, "broken": Unprintable()}
    odd["self"] = odd

    result = in_a_row(Order, a=lambda state: {"total": odd}).compile().invoke({"question": odd})

    assert result["total"] is odd
    assert list(numbers) == [0, 1, 2]
    assert json.loads(said(traced.one("invoke_agent")))["total"]["broken"] == "<Unprintable>"


@pytest.mark.parametrize("how", ["invoke", "stream", "ainvoke", "astream"])
def test_each_call_through_the_openai_client_is_one_span(traced, how):
    """https://github.com/Arize-ai/openinference/issues/2119"""
    failtrace.instrument()
    with ModelServer(lambda request: "Hello there") as server:
        model = ChatOpenAI(model="m", base_url=server.url, api_key="none", stream_usage=True)

        async def twice():
            for _ in range(2):
                result = getattr(model, how)("Hi")
                if how.startswith("a"):
                    await (drain(result) if how == "astream" else result)
                else:
                    list(result)

        asyncio.run(twice())

    assert [said(span) for span in traced.spans()] == ["Hello there"] * 2
    assert traced.spans()[0].attributes["gen_ai.usage.input_tokens"] == 10


def test_a_long_chat_grows_linearly_and_every_input_can_be_rebuilt(traced):
    """https://github.com/Arize-ai/openinference/issues/3527"""
    graph = in_a_row(a=speaker(lambda messages: f"reply {len(messages)}"))
    graph.add_conditional_edges("a", lambda state: "a" if len(state["messages"]) <= 200 else "__end__")
    graph.compile().invoke(ask("reply 0"), {"recursion_limit": 500})

    chats = traced.spans("chat")
    last = whole_inputs(chats)[chats[-1].span_id]
    assert last.complete
    assert [item["parts"][0]["content"] for item in last.messages] == [f"reply {n}" for n in range(200)]
    assert len(chats[-1].attributes["failtrace.input"]) < len(chats[1].attributes["failtrace.input"]) + 10


def test_a_large_image_becomes_a_placeholder_in_every_turn(traced):
    """https://github.com/Arize-ai/phoenix/issues/6964"""
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 1_500_000}}
    history = [HumanMessage([{"type": "text", "text": "What is this?"}, image])]
    with failtrace.run():
        for _ in range(20):
            history.append(ScriptedModel(script=lambda _: "A lamp").invoke(history))

    assert len(traced.spans("chat")) == 20
    assert "What is this?\\n[omitted: image" in traced.spans("chat")[0].attributes["gen_ai.input.messages"]
    assert sum(size for _, _, size in traced.requests) < 30_000


def test_a_named_chain_and_a_retriever_inside_a_run(traced):
    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document("Lamps cost 600.")]

    chain = ChatPromptTemplate([("user", "{q}")]) | ScriptedModel(script=lambda _: "600") | StrOutputParser()
    with failtrace.run("quote"):
        Shelf().invoke("lamp")
        chain.with_config(run_name="pricer").invoke({"q": "A lamp?"})
    ChatPromptTemplate([("user", "{q}")]).invoke({"q": "no run at all"})

    assert traced.names() == ["invoke_workflow quote", "execute_tool Shelf", "chat scripted"]
    assert traced.one("execute_tool").attributes["gen_ai.tool.call.result"] == '["Lamps cost 600."]'
    assert agent_of(traced.one("chat")) == "pricer"


def test_decorated_functions_inside_a_graph_are_recorded_once(traced):
    @tool
    @failtrace.tool
    def stock(item: str) -> int:
        """Count an item."""
        return 3

    @failtrace.agent("clerk")
    def count(state):
        return {"total": stock.invoke({"item": "lamp"})}

    @failtrace.agent
    def checker(state):
        return {"total": 4}

    in_a_row(Order, count=count, checker=checker).compile().invoke({"question": "?"})

    assert agent_of(traced.one("execute_tool")) == "clerk"
    assert [(agent_of(s), said(s)) for s in traced.spans() if said(s)] == [
        ("clerk", '{"total":3}'),
        ("checker", '{"total":4}'),
    ]


def test_a_config_can_still_be_copied(traced):
    def node(state, config):
        return {"total": len(copy.deepcopy(config["callbacks"]).handlers)}

    assert in_a_row(Order, a=node).compile().invoke({"question": "?"})["total"] == 1


def test_nothing_is_recorded_after_uninstrument(traced):
    failtrace.uninstrument()
    with failtrace.run():
        in_a_row(a=speaker(lambda _: "1")).compile().invoke(ask("Go"))

    assert traced.spans() == []
