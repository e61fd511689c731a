"""`failtrace doctor`, on a set-up and on real captures with each gap."""

import json
from dataclasses import replace

import pytest

from failtrace.core.span import Batch
from failtrace_collector.database import open_database
from failtrace_collector.otlp.encode import encode_spans
from tests.support.captures import capture, capture_files
from tests.support.cli import failtrace, failtrace_json, free_port
from tests.support.collector import Collector
from tests.support.genai import Tracer
from tests.support.model_server import ModelServer


def problems(report):
    found = {check["name"]: check for check in report["checks"] if check["status"] == "problem"}
    assert report["ok"] == (not found)
    assert all(check["cost"] and check["fix"] for check in found.values())
    return found


def saved(spans, folder):
    (folder / "trace.pb").write_bytes(encode_spans(spans).SerializeToString())
    return folder / "trace.pb"


def test_a_working_set_up(tmp_path):
    with Collector(tmp_path / "db") as collector:
        report = failtrace_json("doctor", "--db", collector.db, env={"FAILTRACE_ENDPOINT": collector.url})
    texts = {check["name"]: check["text"] for check in report["checks"]}
    assert not problems(report)
    assert collector.url in texts["collector"]
    assert "langgraph" in texts["frameworks"]
    assert "no judge" in texts["judge"]


def test_a_named_judge_is_greeted(tmp_path):
    with ModelServer(lambda request: '{"ready": true}') as server:
        env = {**server.env, "FAILTRACE_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
        report = failtrace_json("doctor", "--db", tmp_path / "db", "--model", "small", env=env)
    assert report["checks"][-1]["text"] == "small answers"
    assert [request.body["model"] for request in server.requests] == ["small"]


def test_a_broken_set_up(tmp_path):
    (tmp_path / "db").write_text("not a database")
    nowhere = f"http://127.0.0.1:{free_port()}"
    env = {"FAILTRACE_ENDPOINT": nowhere, "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "100"}
    judge = ("--model", "gpt-4o", "--judge-url", f"{nowhere}/v1", "--api-key", "secret-key")
    report = failtrace_json("doctor", "--db", tmp_path / "db", *judge, env=env)
    found = problems(report)
    assert list(found) == ["collector", "database", "environment", "judge"]
    assert "failtrace serve" in found["collector"]["fix"]
    assert found["environment"]["fix"] == "unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
    assert "secret-key" not in json.dumps(report)


def test_a_whole_trace_has_no_problem():
    output = failtrace("doctor", *capture_files("strands-a")).stdout
    assert "coder, tester, approver" in output
    assert output.endswith("No problems found.\n")


def without_logs():
    return capture("openai-v2-a").spans


def dropped():
    return [replace(span, dropped_attributes=3) for span in capture("langgraph-openinference-a").spans]


def cut():
    return [
        replace(
            span, attributes={k: v[:200] if isinstance(v, str) else v for k, v in span.attributes.items()}
        )
        for span in capture("langgraph-otelgenai-a").spans
    ]


def nameless():
    spans = capture("langgraph-otelgenai-a").spans
    for span in spans:
        if span.attributes.pop("gen_ai.agent.name", None) and span.name.startswith("invoke_agent"):
            span.name = "invoke_agent"
    return spans


def rootless():
    return [span for span in capture("strands-a").spans if span.parent_id]


def resumed_only():
    spans = capture("ok-interrupt-openinference").spans
    last = max(spans, key=lambda span: span.start_ns)
    return [span for span in spans if span.trace_id == last.trace_id]


@pytest.mark.parametrize(
    ("spans", "gap", "fix"),
    [
        (
            without_logs,
            "no_content",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true and export logs",
        ),
        (dropped, "truncated", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000"),
        (cut, "truncated", "unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
        (nameless, "unnamed_agents", "name= to create_agent()"),
        (rootless, "incomplete", "force_flush()"),
        (resumed_only, "split", "the same thread_id"),
    ],
)
def test_a_gap_has_its_cost_and_fix_and_the_verdict_warns_of_it(spans, gap, fix, tmp_path):
    path, db = saved(spans(), tmp_path), ("--db", tmp_path / "db")
    found = problems(failtrace_json("doctor", path, *db))
    assert fix in found[gap]["fix"]
    assert found[gap]["text"] in failtrace_json("attribute", path, *db)["warnings"]


@pytest.mark.slow
def test_stored_traces_with_and_without_agent_work(tmp_path):
    tracer = Tracer()
    with tracer.span("GET /cart"):
        pass
    with Collector(tmp_path / "db") as collector:
        silent, idle = collector.send(without_logs()), collector.send(Batch(tracer.spans))
        output = failtrace("doctor", silent[:8], "--db", collector.db).stdout
        assert list(problems(failtrace_json("doctor", idle, "--db", collector.db))) == ["no_agent_work"]
        unknown = failtrace("doctor", "f" * 32, "--db", collector.db, expect=1)
    assert all(part in output for part in ("problem  no content:", "cost: ", "fix: ", "2 problems found."))
    assert len(unknown.stderr.splitlines()) == 1


def test_traces_that_lost_spans_to_the_size_limit_are_a_problem(tmp_path):
    with open_database(str(tmp_path / "db"), max_spans_per_run=2) as database:
        for span in capture("strands-a").spans:
            database.add_traces(encode_spans([span]))
    env = {"FAILTRACE_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    report = failtrace_json("doctor", "--db", tmp_path / "db", env=env)
    assert "size limit" in problems(report)["database"]["text"]
