import json

import pytest

from failtrace.core.errors import BadInput
from failtrace.core.run import GapKind, Outcome, StepKind
from failtrace.core.tool_calls import read_arguments
from failtrace_collector.files import read
from tests.support.logs import ROWS, TASK, lines, only_run, table


def test_a_plain_log_keeps_its_own_step_numbers():
    run = only_run(ROWS)
    assert [(step.index, step.agent) for step in run.steps] == [(r["step"], r["agent_id"]) for r in ROWS]
    assert run.step(3).content == "calculate: 3 * 200 = 500"
    assert run.step(3).depends_on == (2,)
    assert (run.task, run.answer, run.outcome) == (TASK, ROWS[-1]["output"], Outcome.UNKNOWN)


@pytest.mark.parametrize(
    "source",
    [table(), lines(ROWS), json.dumps(ROWS, indent=2), {"steps": ROWS}, {"result": ROWS}, ROWS[::-1]],
    ids=["csv", "json lines", "json", "wrapped", "under an unknown key", "backwards"],
)
def test_every_shape_of_a_log_is_the_same_run(source):
    assert only_run(source) == only_run(ROWS)


def test_the_first_json_line_may_describe_the_run():
    run = only_run(lines([{"task": "Quote", "expected": "600", "outcome": "failed"}, *ROWS]))
    assert (run.task, run.expected, run.outcome, len(run.steps)) == ("Quote", "600", Outcome.FAILED, 4)


def test_the_usual_rules_find_a_wrong_answer():
    assert only_run({"expected": "600 €", "steps": ROWS}).outcome is Outcome.FAILED


def test_a_step_that_succeeded_is_no_run_that_passed():
    assert only_run([{**row, "status": "success"} for row in ROWS]).outcome is Outcome.UNKNOWN


@pytest.mark.parametrize(
    "columns", [{"status": "failed"}, {"success": False}, {"error": "Timeout"}, {"output": "KeyError: 'x'"}]
)
def test_a_row_can_report_an_error(columns):
    run = only_run([{**ROWS[0], "error": "None", "status": "ok"}, {**ROWS[1], **columns}])
    assert [bool(step.error) for step in run.steps] == [False, True]


def test_a_context_that_changes_stays_with_its_step():
    run = only_run([ROWS[0], {**ROWS[1], "task_context": "only in euros"}])
    assert run.task == TASK
    assert "only in euros" in run.step(2).content


def test_a_log_without_content_says_so():
    run = only_run([{"agent": "a", "content": ""}, {"agent": "b", "content": None}])
    assert [gap.kind for gap in run.gaps] == [GapKind.NO_CONTENT]


def test_runs_are_told_apart_by_their_id_even_when_they_went_alike():
    rows = [{**row, "session_id": session} for row in ROWS for session in "ab"]
    first, second = read(table(rows).encode()).runs
    assert first.trace_id != second.trace_id
    assert [s.content for s in first.steps] == [s.content for s in second.steps]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda a, b: [a, b],
        lambda a, b: {"runs": [{"steps": a}, {"steps": b}]},
        lambda a, b: lines([{"log": a}, {"log": b}]).encode(),
        lambda a, b: a + b,
    ],
)
def test_a_file_may_hold_several_runs(wrap):
    other = [{**row, "task_context": "Quote a pie"} for row in ROWS]
    assert {run.task for run in read(wrap(ROWS, other)).runs} == {TASK, "Quote a pie"}


def events(*dependencies, ids=False):
    return [
        {"agent": agent, "action_type": "message", "content": "x", "dependencies": needs}
        | ({"id": f"e{agent}"} if ids else {})
        for agent, needs in zip("abc", dependencies, strict=True)
    ]


@pytest.mark.parametrize(
    "log",
    [
        events([], [], [0, 1]),
        events("", "none", "[0, 1]"),
        events("", "", "0;1"),
        events([], [], [1, 2]),
        events([], [], ["a", "b"]),
        events([], [], ["ea", "eb"], ids=True),
    ],
)
def test_dependencies_name_rows_ids_or_agents(log):
    assert [step.depends_on for step in only_run(log).steps] == [(), (), (0, 1)]


def test_a_dependency_on_nothing_is_reported():
    loaded = read(table(events("", "0", "7")).encode(), "log.csv")
    assert loaded.warnings == ["log.csv: line 4: the dependency '7' is no earlier step and is ignored"]


def test_a_row_with_a_tool_and_its_arguments_is_a_call():
    call, result = only_run(
        [
            {"agent": "a", "type": "tool_call", "tool": "price", "args": {"item": "pie"}, "content": ""},
            {"agent": "a", "type": "tool_result", "content": "4"},
        ]
    ).steps
    assert (call.kind, read_arguments(call.content)) == (StepKind.TOOL_CALL, {"item": "pie"})
    assert (result.kind, result.tool, result.depends_on) == (StepKind.TOOL_RESULT, "price", (0,))


