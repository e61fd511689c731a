"""Collectors and workers on a real PostgreSQL, which this starts on loopback. Linux only.

    python -m benchmarks.scale_out [--runs 256] [--judge 2] [--spans 100000]

The judge is scripted: it waits, and always blames the same step.
"""

import argparse
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.ingest.load import Load, add_load_options, over_http, send
from benchmarks.ingest.processes import cpu_seconds, memory
from benchmarks.ingest.traffic import SPANS_PER_REQUEST, agents
from failtrace.core.span import Batch
from failtrace_collector.database import open_database
from tests.support.cli import eventually
from tests.support.collector import Collector, Service, all_running, failed_run
from tests.support.judges import blame
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres


class Ingest(NamedTuple):
    rate: float
    our_cpu: float
    """This and the next two are for one span."""
    database_cpu: float
    disk_bytes: float
    peak_bytes: int


def verdicts_per_second(postgres, count, runs, judge_seconds):
    """From the commit that queues all the runs to the last verdict."""

    def slow_judge(request):
        time.sleep(judge_seconds)
        return blame("clerk", 3)

    url = postgres.new_database()
    with ModelServer(slow_judge) as judge, open_database(url) as database:
        options = ("--db", url, "--method", "all-at-once", "--model", "scripted")
        with all_running([Service("worker", *options, env=judge.env) for _ in range(count)]):
            # Each says something else, or the cache of replies would answer.
            texts = {number: f"The price is {450 + number} USD." for number in range(1, runs + 1)}
            batch = Batch([span for number, text in texts.items() for span in failed_run(number, text)])
            database.add(batch)
            database.assemble(tuple(batch.trace_ids))
            started = time.perf_counter()
            eventually(lambda: not database.stats().queued_jobs, patience=120 + runs * judge_seconds)
            seconds = time.perf_counter() - started
        assert database.stats().verdicts == runs == len(judge.requests)
    return runs / seconds


def ingest(postgres, count, load, requests):
    """Each collector has a sender of its own, and its daemon on."""
    url, spans = postgres.new_database(), requests * SPANS_PER_REQUEST
    collectors = [Collector(url, "--settle", 1) for _ in range(count)]
    with open_database(url) as database, all_running(collectors), ThreadPoolExecutor(count) as pool:

        def used():
            ours = sum(cpu_seconds(collector.process.pid) for collector in collectors)
            return ours, cpu_seconds(postgres.pid), database.engine.disk_bytes()

        def is_done():
            stats = database.stats()
            return stats.spans == spans and stats.verdicts == stats.failed_runs

        before, started = used(), time.perf_counter()
        shares = [load.requests(range(first, requests, count)) for first in range(count)]
        list(pool.map(send, [over_http(collector.url) for collector in collectors], shares))
        rate = spans / (time.perf_counter() - started)
        eventually(is_done)
        ours, theirs, disk = ((now - then) / spans for now, then in zip(used(), before, strict=True))
        peak = max(memory(collector.process.pid, "VmHWM") for collector in collectors)
    return Ingest(rate, ours, theirs, disk, peak)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=256, help="failed runs for the workers")
    parser.add_argument("--spans", type=int, default=100_000, help="for the collectors")
    parser.add_argument("--judge", type=float, default=2.0, help="seconds that a judge call takes")
    add_load_options(parser)
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    requests = max(round(given.spans / SPANS_PER_REQUEST), 3)
    with Postgres() as postgres, tempfile.TemporaryDirectory() as scratch:
        load = Load.generated(agents, given.keep_load or Path(scratch), requests)
        one, four = (verdicts_per_second(postgres, count, given.runs, given.judge) for count in (1, 4))
        print("| Runs | One worker | Four workers | Ratio |\n|--:|--:|--:|--:|")
        print(f"| {given.runs} | {one:.1f} verdicts/s | {four:.1f} | {four / one:.2f} |\n")
        print(
            "| Collectors | Spans | Spans/s | Their CPU, µs/span | PostgreSQL's | Disk, B/span "
            "| Peak RSS of one |\n|--:|--:|--:|--:|--:|--:|--:|"
        )
        for count in (1, 3):
            got = ingest(postgres, count, load, requests)
            print(
                f"| {count} | {requests * SPANS_PER_REQUEST:,} | {got.rate:,.0f} | {got.our_cpu * 1e6:.0f} "
                f"| {got.database_cpu * 1e6:.0f} | {got.disk_bytes:,.0f} | {got.peak_bytes / 1e6:.0f} MB |"
            )


if __name__ == "__main__":
    main()
