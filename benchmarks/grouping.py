"""How well a report's patterns match the faults that were planted, beside trivial groupings.

    python -m benchmarks.grouping

The programs of contrast_apps.py and unseen_apps.py really run, and are traced and blamed with no judge. Since
they always fail in the same words, one fault is also planted in real runs from ../shared.
"""

import gzip
import json
import re
import tempfile
from collections import Counter
from contextlib import suppress
from math import comb
from pathlib import Path
from random import Random

import failtrace
from benchmarks import contrast_apps, unseen_apps
from benchmarks.real_runs import DATA
from failtrace.core.label import Cause, Label
from failtrace_attributor.attribution import Attributor
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.client.spool import collect
from failtrace_collector.database import open_database
from failtrace_collector.files import read
from failtrace_collector.store.runs import COLUMNS, RunRow

RUNS_PER_FAULT, PASSING_PER_FAILED = 8, 4
AMOUNT = re.compile(r"(?<=\$)\d[\d,.]*\d")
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
        return list(zip(plan, blamed(database, collection.trace_ids), strict=True))


def blamed(database, trace_ids):
    database.assemble(trace_ids)
    attributor = Attributor(AttributionSettings("auto", None, ()), database)
    while job := database.claim(600):
        database.finish(job, attributor.verdict(database.run(job.trace_id)))
    sql = f"SELECT {', '.join(COLUMNS)} FROM runs ORDER BY at_ns"
    return [RunRow(*row) for row in database.engine.read(lambda session: session.execute(sql))]


def made_up_amounts(location):
    """Real runs that passed, with a random number in place of the first amount in the answer."""
    random, trace_ids = Random(0), []
    with gzip.open(DATA / "real/sentinel-organic.jsonl.gz") as lines, open_database(location) as database:
        for log in map(json.loads, lines):
            answer = log["history"][-1]
            answer["content"], changed = AMOUNT.subn(str(random.randint(111, 987)), answer["content"], 1)
            if log["is_correct"] and changed:
                failed = {"question": log["question"], "history": log["history"], "is_correct": False}
                batch = read(failed).batch
                database.add(batch)
                trace_ids += batch.trace_ids
        return [(("trips", "made-up amount"), row) for row in blamed(database, tuple(trace_ids))]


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


def print_scores(title, failures):
    print(f"\n{title}: {len(failures)} failed runs, faults: {len(dict(failures))}\n")
    print("| Grouping | Groups | Recall | Precision | F1 |\n|---|--:|--:|--:|--:|")
    for name, key in GROUPINGS.items():
        print(score(name, failures, key))


def main():
    with tempfile.TemporaryDirectory() as folder:
        print_scores("Real runs", made_up_amounts(str(Path(folder, "real"))))
        for module in (contrast_apps, unseen_apps):
            location = str(Path(folder, module.__name__))
            recorded = record(location, module.FAULTS)
            failures = [(planted, row) for planted, row in recorded if planted[1] and row.outcome == "failed"]
            print_scores(module.__name__, failures)
            corrected = list(labelled(location, module.FAULTS, failures))
            print(score("Patterns, with the true step labelled", corrected, GROUPINGS["Patterns"]))


if __name__ == "__main__":
    main()
