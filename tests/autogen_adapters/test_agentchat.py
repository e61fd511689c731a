"""Real autogen-agentchat teams. Only the model is scripted."""

import asyncio
import contextlib
import gc
import subprocess
import sys
import threading
from functools import partial

import pytest
from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import (
    HandoffTermination,
    MaxMessageTermination,
    SourceMatchTermination,
    TextMentionTermination,
)
from autogen_agentchat.messages import HandoffMessage, ModelClientStreamingChunkEvent, TextMessage
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken, SingleThreadedAgentRuntime
from autogen_core.code_executor import CodeExecutor, CodeResult
from autogen_core.models import ModelInfo
from autogen_core.tools import FunctionTool
from autogen_ext.models.cache import ChatCompletionCache
from autogen_ext.models.openai import OpenAIChatCompletionClient
from autogen_ext.models.replay import ReplayChatCompletionClient
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic import BaseModel

import failtrace
from failtrace.core.run import Outcome, SymptomKind
from failtrace.core.span import STATUS_ERROR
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
from tests.support.model_server import Call, Raw, Reply, in_order
from tests.support.tracing import complaints

ABILITIES = ModelInfo(
    family="unknown", function_calling=True, json_output=True, structured_output=True, vision=False
)


def model():
    return OpenAIChatCompletionClient(model="scripted", model_info=ABILITIES, max_retries=0)


def buyer(client=None, **options):
    options = {"tools": [unit_price], "max_tool_iterations": 5} | options
    return AssistantAgent("buyer", client or model(), system_message=BUYER, **options)


def accountant(**options):
    return AssistantAgent("accountant", model(), system_message=ACCOUNTANT, **options)


def done():
    return SourceMatchTermination(["accountant"]) | MaxMessageTermination(12)


def round_robin(**options):
    return RoundRobinGroupChat([buyer(**options), accountant(**options)], termination_condition=done())


def selector(**options):
    return SelectorGroupChat(
        [accountant(), buyer()], model(), termination_condition=done(), allow_repeated_speaker=True, **options
    )


def graph_flow():
    first, second = buyer(), accountant()
    graph = DiGraphBuilder().add_node(first).add_node(second).add_edge(first, second).build()
    return GraphFlow([first, second], graph)


def nested_teams():
    inner = RoundRobinGroupChat(
        [buyer()], name="purchasing", max_turns=1, termination_condition=TextMentionTermination("DONE")
    )
    return RoundRobinGroupChat([inner, accountant()], termination_condition=done())


def cached_client():
    return RoundRobinGroupChat([buyer(ChatCompletionCache(model())), accountant()], max_turns=2)


TEAMS = {
    "round robin": round_robin,
    "streamed": partial(round_robin, model_client_stream=True),
    "selector": selector,
    "streamed selector": partial(selector, model_client_streaming=True),
    "graph flow": graph_flow,
    "nested teams": nested_teams,
    "cached client": cached_client,
}


def running(make_team):
    return lambda: make_team().run(task=TASK)


class Parrot(BaseChatAgent):
    """An agent with no model."""

    produced_message_types = (TextMessage,)

    def __init__(self, name, text):
        super().__init__(name, "Repeats itself.")
        self.text = text

    async def on_messages(self, messages, cancellation_token):
        return Response(chat_message=TextMessage(content=self.text, source=self.name))

    async def on_reset(self, cancellation_token):
        pass


@pytest.mark.parametrize("team", TEAMS)
def test_a_team_is_one_trace_that_replays_offline(team):
    execution = traced(running(TEAMS[team]), shop_model("desk"))
    assert execution.history == QUOTE
    run = execution.run
    assert (run.task, run.answer, run.outcome) == (TASK, "The total is 1680 USD.", Outcome.UNKNOWN)
    assert run.instructions == {"buyer": BUYER, "accountant": ACCOUNTANT}
    assert len(execution.batch.trace_ids) == 1
    assert len(execution.spans("chat")) == len(execution.requests)
    assert execution.assert_replays_offline().result.messages[-1].content == run.answer


