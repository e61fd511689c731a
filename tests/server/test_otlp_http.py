import base64
import gzip
import http.client
import json
import math
import socket
import zlib
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from failtrace.core.span import Batch, LogRecord
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.otlp.json_form import message_to_json
from tests.support.cli import failtrace
from tests.support.collector import JSON, PROTOBUF, protobuf, request


def as_json(spans):
    return json.dumps(message_to_json(encode_spans(spans))).encode()


def stored(collector, spans):
    return sorted(collector.store().batch(spans[0].trace_id).spans, key=lambda span: span.span_id)


def raw(collector, data):
    with socket.create_connection(("127.0.0.1", urlsplit(collector.url).port), timeout=60) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.mark.parametrize("content_type", [PROTOBUF, JSON, "Application/JSON; charset=utf-8"])
@pytest.mark.parametrize("encoding", ["identity", "gzip", "deflate", "two gzip streams", "two zstd frames"])
@pytest.mark.parametrize("chunked", [False, True])
def test_spans_are_stored_by_the_reply_which_parses_as_labelled(
    collector, new_run, content_type, encoding, chunked
):
    """https://github.com/mlflow/mlflow/issues/18927"""
    spans = new_run()
    body = protobuf(spans) if content_type == PROTOBUF else as_json(spans)
    body, encoding = {
        "identity": (body, encoding),
        "gzip": (gzip.compress(body), encoding),
        "deflate": (zlib.compress(body), encoding),
        "two gzip streams": (gzip.compress(body[:99]) + gzip.compress(body[99:]), "gzip"),
        "two zstd frames": (zstandard.compress(body[:99]) + zstandard.compress(body[99:]), "zstd"),
    }[encoding]
    pieces = iter([body[:7], body[7:]]) if chunked else body

    reply = collector.post("/v1/traces", pieces, content_type, {"Content-Encoding": encoding})

    expected = (PROTOBUF, b"") if content_type == PROTOBUF else (JSON, b"{}")
    assert (reply.status, reply.headers["Content-Type"], reply.body) == (200, *expected)
    assert stored(collector, spans) == spans


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_the_sdks_own_exporters_are_understood(collector, transport):
    provider = TracerProvider()
    exporter = (
        HttpExporter(f"{collector.url}/v1/traces")
        if transport == "http"
        else GrpcExporter(collector.grpc, insecure=True)
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with provider.get_tracer("test").start_as_current_span("work") as span:
        trace_id = f"{span.get_span_context().trace_id:032x}"
    provider.shutdown()
    assert [span.name for span in collector.store().batch(trace_id).spans] == ["work"]


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs", "/v1/metrics"])
@pytest.mark.parametrize(("content_type", "body"), [(PROTOBUF, b""), (JSON, b"{}"), (JSON, b'{"new": 1}')])
def test_an_empty_request_is_accepted(collector, path, content_type, body):
    assert collector.post(path, body, content_type).status == 200


def test_log_records_are_kept_with_their_trace(collector, new_run):
    spans = new_run()
    record = LogRecord(spans[0].trace_id, spans[3].span_id, "note", 5, {"content": "hello"})
    trace_id = collector.send(Batch(spans, [record]))
    assert collector.store().batch(trace_id).logs == [record]


def test_upper_case_hex_ids_are_accepted_and_base64_ids_are_rejected_with_a_reason(collector, new_run):
    """https://github.com/open-telemetry/opentelemetry-swift/issues/537"""
    spans = [replace(span, trace_id="ab" * 16) for span in new_run()]
    document = json.loads(as_json(spans))
    *good, bad = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    for span in good:
        span["traceId"] = span["traceId"].upper()
    bad["traceId"] = base64.b64encode(bytes.fromhex(bad["traceId"])).decode()

    partial = collector.post("/v1/traces", json.dumps(document), JSON).json()["partialSuccess"]

    assert partial["rejectedSpans"] == "1"
    assert "hex" in partial["errorMessage"]
    assert stored(collector, spans) == spans[:4]


def test_bad_spans_are_rejected_alone(collector, new_run):
    spans = new_run()
    bad = [
        replace(spans[0], trace_id="00" * 16),
        replace(spans[0], span_id="abcd"),
        replace(spans[0], span_id=""),
    ]
    reply = collector.post("/v1/traces", protobuf(bad + spans))
    assert reply.status == 200
    assert ExportTraceServiceResponse.FromString(reply.body).partial_success.rejected_spans == 3
    assert stored(collector, spans) == spans


@pytest.mark.parametrize(
    ("status", "content_type", "headers", "body"),
    [
        (400, PROTOBUF, {}, b"\xff\xff\xff"),
        (400, JSON, {}, b"{"),
        (400, JSON, {}, b"[]"),
        (400, JSON, {}, b'{"resourceSpans": 3}'),
        (400, JSON, {}, b"[" * 100_000),
        (400, PROTOBUF, {"Content-Encoding": "gzip"}, b"not gzip"),
        (400, JSON, {"Content-Encoding": "gzip"}, gzip.compress(b"{}")[:-4]),
        (400, PROTOBUF, {"Content-Encoding": "gzip"}, gzip.compress(b"") * 2000),
        (413, PROTOBUF, {}, bytes(8 * 2**20 + 1)),
        (413, JSON, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 2**24)),
        (400, PROTOBUF, {"Content-Encoding": "zstd"}, b"not zstd"),
        (400, PROTOBUF, {"Content-Encoding": "zstd"}, zstandard.compress(b"\n\x00" * 999)[:-3]),
        (400, PROTOBUF, {"Content-Encoding": "zstd"}, zstandard.compress(b"") * 2000),
        (413, JSON, {"Content-Encoding": "zstd"}, zstandard.compress(b" " * 2**24) * 999),
        (415, PROTOBUF, {"Content-Encoding": "br"}, b"x"),
        (415, "text/plain", {}, b"{}"),
    ],
    ids=lambda value: f"{len(value)} bytes" if isinstance(value, bytes) else None,
)
def test_a_refusal_is_a_status_message_in_the_requests_encoding(
    collector, status, content_type, headers, body
):
    reply = collector.post("/v1/traces", body, content_type, headers)
    assert reply.status == status
    if content_type == PROTOBUF:
        assert reply.headers["Content-Type"] == PROTOBUF
        assert Status.FromString(reply.body).message
    else:
        assert reply.headers["Content-Type"] == JSON
        assert set(reply.json()) == {"code", "message"}


