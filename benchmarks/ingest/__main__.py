"""Speed and disk use beside a bare DuckDB receiver, Jaeger and MLflow, in one run. Linux only.

python -m benchmarks.ingest [--spans 1000000] [--parts agents,real,plain,growth] [--earlier PROGRAM]
"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.ingest import ours, peers, tables, traffic
from benchmarks.ingest.load import Load, add_load_options
from tests.support.needs import TOOLS


def arguments():
    def installed(name):
        return shutil.which(name, path=f"{TOOLS}/conda/bin:{TOOLS}/mlflow/bin:{os.environ['PATH']}")

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spans", type=int, default=10**6, help="of the long run; a trial has a tenth")
    parser.add_argument("--parts", default="agents,real,plain,growth", help="the loads, and the long run")
    parser.add_argument("--rounds", type=int, default=3, help="trials of each receiver on each load")
    parser.add_argument("--mlflow", default=installed("mlflow"), help="its program; left out if empty")
    parser.add_argument("--jaeger", default=installed("jaeger-all-in-one"), help="the same")
    parser.add_argument("--earlier", help="the `failtrace` program of another release, to compare with")
    add_load_options(parser)
    given = parser.parse_args()
    if given.spans < 100_000 or given.rounds < 1:
        parser.error("it takes at least 100,000 spans and one round")
    return given


def receivers(given):
    found = {
        "failtrace, HTTP": partial(ours.short_trial, "http", None),
        "failtrace, gRPC": partial(ours.short_trial, "grpc", None),
        "Earlier release, HTTP": given.earlier and partial(ours.short_trial, "http", given.earlier),
        "Bare DuckDB receiver": peers.bare,
        "Jaeger, Badger": given.jaeger and partial(peers.jaeger, given.jaeger),
    }
    return {name: receiver for name, receiver in found.items() if receiver}


def compare(title, receivers, load, requests, rounds):
    """In turns, so that a change in the machine's speed falls on all alike."""
    trials = {name: [] for name in receivers}
    for _ in range(rounds):
        for name, receiver in receivers.items():
            os.sync()  # So that no trial pays for the writes of the one before.
            with tempfile.TemporaryDirectory(prefix="failtrace-ingest-") as folder:
                trials[name].append(receiver(Path(folder), load.requests(range(requests))))
            print(f"{title}, {name}: {trials[name][-1].rate:,.0f} spans/s", file=sys.stderr, flush=True)
    print(f"{title}\n\n{tables.receivers(trials)}\n", flush=True)


def main():
    given = arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    tenth, parts = round(given.spans / 10 / traffic.SPANS_PER_REQUEST), given.parts.split(",")
    with tempfile.TemporaryDirectory(prefix="failtrace-ingest-") as scratch:
        # All loads come first, because making them forks, which gRPC does not survive.
        folder, most = given.keep_load or Path(scratch), ours.requests_for_growth(tenth)
        agents = Load.generated(traffic.agents, folder, most if "growth" in parts else tenth)
        plain = Load.generated(traffic.mostly_plain, folder, tenth if "plain" in parts else 0)
        if "agents" in parts:
            compare("Agent spans", receivers(given), agents, tenth, given.rounds)
        if "plain" in parts:
            compare("95% plain HTTP spans", receivers(given), plain, tenth, given.rounds)
        if "real" in parts:
            mlflow = {"MLflow, SQLite": partial(peers.mlflow, given.mlflow)} if given.mlflow else {}
            real = Load.real(folder)
            compare("Real runs", receivers(given) | mlflow, real, len(real), given.rounds)
        if "growth" in parts:
            os.sync()
            print(tables.long_run(ours.growth(f"{scratch}/db", agents, tenth)))


if __name__ == "__main__":
    main()