def test_tracing_changes_neither_requests_nor_results():
    async def program():
        stream = round_robin(model_client_stream=True).run_stream(task=TASK)
        return type(stream), [(type(item), getattr(item, "content", None)) async for item in stream]

    plain, watched = untraced(program, shop_model("desk")), traced(program, shop_model("desk"))
    assert watched.result == plain.result
    assert [request.body for request in watched.requests] == [request.body for request in plain.requests]


def test_uninstrument_restores_every_class():
    classes = (AssistantAgent, BaseChatAgent, OpenAIChatCompletionClient.__mro__[1], Parrot)
    before = [dict(vars(kind)) for kind in classes]
    assert traced(running(round_robin), shop_model("desk")).run.tokens == 45
    assert [dict(vars(kind)) for kind in classes] == before


@pytest.mark.parametrize("method", ["run", "run_stream", "on_messages", "on_messages_stream"])
def test_a_lone_agent_is_a_run(method):
    async def program():
        ask = getattr(buyer(), method)
        messages = [TextMessage(content=TASK, source="user")]
        work = ask(task=TASK) if method.startswith("run") else ask(messages, CancellationToken())
        return [item async for item in work] if method.endswith("stream") else await work

    execution = traced(program, shop_model("desk"))
    assert execution.history == QUOTE[:3]
    assert (execution.run.task, execution.run.answer) == (TASK, "One costs 420 USD.")
    assert len(execution.spans("invoke_agent")) == 1


def test_an_agent_used_as_a_tool_keeps_its_own_steps():
    def program():
        tool = AgentTool(buyer(), return_value_as_last_message=True)
        return accountant(tools=[tool], reflect_on_tool_use=True).run(task=TASK)

    execution = traced(program, shop_model("desk"))
    assert [step for step in execution.history if step[0] == "buyer"] == QUOTE[:3]
    assert (execution.run.task, execution.run.answer) == (TASK, "The total is 1680 USD.")
    lookup = next(step.index for step in execution.run.steps if step.tool == "unit_price")
    healed = execution.replay(lookup, '{"item": "chair"}', live_tools=("*",))
    assert healed.run.answer == "The total is 600 USD."


def swarm_model(request):
    if request.system == BUYER and request.last["role"] == "tool":
        return Reply("One costs 420 USD.", [Call("transfer_to_accountant")])
    return shop_model("desk")(request)


def test_a_swarm_records_its_hand_off_once():
    def team():
        return Swarm([buyer(handoffs=["accountant"]), accountant()], termination_condition=done())

    execution = traced(running(team), swarm_model)
    assert [step[:2] for step in execution.history] == [
        *(step[:2] for step in QUOTE[:3]),
        ("buyer", "handoff"),
        ("accountant", "message"),
    ]
    assert execution.run.steps[-2].recipient == "accountant"
    execution.assert_replays_offline()


def test_a_hand_off_to_the_user_pauses_and_the_reply_resumes_the_run():
    async def program():
        ending = HandoffTermination("user") | done()
        team = Swarm([buyer(handoffs=["user"]), accountant()], termination_condition=ending)
        await team.run(task=TASK)
        await team.run(task=HandoffMessage(source="user", target="accountant", content="Use 150 USD."))

    run = traced(program, in_order(Call("transfer_to_user"), "The total is 600 USD.")).run
    assert len(run.trace_ids) == 2
    assert (run.task, run.answer, run.outcome) == (TASK, "The total is 600 USD.", Outcome.UNKNOWN)
    assert "Use 150 USD." in [step.content for step in run.steps]


def test_a_team_on_the_programs_own_runtime_is_one_trace():
    async def program():
        runtime = SingleThreadedAgentRuntime()
        runtime.start()
        await RoundRobinGroupChat([buyer(), accountant()], max_turns=2, runtime=runtime).run(task=TASK)
        await runtime.stop()

    assert traced(program, shop_model("desk")).history == QUOTE


