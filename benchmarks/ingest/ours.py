"""`failtrace serve` with its daemon on: a short trial, and one long run while its database grows tenfold."""

import json
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median
from urllib.parse import urlencode

from benchmarks.ingest.load import Sent, over_grpc, over_http, send
from benchmarks.ingest.peers import trial
from benchmarks.ingest.processes import Server
from failtrace_collector.database import open_database
from tests.support.cli import eventually, free_port
from tests.support.collector import JSON, request

SETTLE_SECONDS = 1
"""With the default of 10, a short trial would end before its first trace had settled."""
READS = ("one run", "a page of the list", "a tag search")


class Collector(Server):
    def __init__(self, db, program=None):
        http, self.grpc = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        self.url = f"http://{http}"
        options = ["--db", db, "--http", http, "--grpc", self.grpc, "--settle", SETTLE_SECONDS]
        command = [program] if program else [sys.executable, "-m", "failtrace"]
        super().__init__([*command, "serve", *options], self.url + "/healthz")

    def ask(self, path, arguments=None):
        method, body = ("GET", None) if arguments is None else ("POST", json.dumps(arguments))
        reply = request(self.url + path, method, body, {"Content-Type": JSON})
        assert reply.status == 200, reply
        return reply.json()

    def backlog(self):
        stats = self.ask("/api/v1/stats", {})
        return stats["pending_traces"] + stats["queued_jobs"]

    def watching_memory(self):
        """Gives a list of samples, 20 a second, of the RSS of all processes together."""
        return _repeating(self.memory, 0.05)

    def await_stored(self, spans):
        eventually(lambda: time.sleep(0.2) or not self.backlog(), patience=3600)  # Asking costs CPU time too.
        stats = self.ask("/api/v1/stats", {})
        assert (stats["spans"], stats["set_aside"]) == (spans, 0), stats
        assert stats["verdicts"] == stats["failed_runs"], stats


def short_trial(transport, program, folder, requests):
    """`program` is another release's `failtrace`, or None for this one."""
    collector = Collector(folder / "db", program)
    client = over_http(collector.url) if transport == "http" else over_grpc(collector.grpc)
    return trial(collector, client, requests, folder, collector.await_stored)


@dataclass
class Stage:
    """What was measured at one size of the database. Reads are in median seconds, by name."""

    sent: Sent
    reads_at_rest: dict
    reads_during_ingest: dict


@dataclass
class Growth:
    small: Stage
    large: Stage
    sustained_rate: float
    longest_request: float
    backlogs: list
    """Unsettled traces and queued runs, each second between the two stages."""
    peak_bytes: int
    verdict_delays: list


def requests_for_growth(tenth):
    return 10 * tenth + _while_reading(tenth)


def _while_reading(tenth):
    return max(tenth // 3, 8)


def growth(db, load, tenth):
    """Rates are those of the first and the last `tenth` requests of ten times as many."""
    sends = []

    def ingest(end):
        done = sum(sent.spans for sent in sends) // 512
        sends.append(send(over_http(collector.url), load.requests(range(done, end))))
        return sends[-1]

    def stage(end):
        sent = ingest(end)
        collector.await_stored(end * 512)
        reader = _Reader(collector, [load.first_span(number) for number in _some_of(end)])
        at_rest = median_times([reader.read() for _ in range(30)])
        with _repeating(reader.read, 0.05) as during_ingest:
            ingest(end + _while_reading(tenth))
        return Stage(sent, at_rest, median_times(during_ingest))

    with Collector(db) as collector:
        small = stage(tenth)
        with _repeating(collector.backlog, 1.0) as backlogs:
            middle = ingest(9 * tenth)
        large = stage(10 * tenth)
        spans = sum(sent.spans for sent in sends)
        collector.await_stored(spans)
        peak = collector.memory("VmHWM")
    with open_database(db) as database:
        delays = database.engine.read(_verdict_delays)
    longest = max(sent.longest_request for sent in sends)
    return Growth(small, large, middle.rate, longest, backlogs, peak, delays)


def median_times(rounds):
    return dict(zip(READS, map(median, zip(*rounds, strict=True)), strict=True))


def _some_of(requests):
    return random.Random(requests).sample(range(requests), min(requests, 150))


def _verdict_delays(session):
    query = "SELECT created_at - arrived_at FROM verdicts JOIN traces USING (trace_id)"
    return [seconds - SETTLE_SECONDS for (seconds,) in session.execute(query)]


class _Reader:
    """Each round asks for another trace, from anywhere in the database, so that no cache answers."""

    def __init__(self, collector, spans):
        self._collector, self._spans = collector, spans

    def read(self):
        self._spans.append(span := self._spans.pop(0))
        trace_id, key = span.trace_id.hex(), "gen_ai.conversation.id"
        tags = {pair.key: pair.value.string_value for pair in span.attributes if pair.key == key}
        search = urlencode({"service": "agents", "tags": json.dumps(tags), "limit": 20})
        run, run_seconds = self._timed("/api/v1/run", {"trace_id": trace_id})
        page, page_seconds = self._timed("/api/v1/summaries", {"query": {"limit": 50}})
        found, search_seconds = self._timed(f"/api/traces?{search}")
        assert (run["trace_id"], len(page)) == (trace_id, 50)
        assert [trace["traceID"] for trace in found["data"]] == [trace_id]
        return run_seconds, page_seconds, search_seconds

    def _timed(self, *question):
        started = time.perf_counter()
        return self._collector.ask(*question), time.perf_counter() - started


@contextmanager
def _repeating(probe, pause):
    results, stop = [], threading.Event()

    def repeat():
        while not stop.wait(pause) or not results:
            results.append(probe())

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield results
        finally:
            stop.set()
        repeating.result()
