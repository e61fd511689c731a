import io
import json
import zipfile

import pytest
import zstandard
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from failtrace.core.errors import BadInput
from failtrace.core.run import GapKind, Outcome, StepKind
from failtrace_collector.assembly import assemble
from failtrace_collector.files import read
from failtrace_collector.files.scores import Score
from tests.support.captures import FAULTY, capture
from tests.support.formats import (
    ANSWER,
    ANTHROPIC,
    CALLS,
    CHAT,
    FORMATS,
    GEMINI,
    OBSERVATIONS,
    STEPS,
    TASK,
    TRACE_ID,
)
from tests.support.langfuse_server import observations_of
from tests.support.logs import ROWS, lines, only_run, table, told
from tests.support.needs import shared


def left_out(run):
    return " ".join(gap.text for gap in run.gaps if gap.kind is GapKind.LEFT_OUT)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_steps(name):
    loaded = read(json.dumps(FORMATS[name]).encode())
    (run,) = loaded.runs
    assert [step[1:] for step in told(run)] == STEPS
    assert run.agents == ("seller" if "seller" in json.dumps(FORMATS[name]) else "assistant",)
    assert [step.depends_on for step in run.steps[3:]] == [(1,), (2,), (3, 4)]
    assert (run.task, run.answer, loaded.warnings, loaded.left_out) == (TASK, ANSWER, [], [])
    is_scored = name in ("tau-bench", "tau2-bench", "inspect_ai")
    assert run.outcome is (Outcome.FAILED if is_scored else Outcome.UNKNOWN)


REAL = {
    "adk-session-shop.json": ("find a summer dress", ["search", *["click"] * 11], "being processed"),
    "atif-openhands.json": ("Create a file", ["str_replace_editor", "finish"], "All done!"),
    "claude-code-sample.jsonl": ("hello world function", ["Write", "Bash"], "function is ready"),
    "clear-steps.csv": ("total moons", ["knowledge_lookup"] * 3 + ["calculator"] * 3, "0.83%"),
    "codex-letta.jsonl": ("one focused commit", ["update_plan", "apply_patch", "tool_search"], "Created one"),
    "inspect-websearch.eval": ("1 + 1", [], "1 + 1 = 2"),
    "langfuse-langgraph.json": ("Search the web", ["Web-Search"], "placeholder"),
    "langfuse-vercel.json": ("weather like today", ["getWeather"], None),
    "langsmith-runs-real.jsonl": (
        "Which albums",
        ["execute_sql_query", "get_database_schema", "execute_sql_query"],
        "most tracks",
    ),
    "mlflow-clear.json": ("total moons", ["knowledge_lookup"] * 3 + ["calculator"] * 3, "0.83%"),
    "openhands-events.json": ("Inspect and update", ["terminal", "file_editor"], "edit was rejected"),
    "otlp-rag-earnings.json": ("revenue in Q4 2023", ["VectorStoreRetriever"], "$40.1 billion"),
    "spans-adk-live.json": ("15 multiplied by 37", ["calculator"], "555"),
    "sweagent-fc.traj": (
        "TimeDelta",
        ["create", "edit", "python", "ls", "find_file", "open", "edit", "edit", "python", "rm", "submit"],
        "fields.py",
    ),
}


@pytest.mark.parametrize("name", REAL)
def test_files_that_other_tools_wrote(name):
    task, tools, answer = REAL[name]
    run = read(shared(f"data/exports/{name}")).runs[0]
    assert task in run.task
    assert answer in run.answer if answer else run.answer is None
    assert [step.tool for step in run.steps if step.kind is StepKind.TOOL_CALL] == tools
    results = [step.tool for step in run.steps if step.kind is StepKind.TOOL_RESULT and step.content]
    assert results == [tool for tool in tools if tool != "finish"]
    assert not left_out(run)


