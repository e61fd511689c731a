"""What the replay benchmarks share: recording a run, keeping results, and printing tables."""

import json
import os
import sys
from contextlib import closing, contextmanager

from failtrace.app.replay.loading import load_original
from failtrace.app.replay.process import Command
from failtrace.core.replay_limits import ALL_TOOLS
from failtrace_attributor.replay.replayer import Replayer, Rules
from failtrace_attributor.scoring import Rate
from failtrace_collector.database import open_database


@contextmanager
def program(module, name, folder, seconds=300):
    """The command that runs one program of a module, and a store for its runs."""
    os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", OTEL_SERVICE_NAME=name)
    folder.mkdir(parents=True, exist_ok=True)
    with (
        Command([sys.executable, "-m", f"benchmarks.replay.{module}", name], seconds) as command,
        closing(open_database(str(folder / "runs.duckdb"))) as store,
    ):
        yield command, store


def record(command, store, **environment):
    """The variables stay set, so the replays that follow get the same task."""
    os.environ.update(environment)
    (execution,) = command.execute([None], None)
    if not execution.runs:
        raise SystemExit(f"the program made no run: {execution.last_line}")
    store.add(execution.batch)
    (run_id,) = store.assemble(tuple(execution.batch.trace_ids))
    return store.run(run_id)


def replayer_for(command, store, trace_id, **rules):
    return Replayer(load_original(store, trace_id), command, Rules(**{"live_tools": (ALL_TOOLS,), **rules}))


def remembered(path, work):
    """So that a second start goes on where the first one stopped."""
    if not path.exists():
        path.with_suffix(".draft").write_text(json.dumps(work()))
        path.with_suffix(".draft").replace(path)
    return json.loads(path.read_text())


def share(hits):
    rate = Rate.of(hits)
    return f"{rate.value:.0%} ({rate.right}/{rate.cases}; {rate.low:.0%} to {rate.high:.0%})"


def table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()
