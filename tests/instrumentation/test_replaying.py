import asyncio
import dataclasses
import json
import operator
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Annotated, TypedDict

import openai
import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import failtrace
from failtrace.core.errors import BadInput
from failtrace.core.replay import (
    PLAN_VARIABLE,
    STOPPED_EXIT_CODE,
    Action,
    Change,
    Part,
    Plan,
    Result,
    recording,
)
from failtrace.core.replay_limits import ALL_TOOLS
from failtrace.core.span import Batch, Origin, Span
from tests.support.chat_models import ScriptedModel, ask, asking, in_a_row, side_by_side, speaker
from tests.support.model_server import Call, ModelServer, Raw, in_order
from tests.support.tracing import Receiver, tracing


@pytest.fixture
def made():
    """The model and tool calls that were really made since the last recording or replay began."""
    return []


@pytest.fixture
def record(tmp_path, made):
    def run(program, env=None, **options):
        made.clear()
        with tracing(env, **options) as traced:
            try:
                with failtrace.run():
                    output = program()
            except SystemExit as stop:
                output = stop
        outcome = SimpleNamespace(output=output, traced=traced)

        def replay(step=None, *change, program=program, **limits):
            """`step` is the start of a span's name, and which of those spans."""
            chosen = step and Change(traced.spans(step[0])[step[1]].span_id, *change)
            path = tmp_path / "plan.json"
            Plan(traced.spans()[0].trace_id, recording(traced.batch()), chosen, **limits).write(path)
            again = run(program, {PLAN_VARIABLE: str(path)})
            again.result = Result.read(path)
            return again

        outcome.replay = replay
        return outcome

    return run


async def last_event(graph, given):
    return [event async for event in graph.astream_events(given, version="v2")][-1]["data"]["output"]


DRIVERS = {
    "invoke": lambda graph, given: graph.invoke(given),
    "ainvoke": lambda graph, given: asyncio.run(graph.ainvoke(given)),
    "events": lambda graph, given: asyncio.run(last_event(graph, given)),
}


@pytest.fixture(params=DRIVERS)
def shop(request, made):
    """A buyer looks up the wrong item, and a writer passes the price on."""

    @tool
    def price(item: str) -> int:
        """Look up a price."""
        made.append(f"price {item}")
        return {"lamp": 600, "desk": 900}[item]

    def buy(messages):
        made.append("buyer")
        return f"{messages[-1].content} USD" if messages[-1].type == "tool" else asking("price", item="desk")

    def write(messages):
        made.append("writer")
        return f"Quote: {messages[-1].content}"

    buyer = create_agent(ScriptedModel(script=buy), [price], name="buyer")
    graph = in_a_row(buyer=buyer, writer=speaker(write)).compile()
    return lambda question="A lamp?": DRIVERS[request.param](graph, ask(question))["messages"][-1].content


def test_a_pure_replay_makes_no_call_and_can_itself_be_replayed(record, shop, made):
    first = record(shop)
    second = first.replay()
    assert (second.output, made) == ("Quote: 900 USD", [])
    assert (second.result.replayed_calls, second.result.live_calls, second.result.problem) == (4, 0, None)
    assert second.traced.names() == first.traced.names()
    assert second.result.trace_ids == [second.traced.spans()[0].trace_id]
    assert second.traced.spans()[0].origin.resource["failtrace.replay.of"] == first.traced.spans()[0].trace_id

    assert (second.replay().output, made) == ("Quote: 900 USD", [])


def test_no_call_is_made_before_the_chosen_step_and_what_follows_is_live(record, shop, made):
    again = record(shop).replay(("chat", 1), Part.TEXT, Action.REPLACE, "600 USD")

    assert (again.output, made) == ("Quote: 600 USD", ["writer"])
    assert (again.result.replayed_calls, again.result.live_calls, again.result.changed) == (3, 1, True)


def test_a_tool_result_can_be_replaced(record, shop, made):
    again = record(shop).replay(("execute_tool", 0), Part.TOOL_RESULT, Action.REPLACE, "600")

    assert (again.output, made) == ("Quote: 600 USD", ["buyer", "writer"])