def test_teams_that_run_at_once_do_not_mix():
    async def program():
        await asyncio.gather(*(round_robin().run(task=f"{number} USD each") for number in range(1, 6)))

    runs = traced(program, shop_model()).runs
    assert {run.task: run.answer for run in runs} == {
        f"{number} USD each": f"The total is {4 * number} USD." for number in range(1, 6)
    }


@pytest.mark.parametrize(("items", "outcome"), [(["sofa", "chair"], "unknown"), (["sofa"], "failed")])
def test_a_tools_error_is_in_the_history_and_fails_only_a_run_that_the_app_calls_wrong(items, outcome):
    """https://github.com/microsoft/autogen/issues/5340"""

    async def program():
        with failtrace.run("quote") as run:
            if "600" not in (await round_robin().run(task=TASK)).messages[-1].content:
                run.fail("wrong total")

    execution = traced(program, shop_model(*items))
    assert "KeyError" in execution.run.steps[2].error
    assert execution.run.outcome == outcome
    execution.assert_replays_offline()


@pytest.mark.parametrize("call", [Call("no_such_tool"), Call("unit_price", '{"item": '), Call("unit_price")])
def test_a_call_that_never_reaches_a_tool_is_an_error(call):
    execution = traced(running(buyer), in_order(call, "I give up."))
    assert [bool(step.error) for step in execution.run.steps] == [False, False, True, False]
    execution.assert_replays_offline()


def test_a_model_error_fails_the_run_at_its_agent():
    def script(request):
        return (
            Raw(400, {"error": {"message": "too long"}})
            if request.system == ACCOUNTANT
            else "One costs 1 USD."
        )

    execution = traced(running(round_robin), script)
    assert isinstance(execution.result, RuntimeError)
    assert execution.run.symptom.kind is SymptomKind.ERROR
    assert [step.agent for step in execution.run.steps if step.error] == ["accountant"]


def test_structured_output_is_one_step_and_an_error_when_it_does_not_parse():
    class Total(BaseModel):
        usd: int

    program = running(partial(accountant, output_content_type=Total))
    assert traced(program, in_order('{"usd": 600}')).history == [("accountant", "message", '{"usd": 600}')]
    broken = traced(program, in_order('{"usd": "many"}'))
    assert "many" in broken.run.steps[-1].error
    assert broken.run.outcome is Outcome.FAILED


@pytest.mark.parametrize(
    ("ending", "symptom"),
    [
        (lambda: {"max_turns": 2}, None),
        (lambda: {"termination_condition": MaxMessageTermination(3)}, None),
        (lambda: {"termination_condition": TextMentionTermination("yes") | MaxMessageTermination(3)}, None),
        (
            lambda: {"termination_condition": TextMentionTermination("DONE") | MaxMessageTermination(3)},
            "limit",
        ),
        (lambda: {"termination_condition": TextMentionTermination("DONE"), "max_turns": 2}, "limit"),
    ],
)
def test_a_limit_is_a_failure_only_if_the_team_had_another_way_to_end(ending, symptom):
    def team():
        return RoundRobinGroupChat([Parrot("a", "no"), Parrot("b", "yes")], **ending())

    run = traced(running(team), in_order()).run
    assert (run.symptom and run.symptom.kind) == symptom


def test_a_person_and_an_agent_class_defined_later_are_steps_that_replay_can_change():
    def team():
        class Latecomer(Parrot):
            async def on_messages(self, messages, cancellation_token):
                self.text = await FunctionTool(unit_price, "").run_json({"item": "desk"}, cancellation_token)
                self.text += " each"
                return await super().on_messages(messages, cancellation_token)

        person = UserProxyAgent("person", input_func=lambda prompt: "Go on.")
        return RoundRobinGroupChat([Latecomer("buyer", ""), person, accountant()], max_turns=3)

    execution = traced(running(team), shop_model())
    assert execution.history == [
        *QUOTE[:2],
        ("buyer", "message", "420 USD each"),
        ("person", "message", "Go on."),
        QUOTE[3],
    ]
    assert execution.replay(3, "150 USD each").run.answer == "The total is 600 USD."


