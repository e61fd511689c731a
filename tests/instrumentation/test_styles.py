"""LangChain and LangGraph programs in the styles of their manuals. Only the model is scripted."""

import asyncio
import json
import operator
from functools import partial
from typing import Annotated, Literal, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ToolRetryMiddleware,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import InjectedToolCallId, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

import failtrace
from failtrace.core.run import Outcome, SymptomKind
from tests.support.chat_models import ask, in_a_row
from tests.support.executions import ACCOUNTANT, BUYER, QUOTE, TASK, shop_model, traced, unit_price, untraced
from tests.support.model_server import Call

THREAD = {"configurable": {"thread_id": "1"}}
LOOKUP, TOTAL = QUOTE[:2], QUOTE[3]


def model():
    return ChatOpenAI(model="m", max_retries=0, default_headers={"Connection": "close"})  # Loops come and go.


def buyer(*tools, **options):
    return create_agent(model(), [unit_price, *tools], system_prompt=BUYER, name="buyer", **options)


def accountant(*tools):
    return create_agent(model(), tools, system_prompt=ACCOUNTANT, name="accountant")


def chain(instructions, template):
    return ChatPromptTemplate([("system", instructions), ("user", template)]) | model()


def last(state):
    return state["messages"][-1].content


def script(request):
    if request.system == "Route":
        waiting = "accountant" if "One costs" in request.text else "buyer"
        return json.dumps({"next": "FINISH" if "total" in request.text else waiting})
    if request.system == "Plan":
        return '["desk", "chair"]'
    if request.system == BUYER and "USD" in request.text:
        if "transfer_to_accountant" in request.tools:
            return Call("transfer_to_accountant")
        if "Price" in request.tools:
            return Call("Price", {"usd": 420})
        if "response_format" in request.body:
            return '{"usd": 420}'
    return shop_model("desk")(request)


def swarm():
    @tool
    def transfer_to_accountant(
        state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]
    ) -> Command:
        """Hand over."""
        update = {**state, "messages": [*state["messages"], ToolMessage("Done.", tool_call_id=call_id)]}
        return Command(goto="accountant", graph=Command.PARENT, update=update)

    graph = in_a_row(buyer=buyer(transfer_to_accountant)).add_node("accountant", accountant())
    return last(graph.compile().invoke(ask(TASK)))


class Route(BaseModel):
    next: Literal["buyer", "accountant", "FINISH"]


def supervised():
    def supervisor(state):
        route = model().with_structured_output(Route).invoke([SystemMessage("Route"), *state["messages"]])
        return Command(goto=END if route.next == "FINISH" else route.next)

    graph = in_a_row(supervisor=supervisor)
    for worker in (buyer(), accountant()):
        graph.add_node(worker.name, partial(report, worker)).add_edge(worker.name, "supervisor")
    return last(graph.compile().invoke(ask(TASK)))


def report(worker, state: MessagesState):
    return {"messages": [HumanMessage(last(worker.invoke(state)), name=worker.name)]}


def agent_as_tool():
    def ask_buyer(question: str) -> str:
        """Ask for a price."""
        return last(buyer().invoke(ask(question)))

    return last(accountant(ask_buyer).invoke(ask(TASK)))


class Order(TypedDict, total=False):
    question: str
    items: list[str]
    prices: Annotated[list, operator.add]
    total: int
    report: str


def fan_out():
    async def planner(state):
        return {"items": await (chain("Plan", "{question}") | JsonOutputParser()).ainvoke(state)}

    async def worker(item):
        return {"prices": [int((await tool(unit_price).ainvoke(item)).split()[0])]}

    finance = in_a_row(
        Order,
        adder=lambda state: {"total": sum(state["prices"])},
        writer=lambda state: {"report": f"{state['total']} USD"},
    )
    graph = in_a_row(Order, planner=planner).add_node(worker).add_node("finance", finance.compile())
    graph.add_conditional_edges(
        "planner", lambda state: [Send("worker", {"item": i}) for i in state["items"]]
    )
    return asyncio.run(graph.add_edge("worker", "finance").compile().ainvoke({"question": TASK}))["report"]


class Price(BaseModel):
    usd: int


def structured(strategy):
    price = buyer(response_format=strategy(Price)).invoke(ask(TASK))["structured_response"]
    return json.dumps({"usd": price.usd}, separators=(",", ":"))


def approved():
    middleware = [HumanInTheLoopMiddleware({"unit_price": True}), ModelCallLimitMiddleware(run_limit=5)]
    agent = buyer(middleware=middleware, checkpointer=InMemorySaver())
    agent.invoke(ask(TASK), THREAD)
    return last(agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD))


def functional():
    @task
    def clerk():
        return 420

    @task(name="accountant")
    def add_up(price):
        return chain(ACCOUNTANT, "{price} USD").invoke({"price": price}).content

    return entrypoint()(lambda question: add_up(clerk().result()).result()).invoke(TASK)


def piped():
    first = (chain(BUYER, "420 USD. {question}") | StrOutputParser()).with_config(run_name="Buyer")
    second = (chain(ACCOUNTANT, "{report}") | StrOutputParser()).with_config(run_name="accountant")
    return "".join(({"report": first} | second).stream({"question": TASK}))


class Quote(BaseModel):
    question: str
    price: Price | None = None
    total: int = 0


def pydantic_state():
    def clerk(state):
        state.price = Price(usd=420)
        return state

    graph = StateGraph(Quote).add_sequence([clerk, ("adder", lambda state: {"total": 4 * state.price.usd})])
    return str(graph.add_edge(START, "clerk").compile().invoke(Quote(question=TASK))["total"])