@pytest.mark.parametrize(
    "name",
    [
        "adk-session.json",
        "atif.json",
        "bedrock-converse.json",
        "claude-code.jsonl",
        "codex-rollout.jsonl",
        "flat-spans.json",
        "langfuse-api.json",
        "langfuse-download.json",
        "mlflow-trace.json",
        "openhands-events.json",
        "phoenix-spans.csv",
        "phoenix-spans.jsonl",
        "swe-agent.traj",
        "swe-agent-text-actions.traj",
        "tau-bench.json",
    ],
)
def test_files_that_were_once_garbled_or_refused(name):
    run = only_run(shared(f"faults/files/{name}"))
    assert (run.task, run.answer, len(run.agents)) == ("Rent of a kayak?", "A kayak costs 47 EUR.", 1)
    assert [(s.tool, s.content) for s in run.steps if s.kind is StepKind.TOOL_RESULT] == [("rent", "41 EUR")]


def test_a_reply_that_langchain_serialised_twice():
    run = only_run(shared("faults/files/langsmith-runs.jsonl"))
    assert [step.content for step in run.steps[3:]] == ["41 EUR", "52 EUR", "47 + 52 = 99 EUR."]


def test_console_output_among_the_programs_own_lines():
    console, provider = io.StringIO("starting {now}\n"), TracerProvider()
    console.seek(0, io.SEEK_END)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=console)))
    tracer, kind = provider.get_tracer("shop"), "openinference.span.kind"
    with tracer.start_as_current_span("seller", attributes={kind: "AGENT", "input.value": TASK}):
        with pytest.raises(KeyError), tracer.start_as_current_span("fare", attributes={kind: "TOOL"}):
            raise KeyError("Oslo")
        print("{'looking': 'up'}", file=console)
    run = only_run(console.getvalue() + "done\n")
    assert (run.task, run.agents, run.steps[-1].error) == (TASK, ("seller",), "KeyError: 'Oslo'")
    with pytest.raises(BadInput, match="cut short"):
        read(console.getvalue()[:-30].encode())


def test_an_inspect_log_compressed_with_zstandard():
    (sample,), archive = FORMATS["inspect_ai"]["samples"], io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("header.json", "{}")
        writer.writestr("samples/1_epoch_1.json", zstandard.compress(json.dumps(sample).encode()))
        writer.infolist()[-1].compress_type = 93
    assert only_run(archive.getvalue()) == only_run(sample)
    with pytest.raises(BadInput, match="damaged, cut short"):
        read(archive.getvalue()[:-30])


def test_a_subagents_steps_go_by_its_name_and_feed_the_result_of_its_call():
    def line(message, **more):
        return {"type": message["role"], "sessionId": "s", "message": message, **more}

    inner = [line(one, isSidechain=True) for one in (CHAT[0], {"role": "assistant", "content": "39"})]
    run = only_run(lines([*map(line, ANTHROPIC[:2]), *inner, *map(line, ANTHROPIC[2:])]))
    assert (run.agents, run.steps[3].content, run.steps[4].depends_on) == (
        ("assistant", "subagent"),
        "39",
        (1, 3),
    )


def test_runs_beside_each_other_need_not_all_show_their_format():
    runs = read(
        lines([{"contents": GEMINI, "expected": "39 EUR"}, {"messages": [CHAT[0], CHAT[-1]]}]).encode()
    ).runs
    assert {(len(run.steps), run.expected) for run in runs} == {(6, "39 EUR"), (2, None)}


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (
            [{**row, "invocations": [{"toolUse": {"name": "fare"}}]} for row in ROWS],
            "the field 'invocations' (4)",
        ),
        ([{**ROWS[0], "aside": "I doubt that this is the price they meant"}], "the field 'aside' (1)"),
        (
            {
                "steps": ROWS,
                "review": [{"role": "critic", "content": "this sum is wrong and must be done again"}],
            },
            "'review'",
        ),
        ([*FORMATS["Codex"], {"type": "response_item", "payload": {"type": "hologram"}}], "hologram"),
        ([*FORMATS["Claude Code"], {"type": "progress", "data": {"message": CHAT[-1]}}], "progress"),
        ({**FORMATS["ATIF"], "continued_trajectory_ref": "next.json"}, "another file"),
        (
            [*OBSERVATIONS, {**OBSERVATIONS[2], "id": "x", "type": "GUARDRAIL", "name": "vet"}],
            "output of vet",
        ),
        (OBSERVATIONS[1:], "parent spans"),
    ],
)
def test_what_did_not_reach_the_run_is_named(document, named):
    loaded = read(document)
    assert named in left_out(loaded.runs[0])
    assert named in loaded.left_out[0]
    assert loaded.runs[0].outcome is Outcome.UNKNOWN


