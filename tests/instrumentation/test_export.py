"""The exporter beside the OTLP specification and the standard variables."""

import gzip
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import grpc
import pytest
from google.protobuf.duration_pb2 import Duration
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import failtrace
from failtrace.core.errors import BadInput, TryLater
from failtrace.core.replay import recording
from failtrace.core.span import Span
from failtrace_instrumentation import tracer
from failtrace_instrumentation.export import exporter, replies
from failtrace_instrumentation.export.transport import TooLarge, transport_from
from failtrace_instrumentation.recorded import lost_from
from tests.support.cli import eventually
from tests.support.receivers import GrpcReceiver, HttpReceiver, certificate_in
from tests.support.tracing import complaints, tracing

echo = failtrace.tool("echo")(lambda value: value)


def exporting(url, patience=120):
    sender = exporter.Exporter(transport_from({}, url), patience)
    sender.start()
    sender.add(Span("12" * 16, "34" * 8, name="one"))
    return sender


@pytest.fixture
def grpc_server():
    """Starts a server whose only method is `export(body, context)`, and gives its address."""
    server = grpc.server(ThreadPoolExecutor(1))

    def start(export, credentials=None):
        method = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        name = "opentelemetry.proto.collector.trace.v1.TraceService"
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, method)])
        address = "127.0.0.1:0"
        port = (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
        server.start()
        return f"127.0.0.1:{port}"

    yield start
    server.stop(0).wait()


@pytest.mark.parametrize("receiver", [HttpReceiver, GrpcReceiver])
def test_a_partial_success_is_reported_and_not_sent_again(receiver, caplog):
    reply = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "too\x1b old"})
    with receiver(lambda export: reply) as collector:
        exporting(collector.url).close()

    [warning] = complaints(caplog)
    assert "rejected 1 of a batch's spans (too  old)" in warning
    assert len(collector.attempts) == 1


@given(st.binary(max_size=40))
def test_no_reply_makes_its_reader_raise(body):
    assert isinstance(replies.rejection(body), str | None)
    assert (replies.retry_delay(body) or 0) >= 0


@pytest.mark.parametrize("body", [b"", b"{}", b"OK", b'{"partialSuccess":{}}', b"\x0a\x00"])
def test_the_usual_replies_of_success_are_no_rejection(body):
    assert replies.rejection(body) is None


def test_a_refusal_gives_the_collectors_reason():
    reply = 400, {}, Status(message="no tenant").SerializeToString()
    with HttpReceiver(lambda export: reply) as collector, pytest.raises(BadInput, match="400 no tenant"):
        transport_from({}, collector.url).send(b"")


def test_retry_after_is_waited_out_even_by_a_flush():
    answers = [None, (429, {"Retry-After": "1"}, b"")]
    with HttpReceiver(lambda export: answers.pop()) as collector:
        exporting(collector.url).close()

    refused, taken = collector.attempts
    assert taken.at - refused.at >= 1


@pytest.mark.parametrize(
    "wait", ["600", formatdate(time.time() + 3000, usegmt=True)], ids=["seconds", "date"]
)
def test_a_long_wait_neither_holds_the_program_nor_lets_the_buffer_grow(wait, caplog, monkeypatch):
    monkeypatch.setattr(exporter, "BACKLOG_BYTES", 1000)
    with HttpReceiver(lambda export: (503, {"Retry-After": wait}, b"")) as collector:
        sender = exporting(collector.url)
        assert not sender.flush()
        sender.add(Span("12" * 16, "56" * 8, name="large " * 1000))
        eventually(lambda: len(complaints(caplog)) == 2)
        sender.close()

    assert len(collector.attempts) == 1
    assert "may be lost" in complaints(caplog)[0]
    assert "being dropped" in complaints(caplog)[1]


@pytest.mark.parametrize("code", [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED])
def test_grpc_throttling_is_told_from_a_refusal_by_its_retry_info(grpc_server, code):
    status = Status()
    status.details.add().Pack(RetryInfo(retry_delay=Duration(seconds=300, nanos=500_000_000)))

    def export(body, context):
        context.set_trailing_metadata([("grpc-status-details-bin", body)])
        context.abort(code, "busy")

    transport = transport_from({}, f"grpc://{grpc_server(export)}")
    with pytest.raises(TryLater) as throttled:
        transport.send(status.SerializeToString())
    assert throttled.value.retry_after == 300.5
    with pytest.raises(OSError if code is grpc.StatusCode.UNAVAILABLE else TooLarge):
        transport.send(b"")


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return certificate_in(tmp_path_factory.mktemp("tls"))


def assert_only_a_client_with_the_certificate_is_served(pem, address, protocol):
    def send(**files):
        options = {"ENDPOINT": f"https://{address}", "PROTOCOL": protocol, "CERTIFICATE": pem[0], **files}
        return transport_from({f"OTEL_EXPORTER_OTLP_{key}": str(options[key]) for key in options}).send(b"")

    assert send(CLIENT_CERTIFICATE=pem[0], CLIENT_KEY=pem[1]) == b""
    with pytest.raises(OSError):  # noqa: PT011 - the words depend on when the server hangs up
        send()
    with pytest.raises(OSError, match=r"absent\.pem"):
        send(CLIENT_CERTIFICATE=pem[0], CLIENT_KEY="absent.pem")


def test_client_certificates_over_http(pem):
    with HttpReceiver(tls=pem) as collector:
        context = collector._server.socket.context
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(pem[0])
        address = collector.url.removeprefix("https://")
        assert_only_a_client_with_the_certificate_is_served(pem, address, "http/protobuf")


def test_client_certificates_over_grpc(pem, grpc_server):
    certificate, key = (path.read_bytes() for path in pem)
    credentials = grpc.ssl_server_credentials([(key, certificate)], certificate, require_client_auth=True)
    address = grpc_server(lambda body, context: b"", credentials)
    assert_only_a_client_with_the_certificate_is_served(pem, address, "grpc")


@pytest.mark.parametrize(
    "variable", ["OTEL_EXPORTER_OTLP_COMPRESSION", "OTEL_EXPORTER_OTLP_TRACES_COMPRESSION"]
)
def test_compression(variable):
    with HttpReceiver() as collector:
        transport_from({variable: "gzip"}, collector.url).send(b"spans")

    [export] = collector.taken
    assert (export.headers["content-encoding"], gzip.decompress(export.body)) == ("gzip", b"spans")


@pytest.mark.parametrize(
    ("variable", "sent"), [("OTEL_EXPORTER_OTLP_ENDPOINT", 0), ("FAILTRACE_ENDPOINT", 1)]
)
def test_the_exporter_none_stops_all_but_what_goes_to_failtraces_own_endpoint(variable, sent):
    with HttpReceiver() as collector:
        sender = tracer.Tracer({"OTEL_TRACES_EXPORTER": "none", variable: collector.url}, None, None).exporter
        sender.start()
        sender.add(Span("12" * 16, "34" * 8))
        sender.close()

    assert len(collector.attempts) == sent


@pytest.mark.parametrize(
    "variable", ["OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT"]
)
def test_values_are_masked_then_cut_and_replay_knows(variable):
    text = "words " * 4 + "sk-" + "a1" * 40 + " words" * 50
    with tracing({variable: "50"}) as traced, pytest.raises(ValueError, match="words"), failtrace.run():
        raise ValueError(echo(text))

    parts = [part for span in traced.spans() for part in (span, *span.events)]
    values = [value for part in parts for value in part.attributes.values()]
    assert max(map(len, values)) == 50
    assert "sk-" not in repr(values)
    [call] = recording(traced.batch())
    assert lost_from(call)