OPENAI = [
    {"role": "system", "content": "Be exact."},
    {"role": "user", "content": [{"type": "text", "text": TASK}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": "c1", "type": "function", "function": {"name": "price", "arguments": '{"n":3}'}}
        ],
    },
    {"role": "tool", "tool_call_id": "c1", "name": "price", "content": "Error: closed"},
    {"role": "assistant", "content": "500"},
]
RESPONSES = [
    *OPENAI[:2],
    {"type": "function_call", "call_id": "c1", "name": "price", "arguments": '{"n":3}'},
    {"type": "function_call_output", "call_id": "c1", "output": "Error: closed"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "500"}]},
]
ANTHROPIC = [
    *OPENAI[:2],
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "price", "input": {"n": 3}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Error: closed"}]},
    OPENAI[4],
]


@pytest.mark.parametrize("messages", [OPENAI, {"model": "m", "messages": OPENAI}, RESPONSES, ANTHROPIC])
def test_each_message_is_a_step(messages):
    run = only_run(messages)
    assert [(step.index, step.agent, step.kind, step.content) for step in run.steps[2:]] == [
        (2, "assistant", StepKind.TOOL_CALL, 'price({"n": 3})'),
        (3, "assistant", StepKind.TOOL_RESULT, "Error: closed"),
        (4, "assistant", StepKind.MESSAGE, "500"),
    ]
    assert (run.step(3).tool, run.step(3).error) == ("price", "Error: closed")
    assert (run.task, run.agents, run.instructions) == (TASK, ("assistant",), {"assistant": "Be exact."})


@pytest.mark.parametrize("typed", ["{}.", " {} ", "**{}**", "{}:"])
def test_a_role_is_known_however_it_was_typed(typed):
    run, clean = only_run([said | {"role": typed.format(said["role"])} for said in OPENAI]), only_run(OPENAI)
    assert [step.kind for step in run.steps] == [step.kind for step in clean.steps]
    assert (run.task, run.answer) == (clean.task, clean.answer)


def test_parallel_results_go_back_to_their_call_and_feed_the_next_message():
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in "xy"]
    run = only_run(
        [
            {"role": "assistant", "name": "clerk", "tool_calls": calls},
            *({"role": "tool", "tool_call_id": name, "content": "1"} for name in "yx"),
            {"role": "assistant", "name": "writer", "content": "2"},
        ]
    )
    assert [(s.agent, s.tool, s.depends_on) for s in run.steps[1:]] == [
        ("clerk", "y", (0,)),
        ("clerk", "x", (0,)),
        ("writer", None, (1, 2)),
    ]


def test_an_image_is_a_placeholder():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 6_000_000}}
    run = only_run([{"role": "user", "content": [{"type": "text", "text": "See"}, image]}, OPENAI[4]])
    assert run.task == "See\n[image]"


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ([ROWS[0], "hello"], "entry 2: a step must be an object"),
        ([ROWS[0], {"step": 2, "output": "x"}], "entry 2: no agent"),
        ([ROWS[0], ROWS[0]], "entry 2: step 1 is also at entry 1"),
        ({"question": "q", "history": []}, "history is empty"),
        ([], "no trace or log"),
        ([{"colour": "red"}], "no trace or log"),
    ],
)
def test_a_list_that_is_no_log_is_refused_with_the_cause(log, message):
    with pytest.raises(BadInput, match=message):
        read(log)


@pytest.mark.parametrize(
    "log",
    [[{"level": "info", "data": row} for row in ROWS], [{**row, "run_id": row["agent_id"]} for row in ROWS]],
    ids=["in envelopes", "with an id for each step"],
)
def test_entries_are_not_mistaken_for_runs(log):
    assert only_run(log) == only_run(ROWS)


def test_langchain_messages():
    run = only_run([{"type": kind, "data": {"content": kind, "name": None}} for kind in ("human", "ai")])
    assert (run.task, run.agents, run.answer) == ("human", ("assistant",), "ai")


def test_a_status_of_success_does_not_hide_a_wrong_answer():
    assert only_run({"status": "success", "expected": "600 €", "steps": ROWS}).outcome is Outcome.FAILED
    assert only_run({"status": "error", "steps": ROWS}).outcome is Outcome.FAILED


def test_a_run_without_steps_is_reported_and_loses_no_other():
    loaded = read([{"steps": []}, {"steps": ROWS}])
    assert (len(loaded.runs), loaded.warnings) == (
        1,
        ["entry 1: holds no steps, so it is left out (1 in all)"],
    )


def test_an_aside_that_tells_agents_apart_stays_in_their_names():
    names = ("Coder (senior)", "Coder (junior)", "coder (SENIOR)")
    assert only_run([{"agent": name, "content": "x"} for name in names]).agents == names[:2]
