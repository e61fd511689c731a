"""What `contrast` gains over evidence alone, by the number of passing runs that it may see.

    python -m benchmarks.contrast [APP...]

The programs in contrast_apps.py really run, traced over OTLP into a temporary database.
"""

import sys
import tempfile
from pathlib import Path
from random import Random

import failtrace
from benchmarks.contrast_apps import FAULTS
from failtrace.attributor.method import Context
from failtrace.attributor.registry import find_method
from failtrace.attributor.scoring import Rate
from failtrace.collector.connect import connect
from failtrace.collector.spool import collect
from failtrace.core.run import Outcome

PASSING = (1, 3, 10, 30)
REPEATS = 4


def record(app, passing=PASSING[-1], repeats=REPEATS):
    """The app's passing runs, and its failed ones, each with the step where its fault was planted."""
    random = Random(app.__name__)
    plan = [None] * passing + list(FAULTS[app]) * repeats
    random.shuffle(plan)
    with tempfile.TemporaryDirectory() as folder:
        location = str(Path(folder, "runs.duckdb"))
        with collect(location) as collection:
            failtrace.instrument(endpoint=collection.endpoint)
            for fault in plan:
                app(random, fault)
            failtrace.uninstrument()
        with connect(location) as store:
            runs = sorted(map(store.run, store.assemble(collection.trace_ids)), key=lambda run: run.start_ns)
    passed, failed = [], []
    for fault, run in zip(plan, runs, strict=True):
        assert run.outcome is (Outcome.FAILED if fault else Outcome.PASSED), (fault, run)
        if fault:
            steps = (step for step in run.steps if (step.agent, step.kind, step.tool) == FAULTS[app][fault])
            failed.append((run, next(steps).index))
        else:
            passed.append(run)
    return passed, failed


def hits(failed, similar):
    attribute = find_method("contrast" if similar else "backtrack")
    return [attribute(run, Context(similar_runs=similar)).when == when for run, when in failed]


def main(names):
    recorded = {app.__name__: record(app) for app in FAULTS if not names or app.__name__ in names}
    heads = ["Evidence alone", *(f"{count} passing" for count in PASSING), "30 of another app"]
    print(f"| App | Failed runs | {' | '.join(heads)} |\n|{'---|' * (len(heads) + 2)}")
    totals = [[] for _ in heads]
    for position, (name, (passed, failed)) in enumerate(recorded.items()):
        strangers = list(recorded.values())[position - 1][0]
        row = [hits(failed, similar) for similar in ([], *(passed[:n] for n in PASSING), strangers)]
        print(f"| {name} | {len(failed)} | {' | '.join(str(sum(column)) for column in row)} |")
        for total, column in zip(totals, row, strict=True):
            total += column
    rates = (f"{rate.value:.0%} ({rate.low:.0%}-{rate.high:.0%})" for rate in map(Rate.of, totals))
    print(f"| All | {len(totals[0])} | {' | '.join(rates)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
