"""What the spans say about how a run ended: its answer, or a limit."""

import asyncio
from typing import Annotated, TypedDict

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import StructuredMessage, TextMessage
from autogen_agentchat.teams import SelectorGroupChat
from autogen_ext.models.replay import ReplayChatCompletionClient
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, ToolCallLimitMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import add_messages
from pydantic import BaseModel

import failtrace
from failtrace.core.run import SymptomKind
from failtrace.core.span import STATUS_ERROR
from tests.support.chat_models import ScriptedModel, ask, asking, in_a_row
from tests.support.tracing import run_of, tracing


class Quote(BaseModel):
    total: int


HISTORY = [HumanMessage("A lamp is 600. A lamp?"), AIMessage([{"type": "text", "text": "900"}])]
HINT = TextMessage(source="user", content="A lamp is 600.")


def answer_of(program):
    with tracing() as traced, failtrace.run() as run:
        run.answer(program())
    return traced.spans()[0].attributes["failtrace.answer"]


@pytest.mark.parametrize(
    ("result", "answer"),
    [
        ({"messages": HISTORY, "structured_response": Quote(total=900)}, '{"total":900}'),
        ({"messages": HISTORY}, "900"),
        ({"messages": HISTORY, "total": 900}, '{"messages":"900","total":900}'),
        (HISTORY, "900"),
        ({"input": "A lamp is 600.", "output": "900", "intermediate_steps": []}, "900"),
        (
            TaskResult(messages=[HINT, StructuredMessage[Quote](source="a", content=Quote(total=9))]),
            '{"total":9}',
        ),
        (TaskResult(messages=[HINT, TextMessage(source="a", content="TERMINATE")]), "A lamp is 600."),
        ({"answer": 900, "unit": "USD"}, '{"answer":900,"unit":"USD"}'),
        (0, "0"),
    ],
)
def test_the_answer_is_taken_out_of_a_result_without_its_history(result, answer):
    assert answer_of(lambda: result) == answer


def test_the_answer_of_a_graph_is_what_it_wrote_last():
    class State(TypedDict):
        messages: Annotated[list, add_messages]
        notes: str
        report: str

    graph = in_a_row(State, clerk=lambda state: {"notes": "600"}, writer=lambda state: {"report": "900"})

    assert answer_of(lambda: graph.compile().invoke(ask("A lamp?"))) == "900"


@pytest.mark.parametrize("middleware", [ModelCallLimitMiddleware, ToolCallLimitMiddleware])
def test_a_call_limit_that_ends_an_agent_is_a_limit(middleware):
    def price(item: str) -> int:
        """Look up a price."""
        return 600

    model = ScriptedModel(script=lambda messages: asking("price", item=f"lamp {len(messages)}"))
    with tracing() as traced:
        create_agent(model, [price], middleware=[middleware(run_limit=2, exit_behavior="end")]).invoke(
            ask("Go")
        )

    run = run_of(traced)
    assert run.symptom.kind is SymptomKind.LIMIT
    assert [step.content for step in run.steps if "limit" in step.content.lower()] == []


def test_a_failed_speaker_selection_is_an_error_of_the_teams_manager():
    model = ReplayChatCompletionClient([])
    team = SelectorGroupChat([AssistantAgent("a", model), AssistantAgent("b", model)], model)
    with tracing() as traced, pytest.raises(Exception, match="No more mock"):
        asyncio.run(team.run(task="Sum the orders."))

    selection = traced.one("chat")
    assert (selection.status, selection.attributes["failtrace.plumbing"]) == (STATUS_ERROR, True)
    assert selection.attributes["gen_ai.agent.name"] == "SelectorGroupChatManager"


def test_a_node_that_returns_the_text_of_its_models_reply_is_one_step():
    class State(TypedDict):
        messages: list
        draft: str

    model = ScriptedModel(script=lambda messages: AIMessage("A lamp is 600 USD."))
    graph = in_a_row(State, writer=lambda state: {"draft": model.invoke(state["messages"]).text})
    with tracing() as traced:
        graph.compile().invoke(ask("A lamp?"))

    run = run_of(traced)
    assert [step.content for step in run.steps] == ["A lamp?", "A lamp is 600 USD."]
    assert run.answer == "A lamp is 600 USD."
