"""Real classic AutoGen chats. Only the model is scripted. test_classic.py runs this file."""

import asyncio
from functools import partial

import pytest
from autogen import (
    ConversableAgent,
    GroupChat,
    GroupChatManager,
    LLMConfig,
    UserProxyAgent,
    register_function,
)
from autogen.agentchat import initiate_group_chat
from autogen.agentchat.group import AgentTarget, OnCondition, ReplyResult, StringLLMCondition
from autogen.agentchat.group.patterns import DefaultPattern
from autogen.coding import LocalCommandLineCodeExecutor
from autogen.opentelemetry import instrument_agent
from opentelemetry.sdk.trace import TracerProvider

import failtrace
from failtrace.core.run import Outcome, SymptomKind
from tests.support.executions import (
    ACCOUNTANT,
    BUYER,
    QUOTE,
    TASK,
    shop_model,
    traced,
    unit_price,
    untraced,
)
from tests.support.model_server import Call, ModelServer, Raw, in_order


def model(**settings):
    return LLMConfig({"model": "scripted", "api_key": "none", "max_retries": 0, "price": [0, 0], **settings})


def speaker(name, prompt, settings=None, **options):
    return ConversableAgent(
        name, prompt, llm_config=model(**settings or {}), human_input_mode="NEVER", **options
    )


def customer_and_buyer(settings=None, tool=unit_price, **options):
    customer = ConversableAgent("customer", human_input_mode="NEVER", **options)
    buyer = speaker("buyer", BUYER, settings)
    register_function(tool, caller=buyer, executor=customer, name="unit_price", description="A price.")
    return customer, buyer


def group_chat(method="initiate_chat", settings=None, max_round=12, **options):
    customer, buyer = customer_and_buyer(settings, **options)
    group = GroupChat([customer, buyer, speaker("accountant", ACCOUNTANT, settings)], [], max_round=max_round)
    manager = GroupChatManager(
        group, llm_config=model(), is_termination_msg=lambda message: message.get("name") == "accountant"
    )
    chat = getattr(customer, method)(manager, message=TASK)
    return asyncio.run(chat) if method.startswith("a_") else chat


def two_agents(method="initiate_chat", **options):
    customer, buyer = customer_and_buyer(is_termination_msg=lambda message: "One" in str(message["content"]))
    return getattr(customer, method)(buyer, **{"message": TASK} | options)


async def async_price(item: str) -> str:
    return unit_price(item)


CHATS = {
    "sync": group_chat,
    "async": partial(group_chat, "a_initiate_chat"),
    "streamed": partial(group_chat, settings={"stream": True}),
    "async tool in a sync chat": partial(group_chat, tool=async_price),
}


@pytest.fixture(autouse=True)
def no_tokenizer_download(monkeypatch):
    """AutoGen counts a streamed call's tokens with a vocabulary from the internet."""
    monkeypatch.setattr("autogen.oai.client.count_token", lambda *_: 0, raising=False)


@pytest.mark.parametrize("chat", CHATS)
def test_a_group_chat_is_one_trace_that_replays_offline(chat):
    execution = traced(CHATS[chat], shop_model("desk"))
    assert execution.history == QUOTE
    run = execution.run
    assert (run.task, run.answer, run.outcome) == (TASK, "The total is 1680 USD.", Outcome.UNKNOWN)
    assert run.instructions == {"buyer": BUYER, "accountant": ACCOUNTANT}
    assert len(execution.batch.trace_ids) == 1
    assert len(execution.spans("chat")) == len(execution.requests)
    assert execution.assert_replays_offline().result.summary == execution.result.summary


@pytest.mark.parametrize(
    "options", [{}, {"method": "a_initiate_chat"}, {"max_turns": 2}, {"message": lambda *_: TASK}]
)
def test_two_agents(options):
    execution = traced(partial(two_agents, **options), shop_model("desk"))
    assert execution.history == QUOTE[:3]
    run = execution.run
    assert (run.task, run.answer, run.outcome, run.tokens) == (TASK, "One costs 420 USD.", "unknown", 30)
    execution.assert_replays_offline()


