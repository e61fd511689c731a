"""Overload, slow clients, bombs and a full disk."""

import gzip
import os
import re
import resource
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo

from failtrace_collector.otlp.ids import Rejection
from failtrace_collector.server.access import Access
from failtrace_collector.server.address import Address
from failtrace_collector.server.grpc_server import GrpcServer
from failtrace_collector.server.intake import Intake
from failtrace_collector.server.limits import MIB, BodyBudget
from tests.support.cli import eventually
from tests.support.collector import Collector, export_over_grpc, failed_run, protobuf
from tests.support.postgres import Postgres

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="reads and limits another process through Linux"
)
HEAD = b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-protobuf\r\n"


def peak_memory(collector):
    return (
        int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{collector.process.pid}/status").read_text())[1]) * 1024
    )


def opened(collector, sent):
    connection = socket.create_connection(("127.0.0.1", urlsplit(collector.url).port), timeout=60)
    connection.sendall(sent)
    return connection


def grpc_code(collector, body, **options):
    with pytest.raises(grpc.RpcError) as refusal:
        export_over_grpc(collector.grpc, body, **options)
    return refusal.value.code().name


def heavy_run(number, size):
    spans = failed_run(number)
    spans[0].attributes["padding"] = os.urandom(size)
    return spans


def test_more_slow_clients_than_seats_keep_nobody_out(collector, new_run):
    beginnings = [b"", b"POST /v1/tra", HEAD, HEAD + b"Content-Length: 8000000\r\n\r\n\n"]
    with ExitStack() as stalled:
        for number in range(600):
            stalled.enter_context(opened(collector, beginnings[number % 4]))
        assert collector.get("/healthz").status == 200
        collector.await_run(collector.send(new_run()))


def test_senders_that_stall_holding_the_memory_are_cut_off(collector):
    nearly_all = HEAD + b"Content-Length: %d\r\n\r\n" % (8 * MIB) + bytes(8 * MIB - 1)
    body = protobuf(heavy_run(10**9, 1000))
    with ExitStack() as stalled:
        for _ in range(4):
            stalled.enter_context(opened(collector, nearly_all))
        refused = eventually(lambda: (reply := collector.post("/v1/metrics", body)).status != 200 and reply)
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        eventually(lambda: collector.post("/v1/traces", body).status == 200)


@linux_only
@pytest.mark.slow
def test_bombs_and_floods_are_met_in_bounded_memory(db):
    bomb, flood = gzip.compress(bytes(64 * MIB)) * 32, b"\xff" * (7 * MIB)

    def status_of_flood(_):
        with suppress(ConnectionError):  # On a busy machine, a sender may be cut off as one that stalls.
            return collector.post("/v1/traces", flood).status

    with Collector(db, "--max-body", "8MiB") as collector, ThreadPoolExecutor(64) as pool:
        before = peak_memory(collector)
        assert collector.post("/v1/traces", bomb, headers={"Content-Encoding": "gzip"}).status == 413
        assert (
            grpc_code(collector, bytes(400 * MIB), compression=grpc.Compression.Gzip) == "RESOURCE_EXHAUSTED"
        )
        statuses = set(pool.map(status_of_flood, range(128))) - {None}
        codes = set(pool.map(lambda _: grpc_code(collector, flood), range(128)))

        assert statuses in ({400}, {503}, {400, 503})
        assert codes <= {"INVALID_ARGUMENT", "UNAVAILABLE", "CANCELLED"}
        # The senders have 450 MiB in flight, and the smaller bomb holds 400.
        assert peak_memory(collector) - before < 320 * MIB
        collector.await_verdict(collector.send(failed_run(1)))


def test_a_busy_store_is_answered_with_unavailable_and_a_short_wait_and_recovers():
    released = threading.Event()

    class BusyStore:
        def add_traces(self, request):
            released.wait()
            return Rejection()

    server = GrpcServer(Address(), Access(), BodyBudget())
    server.start(Intake(BusyStore()))
    with ThreadPoolExecutor(6) as pool:
        try:
            calls = [pool.submit(export_over_grpc, str(server.address), b"") for _ in range(6)]
            refusal = eventually(lambda: next((call for call in calls if call.done()), None)).exception()
            released.set()
            assert export_over_grpc(str(server.address), b"") == b""
        finally:
            released.set()
            server.stop()
    assert refusal.code() == grpc.StatusCode.UNAVAILABLE
    retry = RetryInfo.FromString(dict(refusal.trailing_metadata())["google.rpc.retryinfo-bin"])
    assert retry.retry_delay.seconds == 1


@linux_only
@pytest.mark.slow
def test_a_full_disk_is_answered_with_a_retry_and_recovers(db):
    """A limit on the size of files stands in for the disk."""
    with Collector(db) as collector:
        limits = resource.prlimit(collector.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(collector.process.pid, resource.RLIMIT_FSIZE, (4 * MIB, limits[1]))
        for number in range(1, 100):
            body = protobuf(heavy_run(number, MIB // 2))
            if (reply := collector.post("/v1/traces", body)).status != 200:
                break
        assert number > 1
        assert (reply.status, reply.headers["Retry-After"]) in [(503, "1"), (503, "2")]
        assert grpc_code(collector, body) == "UNAVAILABLE"

        resource.prlimit(collector.process.pid, resource.RLIMIT_FSIZE, limits)

        eventually(lambda: collector.post("/v1/traces", body).status == 200)
        for stored in range(1, number + 1):
            collector.await_verdict(f"{stored:032x}")
            assert len(collector.store().batch(f"{stored:032x}").spans) == 5


@pytest.mark.slow
def test_a_database_that_is_down_is_answered_with_a_retry_and_recovers():
    body = protobuf(failed_run(1))
    with Postgres() as postgres, Collector(postgres.new_database()) as collector:
        postgres.crash()
        assert collector.post("/v1/traces", body).status == 503
        assert collector.get("/healthz").status == 503
        postgres.start()
        eventually(lambda: collector.post("/v1/traces", body).status == 200)
        assert collector.await_verdict(f"{1:032x}").status == "blamed"
        assert collector.get("/healthz").status == 200