class Shell(CodeExecutor):
    """AutoGen's own executors cannot be imported without its docker extra."""

    def __init__(self, folder):
        self.folder = folder

    async def execute_code_blocks(self, code_blocks, cancellation_token):
        ran = subprocess.run(
            ["sh", "-c", code_blocks[0].code], cwd=self.folder, capture_output=True, text=True
        )
        return CodeResult(ran.returncode, ran.stdout)

    async def start(self):
        pass

    stop = restart = start


@pytest.mark.filterwarnings("ignore:.*approval")
def test_code_is_a_tool_call_that_replay_does_not_run_again(tmp_path):
    def team():
        terminal = CodeExecutorAgent("terminal", Shell(tmp_path))
        return RoundRobinGroupChat([accountant(), terminal], max_turns=2)

    execution = traced(running(team), in_order("```sh\necho once >> ran; echo broken; exit 3\n```"))
    assert [step[:2] for step in execution.history[1:]] == [
        ("terminal", "tool_call"),
        ("terminal", "tool_result"),
    ]
    assert "broken" in execution.run.steps[-1].error
    execution.assert_replays_offline()
    assert (tmp_path / "ran").read_text() == "once\n"


@pytest.mark.parametrize("team", ["round robin", "streamed", "selector"])
@pytest.mark.parametrize(
    ("step", "text", "lookups"),
    [(1, 'unit_price({"item": "chair"})', ["chair"]), (2, "150 USD", []), (3, "One costs 150 USD.", [])],
)
def test_correcting_a_step_heals_the_run(team, step, text, lookups):
    healed = traced(running(TEAMS[team]), shop_model("desk")).replay(step, text, live_tools=("unit_price",))
    assert healed.result.messages[-1].content == "The total is 600 USD."
    assert healed.lookups == lookups
    assert all("150 USD" in request.text for request in healed.requests)


@pytest.mark.parametrize("team", ["round robin", "streamed selector", "nested teams"])
def test_no_call_is_made_before_the_chosen_step(team):
    async def program():
        return (await TEAMS[team]().run(task=TASK)).messages[-1].content

    traced(program, shop_model("desk")).assert_each_step_replays()


def test_parallel_branches_replay_though_they_end_in_another_order():
    async def program():
        start, checker = Parrot("start", "Go"), AssistantAgent("checker", model(), system_message="Check")
        first, last, graph = buyer(), accountant(), DiGraphBuilder()
        for member in (start, first, checker, last):
            graph.add_node(member)
        for branch in (first, checker):
            graph.add_edge(start, branch).add_edge(branch, last)
        team = GraphFlow([start, first, checker, last], graph.build())
        async for item in team.run_stream(task=TASK):
            if isinstance(item, TextMessage) and item.source == "buyer":
                bought.set()
        return item.messages[-1].content

    def script(request):
        return bought.wait(120) and "Fine" if request.system == "Check" else shop_model("desk")(request)

    bought = threading.Event()
    execution = traced(program, script)
    assert execution.requests[-1].last_text == "Fine"

    replayed = execution.replay()
    assert (replayed.result, replayed.requests) == ("The total is 1680 USD.", [])
    [result] = [step for step in execution.run.steps if step.kind == "tool_result"]
    healed = execution.replay(result.index, "150 USD")
    assert healed.result == "The total is 600 USD."
    assert [request.system for request in healed.requests] == [BUYER, ACCOUNTANT]


def test_a_tool_that_may_not_run_stops_the_replay():
    stopped = traced(running(round_robin), shop_model("desk")).replay(1, '{"item": "chair"}')
    assert "--live-tools" in stopped.replay_result.problem
    assert isinstance(stopped.result, SystemExit)
    assert (stopped.lookups, stopped.requests) == ([], [])


def test_a_replayed_stream_still_gives_chunks():
    async def program():
        items = [item async for item in buyer(model_client_stream=True).run_stream(task=TASK)]
        return "".join(item.content for item in items if isinstance(item, ModelClientStreamingChunkEvent))

    assert traced(program, shop_model("desk")).replay().result == "One costs 420 USD."