def test_tracing_changes_neither_requests_nor_results_and_can_be_undone():
    before = dict(vars(ConversableAgent))
    watched, plain = (
        traced(group_chat, shop_model("sofa", "desk")),
        untraced(group_chat, shop_model("sofa", "desk")),
    )
    assert watched.result.chat_history == plain.result.chat_history
    assert [request.body for request in watched.requests] == [request.body for request in plain.requests]
    assert dict(vars(ConversableAgent)) == before


def test_a_lone_reply_is_a_run_even_of_an_agent_made_before_tracing():
    with ModelServer(shop_model()) as server:
        accountant = speaker("accountant", ACCOUNTANT, {"base_url": server.url})
        run = traced(
            lambda: accountant.generate_reply([{"role": "user", "content": "150 USD each"}]), None
        ).run
    assert (run.task, run.agents, run.answer) == ("150 USD each", ("accountant",), "The total is 600 USD.")


def test_a_chat_in_autogens_own_thread_stays_in_the_run():
    def program():
        with failtrace.run("quote", expected="600 USD"):
            speaker("accountant", ACCOUNTANT).run(message="420 USD each", max_turns=1).process()

    run = traced(program, shop_model()).run
    assert (run.agents, run.symptom.kind) == (("accountant",), SymptomKind.WRONG_ANSWER)


def test_chats_in_sequence_are_one_run():
    def program():
        customer, buyer = customer_and_buyer()
        customer.initiate_chats(
            [
                {"recipient": buyer, "message": TASK, "max_turns": 2},
                {"recipient": speaker("accountant", ACCOUNTANT), "message": "Add it up.", "max_turns": 1},
            ]
        )

    execution = traced(program, shop_model("desk"))
    assert execution.history == QUOTE
    assert (execution.run.task, execution.run.answer) == (TASK, "The total is 1680 USD.")


def test_a_nested_chat_is_part_of_the_run():
    def program():
        front = ConversableAgent("front_desk", human_input_mode="NEVER")
        customer = ConversableAgent("customer", human_input_mode="NEVER")
        front.register_nested_chats(
            [{"recipient": speaker("accountant", ACCOUNTANT), "max_turns": 1}], customer
        )
        customer.initiate_chat(front, message="420 USD each", max_turns=1)

    execution = traced(program, shop_model())
    assert execution.history == QUOTE[3:]
    assert execution.run.task == "420 USD each"


@pytest.mark.parametrize(("items", "outcome"), [(["sofa", "chair"], "unknown"), (["sofa"], "failed")])
def test_a_tools_error_is_in_the_history_and_fails_only_a_run_that_the_app_calls_wrong(items, outcome):
    def program():
        with failtrace.run("quote") as run:
            if "600" not in group_chat().summary:
                run.fail("wrong total")

    execution = traced(program, shop_model(*items))
    assert "sofa" in execution.run.steps[2].error
    assert execution.run.outcome == outcome
    execution.assert_replays_offline()


def test_a_model_error_fails_the_run():
    execution = traced(two_agents, in_order(Raw(400, {"error": {"message": "too long"}})))
    assert type(execution.result).__name__ == "BadRequestError"
    assert execution.run.symptom.kind is SymptomKind.ERROR


def small_talk():
    return speaker("a", "Talk.").initiate_chat(speaker("b", "Talk."), message="Hello.", max_turns=2)


@pytest.mark.parametrize(
    ("program", "symptom"),
    [
        (small_talk, None),
        (partial(two_agents, max_turns=1), "limit"),
        (partial(group_chat, max_round=3), "limit"),
    ],
)
def test_a_limit_is_a_failure_only_if_the_chat_had_another_way_to_end(program, symptom):
    run = traced(program, shop_model("desk")).run
    assert (run.symptom and run.symptom.kind) == symptom


