"""What forwarding costs the collector: off, on, and with the back end down. Linux only.

python -m benchmarks.forwarding [--spans 50000] [--rounds 3]
"""

import argparse
import os
import re
import signal
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.ingest.load import Load, over_http
from benchmarks.ingest.ours import Collector
from benchmarks.ingest.peers import trial
from benchmarks.ingest.traffic import SPANS_PER_REQUEST, agents
from tests.support.cli import eventually, free_port
from tests.support.collector import request
from tests.support.receivers import GrpcReceiver, HttpReceiver


def measure(requests, url, arrives):
    """Unpaced and with no hold for unknown runs, so that forwarding competes with ingest throughout."""
    settings = {"FAILTRACE_FORWARD": url, "FAILTRACE_FORWARD_RATE": "1000000", "FAILTRACE_HOLD_UNKNOWN": "0"}
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, settings):
        collector = Collector(Path(folder, "db"))

        def sent():
            time.sleep(1)  # A scrape costs CPU time too.
            return int(
                re.search(rb"forward_sent_total\S+ (\d+)", request(collector.url + "/metrics").body)[1]
            )

        def await_done(spans):
            collector.await_stored(spans)
            if arrives:
                eventually(lambda: sent() >= spans, patience=600)

        return trial(collector, over_http(collector.url), requests(), Path(folder), await_done)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spans", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the collector is stopped.
    requests = max(1, given.spans // SPANS_PER_REQUEST)
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        load = Load.generated(agents, folder, requests)  # It forks, so before gRPC starts.
        http, grpc = running.enter_context(HttpReceiver()), running.enter_context(GrpcReceiver())
        cases = {
            "Off": ("", False),
            "The back end is down": (f"http://127.0.0.1:{free_port()}", False),
            "OTLP/HTTP": (http.url, True),
            "OTLP/gRPC": (grpc.url, True),
            "Zipkin": (f"zipkin+{http.url}", True),
        }
        trials = {name: [] for name in cases}
        for _ in range(given.rounds):
            for name, case in cases.items():
                trials[name].append(measure(partial(load.requests, range(requests)), *case))
                for received in (http.attempts, http.taken, grpc.attempts, grpc.taken):
                    received.clear()
    print("| Forwarding | CPU µs a span | Ingest, spans/s |\n|---|---|---|")
    for name, results in trials.items():
        cpu, rate = median(one.cpu_per_span for one in results), median(one.rate for one in results)
        print(f"| {name} | {cpu * 1e6:,.0f} | {rate:,.0f} |")


if __name__ == "__main__":
    main()
