"""The memory of examples/chat_service.py under gunicorn, while its collector stops and starts again.

    python -m benchmarks.chat_memory [--turns 300]

Replies are long, so that the second outage overfills the tracer's buffer within minutes. Needs Linux.
"""

import argparse
import itertools
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.ingest.processes import memory
from failtrace.core.store import RunQuery
from tests.support.chat_service import chat_service
from tests.support.cli import free_port
from tests.support.collector import Collector
from tests.support.model_server import ModelServer

PHASES = [True] * 3 + [False, True] + [False] * 6 + [True] * 3
"""Whether the collector runs."""
CUSTOMERS = 8
REPLY_WORDS = 12_000
WORDS = "paddle jetty harbour rudder current sunset anchor island weather upstream".split()  # noqa: SIM905


def long_reply(request):
    return " ".join(random.choices(WORDS, k=REPLY_WORDS))


def stored_turns(collector):
    """The complete runs, once no more have come for longer than the tracer's longest pause."""
    with collector.store() as store:
        before, now = None, set()
        while now != before:
            time.sleep(15)
            before, now = (
                now,
                {run.trace_id for run in store.summaries(RunQuery(limit=10**6)) if run.steps == 2},
            )
        return now


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=300, help="in each phase")
    turns, chats, rows = parser.parse_args().turns, itertools.count(), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Collector(Path(folder, "db"), "--http", f"127.0.0.1:{free_port()}") as collector,
        ModelServer(long_reply) as model,
        chat_service("gunicorn", Path(folder), collector.url, model) as service,
        ThreadPoolExecutor(CUSTOMERS) as customers,
    ):
        for was_up, is_up in itertools.pairwise([True, *PHASES]):
            if is_up != was_up:
                collector.start() if is_up else collector.stop()
            made = set(customers.map(lambda _: service.say(next(chats), "Describe the river."), range(turns)))
            rows.append((is_up, made, memory(service.process.pid, "VmRSS")))
            if is_up and not was_up:
                stored_turns(collector)  # The buffer drains before the next phase.
        stored = stored_turns(collector)
    print("| Turns so far | Collector | Resident MB | Turns stored |\n|---:|---|---:|---:|")
    for number, (is_up, made, resident) in enumerate(rows, 1):
        state = "up" if is_up else "down"
        print(f"| {number * turns:,} | {state} | {resident / 1e6:.0f} | {len(made & stored)} of {turns} |")


if __name__ == "__main__":
    main()