def test_a_changed_tool_call_runs_only_if_the_tool_is_allowed(record, shop, made):
    first, change = record(shop), (("chat", 0), Part.TOOL_CALL, Action.REPLACE, 'price({"item": "lamp"})')
    assert first.replay(*change, live_tools=("price",)).output == "Quote: 600 USD"
    assert made == ["price lamp", "buyer", "writer"]

    again = first.replay(*change)
    assert (again.output.code, made) == (STOPPED_EXIT_CODE, [])
    assert 'price({"item":"lamp"}) is not in the recording' in again.result.stopped


def test_a_control_asks_again_and_answers_a_matching_tool_from_the_recording(record, shop, made):
    first = record(shop)
    assert (first.replay(("chat", 0)).output, made) == ("Quote: 900 USD", ["buyer", "buyer", "writer"])

    assert "limit of 2 live" in first.replay(("chat", 0), max_model_calls=2).result.stopped
    assert made == ["buyer", "buyer"]


def test_a_kept_step_is_as_recorded_and_only_what_follows_is_live(record, shop, made):
    first = record(shop)
    for step, part, calls in [(("chat", 1), Part.TEXT, 1), (("execute_tool", 0), Part.TOOL_RESULT, 2)]:
        again = first.replay(step, part, Action.KEEP, live_tools=(ALL_TOOLS,))
        assert (again.output, again.result.changed, made) == (
            first.output,
            True,
            ["buyer", "writer"][-calls:],
        )


def test_a_tool_call_can_take_the_place_of_a_text(record, shop, made):
    change = ("chat", 1), Part.TOOL_CALL, Action.REPLACE, 'price({"item": "lamp"})'

    assert record(shop).replay(*change, live_tools=("price",)).output == "Quote: 600 USD"
    assert made == ["price lamp", "buyer", "writer"]


def test_drift_stops_the_replay_and_names_the_first_difference(record, shop, made):
    first = record(shop)
    problem = first.replay(program=lambda: shop("A sofa?")).result.problem

    assert "buyer: message 1 reads `user: A sofa?` where the recording has `user: A lamp?`" in problem
    assert made == []
    assert "ended without making a model call by buyer" in first.replay(program=lambda: None).result.problem


def test_parallel_branches_are_matched_by_input_in_any_order(record, made):
    def branch(name, turns):
        model = ScriptedModel(script=lambda messages: made.append(name) or f"{name} says 1")

        async def node(state):
            for _ in range(turns[name]):
                await asyncio.sleep(0.01)
            return {"messages": [await model.ainvoke(f"{name}, request {uuid.uuid4()}")]}

        return node

    def program(**turns):
        graph = side_by_side(left=branch("left", turns), right=branch("right", turns)).compile()
        return [item.content for item in asyncio.run(graph.ainvoke(ask("Go")))["messages"][1:]]

    first = record(lambda: program(left=0, right=3))
    again = first.replay(
        ("chat", 1), Part.TEXT, Action.REPLACE, "2", program=lambda: program(left=3, right=0)
    )

    assert (again.output, made) == (["left says 1", "2"], [])


class Sums(TypedDict, total=False):
    parts: Annotated[list, operator.add]
    total: int


@pytest.mark.parametrize("driver", ["invoke", "ainvoke"])
@pytest.mark.parametrize("text", ['{"parts": [5]}', "[5]"])
def test_the_output_of_a_plain_node_can_be_replaced(record, driver, text):
    def add(state):
        return {"total": sum(state["parts"])}

    graph = in_a_row(Sums, a=lambda _: {"parts": [1]}, b=lambda _: {"parts": [2]}, adder=add).compile()
    first = record(lambda: DRIVERS[driver](graph, {"parts": []})["total"])

    assert first.replay(("invoke_agent b", 0), Part.TEXT, Action.REPLACE, text).output == 6
    assert first.replay(("invoke_agent b", 0), Part.TEXT, Action.DROP).output == 1


