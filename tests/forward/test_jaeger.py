"""The demo's LangGraph team, through `serve`, into the real Jaeger. Only its model is scripted."""

import json
import subprocess
import sys
from urllib.parse import urlencode

import pytest

from failtrace.core.blame import BLAMED, PREFIX, REVISION, VERDICT_SPAN
from failtrace.core.span import Event, Link, Origin, Span
from failtrace.core.store import RunQuery
from failtrace_collector.forward.zipkin import from_otlp
from tests.support.cli import eventually, failtrace, failtrace_json, free_port
from tests.support.collector import Collector, failed_run, protobuf
from tests.support.jaeger import running_jaeger, tags_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def jaeger():
    with running_jaeger() as running:
        yield running


def run_team(collector, service, monkeypatch):
    monkeypatch.setenv("FAILTRACE_ENDPOINT", collector.url)
    monkeypatch.setenv("OTEL_SERVICE_NAME", service)
    program = "import failtrace; failtrace.instrument(); from failtrace.app.demo import team; team.main()"
    subprocess.run([sys.executable, "-c", program], check=True)
    with collector.store() as store:
        return eventually(lambda: store.summaries(RunQuery()))[0]


def found_blamed(jaeger, service, spans):
    query = urlencode({"service": service, "tags": json.dumps({BLAMED: "true"}), "start": 1})
    (trace,) = eventually(lambda: (jaeger.get(f"/api/traces?{query}") or {}).get("data"))
    return clean(jaeger.trace(trace["traceID"], spans), spans)


def clean(reply, count):
    """The trace's spans, of which each is there once and none has drawn a warning."""
    (trace,) = reply["data"]
    assert len({span["spanID"] for span in trace["spans"]}) == len(trace["spans"]) == count
    assert not trace["warnings"]
    assert not any(span["warnings"] for span in trace["spans"])
    assert len(trace["processes"]) == 1
    return trace["spans"]


def test_a_timely_verdict_is_on_the_guilty_span(jaeger, tmp_path, monkeypatch):
    with Collector(tmp_path / "db", "--settle", 2, "--forward", f"zipkin+{jaeger.zipkin_url}") as collector:
        run = run_team(collector, "timely", monkeypatch)
        verdict = collector.await_verdict(run.trace_id)
        spans = found_blamed(jaeger, "timely", run.spans)

    (guilty,) = (span for span in spans if BLAMED in tags_of(span))
    assert (guilty["spanID"], tags_of(guilty)[PREFIX + "agent"]) == (verdict.span_id, "researcher")
    (log,) = guilty["logs"]
    fields = {field["key"]: field["value"] for field in log["fields"]}
    assert (fields["event"], fields["gen_ai.evaluation.explanation"]) == (
        "gen_ai.evaluation.result",
        verdict.why,
    )
    (root,) = (span for span in spans if not span["references"])
    assert (tags_of(root)["failtrace.outcome"], tags_of(root)[PREFIX + "span_id"]) == (
        "failed",
        verdict.span_id,
    )


def test_a_late_verdict_is_a_child_of_the_guilty_span(jaeger, tmp_path, monkeypatch):
    options = ("--settle", 2, "--no-daemon", "--hold", 1, "--forward", f"zipkin+{jaeger.zipkin_url}")
    with Collector(tmp_path / "db", *options) as collector:
        run = run_team(collector, "late", monkeypatch)
        before = clean(jaeger.trace(run.trace_id, run.spans), run.spans)
        assert not any(BLAMED in tags_of(span) for span in before)

        verdict = failtrace_json("attribute", "last", "--db", collector.db)
        spans = found_blamed(jaeger, "late", run.spans + 1)

    (late,) = (span for span in spans if BLAMED in tags_of(span))
    assert (late["operationName"], late["references"][0]["spanID"]) == (VERDICT_SPAN, verdict["span_id"])
    assert (tags_of(late)[REVISION], tags_of(late)["error"]) == ("1", True)


def test_write_back_adds_each_new_verdict_once_and_links_to_the_span(jaeger):
    spans = failed_run(77)
    jaeger.post_zipkin(json.loads(from_otlp(protobuf(spans))))
    trace_id = spans[0].trace_id
    jaeger.trace(trace_id, 5)
    command = ("attribute", trace_id, "--from", jaeger.url, "--write-back", f"zipkin+{jaeger.zipkin_url}")

    first = failtrace(*command, "--json")
    jaeger.trace(trace_id, 6)
    again = failtrace(*command)
    changed = failtrace(*command, "--method", "last-agent")

    guilty = json.loads(first.stdout)["span_id"]
    assert f"{jaeger.url}/trace/{trace_id}?uiFind={guilty}" in again.stdout
    assert "nothing was written" in again.stderr
    assert "revision 2" in changed.stderr
    added = [span for span in clean(jaeger.trace(trace_id, 7), 7) if span["operationName"] == VERDICT_SPAN]
    assert {tags_of(span)[REVISION]: span["references"][0]["spanID"] for span in added}["1"] == guilty


def test_a_write_back_that_fails_still_prints_the_verdict(jaeger):
    spans = failed_run(78)
    jaeger.post_zipkin(json.loads(from_otlp(protobuf(spans))))
    jaeger.trace(spans[0].trace_id, 5)

    # The query port in place of the one that receives spans.
    wrong = ("--from", jaeger.url, "--write-back", jaeger.url)
    result = failtrace("attribute", spans[0].trace_id, *wrong, "--json", expect=1)

    assert json.loads(result.stdout)["status"] == "blamed"
    assert "the verdict was not written" in result.stderr
    assert "web page" in result.stderr


def test_jaeger_takes_odd_spans_over_zipkin(jaeger):
    values = {"nan": float("nan"), "raw": b"\xff", "none": None, "list": [1, {"a": b"b"}], "nul": "\0é😀"}
    odd = [
        Span("a" * 32, "1" * 16, "", "", 10**18, 10**18, values, kind=2, events=(Event("", 0, {"n": 1}),)),
        Span("a" * 32, "2" * 16, "1" * 16, "backwards", 10**18, 5, links=(Link("b" * 32, "3" * 16),)),
        Span("a" * 32, "3" * 16, "1" * 16, "no times", origin=Origin({"service.name": 7}), kind=99),
    ]
    jaeger.post_zipkin(json.loads(from_otlp(protobuf(odd))))

    stored = {span["spanID"]: tags_of(span) for span in jaeger.trace("a" * 32, 3)["data"][0]["spans"]}
    expected = {
        "nan": "NaN",
        "raw": "/w==",
        "list": '[1, {"a": "Yg=="}]',
        "nul": "\0é😀",
        "span.kind": "server",
    }
    assert stored["1" * 16].items() >= expected.items()


def test_a_backlog_beyond_jaegers_queue_arrives_whole_after_an_outage(tmp_path):
    port = free_port()
    traces = [
        [Span(f"{t:032x}", f"{n:016x}", name="op", start_ns=10**18) for n in range(1, 501)]
        for t in range(1, 13)
    ]
    with Collector(tmp_path / "db", "--forward", f"zipkin+http://127.0.0.1:{port}") as collector:
        for spans in traces:
            collector.send(spans)
        eventually(lambda: "spans are kept" in collector.log)

        with running_jaeger(zipkin_port=port) as jaeger:
            for spans in traces:
                assert len(jaeger.trace(spans[0].trace_id, 500)["data"][0]["spans"]) == 500
