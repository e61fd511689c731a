"""The receivers that failtrace is measured beside. All stay on loopback, with their telemetry off."""

import re
import struct
import sys
import time
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.ingest.load import over_grpc, over_http, send
from benchmarks.ingest.processes import Server
from tests.support.cli import eventually, free_port
from tests.support.collector import request
from tests.support.jaeger import loopback_addresses

_WARM_UP_REQUESTS = 4


@dataclass
class Trial:
    """One receiver, started on an empty database."""

    spans: int
    rate: float
    cpu_per_span: float
    disk_per_span: float
    start_seconds: float
    idle_bytes: int


def trial(server, client, requests, folder, await_stored=lambda spans: None, acknowledges_early=False):
    """After a warm-up. CPU time runs until all work is done. So does the clock, if a reply is no promise."""
    requests = iter(requests)
    with server, client as post:
        idle, warm = server.idle_memory(), send(nullcontext(post), islice(requests, _WARM_UP_REQUESTS)).spans
        await_stored(warm)
        cpu, started = server.cpu_seconds(), time.perf_counter()
        sent = send(nullcontext(post), requests)
        await_stored(warm + sent.spans)
        rate = sent.spans / (time.perf_counter() - started) if acknowledges_early else sent.rate
        cpu = server.cpu_seconds() - cpu
    disk = sum(path.stat().st_blocks * 512 for path in folder.rglob("*") if path.is_file())
    return Trial(sent.spans, rate, cpu / sent.spans, disk / (warm + sent.spans), server.start_seconds, idle)


def bare(folder, requests):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, Path(__file__).with_name("bare.py"), folder / "bare.duckdb", port]
    return trial(Server(command, url + "/"), over_http(url), requests, folder)


def mlflow(program, folder, requests):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [program, "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    env = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",  # Else it fetches a price list.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # Its job runners would add to its memory.
    }
    client = over_http(url, **{"x-mlflow-experiment-id": "0"})
    return trial(Server(command, url + "/health", env, cwd=folder), client, requests, folder)


def jaeger(program, folder, requests):
    """Jaeger 1.31 predates OTLP, so it gets the same spans in its own protobuf, converted beforehand."""
    converted, addresses = [(_as_jaeger(body), spans) for body, spans in requests], loopback_addresses()
    admin = f"http://{addresses['admin.http.host-port']}"
    command = [program, *(f"--{flag}={address}" for flag, address in addresses.items())]
    command += ["--badger.ephemeral=false", f"--badger.directory-key={folder}"]
    command += [f"--collector.grpc-server.max-message-size={2**26}"]
    # With its default queue, it drops most of a burst after acknowledging it.
    command += [f"--badger.directory-value={folder}", f"--collector.queue-size={512 * len(converted)}"]

    def stored():
        """With those that it failed to save: Badger refuses a span that has a very long attribute."""
        metrics = request(admin + "/metrics").body.decode()
        counts = re.findall(r"^jaeger_\w*spans_saved_by_svc_total\{.*\} (\S+)", metrics, re.M)
        return sum(map(float, counts))

    return trial(
        Server(command, admin + "/", {"JAEGER_DISABLED": "true", "SPAN_STORAGE_TYPE": "badger"}),
        over_grpc(addresses["collector.grpc-server.host-port"], "/jaeger.api_v2.CollectorService/PostSpans"),
        converted,
        folder,
        lambda spans: eventually(lambda: stored() >= spans, patience=300),
        acknowledges_early=True,
    )


def _as_jaeger(body):
    """A PostSpansRequest, with the field numbers of Jaeger's model.proto."""
    spans = []
    for by_resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        process = _field(10, _field(1, by_resource.resource.attributes[0].value.string_value.encode()))
        spans += (_field(1, _span(span) + process) for span in by_resource.scope_spans[0].spans)
    return _field(1, b"".join(spans))


def _span(span):
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    parts = [_field(1, span.trace_id), _field(2, span.span_id), _field(3, span.name.encode())]
    if span.parent_span_id:
        parts.append(_field(4, _field(1, span.trace_id) + _field(2, span.parent_span_id)))
    parts += [_field(6, _time(start)), _field(7, _time(end - start))]
    parts += (_field(8, _field(1, pair.key.encode()) + _tag(pair.value)) for pair in span.attributes)
    return b"".join(parts)


def _tag(value):
    if value.HasField("int_value"):
        return _field(2, 2) + _field(5, value.int_value)
    if value.HasField("double_value"):
        return _field(2, 3) + bytes([6 << 3 | 1]) + struct.pack("<d", value.double_value)
    return _field(3, value.string_value.encode())


def _time(nanoseconds):
    return _field(1, nanoseconds // 10**9) + _field(2, nanoseconds % 10**9)


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
