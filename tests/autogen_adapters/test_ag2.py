"""Real ag2 1.x agents. Only the model is scripted."""

import asyncio
import threading
from functools import partial

import pytest
from ag2 import Agent
from ag2.config import OpenAIConfig
from ag2.events import ModelMessageChunk, ToolResult
from ag2.middleware.builtin.telemetry import TelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider
from pydantic import BaseModel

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
from tests.support.model_server import Call, Raw, in_order


def agent(name, prompt, streaming=False, **options):
    return Agent(name, prompt, config=OpenAIConfig("scripted", streaming=streaming, max_retries=0), **options)


def buyer(**options):
    return agent("buyer", BUYER, **{"tools": [unit_price]} | options)


async def pipeline(**options):
    with failtrace.run("quote") as run:
        report = await buyer(**options).ask(TASK)
        total = await agent("accountant", ACCOUNTANT, **options).ask(report.body)
        run.answer(total.body)
    return total.body


@pytest.mark.parametrize("streaming", [False, True])
def test_agents_in_a_run_are_one_trace_that_replays_offline(streaming):
    execution = traced(partial(pipeline, streaming=streaming), shop_model("desk"))
    assert execution.history == QUOTE
    run = execution.run
    assert (run.task, run.answer, run.tokens) == (TASK, "The total is 1680 USD.", 45)
    assert run.instructions == {"buyer": BUYER, "accountant": ACCOUNTANT}
    assert len(execution.batch.trace_ids) == 1
    assert execution.assert_replays_offline().result == run.answer


def test_tracing_changes_neither_requests_nor_results_and_can_be_undone():
    async def program():
        reply = await buyer().ask(TASK)
        return type(reply), reply.body, (await reply.ask("Sure?")).body

    before = dict(vars(Agent))
    watched, plain = (
        traced(program, shop_model("sofa", "desk")),
        untraced(program, shop_model("sofa", "desk")),
    )
    assert watched.result == plain.result
    assert [request.body for request in watched.requests] == [request.body for request in plain.requests]
    assert dict(vars(Agent)) == before


def test_a_subagent_is_part_of_its_callers_run():
    def program():
        return agent("accountant", ACCOUNTANT, tools=[buyer().as_tool(description="Prices.")]).ask(TASK)

    execution = traced(program, shop_model("desk"))
    assert [step for step in execution.history if step[0] == "buyer"] == QUOTE[:3]
    assert (execution.run.task, execution.run.answer) == (TASK, "The total is 1680 USD.")
    assert execution.replay().result.body == "The total is 1680 USD."


def test_an_observed_run_streams_when_it_is_replayed_too():
    async def program():
        chunks = []

        async def listen(event: ModelMessageChunk):
            chunks.append(event.content)

        async with buyer(streaming=True).run(TASK) as run:
            run.stream.where(ModelMessageChunk).subscribe(listen)
            await run.result()
        return "".join(chunks)

    execution = traced(program, shop_model("desk"))
    assert execution.history == QUOTE[:3]
    assert execution.result == execution.replay().result == "One costs 420 USD."


def test_agents_that_run_at_once_do_not_mix():
    async def program():
        shared = agent("accountant", ACCOUNTANT)
        await asyncio.gather(*(shared.ask(f"{number} USD each") for number in range(1, 21)))

    assert {run.task: run.answer for run in traced(program, shop_model()).runs} == {
        f"{number} USD each": f"The total is {4 * number} USD." for number in range(1, 21)
    }


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (Call("unit_price", {"item": "sofa"}), "KeyError"),
        (Call("unit_price", {"thing": "desk"}), "item"),
        (Call("no_such_tool"), "no_such_tool"),
    ],
)
def test_a_tool_error_is_in_the_history_and_does_not_fail_a_run_that_recovers(call, error):
    execution = traced(
        lambda: buyer().ask(TASK), in_order(call, Call("unit_price", {"item": "chair"}), "600 USD")
    )
    assert error in execution.run.steps[2].error
    assert execution.run.outcome is Outcome.UNKNOWN
    execution.assert_replays_offline()


def test_a_model_error_fails_the_run():
    execution = traced(lambda: buyer().ask(TASK), in_order(Raw(400, {"error": {"message": "too long"}})))
    assert type(execution.result).__name__ == "BadRequestError"
    assert execution.run.symptom.kind is SymptomKind.ERROR
    assert isinstance(execution.assert_replays_offline().result, type(execution.result))


class Price(BaseModel):
    usd: float


@pytest.mark.parametrize(
    "result", [{"usd": 150}, Price(usd=150), None, ToolResult("a", [1]), ToolResult("150 USD", final=True)]
)
def test_a_typed_result_is_replayed_as_it_was(result):
    def lookup():
        """A price."""
        return result

    execution = traced(lambda: buyer(tools=[lookup]).ask(TASK), in_order(Call("lookup"), "Done."))
    assert execution.assert_replays_offline().result.body == execution.result.body


def test_a_cancelled_turn_has_not_failed():
    async def program():
        started = asyncio.Event()

        async def lookup():
            """Never answers."""
            started.set()
            await asyncio.Event().wait()

        async with buyer(tools=[lookup]).run(TASK) as run:
            run.start()
            await started.wait()

    execution = traced(program, in_order(Call("lookup")))
    assert (execution.left_open, execution.run.outcome) == (0, Outcome.UNKNOWN)


@pytest.mark.parametrize(
    ("step", "text", "lookups"),
    [(1, 'unit_price({"item": "chair"})', ["chair"]), (2, "150 USD", []), (3, "One costs 150 USD.", [])],
)
def test_correcting_a_step_heals_the_run(step, text, lookups):
    healed = traced(pipeline, shop_model("desk")).replay(step, text, live_tools=("unit_price",))
    assert (healed.result, healed.lookups) == ("The total is 600 USD.", lookups)
    assert all("150 USD" in request.text for request in healed.requests)


def test_no_call_is_made_before_the_chosen_step():
    traced(pipeline, shop_model("desk")).assert_each_step_replays()


def test_a_change_in_one_of_two_parallel_branches_leaves_the_other_as_recorded():
    async def program():
        async with failtrace.run(task=TASK):
            agents = [Agent(name, ACCOUNTANT, config=OpenAIConfig("scripted")) for name in ("left", "right")]
            replies = await asyncio.gather(agents[0].ask("1 USD"), agents[1].ask("2 USD"))
        return [reply.body for reply in replies]

    both = threading.Barrier(2, timeout=120)
    execution = traced(program, lambda request: (both.wait(), shop_model()(request))[1])
    [left] = [step for step in execution.run.steps if step.agent == "left"]
    changed = execution.replay(left.index, "None")

    assert (changed.result, changed.requests) == (["None", "The total is 8 USD."], [])


def test_a_failed_tool_can_be_given_a_result():
    assert traced(pipeline, shop_model("sofa")).replay(2, "150 USD").result == "The total is 600 USD."


def test_a_tool_that_may_not_run_stops_the_replay():
    stopped = traced(pipeline, shop_model("desk")).replay(1, '{"item": "chair"}')
    assert "--live-tools" in stopped.replay_result.problem
    assert (stopped.lookups, stopped.requests) == ([], [])


def test_native_spans_leave_the_history_as_it_is():
    provider = TracerProvider(shutdown_on_exit=False)

    def program():
        return buyer(middleware=[TelemetryMiddleware(tracer_provider=provider, agent_name="buyer")]).ask(TASK)

    execution = traced(program, shop_model("desk"), tracer_provider=provider)
    assert {span.origin.scope for span in execution.batch.spans} > {"failtrace"}
    assert execution.history == QUOTE[:3]