@pytest.fixture
def provider(monkeypatch):
    """The program's own global provider, which switches AutoGen's native spans on."""
    provider = TracerProvider(shutdown_on_exit=False)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return provider


@pytest.mark.parametrize("team", ["round robin", "selector", "nested teams"])
def test_native_spans_leave_the_history_as_it_is(team, provider):
    """https://github.com/Arize-ai/openinference/issues/2167"""
    execution = traced(running(TEAMS[team]), shop_model("desk"))
    assert sum(span.origin.scope.startswith("autogen") for span in execution.batch.spans) > 10
    assert execution.history == QUOTE
    execution.assert_replays_offline()


@pytest.mark.parametrize("native", [False, True])
def test_four_turns_are_four_steps_and_identical_calls_stay_two(native, request):
    """https://github.com/DataDog/dd-trace-js/issues/8936, https://github.com/microsoft/autogen/issues/5697"""
    if native:
        request.getfixturevalue("provider")

    def program():
        failtrace.instrument()
        return RoundRobinGroupChat([buyer(), accountant()], max_turns=4).run(task=TASK)

    execution = traced(program, lambda request: "Agreed.")
    assert execution.history == [("buyer", "message", "Agreed."), ("accountant", "message", "Agreed.")] * 2


def streaming_agent():
    client = ReplayChatCompletionClient(["one two three"])
    return AssistantAgent("talker", client, model_client_stream=True)


@pytest.mark.parametrize(
    "make", [streaming_agent, lambda: RoundRobinGroupChat([streaming_agent()], max_turns=1)]
)
def test_a_stream_closed_from_another_task_logs_nothing_and_leaks_no_context(make, caplog):
    """https://github.com/langfuse/langfuse/issues/13590"""

    async def program():
        stream = make().run_stream(task="first")
        await anext(stream)
        await asyncio.create_task(stream.aclose())
        await make().run(task="second")

    execution = traced(program, in_order())
    roots = [span for span in execution.batch.spans if not span.parent_id]
    assert [span.attributes["failtrace.task"] for span in roots] == ["first", "second"]
    assert len(execution.batch.trace_ids) == 2
    assert complaints(caplog) == []


def test_abandoned_streams_all_end_and_none_fails(caplog, monkeypatch):
    """https://github.com/mlflow/mlflow/issues/25790"""
    unraisable = []
    gc.collect()  # What other tests left behind.
    monkeypatch.setattr(sys, "unraisablehook", unraisable.append)

    async def abandon(way):
        stream = streaming_agent().run_stream(task=TASK)
        async for item in stream:
            if isinstance(item, ModelClientStreamingChunkEvent):
                if way == "cancel":
                    asyncio.current_task().cancel()
                    await asyncio.sleep(0)
                break
        if way == "close":
            await stream.aclose()

    async def program():
        for number in range(1000):
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.create_task(abandon(("break", "close", "cancel")[number % 3]))
        gc.collect()

    execution = traced(program, in_order())
    assert execution.left_open == 0
    assert [len(execution.spans(kind)) for kind in ("invoke_workflow", "invoke_agent", "chat")] == [1000] * 3
    assert all(span.status != STATUS_ERROR for span in execution.batch.spans)
    assert complaints(caplog) == []
    assert unraisable == []


def test_a_cancelled_team_has_not_failed():
    async def program():
        token = CancellationToken()

        team = RoundRobinGroupChat([Parrot("a", "hello"), accountant()], max_turns=9)
        with contextlib.suppress(asyncio.CancelledError):
            async for _ in team.run_stream(task=TASK, cancellation_token=token):
                token.cancel()

    execution = traced(program, lambda request: "Agreed.")
    assert execution.left_open == 0
    assert [span.attributes["failtrace.ended_by"] for span in execution.spans("invoke_workflow")] == [
        "cancel"
    ]
    assert all(span.status != STATUS_ERROR for span in execution.batch.spans)
