"""The collector's speed beside a bare DuckDB receiver, Jaeger and MLflow, in one run. Linux only.

python -m benchmarks.ingest --mlflow VENV/bin/mlflow [--spans 1000000]
"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.ingest import ours, peers, tables
from benchmarks.ingest.load import SPANS_PER_REQUEST, Load, add_load_options
from tests.support.needs import TOOLS


def arguments():
    jaeger = shutil.which("jaeger-all-in-one", path=f"{TOOLS}/conda/bin:{os.environ['PATH']}")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spans", type=int, default=10**6, help="of the long run; a trial has a tenth")
    parser.add_argument("--rounds", type=int, default=3, help="trials of failtrace and the bare receiver")
    parser.add_argument("--mlflow", default=shutil.which("mlflow"), help="its program; left out if absent")
    parser.add_argument("--jaeger", default=jaeger, help="jaeger-all-in-one; left out if absent")
    add_load_options(parser)
    given = parser.parse_args()
    if given.spans < 100_000 or given.rounds < 1:
        parser.error("it takes at least 100,000 spans and one round")
    return given


def main():
    given = arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    tenth = round(given.spans / 10 / SPANS_PER_REQUEST)
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="failtrace-ingest-")))
        progress("making the load")
        load = Load(given.load, given.keep_load or scratch / "load", ours.requests_for_growth(tenth))
        trials = {}

        def run(name, receiver, requests=tenth):
            os.sync()  # So that no trial pays for the writes of the one before.
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                trials.setdefault(name, []).append(receiver(Path(folder), load.bodies(range(requests))))
            progress(f"{name}: {trials[name][-1].rate:,.0f} spans/s")

        for _ in range(given.rounds):
            run(tables.HTTP, lambda folder, bodies: ours.short_trial(folder / "db", bodies, "http"))
            run(tables.GRPC, lambda folder, bodies: ours.short_trial(folder / "db", bodies, "grpc"))
            run(tables.BARE, peers.bare)
        if given.jaeger:
            run(tables.JAEGER, partial(peers.jaeger, given.jaeger))
        if given.mlflow:
            run(tables.MLFLOW, partial(peers.mlflow, os.path.abspath(given.mlflow)), tenth // 10)
        progress("the long run")
        os.sync()
        growth = ours.growth(str(scratch / "db"), load, tenth)
    print(tables.receivers(trials), tables.targets(trials, growth), sep="\n\n")
    print(f"\nThe database takes {growth.disk_per_span:,.0f} bytes a span.")


def progress(text):
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