def test_bookkeeping_fields_are_not_called_left_out():
    rows = [
        {**row, "model": "gpt-4o", "output_tokens": 12, "finish_reason": "stop", "tool_calls": ""}
        for row in ROWS
    ]
    assert read(table(rows).encode()).left_out == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            json.dumps([{"colour": "red", "size": 2}]),
            "has the keys colour, size. Supported are OTLP.*Langfuse",
        ),
        ("colour,size\nred,2", "it begins 'colour,size'. Supported are OTLP"),
        (
            json.dumps([{"name": "chat", "output": "x", "payloads": CHAT}]),
            "the field 'payloads' holds messages",
        ),
        (json.dumps(FORMATS["OpenHands"][0]), "a single OpenHands event is no run"),
        (json.dumps([{"traj": [], "reward": 0}]), "in the format of tau-bench, but holds no messages"),
    ],
)
def test_a_refusal_says_what_was_seen(data, message):
    with pytest.raises(BadInput, match=message):
        read(data.encode())


@pytest.mark.parametrize(
    ("name", "value", "outcome"),
    [
        ("correctness", True, Outcome.PASSED),
        ("Answer Correctness", "yes", Outcome.PASSED),
        ("correctness", 0.0, Outcome.FAILED),
        ("user-feedback", "thumbs down", Outcome.FAILED),
        ("faithfulness", "hallucinated", Outcome.FAILED),
        ("correctness", 1, Outcome.UNKNOWN),
        ("correctness", 0.4, Outcome.UNKNOWN),
        ("toxicity", 0, Outcome.UNKNOWN),
        ("refused", False, Outcome.UNKNOWN),
        ("safety", "pass", Outcome.UNKNOWN),
        ("is_not_correct", True, Outcome.UNKNOWN),
        ("failtrace", "wrong", Outcome.UNKNOWN),
    ],
)
def test_a_score_is_an_outcome_only_where_its_scale_is_known(name, value, outcome):
    assert Score(name, value).outcome is outcome


@pytest.mark.parametrize(
    ("scores", "outcome"),
    [
        ([{"value": 1}], Outcome.PASSED),
        ([{"value": 1, "observationId": "obs-2"}], Outcome.UNKNOWN),
        ([{"value": 1}, {"value": 0, "observationId": "obs-2"}], Outcome.FAILED),
    ],
)
def test_a_good_step_does_not_pass_a_run_but_a_bad_one_fails_it(scores, outcome):
    scores = [{"name": "correct", "dataType": "BOOLEAN", **score} for score in scores]
    run = only_run({"id": TRACE_ID, "observations": OBSERVATIONS, "scores": scores, "sessionId": "visit-7"})
    assert (run.outcome, run.conversation) == (outcome, "visit-7")
    assert run.metadata == {"score.correct": "true" if scores[-1]["value"] else "false"}


def test_a_context_that_differs_only_in_its_spaces_is_the_task():
    rows = [ROWS[0], {**ROWS[1], "task_context": ROWS[1]["task_context"].replace(" ", "\xa0")}]
    assert only_run(table(rows)) == only_run(ROWS[:2])


@pytest.mark.parametrize("name", [name for name in FAULTY if name != "openai-v2-a"])
def test_spans_that_went_through_langfuse_give_the_same_run(name):
    def outline(run):
        steps = [(step.agent, step.kind, step.tool, bool(step.error)) for step in run.steps]
        return (
            run.task,
            run.answer,
            steps,
            [step.content for step in run.steps if not step.tool and not step.error],
        )

    batch = capture(name)
    assert outline(only_run(observations_of(batch.spans))) == outline(*assemble(batch))


