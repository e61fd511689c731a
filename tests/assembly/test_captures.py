"""The real captures of twelve stacks, against what each is known to hold."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from failtrace.core.records import to_json
from failtrace.core.run import GapKind, Mark, Outcome, StepKind
from failtrace.core.span import STATUS_ERROR, Batch
from failtrace_collector.assembly import assemble, assemble_with_joins
from failtrace_collector.client.connect import connect
from failtrace_collector.database import open_database
from tests.support import captures
from tests.support.captures import FAULTY, capture_files, expectation
from tests.support.cli import eventually, failtrace, failtrace_json
from tests.support.collector import JSON, Collector
from tests.support.genai import gaps

PASSING = ["ok-interrupt-openinference", "ok-interrupt-openllmetry"]
ALL = FAULTY + PASSING
capture = cache(captures.capture)


@cache
def run_of(name):
    (run,) = assemble(capture(name))
    return run


def spans_named(name, part):
    return [span for span in capture(name).spans if part in span.name]


@pytest.mark.parametrize("name", ALL)
def test_a_capture_is_one_run_with_its_agents_task_and_answer(name):
    run, expected = run_of(name), expectation(name)
    assert list(run.agents) == expected["agents"]
    assert (run.task, run.answer) == (expected["task"], expected["final_answer"])
    assert {step.tool for step in run.steps if step.tool} == set(expected["tools"])
    assert gaps(run) == ([GapKind.UNNAMED_AGENTS] if name == "openai-v2-a" else [])


@pytest.mark.parametrize("name", ALL)
def test_each_turn_is_told_once_and_plumbing_never(name):
    """A model reply here is one message or one call. A selector's replies only pick the next speaker."""
    run = run_of(name)
    selections = {"autogen-openinference-a": 3, "ag2-classic-a": 2}.get(name, 0)
    replies = [step for step in run.steps if step.kind not in (StepKind.TASK, StepKind.TOOL_RESULT)]
    assert len(replies) == expectation(name)["llm_calls"] - selections
    assert len({step.content for step in replies if step.kind is StepKind.MESSAGE}) == sum(
        step.kind is StepKind.MESSAGE for step in replies
    )
    calls = Counter(step.tool for step in run.steps if step.kind is StepKind.TOOL_CALL and not step.error)
    assert Counter(step.tool for step in run.steps if step.kind is StepKind.TOOL_RESULT) == calls


@pytest.mark.parametrize("name", FAULTY)
def test_the_faulty_step_is_there_on_its_span(name):
    fault = expectation(name)["fault"]
    steps = [step for step in run_of(name).steps if step.agent == fault["agent"]]
    assert next(step for step in steps if fault["marker"] in step.content).span_id in fault["span_ids"]


@pytest.mark.parametrize("name", FAULTY)
def test_no_faulty_run_passes_against_its_right_answer(name):
    expected = expectation(name)
    (run,) = assemble(capture(name), Mark(Outcome.UNKNOWN, expected["correct_answer"]))
    assert run.outcome is not Outcome.PASSED
    if expected["raised"]:
        assert run_of(name).outcome is Outcome.FAILED


@pytest.mark.parametrize("name", PASSING)
def test_a_pause_and_a_hand_off_are_no_failure(name):
    run = run_of(name)
    assert run.outcome is Outcome.UNKNOWN
    assert [(step.agent, step.kind, step.error) for step in run.steps] == [
        ("user", "task", None),
        ("clerk", "handoff", None),
        ("payer", "tool_call", None),
        ("user", "task", None),
        ("payer", "tool_result", None),
        ("payer", "message", None),
    ]
    (checked,) = assemble(capture(name), Mark(Outcome.UNKNOWN, expectation(name)["correct_answer"]))
    assert checked.outcome is Outcome.PASSED


def test_control_flow_is_marked_as_errors_in_the_capture_that_passes():
    assert sum(span.status == STATUS_ERROR for span in capture("ok-interrupt-openllmetry").spans) > 5


def test_two_instrumentors_of_one_program_agree():
    told = [
        [(step.agent, step.kind, step.content, step.depends_on) for step in run_of(name).steps]
        for name in ("langgraph-openinference-a", "langgraph-otelgenai-a")
    ]
    assert told[0] == told[1]


@pytest.mark.parametrize("links", [True, False])
def test_a_team_of_many_traces_is_joined_by_links_or_by_its_id(links):
    spans = [span if links else replace(span, links=()) for span in capture("autogen-native-a").spans]
    (run,) = assemble(Batch(spans))
    assert len(run.trace_ids) > 15
    assert [step.content for step in run.steps] == [step.content for step in run_of("autogen-native-a").steps]


def test_making_an_agent_is_no_run():
    made = spans_named("langgraph-openllmetry-a", "create_agent")
    assert made
    assert assemble(Batch(made)) == []


def test_a_shared_executor_runs_the_call_of_the_agent_that_asked():
    (tool,) = spans_named("ag2-classic-a", "execute_tool")
    (executor,) = (span for span in capture("ag2-classic-a").spans if span.span_id == tool.parent_id)
    assert "calculator" not in executor.name
    assert [step.agent for step in run_of("ag2-classic-a").steps if step.span_id == tool.span_id] == [
        "calculator"
    ]