@pytest.mark.parametrize("by_condition", [False, True])
def test_a_hand_off_is_recorded_once(by_condition):
    def program():
        accountant = speaker("accountant", ACCOUNTANT)

        def pass_on() -> ReplyResult:
            """Reports the price."""
            return ReplyResult(message="420 USD", target=AgentTarget(accountant))

        buyer = speaker("buyer", BUYER, functions=[] if by_condition else [pass_on])
        if by_condition:
            condition = OnCondition(target=AgentTarget(accountant), condition=StringLLMCondition("Always."))
            buyer.handoffs.add_llm_condition(condition)
        initiate_group_chat(DefaultPattern(initial_agent=buyer, agents=[buyer, accountant]), TASK)

    execution = traced(program, lambda request: Call(request.tools[0]) if request.tools else "1680 USD")
    run = execution.run
    assert [(step.agent, step.recipient) for step in run.steps if step.kind == "handoff"] == [
        ("buyer", "accountant")
    ]
    assert (run.agents, run.answer, run.outcome) == (("buyer", "accountant"), "1680 USD", Outcome.UNKNOWN)
    execution.assert_replays_offline()
    if not by_condition:
        changed = execution.replay(2, "150 USD")
        assert (changed.run.agents, changed.requests[0].last_text) == (run.agents, "150 USD")


@pytest.mark.parametrize("with_executor", [False, True])
def test_code_is_a_tool_call_that_replay_does_not_run_again(with_executor, tmp_path):
    def program():
        config = {"work_dir": str(tmp_path), "use_docker": False}
        if with_executor:
            config = {"executor": LocalCommandLineCodeExecutor(work_dir=tmp_path)}
        terminal = UserProxyAgent("terminal", human_input_mode="NEVER", code_execution_config=config)
        terminal.initiate_chat(speaker("coder", "Write code."), message=TASK)

    execution = traced(
        program, in_order("```sh\necho once >> ran; echo broken >&2; exit 3\n```", "TERMINATE")
    )
    assert [step[:2] for step in execution.history[1:-1]] == [
        ("terminal", "tool_call"),
        ("terminal", "tool_result"),
    ]
    assert "broken" in execution.run.steps[3].error
    execution.assert_replays_offline()
    assert (tmp_path / "ran").read_text() == "once\n"


def test_a_persons_reply_is_a_step_that_replay_can_change(monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: "420 USD each")

    def program():
        person = UserProxyAgent("person", code_execution_config=False)
        return person.initiate_chat(speaker("accountant", ACCOUNTANT), message="1 USD each", max_turns=2)

    execution = traced(program, shop_model())
    assert execution.history[1:] == [("person", "message", "420 USD each"), QUOTE[3]]
    assert execution.replay(2, "150 USD each").result.summary == "The total is 600 USD."


@pytest.mark.parametrize("chat", ["sync", "async", "streamed"])
@pytest.mark.parametrize(
    ("step", "text", "lookups"),
    [(1, 'unit_price({"item": "chair"})', ["chair"]), (2, "150 USD", []), (3, "One costs 150 USD.", [])],
)
def test_correcting_a_step_heals_the_run(chat, step, text, lookups):
    healed = traced(CHATS[chat], shop_model("desk")).replay(step, text, live_tools=("unit_price",))
    assert (healed.run.answer, healed.lookups) == ("The total is 600 USD.", lookups)
    assert all("150 USD" in request.text for request in healed.requests)


@pytest.mark.parametrize("chat", ["sync", "async"])
def test_no_call_is_made_before_the_chosen_step(chat):
    traced(lambda: CHATS[chat]().chat_history[-1]["content"], shop_model("desk")).assert_each_step_replays()


def test_a_tool_that_may_not_run_stops_the_replay():
    stopped = traced(group_chat, shop_model("desk")).replay(1, '{"item": "chair"}')
    assert "--live-tools" in stopped.replay_result.problem
    assert (stopped.lookups, stopped.requests) == ([], [])


def test_native_spans_leave_the_history_as_it_is():
    provider = TracerProvider(shutdown_on_exit=False)

    def program():
        customer, buyer = (
            instrument_agent(agent, tracer_provider=provider) for agent in customer_and_buyer()
        )
        customer.initiate_chat(buyer, message=TASK, max_turns=2)

    execution = traced(program, shop_model("desk"), tracer_provider=provider)
    assert {span.origin.scope for span in execution.batch.spans} > {"failtrace"}
    assert execution.history == QUOTE[:3]