def by_hand():
    lookup, history = tool(unit_price), [SystemMessage(BUYER), HumanMessage(TASK)]
    while (reply := model().bind_tools([lookup]).invoke(history)).tool_calls:
        history += [reply, *map(lookup.invoke, reply.tool_calls)]
    return reply.content


def in_turn():
    return last(accountant().invoke(ask(f"The buyer says: {last(buyer().invoke(ask(TASK)))}")))


def routed(target):
    return ("supervisor", "message", f'{{"next": "{target}"}}'), (
        "supervisor",
        "handoff",
        f"Hands off to {target}.",
    )


STYLES = {
    "swarm": (swarm, [*LOOKUP, ("buyer", "handoff", "transfer_to_accountant({})"), TOTAL]),
    "supervisor": (
        supervised,
        [*routed("buyer"), *QUOTE[:3], *routed("accountant"), TOTAL, routed("FINISH")[0]],
    ),
    "agent as tool": (
        agent_as_tool,
        [
            ("accountant", "tool_call", 'ask_buyer({"question": "What does a chair cost?"})'),
            *QUOTE[:3],
            ("accountant", "tool_result", "One costs 420 USD."),
            TOTAL,
        ],
    ),
    "output by tool": (
        partial(structured, ToolStrategy),
        [*LOOKUP, ("buyer", "tool_call", 'Price({"usd": 420})')],
    ),
    "output by provider": (
        partial(structured, ProviderStrategy),
        [*LOOKUP, ("buyer", "message", '{"usd": 420}')],
    ),
    "approval": (approved, QUOTE[:3]),
    "functional": (functional, [("clerk", "message", "420"), TOTAL]),
    "piped chains": (piped, [("Buyer", "message", "One costs 420 USD."), TOTAL]),
    "pydantic state": (
        pydantic_state,
        [("clerk", "message", '{"price":{"usd":420}}'), ("adder", "message", '{"total":1680}')],
    ),
    "loop by hand": (by_hand, QUOTE[:3]),
    "agents in turn": (in_turn, QUOTE),
}


@pytest.mark.parametrize("style", STYLES)
def test_a_program_is_one_run_that_replays_from_each_step(style):
    program, history = STYLES[style]
    execution, plain = traced(program, script), untraced(program, script)

    assert execution.history == history
    assert execution.run.answer == execution.result == plain.result
    assert [request.body for request in execution.requests] == [request.body for request in plain.requests]
    assert execution.assert_replays_offline().result == execution.result
    execution.assert_each_step_replays()


def test_a_fan_out_into_a_subgraph_and_a_change_in_one_branch():
    execution = traced(fan_out, script)
    assert (execution.run.agents, execution.run.answer) == (
        ("planner", "worker", "adder", "writer"),
        "570 USD",
    )
    assert [step[0] for step in execution.history].count("planner") == 1

    [desk] = [step for step in execution.run.steps if step.content == 'unit_price({"item": "desk"})']
    changed = execution.replay(desk.index, 'unit_price({"item": "chair"})', ["unit_price"])
    assert (changed.result, changed.requests) == ("300 USD", [])


def test_a_hand_off_that_is_answered_from_the_recording_passes_on_the_changed_chat():
    execution = traced(swarm, script)
    [transfer] = [span for span in execution.spans("execute_tool") if "transfer" in span.name]
    assert TASK not in transfer.attributes["failtrace.output.typed"]

    changed = execution.replay(2, "150 USD")
    assert (changed.result, changed.lookups) == ("The total is 600 USD.", [])
    *_, asked, answered = changed.requests[-1].messages
    assert len(changed.requests[-1].messages) == len(execution.requests[-1].messages)
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]


def test_a_replayed_reply_has_its_metadata_and_spends_no_tokens():
    def program():
        reply = model().invoke([SystemMessage(ACCOUNTANT), HumanMessage("150 USD")])
        return reply.usage_metadata["total_tokens"], reply.response_metadata

    execution = traced(program, script)
    replayed = execution.assert_replays_offline()

    assert replayed.result == execution.result
    assert (execution.run.tokens, replayed.run.tokens) == (15, 0)


@pytest.mark.parametrize(("items", "outcome"), [(("sofa", "chair"), "passed"), (("sofa",), "failed")])
def test_a_tool_error_that_became_text_is_in_the_history_and_fails_only_a_wrong_run(items, outcome):
    """https://github.com/microsoft/autogen/issues/5340"""

    def program():
        agent = buyer(middleware=[ToolRetryMiddleware(max_retries=0)])
        with failtrace.run(task=TASK, expected="150 USD") as run:
            run.answer(agent.invoke(ask(TASK)))

    run = traced(program, shop_model(*items)).run
    assert (run.steps[2].error, run.outcome) == ("KeyError: 'sofa'", outcome)


def test_a_resume_does_not_split_the_run_so_an_error_before_the_pause_is_seen():
    """https://github.com/langfuse/langfuse/issues/6704"""

    def program(resume):
        graph = in_a_row(buyer=buyer(), gate=lambda _: interrupt("OK?") and None, accountant=lambda _: 1 / 0)
        team = graph.compile(InMemorySaver())
        team.invoke(ask(TASK), THREAD)
        return resume and team.invoke(Command(resume=True), THREAD)

    assert traced(partial(program, False), script).run.outcome is Outcome.UNKNOWN
    execution = traced(partial(program, True), script)
    assert execution.history[:3] == QUOTE[:3]
    assert (execution.run.symptom.kind, execution.run.steps[-1].agent) == (SymptomKind.ERROR, "accountant")
