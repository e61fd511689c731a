import threading
from dataclasses import replace

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from failtrace.core.span import LogRecord
from failtrace_collector.otlp.encode import encode_logs
from tests.support.collector import GRPC_TRACES, export_over_grpc, protobuf


@pytest.mark.parametrize("compression", list(grpc.Compression))
def test_a_request_beyond_the_librarys_default_size_is_stored(collector, new_run, compression):
    """https://github.com/Arize-ai/phoenix/issues/6964"""
    spans = new_run()
    spans[2].attributes["scan"] = "data:image/png;base64," + "A" * 6_000_000
    assert export_over_grpc(collector.grpc, protobuf(spans), compression=compression) == b""
    assert sorted(collector.store().batch(spans[0].trace_id).spans, key=lambda span: span.span_id) == spans


def test_bad_spans_are_rejected_alone(collector, new_run):
    spans = new_run()
    reply = export_over_grpc(collector.grpc, protobuf([replace(spans[0], trace_id="01"), *spans]))
    partial = ExportTraceServiceResponse.FromString(reply).partial_success
    assert partial.rejected_spans == 1
    assert partial.error_message
    assert len(collector.store().batch(spans[0].trace_id).spans) == 5


def test_logs_are_stored_and_metrics_are_accepted(collector, new_run):
    trace_id = collector.send(new_run())
    record = LogRecord(trace_id, "01" * 8, "note", 1, "hello")
    service = "/opentelemetry.proto.collector.{}.v1.{}Service/Export".format
    export_over_grpc(collector.grpc, encode_logs([record]).SerializeToString(), service("logs", "Logs"))
    assert export_over_grpc(collector.grpc, b"", service("metrics", "Metrics")) == b""
    assert collector.store().batch(trace_id).logs == [record]


@pytest.mark.parametrize(
    ("size", "compression", "code"),
    [
        (3, grpc.Compression.NoCompression, grpc.StatusCode.INVALID_ARGUMENT),
        (8 * 2**20 + 1, grpc.Compression.NoCompression, grpc.StatusCode.RESOURCE_EXHAUSTED),
        (8 * 2**20 + 1, grpc.Compression.Gzip, grpc.StatusCode.RESOURCE_EXHAUSTED),
    ],
)
def test_what_can_never_be_stored_gets_a_code_that_is_not_retried(collector, size, compression, code):
    with pytest.raises(grpc.RpcError) as refusal:
        export_over_grpc(collector.grpc, b"\xff" * size, compression=compression)
    assert refusal.value.code() == code
    assert "google.rpc.retryinfo-bin" not in dict(refusal.value.trailing_metadata())


def test_calls_that_never_send_keep_nobody_out(collector, new_run):
    released = threading.Event()

    def silence():
        released.wait()
        yield b""

    with grpc.insecure_channel(collector.grpc) as channel:
        stalled = [channel.stream_unary(GRPC_TRACES).future(silence()) for _ in range(20)]
        try:
            assert channel.unary_unary(GRPC_TRACES)(protobuf(new_run()), timeout=60) == b""
            assert not all(call.done() for call in stalled)
        finally:
            released.set()
