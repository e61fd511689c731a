"""The five routes of Grafana's Jaeger data source, beside the real Jaeger's answers for the same trace."""

import json
import time
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from failtrace.core.blame import BLAMED, PREFIX
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch, Link, LogRecord, Origin, Span
from failtrace_collector.jaeger.decode import read_spans
from failtrace_collector.jaeger.tags import as_text
from tests.support.cli import eventually, failtrace_json
from tests.support.collector import Collector, failed_run, request
from tests.support.jaeger import running_jaeger, tags_of

pytestmark = pytest.mark.slow

TRACE = "ab" * 16
NOW_MS = int(time.time() * 1000)


def recent_run(trace_id):
    """A minute ago, with the cashier in a service of its own."""
    spans = failed_run(0)
    shift = (NOW_MS - 60_000) * 10**6 - spans[0].start_ns
    spans = [
        replace(s, trace_id=trace_id, start_ns=s.start_ns + shift, end_ns=s.end_ns + shift) for s in spans
    ]
    spans[-1].origin = Origin({"service.name": "till/eu"})
    return spans


@pytest.fixture(scope="module")
def jaeger():
    with running_jaeger() as running:
        yield running


@pytest.fixture(scope="module")
def collector(jaeger, tmp_path_factory):
    with Collector(
        tmp_path_factory.mktemp("grafana") / "db", "--forward", f"zipkin+{jaeger.zipkin_url}"
    ) as ours:
        ours.send(recent_run(TRACE))
        jaeger.trace(TRACE, 5)
        yield ours
        assert "Traceback" not in ours.log


def shape(value):
    """Keys and JSON types, all the way down. A tag's value may be of any type."""
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items() if key != "value"}
    if isinstance(value, list):
        return sorted({json.dumps(shape(item), sort_keys=True) for item in value})
    return type(value).__name__


def search(service="shop", **parameters):
    if "tags" in parameters:
        parameters["tags"] = json.dumps(parameters["tags"])
    return f"/api/traces?{urlencode({'service': service, **parameters})}"


def found(base, path):
    reply = request(base + path)
    assert reply.status == 200, reply.body
    return [trace["traceID"] for trace in reply.json()["data"]]


@pytest.mark.parametrize(
    "path",
    [
        "/api/services",
        "/api/services/shop/operations",
        f"/api/traces/{TRACE}",
        f"/api/traces?traceID={TRACE}",
        f"/api/traces/{'9' * 32}",
        "/api/traces/not-hex",
        "/api/traces",
        search(tags={BLAMED: "true"}, limit=20, lookback="custom"),
        search("nobody"),
        search(minDuration="soon"),
        search(limit="many"),
        search(minDuration="2s", maxDuration="1s"),
        "/api/traces?service=shop&tags=[",
        f"/api/dependencies?endTs={NOW_MS + 3_600_000}&lookback=86400000",
        "/api/dependencies?endTs=1000&lookback=1",
        "/api/dependencies?endTs=yesterday",
    ],
    ids=lambda path: path.replace(str(NOW_MS + 3_600_000), "now"),
)
def test_each_route_answers_in_jaegers_shape(collector, jaeger, path):
    ours, theirs = collector.get(path), request(jaeger.url + path)

    assert ours.status == theirs.status
    assert shape(ours.json()) == shape(theirs.json())


def test_the_lists_and_the_trace_say_the_same_as_jaeger(collector, jaeger):
    def essence(base):
        (trace,) = request(f"{base}/api/traces/{TRACE}").json()["data"]
        return {
            span["spanID"]: (
                *(span[key] for key in ("traceID", "operationName", "references", "startTime", "duration")),
                trace["processes"][span["processID"]],
                {key: as_text(value) for key, value in tags_of(span).items() if "span." not in key},
                [(log["timestamp"], sorted(field["key"] for field in log["fields"])) for log in span["logs"]],
            )
            for span in trace["spans"]
        }

    assert essence(collector.url) == essence(jaeger.url)
    for path in ("/api/services/shop/operations", "/api/services/till%2Feu/operations"):
        assert collector.get(path).json()["data"] == sorted(jaeger.get(path)["data"])
    calls = f"/api/dependencies?endTs={NOW_MS}&lookback=3600000"
    assert collector.get(calls).json()["data"] == jaeger.get(calls)["data"]
    assert jaeger.get(calls)["data"] == [{"parent": "shop", "child": "till/eu", "callCount": 1}]


