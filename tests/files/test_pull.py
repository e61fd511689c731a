import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.protobuf.json_format import MessageToDict

from failtrace.core.errors import FailtraceError, NotFound
from failtrace.core.span import STATUS_ERROR
from failtrace_collector.assembly import assemble
from failtrace_collector.files import decoding, read
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.pull import open_source
from tests.support.captures import capture
from tests.support.cli import failtrace_json, free_port
from tests.support.jaeger import running_jaeger
from tests.support.logs import SPANS, TRACE_ID, WHO_AND_WHEN


def pull(url, trace_id, **headers):
    return open_source(url, headers).trace(trace_id)


@pytest.fixture(scope="module")
def jaeger():
    with running_jaeger() as running:
        yield running


def send(jaeger, spans):
    jaeger.post_zipkin(
        [
            {
                "traceId": span.trace_id,
                "id": span.span_id,
                **({"parentId": span.parent_id} if span.parent_id else {}),
                "name": span.name,
                "timestamp": span.start_ns // 1000,
                "duration": max((span.end_ns - span.start_ns) // 1000, 1),
                "localEndpoint": {"serviceName": span.origin.service},
                "tags": {
                    **{k: v if isinstance(v, str) else json.dumps(v) for k, v in span.attributes.items()},
                    **({"error": span.status_message} if span.status == STATUS_ERROR else {}),
                    "otel.scope.name": span.origin.scope,
                },
            }
            for span in spans
        ]
    )
    return jaeger.trace(spans[0].trace_id, len(spans))


@pytest.mark.slow
def test_a_log_comes_back_from_jaeger_as_the_same_run(jaeger):
    loaded = read(WHO_AND_WHEN)
    download = send(jaeger, loaded.batch.spans)
    assert assemble(pull(jaeger.url + "/", loaded.runs[0].trace_id.upper())) == loaded.runs
    assert read(download).runs == loaded.runs


@pytest.mark.slow
def test_errors_and_parents_come_back_from_jaeger(jaeger):
    send(jaeger, SPANS)
    pulled = {span.span_id: span for span in pull(jaeger.url, TRACE_ID.lstrip("0")).spans}[SPANS[1].span_id]
    assert (pulled.parent_id, pulled.status, pulled.status_message) == (
        SPANS[0].span_id,
        STATUS_ERROR,
        "locked",
    )


@pytest.mark.slow
def test_a_capture_in_jaeger_is_attributed_as_its_file_is(jaeger):
    batch = capture("langgraph-openinference-a")
    (run,) = assemble(batch)
    send(jaeger, batch.spans)
    (pulled,) = assemble(pull(jaeger.url, run.trace_id))
    assert [(s.agent, s.content) for s in pulled.steps] == [(s.agent, s.content) for s in run.steps]
    assert failtrace_json("attribute", run.trace_id, "--from", jaeger.url)["trace_id"] == run.trace_id


@pytest.mark.slow
def test_a_trace_that_jaeger_lacks(jaeger):
    with pytest.raises(NotFound, match="has no trace"):
        pull(jaeger.url, "f" * 32)


@contextmanager
def server(routes):
    """`routes` maps a path to a status, headers and a JSON body."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self)
            status, headers, body = routes.get(self.path, (404, {}, "404 page not found"))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}", requests
        finally:
            listener.shutdown()


# Tempo answers in protobuf's own JSON: base64 ids and enums by name.
TEMPO = MessageToDict(encode_spans(SPANS))["resourceSpans"]
OLDEST = json.loads(
    json.dumps(TEMPO)
    .replace("scopeSpans", "instrumentationLibrarySpans")
    .replace("scope", "instrumentationLibrary")
)
OLD_ROUTE, NEW_ROUTE = f"/api/traces/{TRACE_ID}", f"/api/v2/traces/{TRACE_ID}"


@pytest.mark.parametrize(
    ("route", "body"),
    [
        (NEW_ROUTE, {"trace": {"resourceSpans": TEMPO}, "metrics": {"inspectedBytes": "9"}}),
        (OLD_ROUTE, {"batches": TEMPO}),
        (OLD_ROUTE, {"batches": OLDEST}),
    ],
)
def test_tempo(route, body):
    with server({f"/tempo{route}": (200, {}, body)}) as (url, _):
        assert pull(f"{url}/tempo", TRACE_ID).spans == SPANS


def test_tempo_answers_for_a_missing_trace_with_an_empty_one():
    with server({NEW_ROUTE: (200, {}, {"trace": {}})}) as (url, _), pytest.raises(NotFound):
        pull(url, TRACE_ID)


def test_a_tenant_is_named_by_a_header():
    routes = {OLD_ROUTE: (401, {}, "no org id")}
    with server(routes) as (url, requests):
        with pytest.raises(FailtraceError, match=r"no org id.*--from-header X-Scope-OrgID"):
            pull(url, TRACE_ID)
        routes[OLD_ROUTE] = (200, {}, {"batches": TEMPO})
        assert pull(url, TRACE_ID, **{"X-Scope-OrgID": "shop"}).spans == SPANS
    assert requests[-1].headers["X-Scope-OrgID"] == "shop"


def test_of_a_trace_that_is_too_large_for_tempo_a_part_is_read_and_said_to_be_one():
    batch = capture("langgraph-openinference-a")
    trace_id = batch.trace_ids[0]
    part = {"trace": MessageToDict(encode_spans(batch.spans)), "status": "PARTIAL", "message": "over 5 MB"}
    routes = {f"/api/traces/{trace_id}": (422, {}, "trace exceeds max size")}
    with server(routes) as (url, _):
        with pytest.raises(FailtraceError, match=r"422.*exceeds max size"):
            pull(url, trace_id)
        routes[f"/api/v2/traces/{trace_id}"] = (200, {}, part)
        (run,) = assemble(pull(url, trace_id))
    assert "Tempo gave only part of the trace: over 5 MB" in [gap.text for gap in run.gaps]


def test_a_password_is_sent_but_never_shown():
    with server({OLD_ROUTE: (401, {}, "")}) as (url, requests), pytest.raises(FailtraceError) as raised:
        pull(url.replace("//", "//me:hunter%402@"), TRACE_ID)
    assert requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter@2").decode()
    assert "401" in str(raised.value)
    assert "hunter" not in str(raised.value)


def test_redirects_are_followed_only_on_the_same_server():
    with server({OLD_ROUTE: (302, {"Location": "/x"}, ""), "/x": (200, {}, {"batches": TEMPO})}) as (
        url,
        seen,
    ):
        assert pull(url, TRACE_ID).spans == SPANS
        seen.clear()
        with (
            server({OLD_ROUTE: (302, {"Location": f"{url}/x"}, "")}) as (other, _),
            pytest.raises(FailtraceError, match="redirects to another server"),
        ):
            pull(other, TRACE_ID)
        assert not seen


def test_a_reply_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BYTES", 100)
    with (
        server({OLD_ROUTE: (200, {}, {"batches": TEMPO})}) as (url, _),
        pytest.raises(FailtraceError, match="limit"),
    ):
        pull(url, TRACE_ID)


@pytest.mark.parametrize(
    ("url", "trace_id", "message"),
    [
        ("http://127.0.0.1:{port}", TRACE_ID, "cannot read from .*refused"),
        ("127.0.0.1:{port}", TRACE_ID, "must be like http://"),
        ("jaeger+http://127.0.0.1:{port}", "../services", "is no trace id"),
    ],
)
def test_mistakes_get_one_line(url, trace_id, message):
    with pytest.raises(FailtraceError, match=message):
        pull(url.format(port=free_port()), trace_id)
