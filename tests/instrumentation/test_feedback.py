"""Conversations, metadata, the current run's id and `failtrace.mark`."""

import asyncio
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.memory import InMemorySaver

import failtrace
from failtrace.core.feedback import FEEDBACK_SCOPE, Feedback
from failtrace.core.run import Mark, Outcome
from tests.support.chat_models import ScriptedModel, ask, in_a_row, speaker
from tests.support.tracing import complaints, tracing

CONVERSATION = "gen_ai.conversation.id"


def graph():
    return in_a_row(clerk=speaker(lambda messages: "Hello")).compile(checkpointer=InMemorySaver())


def labels(span):
    return span.attributes.get(CONVERSATION), json.loads(span.attributes.get("failtrace.metadata", "{}"))


def marks(traced):
    return [Feedback.from_span(span) for span in traced.spans() if span.origin.scope == FEEDBACK_SCOPE]


def test_a_run_keeps_its_conversation_and_masked_metadata():
    metadata = {"plan": "pro", "seats": 3, "tags": ["a", "b"], "api_key": "open sesame", "unset": None}
    with tracing() as traced, failtrace.run(conversation=uuid.UUID(int=7), metadata=metadata):
        pass

    conversation, kept = labels(traced.one("invoke_workflow"))
    assert conversation == str(uuid.UUID(int=7))
    assert kept.pop("api_key").startswith("[secret:")
    assert kept == {"plan": "pro", "seats": "3", "tags": "a,b"}


def test_langchains_thread_metadata_and_tags_reach_the_root():
    config = {"configurable": {"thread_id": 0}, "metadata": {"user": "u1", "plan": "free"}, "tags": ["prod"]}
    with tracing() as traced:
        graph().invoke(ask("Hi"), config | {"configurable": {"thread_id": "t"}})
        with failtrace.run(metadata={"plan": "pro"}):
            graph().invoke(ask("Hi"), config | {"configurable": {"thread_id": 5}})

    assert [labels(span) for span in traced.spans() if not span.parent_id] == [
        ("t", {"user": "u1", "plan": "free", "tags": "prod"}),
        ("5", {"user": "u1", "plan": "pro", "tags": "prod"}),
    ]


def test_a_chain_and_a_bare_model_go_by_their_session():
    model, config = ScriptedModel(script=lambda messages: "Hello"), {"metadata": {"session_id": "s1"}}
    with tracing() as traced:
        (ChatPromptTemplate([("user", "{text}")]) | model).invoke({"text": "Hi"}, config)
        model.invoke("Hi", config)

    assert [labels(span)[0] for span in traced.spans() if not span.parent_id] == ["s1", "s1"]


async def drain(stream):
    async for _ in stream:
        pass


@pytest.mark.parametrize(
    "call",
    [
        lambda app, *given: app.ainvoke(*given),
        lambda app, *given: drain(app.astream(*given, stream_mode="messages")),
        lambda app, *given: drain(app.astream_events(*given)),
    ],
    ids=["ainvoke", "astream", "astream_events"],
)
def test_each_of_50_concurrent_chats_learns_the_id_of_each_turn(call):
    app = graph()

    async def chat(thread):
        ids = []
        for _ in range(2):
            await call(app, ask("Hi"), {"configurable": {"thread_id": thread}})
            ids.append((failtrace.current_trace_id(), thread))
        return ids

    async def chats():
        return await asyncio.gather(*(chat(f"t{number}") for number in range(50)))

    with tracing() as traced:
        learnt = [pair for pairs in asyncio.run(chats()) for pair in pairs]

    assert sorted(learnt) == sorted((s.trace_id, labels(s)[0]) for s in traced.spans("invoke_workflow"))


def test_a_thread_learns_the_id_inside_and_after_its_run():
    app = in_a_row(clerk=lambda state: ask(failtrace.current_trace_id())).compile()

    def handle(_):
        return app.invoke(ask("Hi"))["messages"][-1].content, failtrace.current_trace_id()

    with tracing() as traced, ThreadPoolExecutor(4) as pool:
        assert pool.submit(failtrace.current_trace_id).result() is None
        inside, after = zip(*pool.map(handle, range(8)), strict=True)

    assert inside == after
    assert set(after) == {span.trace_id for span in traced.spans()}


def test_a_mark_names_a_run_a_conversation_or_the_current_run():
    with tracing({"OTEL_SERVICE_NAME": "shop"}) as traced:
        with failtrace.run() as run:
            pass
        failtrace.mark(expected=600, reason="leaked sk-" + "a1" * 12)
        failtrace.mark("AB" * 16, failed=False)
        failtrace.mark(conversation=7)

    own, by_id, by_conversation = marks(traced)
    assert (own.trace_id, own.service, own.mark.expected) == (run.trace_id, "shop", "600")
    assert own.mark.reason.startswith("leaked [secret:")
    assert (by_id.trace_id, by_id.mark) == ("ab" * 16, Mark(Outcome.PASSED))
    assert (by_conversation.trace_id, by_conversation.conversation) == (None, "7")
    assert len({span.trace_id for span in traced.spans()}) == 4


def test_a_mark_waits_in_the_buffer_while_the_collector_is_away():
    status = [503]
    with tracing(status=lambda body: status[0]) as traced:
        failtrace.mark(conversation="c")
        assert traced.received == []
        status[0] = 200

    assert [mark.conversation for mark in marks(traced)] == ["c"]


def test_a_mark_that_names_no_run_warns_and_raises_nothing(caplog):
    with tracing() as traced:
        failtrace.mark("last")

    assert traced.spans() == []
    assert "32 hex digits" in complaints(caplog)[0]


def test_with_no_content_only_the_conversation_and_the_outcome_are_sent():
    with tracing(content="none") as traced, failtrace.run(conversation="c", metadata={"user": "ann"}):
        failtrace.mark(reason="rude")

    assert labels(traced.one("invoke_workflow")) == ("c", {})
    assert marks(traced)[0].mark == Mark(Outcome.FAILED)
