"""Several collectors and workers on one real PostgreSQL. The judge is scripted."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest

from failtrace.core.store import RunQuery
from failtrace_collector.client.connect import connect
from tests.support.cli import eventually
from tests.support.collector import Collector, Service, all_running, failed_run, protobuf
from tests.support.judges import blame
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres


class Spreader:
    """Sends each run in three parts, its root last, to the collectors in turn, as a load balancer would."""

    def __init__(self, collectors):
        self._collectors = itertools.cycle(collectors)
        self.runs = {}
        self.retries = 0
        self.enough = threading.Event()

    def send(self):
        while not self.enough.wait(0.1):
            number = len(self.runs) + 1
            spans = failed_run(number, said=f"The price is {450 + number} USD.")
            for part in (spans[3:], spans[1:3], spans[:1]):
                eventually(lambda part=part: self._post(part))
            self.runs[spans[0].trace_id] = spans

    def await_more(self, count):
        goal = len(self.runs) + count
        eventually(lambda: len(self.runs) >= goal)

    def _post(self, spans):
        with suppress(OSError, HTTPException):
            status = next(self._collectors).post("/v1/traces", protobuf(spans)).status
            assert status in (200, 503)
            if status == 200:
                return True
        self.retries += 1
        return False


pytestmark = pytest.mark.slow


def test_three_collectors_and_four_workers_outlast_two_kills_and_a_database_restart():
    doomed_is_at_work, over = threading.Event(), threading.Event()

    def judge(request):
        if request.body["model"] == "doomed":
            doomed_is_at_work.set()
            over.wait()
        return blame("clerk", 3)

    with Postgres() as postgres, ModelServer(judge) as server, ThreadPoolExecutor() as pool:
        url = postgres.new_database()
        collectors = [Collector(url, "--no-daemon", "--grpc", "off", "--settle", 3) for _ in range(3)]
        workers = [
            Service("worker", "--db", url, "--method", "all-at-once", "--model", model, env=server.env)
            for model in ("doomed", "second", "third", "fourth")
        ]
        sender = Spreader(collectors)
        with all_running(collectors + workers):
            sending = pool.submit(sender.send)
            try:
                assert doomed_is_at_work.wait(120)
                workers[0].kill()
                collectors[0].kill()
                sender.await_more(5)
                postgres.crash()
                retries = sender.retries
                eventually(lambda: sender.retries > retries + 3)
                postgres.start()
                sender.await_more(10)
            finally:
                sender.enough.set()
                over.set()
            sending.result()

            with connect(url) as store:
                eventually(lambda: store.stats().verdicts == len(sender.runs))
                stats, runs = store.stats(), store.summaries(RunQuery())
                assert (stats.pending_traces, stats.queued_jobs) == (0, 0)
                assert {(run.trace_id, run.who) for run in runs} == {(key, "clerk") for key in sender.runs}
                for trace_id, spans in sender.runs.items():
                    assert sorted(store.batch(trace_id).spans, key=lambda span: span.span_id) == spans
                    (verdict,) = store.verdicts(trace_id)
                    assert verdict.model != "doomed"
            for survivor in collectors[1:] + workers[1:]:
                assert survivor.stop() == 0
                assert "Traceback" not in survivor.log
