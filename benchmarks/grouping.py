"""How well a report's patterns match the faults that were planted, beside trivial groupings.

    python -m benchmarks.grouping

The programs of contrast_apps.py and unseen_apps.py really run, and are traced and blamed with no judge.
"""

import re
import tempfile
from collections import Counter
from contextlib import suppress
from math import comb
from pathlib import Path
from random import Random

import failtrace
from benchmarks import contrast_apps, unseen_apps
from failtrace.core.label import Cause, Label
from failtrace_attributor.attribution import AttributionSettings, Attributor
from failtrace_collector.client.spool import collect
from failtrace_collector.database import open_database
from failtrace_collector.store.runs import COLUMNS, RunRow

RUNS_PER_FAULT, PASSING_PER_FAILED = 8, 4
GROUPINGS = {
    "One group": lambda row: True,
    "By agent": lambda row: row.who,
    "By agent, tool and category": lambda row: (row.who, row.tool, row.category),
    "By reason, without its digits": lambda row: row.who and re.sub(r"\d", "", row.why),
    "Patterns": lambda row: row.pattern,
}


def record(location, faults):
    """The rows of real runs, oldest first, each with its program and the fault that was planted in it."""
    random = Random(0)
    plan = [(app, fault) for app in faults for fault in faults[app]] * RUNS_PER_FAULT
    plan += [(app, None) for app, _ in plan] * PASSING_PER_FAILED
    random.shuffle(plan)
    with collect(location) as collection:
        failtrace.instrument(endpoint=collection.endpoint)
        for app, fault in plan:
            with suppress(ConnectionError, RuntimeError, ValueError):  # Some faults end in a crash.
                app(random, fault)
        failtrace.uninstrument()
    with open_database(location) as database:
        database.assemble(collection.trace_ids)
        attributor = Attributor(AttributionSettings("auto", None, ()), database)
        while job := database.claim(600):
            database.finish(job, attributor.verdict(database.run(job.trace_id)))
        sql = f"SELECT {', '.join(COLUMNS)} FROM runs ORDER BY at_ns"
        rows = database.engine.read(lambda session: session.execute(sql))
    return [(planted, RunRow(*row)) for planted, row in zip(plan, rows, strict=True)]


def score(name, failures, key):
    """Over pairs of one program's runs: those with the same fault should share a group, and no others."""
    found = [((app, fault), (app, key(row) or row.trace_id)) for (app, fault), row in failures]
    both, same_fault, same_group = (
        sum(comb(size, 2) for size in Counter(keys).values()) for keys in (found, *zip(*found, strict=True))
    )
    recall, precision, f1 = both / same_fault, both / same_group, 2 * both / (same_fault + same_group)
    return f"| {name} | {len({group for _, group in found})} | {recall:.0%} | {precision:.0%} | {f1:.2f} |"


def labelled(location, faults, failures):
    """The same runs once the true step is blamed, with no category."""
    with open_database(location) as database:
        for (app, fault), row in failures:
            steps = database.run(row.trace_id).steps
            step = next(step for step in steps if (step.agent, step.kind, step.tool) == faults[app][fault])
            database.save_label(row.trace_id, Label((Cause(step.agent, step.index),)))
            yield (app, fault), database.reader.row(row.trace_id)


def main():
    for module in (contrast_apps, unseen_apps):
        with tempfile.TemporaryDirectory() as folder:
            location = str(Path(folder, "runs.duckdb"))
            recorded = record(location, module.FAULTS)
            failures = [(planted, row) for planted, row in recorded if planted[1] and row.outcome == "failed"]
            print(f"\n{module.__name__}: {len(failures)} failed runs of {len(dict(failures))} faults\n")
            print("| Grouping | Groups | Recall | Precision | F1 |\n|---|--:|--:|--:|--:|")
            for name, key in GROUPINGS.items():
                print(score(name, failures, key))
            corrected = list(labelled(location, module.FAULTS, failures))
            print(score("Patterns, with the true step labelled", corrected, GROUPINGS["Patterns"]))


if __name__ == "__main__":
    main()
