"""What is one run in a program that has put no span around its work."""

import json

import openai
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import failtrace
from tests.support.executions import BUYER, QUOTE, TASK, shop_model, traced, unit_price


def tool_loop(*follow_ups):
    history = [{"role": "system", "content": BUYER}]
    for question in (TASK, *follow_ups):
        history.append({"role": "user", "content": question})
        while True:
            reply = openai.OpenAI().chat.completions.create(model="m", messages=history).choices[0].message
            history.append(reply)
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                price = failtrace.tool(unit_price)(**json.loads(call.function.arguments))
                history.append({"role": "tool", "tool_call_id": call.id, "content": price})


@pytest.mark.parametrize("provider", [None, TracerProvider()], ids=["alone", "joined"])
def test_a_hand_written_tool_loop_is_one_run(provider):
    execution = traced(tool_loop, shop_model("desk"), tracer_provider=provider)

    assert execution.history == QUOTE[:3]
    assert len(execution.batch.trace_ids) == (3 if provider else 1)
    execution.assert_replays_offline()


def test_a_loop_under_the_programs_own_span_is_written_compactly():
    def program():
        with trace.get_tracer("app").start_as_current_span("request"):
            tool_loop()

    execution = traced(program, shop_model("desk"))
    assert len(execution.batch.trace_ids) == 1
    assert ["failtrace.input" in span.attributes for span in execution.spans("chat")] == [False, True]


def test_each_loop_and_each_new_question_is_a_run_of_its_own():
    execution = traced(lambda: (tool_loop(), tool_loop("Sure?")), shop_model("desk"))

    assert len(execution.runs) == 3


@failtrace.agent
def planner(task):
    return task if task.startswith("Say") else 'Buy the "office desk"'


@failtrace.agent
def clerk(plan, count=4):
    return "Ordered"


def marked():
    with failtrace.run():
        plan = planner(TASK)
    with failtrace.run(task=plan):
        clerk(plan)


@pytest.mark.parametrize(
    ("program", "agents"),
    [
        (lambda: clerk(planner(TASK)), [("planner", "clerk")]),
        (lambda: clerk(planner(TASK), count=2), [("planner", "clerk")]),
        (lambda: [clerk(planner(TASK)) for _ in range(2)], [("planner", "clerk")] * 2),
        (lambda: (planner(TASK), clerk("Buy a lamp")), [("planner",), ("clerk",)]),
        (lambda: planner(clerk("Buy a lamp")), [("clerk",), ("planner",)]),
        (lambda: [planner("Say this very sentence") for _ in range(2)], [("planner",)] * 2),
        (marked, [("planner",), ("clerk",)]),
    ],
    ids=["passed on", "among arguments", "twice", "unrelated", "too short", "an echo", "marked runs"],
)
def test_an_agent_that_is_given_anothers_answer_continues_its_run(program, agents):
    assert [run.agents for run in traced(program, None).runs] == agents
