import itertools
import random
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import pytest

from failtrace.core.store import RunQuery
from failtrace_collector.client.connect import connect
from tests.support.cli import eventually
from tests.support.collector import Collector, export_over_grpc, failed_run, protobuf
from tests.support.needs import ROOT
from tests.support.postgres import postgres_programs

pytestmark = pytest.mark.slow
KILLS = 50


class Sender:
    """Sends each run in two requests, and repeats only the one whose reply was lost."""

    def __init__(self, transport, first_number):
        self._transport = transport
        self._numbers = itertools.count(first_number)
        self.unsent, self.trace_ids = [], []

    def send_until_refused(self, collector):
        try:
            while True:
                if not self.unsent:
                    spans = failed_run(next(self._numbers))
                    self.unsent = [spans[2:], spans[:2]]
                    self.trace_ids.append(spans[0].trace_id)
                self.send_next(collector)
                time.sleep(0.01)
        except (OSError, HTTPException, grpc.RpcError):
            return

    def send_next(self, collector):
        if self._transport == "grpc":
            assert export_over_grpc(collector.grpc, protobuf(self.unsent[0])) == b""
        else:
            collector.send(self.unsent[0])
        del self.unsent[0]


def test_what_was_acknowledged_survives_kills_at_random_moments(db):
    moments, senders = random.Random(8), [Sender("http", 1), Sender("grpc", 10**6)]
    collector = Collector(db, "--settle", 0.1)
    with ThreadPoolExecutor() as pool:
        for kill in range(KILLS):
            during_start = kill % 5 == 0
            collector.start(wait=not during_start)
            begun = [len(each.trace_ids) for each in senders]
            sending = [
                pool.submit(each.send_until_refused, collector) for each in senders if not during_start
            ]
            for each, before in zip(senders, begun if sending else (), strict=False):
                # However slow the machine, the kill finds each sender at work.
                eventually(lambda each=each, before=before: len(each.trace_ids) > before)
            time.sleep(moments.uniform(0, 0.5))
            collector.kill()
            for future in sending:
                future.result()

    trace_ids = sorted(trace_id for sender in senders for trace_id in sender.trace_ids)
    with collector, connect(db) as store:
        for sender in senders:
            while sender.unsent:
                sender.send_next(collector)

        def all_judged():
            runs = store.summaries(RunQuery())
            whole = all(run.spans == 5 and run.status not in (None, "pending") for run in runs)
            return whole and len(runs) >= len(trace_ids) and runs

        runs = eventually(all_judged)
        assert len(trace_ids) > KILLS
        assert sorted(run.trace_id for run in runs) == trace_ids
        assert {run.status for run in runs} == {"blamed"}
        for trace_id in trace_ids:
            spans = sorted(store.batch(trace_id).spans, key=lambda span: span.span_id)
            assert spans == failed_run(int(trace_id, 16))
            # A run that was judged before its second half came has that earlier verdict too.
            assert len(store.verdicts(trace_id)) <= 2


def test_sigterm_answers_the_request_in_flight_and_leaves_nothing_behind(db):
    body = protobuf(failed_run(1))
    head = b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-protobuf\r\n"
    head += b"Expect: 100-continue\r\n"
    with Collector(db) as collector:
        address = ("127.0.0.1", urlsplit(collector.url).port)
        with socket.create_connection(address) as idle, socket.create_connection(address) as busy:
            busy.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body))
            assert busy.recv(1000).startswith(b"HTTP/1.1 100")

            collector.process.send_signal(signal.SIGTERM)
            assert idle.recv(1) == b""
            busy.sendall(body)

            assert busy.recv(1000).startswith(b"HTTP/1.1 200")
        assert collector.process.wait() == 0
    assert not Path(f"{db}.owner").exists()
    with connect(db) as store:
        assert len(store.batch(f"{1:032x}").spans) == 5


@pytest.mark.skipif(sys.platform != "linux", reason="the victims are forked")
def test_kills_during_merge_prune_backup_move_and_migration_lose_nothing():
    """A short form of the benchmark, which checks after each kill."""
    postgres_programs()
    options = ("--kills", "20", "--work", "merge,prune,backup,move,migration")
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.kills", *options], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("| 4 | nothing |") == 5
