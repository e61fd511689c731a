"""What a further replay costs when it is warm and when it is cold, in CPU seconds of all processes.

python -m benchmarks.replay.starts [PROGRAM...]
"""

import os
import sys
import tempfile
from pathlib import Path
from random import Random

from benchmarks.replay.faults import Model
from benchmarks.replay.harness import program, record, replayer_for, table
from benchmarks.replay.models import task_for
from failtrace.app.replay.process import Command
from tests.support.model_server import ModelServer

WARM_REPLAYS = 20


def seconds(words, store, run, replays):
    """A child's time counts only once it has ended, so this is of a whole session."""
    before = sum(os.times()[:4])
    with Command(words, 600) as command:
        replayer = replayer_for(command, store, run.trace_id)
        for _ in range(replays):
            replayer.reproduce()
    return sum(os.times()[:4]) - before


def measure(name, folder):
    with ModelServer(Model()) as server, program("programs", name, folder) as (command, store):
        run = record(command, store, TASK=task_for(name, Random(0)), **server.env)
        # The first replay is cold, and the second starts the fork server.
        cold, two, many = (seconds(command.words, store, run, count) for count in (1, 2, 2 + WARM_REPLAYS))
    warm = (many - two) / WARM_REPLAYS
    return [f"`{name}`", f"{cold:.2f}", f"{warm:.2f}", f"{warm / cold:.0%}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            measure(name, Path(scratch, name)) for name in sys.argv[1:] or ["hotel", "shipping", "restock"]
        ]
    table(["Program", "Cold", "Warm", "Share"], rows)