@pytest.mark.parametrize(
    ("status", "rest"),
    [
        (400, b"Content-Length: -1\r\n\r\n"),
        (400, b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}"),
        (400, b"Content-Length: 9\r\n\r\n{}"),
        (400, b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"),
        (400, b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"),
        (400, b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n"),
        (413, b"Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n" + bytes(8 * 2**20 + 1)),
        (413, b"Expect: 100-continue\r\nContent-Length: 99999999999\r\n\r\n"),
        (100, b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n{}"),
        (431, (b"Padding: " + b"x" * 2000 + b"\r\n") * 50 + b"\r\n"),
        (431, b"Padding: " + b"x" * 70_000),
    ],
    ids=lambda value: f"{len(value)} bytes" if isinstance(value, bytes) else None,
)
def test_broken_framing_is_refused(collector, status, rest):
    head = b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    assert raw(collector, head + rest).startswith(b"HTTP/1.1 %d " % status)


def test_a_body_that_is_not_read_is_never_taken_for_the_next_request(collector):
    hidden = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    outer = b"POST /nowhere HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(hidden)
    assert raw(collector, outer + hidden).count(b"HTTP/1.1 ") == 1


def test_one_connection_serves_many_requests(collector):
    connection = http.client.HTTPConnection(urlsplit(collector.url).netloc)
    connection.connect()
    first = connection.sock
    for method, path, body, status in [
        ("POST", "/v1/traces", b"", 200),
        ("POST", "/v1/traces", b"\xff", 400),
        ("HEAD", "/healthz", None, 200),
        ("GET", "/nowhere", None, 404),
        ("GET", "/healthz", None, 200),
    ]:
        connection.request(method, path, body, {"Content-Type": PROTOBUF})
        reply = connection.getresponse()
        reply.read()
        assert (reply.status, connection.sock) == (status, first)
    connection.close()


def test_a_wrong_method_names_the_right_one(collector):
    reply = request(f"{collector.url}/v1/traces")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")


def test_a_trailing_slash_leads_to_the_page_without_it(collector):
    reply = collector.get("/overview/?since=2h")
    assert (reply.status, reply.headers["Location"]) == (307, "/overview?since=2h")
    assert collector.get("//elsewhere.example/").status == 404


@pytest.mark.parametrize("form", ["json escape", "json bytes", "protobuf"])
def test_half_an_emoji_is_replaced_and_its_run_is_judged(collector, new_run, form):
    """https://github.com/mlflow/mlflow/issues/24123"""
    spans = new_run(said="The price is 450 USD @@@")
    spans[1].attributes["gen_ai.agent.name"] = "clerk@@@"
    spans[4].status_message += "@@@"
    half = b"\\ud83e" if form == "json escape" else "\ud83e".encode(errors="surrogatepass")
    body, content_type = (protobuf(spans), PROTOBUF) if form == "protobuf" else (as_json(spans), JSON)

    assert collector.post("/v1/traces", body.replace(b"@@@", half), content_type).status == 200

    assert len(stored(collector, spans)) == 5
    assert collector.await_verdict(spans[0].trace_id).status != "error"
    assert collector.await_run(spans[0].trace_id).agents[0] == "clerk\ufffd"


@pytest.mark.parametrize("form", ["protobuf", "json", "json with bare NaN"])
def test_nul_and_nan_are_stored_and_every_export_is_strict_json(collector, new_run, form):
    """https://github.com/Arize-ai/phoenix/issues/7965"""
    spans = new_run()
    spans[2].attributes |= {"gen_ai.tool.call.result": "a\x00b NaN", "ratio": math.nan, "most": math.inf}
    body = protobuf(spans) if form == "protobuf" else as_json(spans)
    if form == "json with bare NaN":
        body = body.replace(b'"NaN"', b"NaN").replace(b'"Infinity"', b"Infinity")
    assert collector.post("/v1/traces", body, PROTOBUF if form == "protobuf" else JSON).status == 200
    trace_id = collector.await_verdict(spans[0].trace_id).trace_id

    kept = stored(collector, spans)[2].attributes
    assert math.isnan(kept["ratio"])
    assert (kept["most"], kept["gen_ai.tool.call.result"]) == (math.inf, "a\x00b NaN")
    for command in (
        ["show", "--json"],
        ["export", "--format", "otlp"],
        ["export", "--format", "who-and-when"],
    ):
        printed = failtrace(*command, trace_id, "--db", collector.db).stdout
        assert "a\\u0000b" in json.dumps(strict_json(printed))
