"""Disk, memory and time for one long run that repeats its whole history at every call. Linux only.

python -m benchmarks.long_runs [CALLSxBYTES ...]
"""

import argparse
import signal
import tempfile
import time
from pathlib import Path

from benchmarks.ingest.load import Request, over_http, send
from benchmarks.ingest.ours import Collector
from benchmarks.ingest.traffic import long_run
from failtrace_collector.database import open_database

_MB = 10**6


def measure(calls, result_bytes):
    """The run reports that it failed, so that the figures include its verdict."""
    sizes = []

    def requests():
        for request in long_run(calls, result_bytes):
            sizes.append(len(body := request.SerializeToString()))
            yield Request(body, len(request.resource_spans[0].scope_spans[0].spans))

    with tempfile.TemporaryDirectory() as folder:
        with Collector(db := Path(folder, "db")) as collector, collector.watching_memory() as samples:
            spans = send(over_http(collector.url), requests()).spans
            collector.await_stored(spans)
            (run,) = collector.ask("/api/v1/summaries", {"query": {}})
            assert run["steps"] == 2 * calls + 2, run
            assert run["status"] != "error", run
            stored, cpu = collector.ask("/api/v1/stats", {})["span_bytes"], collector.cpu_seconds()
        disk = sum(file.stat().st_size for file in db.parent.iterdir())
        figures = (calls * result_bytes, sum(sizes), stored, disk, max(samples))
        assembly = assembly_seconds(db, run["trace_id"])
    return (
        f"| {spans:,} | {' | '.join(f'{size / _MB:,.1f}' for size in figures)} | {cpu:.0f} | {assembly:.1f} |"
    )


def assembly_seconds(db, trace_id):
    with open_database(str(db)) as database:
        started = time.process_time()
        database.run(trace_id)
        return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="*", default=["100x50000", "1000x5000"], help="calls, and result size")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the collector is stopped.
    print("| Spans | Distinct MB | Sent MB | Stored MB | File MB | Peak RSS MB | CPU s | One assembly, s |")
    print("|--:" * 8 + "|")
    for run in given.runs:
        print(measure(*map(int, run.split("x"))), flush=True)


if __name__ == "__main__":
    main()