@pytest.mark.parametrize(
    ("parameters", "fits"),
    [
        ({"operation": "execute_tool price"}, True),
        ({"operation": "execute_tool other"}, False),
        ({"tags": {BLAMED: "true", PREFIX + "verified": "false"}}, True),
        ({"tags": {PREFIX + "agent": "nobody"}}, False),
        ({"tags": {"failtrace.outcome": "failed"}}, True),
        ({"tags": {"error": "true"}}, True),
        ({"tag": "gen_ai.tool.name:price"}, True),
        ({"minDuration": "8.5s", "maxDuration": "1m30s"}, True),
        ({"minDuration": "9001ms"}, False),
        ({"start": (NOW_MS - 61_000) * 1000, "end": NOW_MS * 1000}, True),
        ({"start": 1, "end": (NOW_MS - 61_000) * 1000}, False),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else None,
)
def test_a_search_finds_what_jaegers_finds(collector, jaeger, parameters, fits):
    path = search(**parameters)

    assert (TRACE in found(collector.url, path)) == (TRACE in found(jaeger.url, path)) == fits


def test_the_blame_is_always_the_current_one(collector):
    def blamed():
        spans = collector.get(f"/api/traces/{trace_id}").json()["data"][0]["spans"]
        return [span["spanID"] for span in spans if tags_of(span).get(BLAMED) is True]

    trace_id = collector.send([replace(span, origin=Origin({"service.name": "b"})) for span in failed_run(5)])
    by_tag = search("b", tags={BLAMED: "true"})
    first = collector.await_verdict(trace_id)
    assert (blamed(), found(collector.url, by_tag)) == ([first.span_id], ["0000000000000005"])

    second = failtrace_json("attribute", trace_id, "--method", "first-agent", "--db", collector.db)
    assert blamed() == [second["span_id"]] != [first.span_id]

    with collector.store() as store:
        store.mark(trace_id, Mark(Outcome.PASSED))
    assert (blamed(), found(collector.url, by_tag)) == ([], [])


def test_odd_values_give_strict_json_that_reads_back(collector):
    values = {"nan": float("nan"), "big": 2**60, "raw": b"\xff", "list": [1, "a"], "none": None, "n": 1.5}
    span = Span(
        "cd" * 16, "1" * 16, "", "<b>", 10**18, 10**18 + 5000, values, links=(Link("ef" * 16, "2" * 16),)
    )
    collector.send(Batch([span], [LogRecord(span.trace_id, span.span_id, "note", 10**18, "said")]))
    eventually(lambda: found(collector.url, search("unknown_service")))

    reply = collector.get(search("unknown_service"))
    (read,) = read_spans(json.loads(reply.body, parse_constant=pytest.fail))

    assert read.attributes == {
        "nan": "NaN",
        "big": 2**60,
        "raw": "/w==",
        "list": '[1, "a"]',
        "none": "",
        "n": 1.5,
    }
    assert (read.links, read.end_ns, read.events[0].attributes) == (
        span.links,
        span.end_ns,
        {"message": "said"},
    )
    assert "unknown_service" in collector.get("/api/services").json()["data"]
    assert collector.get("/api/services/unknown_service/operations").json()["data"] == ["<b>"]


def test_the_routes_and_the_metrics_need_the_token(tmp_path):
    with Collector(tmp_path / "db", env={"FAILTRACE_TOKEN": "t0ken"}) as guarded:
        for path in ("/api/services", search(), "/api/dependencies", "/metrics"):
            assert guarded.get(path).status == 401
            assert guarded.get(path, {"Authorization": "Bearer t0ken"}).status == 200


def test_the_v3_routes_give_what_grafana_reads(collector):
    """Their shapes are those of grafana/grafana-jaeger-datasource. Our Jaeger is too old to compare with."""
    assert {"shop", "till/eu"} <= set(collector.get("/api/v3/services").json()["services"])
    operations = collector.get("/api/v3/operations?service=till%2Feu").json()["operations"]
    assert (
        [each["name"] for each in operations]
        == collector.get("/api/services/till%2Feu/operations").json()["data"]
        != []
    )

    resources = collector.get(f"/api/v3/traces/{TRACE}").json()["result"]["resourceSpans"]
    spans = [span for resource in resources for scope in resource["scopeSpans"] for span in scope["spans"]]
    assert {(span["traceId"], type(span["kind"]), type(span["startTimeUnixNano"])) for span in spans} == {
        (TRACE, int, str)
    }
    assert sum({"key": BLAMED, "value": {"boolValue": True}} in span["attributes"] for span in spans) == 1

    missing = collector.get(f"/api/v3/traces/{'9' * 32}")
    assert (missing.status, missing.json()["error"]["httpCode"]) == (404, 404)
