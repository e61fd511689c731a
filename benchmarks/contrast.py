"""What `contrast` gains over evidence alone, by the number of passing runs that it may see.

    python -m benchmarks.contrast

The programs in contrast_apps.py and unseen_apps.py really run, traced over OTLP into a temporary database.
"""

import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

import failtrace
from benchmarks import contrast_apps, unseen_apps
from failtrace.core.run import Outcome
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method
from failtrace_attributor.scoring import Rate
from failtrace_collector.client.connect import connect
from failtrace_collector.client.spool import collect

PASSING = (1, 3, 10, 30)
REPEATS = 4
FAULTS = contrast_apps.FAULTS | unseen_apps.FAULTS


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
                with suppress(ConnectionError, RuntimeError, ValueError):  # Some faults end in a crash.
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


def percent(outcomes):
    rate = Rate.of(outcomes)
    return f"{rate.value:.0%} ({rate.low * 100:.0f}-{rate.high * 100:.0f})" if rate.cases else "-"


def print_rows(apps, title):
    recorded = [record(app) for app in apps]
    columns = [[] for _ in range(len(PASSING) + 2)]
    for position, (app, (passed, failed)) in enumerate(zip(apps, recorded, strict=True)):
        strangers = recorded[position - 1][0]
        row = [hits(failed, similar) for similar in ([], *(passed[:n] for n in PASSING), strangers)]
        print(f"| {app.__name__} | {len(failed)} | {' | '.join(str(sum(column)) for column in row)} |")
        for total, column in zip(columns, row, strict=True):
            total += column
    print(f"| **{title}** | {len(columns[0])} | {' | '.join(map(percent, columns))} |")


def main():
    heads = ["Evidence alone", *(f"{count} passing" for count in PASSING), "30 of another app"]
    print(f"| App | Failed runs | {' | '.join(heads)} |\n|{'---|' * (len(heads) + 2)}")
    print_rows(list(contrast_apps.FAULTS), "In view")
    print_rows(list(unseen_apps.FAULTS), "Unseen")


if __name__ == "__main__":
    main()