def test_a_langfuse_trace_without_its_observations_says_so():
    trace = {"id": "t", "timestamp": "2026-02-03", "name": "seller", "input": TASK, "output": ANSWER}
    run = only_run({**trace, "observations": ["obs-1"]})
    assert (run.task, run.answer, "observations" in left_out(run)) == (TASK, ANSWER, True)


def test_logged_calls_of_two_conversations_are_two_runs():
    rows = [
        {"request": {"messages": [{"role": "user", "content": task}]}, "response": CHAT[-1]}
        for task in ("Oslo?", "Bergen?")
    ]
    assert {run.task for run in read(rows).runs} == {"Oslo?", "Bergen?"}


def test_openhands_events_in_pairs_are_one_run():
    events = FORMATS["OpenHands before 1.0"]["history"]
    assert only_run({"history": [events[:2], events[2:4], events[4:6], events[6:]]}) == only_run(events)


def test_the_events_of_codex_exec():
    items = [
        {"type": "error", "message": "unknown model"},
        {"type": "command_execution", "command": "fare", "aggregated_output": "no such", "status": "failed"},
        {"type": "agent_message", "text": ANSWER},
    ]
    run = only_run(lines([{"type": "turn.started"}, *({"type": "item.completed", "item": i} for i in items)]))
    assert [(step.content, step.error) for step in run.steps] == [
        ("command_execution(fare)", None),
        ("no such", "no such"),
        (ANSWER, None),
    ]


def test_what_a_coding_agent_writes_in_the_users_name_is_no_task():
    skill = {"type": "response_item", "payload": {"role": "user", "content": "<skill>Be brief.</skill>"}}
    assert only_run(lines([skill, *FORMATS["Codex"]])).task == TASK
    fields = {"message": "fares", "name": "/fares", "args": "Oslo"}
    typed = "".join(f"<command-{name}>{value}</command-{name}>" for name, value in fields.items())
    messages = [{"role": "user", "content": typed}, CHAT[-1]]
    session = [{"type": one["role"], "sessionId": "s", "message": one} for one in messages]
    assert only_run(lines(session)).task == "/fares Oslo"


def test_an_inspect_sample_with_an_agent_as_a_tool():
    def span(id, parent, kind, *events):
        begin = {"event": "span_begin", "id": id, "parent_id": parent, "type": kind, "name": id}
        return [begin, *({"span_id": id, **event} for event in events), {"event": "span_end", "id": id}]

    def model(reply):
        return {"event": "model", "input_refs": [[0, 1]], "output": {"choices": [{"message": reply}]}}

    asks = {"role": "assistant", "tool_calls": CALLS[:1]}
    inside = span("clerk", "fare", "agent", model({"role": "assistant", "content": "It is 39."}))
    tool = span("fare", "seller", "tool", {"event": "tool", "id": "Oslo", "result": "39"}, *inside)
    events = [*span("seller", None, "agent", model(asks), *tool, model(CHAT[-1]))]
    events += span("grader", None, "scorers", model({"role": "assistant", "content": "GRADE: I"}))
    sample = {"id": 1, "input": TASK, "target": "", "messages": CHAT, "events": events}
    run = only_run({**sample, "events_data": {"messages": CHAT[:1]}})
    assert [(step.agent, step.content) for step in run.steps] == [
        ("user", TASK),
        ("seller", 'fare({"to": "Oslo"})'),
        ("clerk", "It is 39."),
        ("seller", "39"),
        ("seller", ANSWER),
    ]


def test_an_agent_is_one_however_its_name_is_encoded():
    events = [{"author": name, "content": GEMINI[-1]} for name in ("Zo\u00eb", " Zoe\u0308")]
    assert only_run(events).agents == ("Zo\u00eb",)