@pytest.mark.parametrize("name", ["autogen-openinference-a", "smolagents-b", "openai-agents-b"])
def test_a_tools_schema_is_never_taken_for_its_arguments(name):
    """With the model's request lost, the tool's own span is all that is left."""
    whole = [step for step in run_of(name).steps if step.kind is StepKind.TOOL_CALL]
    lost = {step.span_id for step in whole}
    lost |= {span.span_id for span in capture(name).spans if span.parent_id in lost}
    (run,) = assemble(Batch([span for span in capture(name).spans if span.span_id not in lost]))
    left = {step.content for step in run.steps if step.kind is StepKind.TOOL_CALL}
    assert left
    assert left <= {step.content for step in whole}


def test_all_captures_at_once_stay_apart():
    batches = [capture(name) for name in ALL]
    together = Batch(
        [s for batch in batches for s in batch.spans], [r for batch in batches for r in batch.logs]
    )
    runs = assemble(together)
    assert runs == sorted(map(run_of, ALL), key=lambda run: run.start_ns)
    assert assemble_with_joins(together)[0] == runs


@pytest.mark.parametrize("name", ALL)
@settings(max_examples=10)
@given(st.randoms(use_true_random=True))
def test_order_and_repeats_never_change_the_run(name, random):
    spans, logs = (
        [*items, *random.sample(items, len(items) // 3)]
        for items in (capture(name).spans, capture(name).logs)
    )
    random.shuffle(spans)
    random.shuffle(logs)
    assert assemble(Batch(spans, logs)) == [run_of(name)]


@settings(max_examples=4)
@given(st.randoms(use_true_random=True))
def test_batching_never_changes_the_stored_run(tmp_path_factory, random):
    """Each batch settles before the next arrives, so every run is first built from parts of itself."""
    batches = [Batch() for _ in range(random.randint(2, 5))]
    for name in ALL:
        for span in capture(name).spans:
            random.choice(batches).spans.append(span)
        for record in capture(name).logs:
            random.choice(batches).logs.append(record)
    with open_database(str(tmp_path_factory.mktemp("batches") / "db")) as database:
        for batch in batches:
            database.add(batch)
            database.assemble(tuple({item.trace_id for item in (*batch.spans, *batch.logs)}))
        assert database.stats().runs == len(ALL)
        assert [database.run(run_of(name).trace_id) for name in ALL] == list(map(run_of, ALL))


@pytest.mark.parametrize("name", ALL)
@settings(max_examples=15)
@given(st.randoms(use_true_random=True))
def test_lost_spans_and_values_of_any_type_raise_nothing(name, random):
    odd = [
        None,
        "",
        7,
        -1.5,
        float("nan"),
        True,
        b"\xff",
        [],
        [None],
        {"role": []},
        "[{",
        '{"',
        "[[1]]",
        "\ud83e",
    ]
    odd += [
        '[{"role": 1, "parts": 2}]',
        '[{"type": [], "parts": [{"type": {}}]}]',
        '{"messages": 3, "goto": [], "update": 1}',
    ]

    def damaged(value):
        if random.random() > 0.15:
            return value
        return (
            value[: len(value) // 2]
            if isinstance(value, str) and random.random() < 0.5
            else random.choice(odd)
        )

    spans = [
        replace(span, attributes={key: damaged(value) for key, value in span.attributes.items()})
        for span in capture(name).spans
        if random.random() > 0.1
    ]
    for run in assemble(Batch(spans, capture(name).logs)):
        assert [step.index for step in run.steps] == list(range(len(run.steps)))
        assert all(source < step.index for step in run.steps for source in step.depends_on)
        json.dumps(to_json(run), ensure_ascii=False).encode()


def check_stored(db):
    listed = {run["trace_id"]: run["agents"] for run in failtrace_json("list", "--db", db)}
    assert listed == {run_of(name).trace_id: expectation(name)["agents"] for name in ALL}
    with connect(str(db)) as store:
        assert [store.run(run_of(name).trace_id) for name in ALL] == list(map(run_of, ALL))


def test_from_files(tmp_path):
    failtrace("import", *(path for name in ALL for path in capture_files(name)), "--db", tmp_path / "db")
    check_stored(tmp_path / "db")


@pytest.mark.slow
def test_live_over_otlp_in_the_batches_that_the_exporters_made(tmp_path):
    with Collector(tmp_path / "db") as collector:
        for path in (path for name in ALL for path in capture_files(name)):
            for line in path.read_bytes().splitlines():
                route = "/v1/logs" if path.name.endswith(".logs.jsonl") else "/v1/traces"
                assert collector.post(route, line, JSON).status == 200
        with collector.store() as store:
            eventually(lambda: not store.stats().pending_traces)
        check_stored(collector.db)
        judged = {run["trace_id"] for run in failtrace_json("list", "--failed", "--db", collector.db)}
    assert judged == {run_of(name).trace_id for name in ("openai-agents-b", "pydantic-ai-b", "smolagents-b")}
