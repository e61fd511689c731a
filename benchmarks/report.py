"""How long a report and the page's run list take on a large store, and how often the gate is right.

    python -m benchmarks.report [--runs 100000] [--repeats 5] [--postgres]

The programs in contrast_apps.py really run, and are traced and blamed with no judge. Their rows in the
table of runs are then copied, with new ids, times, versions and token counts.
"""

import argparse
import json
import os
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from urllib.parse import urlencode

from benchmarks.contrast_apps import FAULTS
from benchmarks.grouping import record
from benchmarks.ingest.processes import cpu_seconds
from failtrace.report.comparison import compare
from failtrace_collector.database import open_database
from failtrace_collector.files import read
from failtrace_collector.store.runs import COLUMNS
from tests.report.shop import SUM, tally_of
from tests.support import cli
from tests.support.browser import chromium
from tests.support.collector import Collector
from tests.support.postgres import Postgres

MONTH_NS = 30 * 86_400 * 10**9
COMMANDS = {
    "`report`": (),
    "`report --compare 1.0 1.1`": ("--compare", "1.0", "1.1"),
}


def long_run(collector, repeats, steps=3000):
    """From the request for the page until a browser shows the steps."""
    note = (
        "## Findings\n"
        + "- The **rate** for this room is 120 EUR, with breakfast and `late_checkout`.\n" * 16
    )
    history = [{"name": f"agent{n % 5}", "content": f"{note}Step {n}."} for n in range(steps)]
    log = {"question": "What does the room cost?", "history": history, "is_correct": False}
    trace_id = collector.send(read(log).batch)
    collector.await_verdict(trace_id)
    with chromium() as browser:
        tab = browser.new_page()

        def open_run():
            tab.goto(f"{collector.url}/runs/{trace_id}")
            tab.wait_for_selector(".node")

        return {f"Browser: a run of {steps:,} steps": timed(open_run, repeats)}


def gate(runs, patterns, rise, trials=400):
    """How often the gate fails if a fifth of the runs fail, and afterwards `rise` more in a new pattern."""
    random = Random(2)
    weights = [1 / rank for rank in range(1, patterns + 1)]
    rates = [0.2 * weight / sum(weights) for weight in weights]

    def side(rates):
        drawn = Counter(random.choices([*range(len(rates)), None], [*rates, 1 - sum(rates)], k=runs))
        counts = {f"agent{number}": count for number, count in drawn.items() if number is not None}
        return tally_of(runs, {replace(SUM, who=who): count for who, count in counts.items()})

    failed = sum(compare(("a", "b"), side(rates), side([*rates, rise])).regression for _ in range(trials))
    return f"{failed / trials:.1%}"


def gates():
    yield "| Runs a side | Patterns | No change | A new one in 5% of runs | In 20% | In 50% |"
    yield "|--:" * 6 + "|"
    for runs, patterns in ((20, 3), (100, 10), (1000, 10), (1000, 100)):
        rates = (gate(runs, patterns, rise) for rise in (0, 0.05, 0.2, 0.5))
        yield f"| {runs:,} | {patterns} | {' | '.join(rates)} |"


def copies(rows, total, teams):
    """`teams` gives each agent so many names, and each pattern so many ids."""
    random, start = Random(1), time.time_ns() - MONTH_NS
    for number in range(total):
        row, team = random.choice(rows), random.randrange(teams)
        key, at_ns = f"{random.getrandbits(128):032x}", start + MONTH_NS * number // total
        changed = {"trace_id": key, "trace_ids": key, "words": row.words.replace(row.trace_id, key)}
        changed |= {"at_ns": at_ns, "start_ns": at_ns, "end_ns": at_ns + 10**10}
        changed |= {"version": f"1.{2 * number // total}", "tokens": random.randint(500, 9000)}
        if team:
            changed["agents"] = json.dumps([f"{agent}{team}" for agent in json.loads(row.agents)])
            changed |= {"who": f"{row.who}{team}", "pattern": f"{row.pattern}{team}"}
        yield tuple(changed.get(column, getattr(row, column)) for column in COLUMNS)


def fill(location, rows):
    with open_database(location) as database:
        rows = list(rows)
        for start in range(0, len(rows), 5000):
            portion = rows[start : start + 5000]
            database.engine.write(lambda session, portion=portion: session.insert("runs", COLUMNS, portion))
        if database.engine.shared:
            database.engine.read(lambda session: session.execute("VACUUM ANALYZE runs"))
    return location


def timed(action, repeats):
    """Seconds on the clock, and the processor seconds of commands, collector, PostgreSQL and browser."""

    def once():
        started = time.perf_counter()
        action()
        return time.perf_counter() - started

    used = cpu_seconds(os.getpid())
    seconds = median(once() for _ in range(repeats))
    return f"{seconds:.2f} ({(cpu_seconds(os.getpid()) - used) / repeats:.2f})"


def commands(location, repeats):
    report = partial(cli.failtrace, "report", "--db", location)
    report()
    return {name: timed(partial(report, *arguments), repeats) for name, arguments in COMMANDS.items()}


def page(collector, total, repeats):
    def listing(**query):
        assert collector.get(f"/page/runs?{urlencode(query)}").json()["runs"]

    def overview():
        assert collector.get("/page/overview").json()["report"]["entries"]

    requests = {
        "Page: overview": overview,
        "Page: run list, first page": listing,
        "Page: run list, a search": lambda: listing(text="Krakow"),
        "Page: run list, a page at 90%": lambda: listing(page=total * 9 // 500),
    }
    return {name: timed(request, repeats) for name, request in requests.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--postgres", action="store_true", help="also on a PostgreSQL server of its own")
    options = parser.parse_args()
    total, repeats, columns = options.runs, options.repeats, {}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        # An installed package has its bytecode, whatever this shell says.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(Path(folder, "bytecode")))
        recorded = record(str(Path(folder, "recorded.duckdb")), FAULTS)
        rows = [row for _, row in recorded]
        file = fill(str(Path(folder, "typical.duckdb")), copies(rows, total, 1))
        columns["DuckDB file"] = commands(file, repeats)
        with Collector(file) as collector:
            columns["Through a collector"] = commands(file, repeats) | page(collector, total, repeats)
            columns["Through a collector"] |= long_run(collector, repeats)
        if options.postgres:
            url = fill(running.enter_context(Postgres()).new_database(), copies(rows, total, 1))
            with Collector(url) as collector:
                columns["PostgreSQL"] = commands(url, repeats) | page(collector, total, repeats)
        blamed = [row for row in rows if row.pattern]
        hard = fill(str(Path(folder, "hard.duckdb")), copies(blamed, total, 40))
        patterns = cli.failtrace_json("report", "--db", hard)["pattern_count"]
        columns[f"File, all failed, {patterns:,} patterns"] = commands(hard, repeats)
    print(f"| {total:,} runs | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for name in columns["Through a collector"]:
        print(f"| {name} | {' | '.join(column.get(name, '') for column in columns.values())} |")
    print("", *gates(), sep="\n")


if __name__ == "__main__":
    main()