def test_tool_errors_pauses_and_hand_offs_replay_without_running_a_tool(record, made):
    @tool
    def flaky(count: int) -> str:
        """Fail."""
        made.append("flaky")
        raise ToolException("out of stock")

    @tool
    def approve() -> str:
        """Ask a person."""
        made.append("approve")
        return interrupt("OK?")

    @tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over."""
        made.append("transfer")
        done = ToolMessage("Over to b.", tool_call_id=runtime.tool_call_id)
        return Command(
            goto="b", graph=Command.PARENT, update={"messages": [*runtime.state["messages"], done]}
        )

    flaky.handle_tool_error = True
    script = [asking("flaky", count="many"), asking("flaky", count=1), asking("approve"), asking("transfer")]
    model = ScriptedModel(script=lambda messages: script[len(messages) // 2])
    graph = in_a_row(a=create_agent(model, [flaky, approve, transfer], name="a"))
    graph.add_node("b", speaker(lambda _: "b here"))

    def program():
        team, thread = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
        question = team.invoke(ask("Go"), thread)["__interrupt__"][0].value
        chat = team.invoke(Command(resume="yes"), thread)["messages"]
        return question, [(item.content, getattr(item, "status", None)) for item in chat]

    first = record(program)
    again = first.replay()

    assert (again.result.problem, again.output, made) == (None, first.output, [])


def test_a_streamed_langchain_model_and_structured_output(record):
    class Quote(BaseModel):
        total: int

    async def stream(model):
        return "".join([chunk.content async for chunk in model.astream("Async?")])

    with ModelServer(lambda request: '{"total": 600}') as server:

        def program():
            # The default async client is shared, and its connections do not outlive their loop.
            client = openai.DefaultAsyncHttpxClient()
            model = ChatOpenAI(model="m", base_url=server.url, api_key="none", http_async_client=client)
            streamed = "".join(chunk.content for chunk in model.stream("Sync?"))
            return streamed, asyncio.run(stream(model)), model.with_structured_output(Quote).invoke("Typed?")

        first = record(program)
        assert first.replay().output == first.output
        assert len(server.requests) == 3
        assert first.replay(("chat", 0)).output == first.output
        assert len(server.requests) == 6


@dataclasses.dataclass
class Offer:
    item: str
    price: int


@pytest.fixture
def plain(made):
    @failtrace.tool
    def offer(item):
        made.append(item)
        return Offer(item, {"lamp": 600, "desk": 900}[item])

    @failtrace.agent
    def buyer(item):
        try:
            return offer(item).price
        except KeyError as error:
            return f"no {error}"

    @failtrace.agent
    def writer(prices):
        yield from map(str, prices)

    return lambda: "".join(writer([buyer("sofa"), " ", buyer("desk")]))


def test_decorated_tools_give_back_their_types_and_their_errors(record, plain, made):
    assert (record(plain).replay().output, made) == ("no 'sofa' 900", [])


@pytest.mark.parametrize(
    ("change", "output", "calls"),
    [
        ((("invoke_agent buyer", 1), Part.TEXT, Action.REPLACE, "5"), "no 'sofa' 5", []),
        ((("invoke_agent writer", 0), Part.TEXT, Action.REPLACE, "Sold out"), "Sold out", []),
        ((("execute_tool", 1), Part.TOOL_RESULT, Action.REPLACE, '{"price": 5}'), "no 'sofa' 5", []),
        (
            (("execute_tool", 1), Part.TOOL_CALL, Action.REPLACE, '{"item": "lamp"}'),
            "no 'sofa' 600",
            ["lamp"],
        ),
    ],
)
def test_each_step_of_decorated_code_can_be_changed(record, plain, made, change, output, calls):
    assert (record(plain).replay(*change, live_tools=(ALL_TOOLS,)).output, made) == (output, calls)


def test_a_step_inside_a_tool_needs_that_tool_to_be_live(record):
    helper = failtrace.agent("helper")(lambda: "900")
    first = record(failtrace.tool("delegate")(lambda: helper()))
    change = (("invoke_agent", 0), Part.TEXT, Action.REPLACE, "600")

    assert first.replay(*change, live_tools=("delegate",)).output == "600"
    with pytest.raises(BadInput, match="inside the tool delegate"):
        first.replay(*change)


@pytest.mark.parametrize(
    ("value", "problem"), [("sk-" + "a1" * 20, "a masked value"), (object(), "builtins:object")]
)
def test_a_result_that_the_trace_does_not_hold_stops_the_replay(record, value, problem):
    assert problem in record(failtrace.tool("fetch")(lambda: value)).replay().result.stopped


def test_traces_that_cannot_be_replayed_say_why(record, plain):
    with pytest.raises(BadInput, match="no content"):
        record(plain, content="none").replay()
    with pytest.raises(BadInput, match="comes from openinference"):
        recording(Batch([Span("1" * 32, "1" * 16, origin=Origin(scope="openinference"))]))


def test_results_that_threads_gather_in_another_order_still_match(record, made):
    both = threading.Barrier(2, timeout=120)
    fetch = failtrace.tool("fetch")(lambda item: (both.wait(), made.append(item), item.upper())[2])
    model = ScriptedModel(script=lambda messages: made.append("model") or "Both")

    def program(order):
        with ThreadPoolExecutor(2) as pool:
            return model.invoke("\n".join(pool.map(fetch, order))).content

    again = record(lambda: program("ab")).replay(program=lambda: program("ba"))
    assert (again.output, again.result.problem, made) == ("Both", None, [])


def test_a_retrievers_documents_can_be_replaced_by_texts(record):
    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(f"No {query}", metadata={"page": 1})]

    first = record(lambda: [(item.page_content, item.metadata) for item in Shelf().invoke("lamp")])
    step = ("execute_tool", 0)

    assert first.replay().output == [("No lamp", {"page": 1})]
    assert first.replay(step, Part.TOOL_RESULT, Action.REPLACE, '["A lamp"]').output == [("A lamp", {})]
    asked = first.replay(step, Part.TOOL_CALL, Action.REPLACE, '{"query": "desk"}', live_tools=("Shelf",))
    assert asked.output[0][0] == "No desk"


def test_further_choices_and_the_id_of_a_response_come_back(record):
    choices = [{"index": n, "message": {"role": "assistant", "content": f"Vote {n}"}} for n in range(2)]
    bodies = Raw(200, {"choices": choices}), Raw(200, {"id": "resp_7", "output": []})

    with ModelServer(in_order(*bodies)) as server:

        def program():
            client = openai.OpenAI(base_url=server.url, api_key="none")
            votes = client.chat.completions.create(model="m", messages=[], n=2).choices
            return [vote.message.content for vote in votes], client.responses.create(model="m", input="").id

        assert record(program).replay().output == (["Vote 0", "Vote 1"], "resp_7")


@pytest.mark.parametrize("stream", [False, True])
def test_the_async_openai_client_is_answered_from_the_recording(record, stream):
    async def main(url):
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            reply = await client.chat.completions.create(model="m", messages=[], stream=stream)
            if stream:
                return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])
            return reply.choices[0].message.content

    with ModelServer(lambda request: "600 USD") as server:
        assert record(lambda: asyncio.run(main(server.url))).replay().output == "600 USD"
    assert len(server.requests) == 1


def test_an_unchanged_program_replays_with_no_key_and_no_server(tmp_path):
    source = """
        import openai
        messages = [{"role": "user", "content": "A lamp?"}]
        reply = openai.OpenAI().chat.completions.create(model="m", messages=messages)
        print(reply.choices[0].message.tool_calls[0].function.arguments)
    """
    with Receiver() as receiver:
        with ModelServer(lambda request: Call("price", {"item": "lamp"})) as server:
            receiver.run(tmp_path, source, env=server.env)
        Plan(receiver.one("chat").trace_id, recording(receiver.batch())).write(tmp_path / "plan")
        again = receiver.run(tmp_path, source, env={"OPENAI_BASE_URL": server.url}, plan=tmp_path / "plan")

    assert (json.loads(again.stdout), again.stderr) == ({"item": "lamp"}, "")
    assert Result.read(tmp_path / "plan").replayed_calls == 1
