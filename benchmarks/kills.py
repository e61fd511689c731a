"""Kills failtrace at random moments of its work, and checks that nothing is lost or doubled. Linux only.

    python -m benchmarks.kills [--kills 1000] [--work ingest,merge,prune,backup,move,migration]

Each victim is the real command, forked after its imports, so that the kill falls in the work itself. A
command that finishes first is checked too, but does not count as a kill.
"""

import argparse
import itertools
import logging
import math
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path

from failtrace.app import serve as _imported_before_the_fork  # noqa: F401
from failtrace.cli import main as failtrace
from failtrace.core.errors import TryLater
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery
from failtrace_attributor.attribution import Attributor
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.assembly import assemble
from failtrace_collector.client.connect import connect
from failtrace_collector.client.spool_file import SpoolFile
from failtrace_collector.database import open_database
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.store.chunks import read_batch
from failtrace_collector.store.engine import Lock
from failtrace_collector.store.retention import TRACE_TABLES
from tests.support.cli import eventually, free_port
from tests.support.collector import PROTOBUF, failed_run, protobuf, request
from tests.support.format_1 import format_1_file, format_1_postgres, format_1_tables
from tests.support.postgres import Postgres
from tests.support.stored import team

RANDOM = random.Random(18)


class Command:
    def __init__(self, *arguments):
        self.started, self._status = time.monotonic(), None
        if not (pid := os.fork()):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            with open(os.devnull, "w") as sys.stderr:
                try:
                    failtrace(list(map(str, arguments)), standalone_mode=False)
                    os._exit(0)
                except BaseException:
                    traceback.print_exc(file=sys.__stderr__)
                    os._exit(1)
        self._pid = pid

    def is_running(self):
        if self._status is None and (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
        assert self._status in (None, 0, -signal.SIGKILL), "the command failed"
        return self._status is None

    def kill_at(self, moment):
        """True if it was still at work."""
        while self.is_running() and time.monotonic() < moment:
            time.sleep(0.001)
        if self.is_running():
            os.kill(self._pid, signal.SIGKILL)
        while self.is_running():
            time.sleep(0.001)
        return self._status == -signal.SIGKILL


class Killer:
    """Spreads kills over the whole of a command, whose length it learns as it goes."""

    def __init__(self, wanted, deadline):
        self.wanted, self.deadline, self.kills, self._seconds = wanted, deadline, 0, None

    def goes_on(self):
        return self.kills < self.wanted and time.monotonic() < self.deadline

    def run(self, *arguments):
        command = Command(*arguments)
        delay = RANDOM.uniform(0, 1.1 * self._seconds) if self._seconds else 600
        if command.kill_at(command.started + delay):
            self.kills, self._seconds = self.kills + 1, 1.02 * self._seconds
        else:
            self._seconds = time.monotonic() - command.started


def contents(location):
    """Every trace's spans, and every run's row. No table may hold a row of a trace that is gone."""
    with open_database(str(location)) as database:
        summaries = {run.trace_id: run for run in database.summaries(RunQuery())}
        query = "SELECT DISTINCT trace_id FROM " + " UNION SELECT trace_id FROM ".join(TRACE_TABLES)
        trace_ids = frozenset(key for (key,) in database.engine.read(lambda session: session.execute(query)))
        chunks = {
            key: one for group in database.settlement.load([trace_ids]) for key, one in group.chunks.items()
        }
        assert chunks.keys() == trace_ids, "some rows belong to no stored trace"
        return {
            key: (sorted(read_batch(chunks[key]).spans, key=lambda span: span.span_id), summaries.get(key))
            for key in trace_ids
        }


def check_runs(db, numbers):
    stored = contents(db)
    assert {key: spans for key, (spans, _) in stored.items()} == {f"{n:032x}": failed_run(n) for n in numbers}
    assert all(run.spans == 5 for _, run in stored.values())
    return [run for _, run in stored.values()]


def filled(folder):
    """A database of failed runs, passed ones and plain traffic."""
    plain = [replace(failed_run(number)[0], attributes={}, name="GET /") for number in range(100, 120)]
    passed = [span for number in range(1, 21) for span in team(number, "passed").spans]
    failed = [span for number in range(1, 21) for span in failed_run(number, RANDOM.randbytes(9000).hex())]
    with open_database(str(db := folder / "filled.duckdb")) as database:
        database.add(Batch(plain + passed + failed))
    return db, contents(db)


def ingest(killer, folder, postgres):
    """Each run comes in two requests, or whole. Only a request whose reply was lost is sent again."""
    db, port, numbers, unsent = folder / "db", free_port(), [], []
    serve = ("serve", "--db", db, "--http", f"127.0.0.1:{port}", "--grpc", "off", "--settle", 0.1)

    def send_next():
        try:
            headers = {"Content-Type": PROTOBUF}
            reply = request(f"http://127.0.0.1:{port}/v1/traces", "POST", protobuf(unsent[0]), headers)
        except (OSError, HTTPException):
            return False
        assert (reply.status, reply.body) == (200, b""), reply
        return unsent.pop(0)

    def next_run():
        numbers.append(len(numbers) + 1)
        spans = failed_run(numbers[-1])
        return [spans[2:], spans[:2]] if numbers[-1] % 2 else [spans]

    while killer.goes_on():
        collector, is_starting = Command(*serve), killer.kills % 5 == 0
        unsent += [] if unsent else next_run()
        if not is_starting:
            eventually(lambda collector=collector: not collector.is_running() or send_next())
        with ThreadPoolExecutor(1) as pool:  # So that the kill can fall inside a request.
            killed = pool.submit(collector.kill_at, time.monotonic() + RANDOM.uniform(0, 0.5))
            while not killed.done():
                unsent += [] if unsent else next_run()
                send_next()
                time.sleep(0.01)
        killer.kills += killed.result()

    collector = Command(*serve)
    try:
        while unsent:
            eventually(send_next)
        with connect(f"http://127.0.0.1:{port}") as store:
            eventually(lambda: time.sleep(0.5) or _is_idle(store), patience=900)
    finally:
        collector.kill_at(0)
    assert {run.status for run in check_runs(db, numbers)} == {"blamed"}


def _is_idle(store):
    try:
        stats = store.stats()
    except TryLater:  # It is still starting.
        return False
    return not stats.pending_traces and not stats.queued_jobs


def merge(killer, folder, postgres):
    db, numbers, sent = str(folder / "db"), itertools.count(1), []
    while killer.goes_on():
        if not any(folder.glob("db.spool/*.otlp")):
            spool = SpoolFile.create(db)
            for number in itertools.islice(numbers, 10):
                spool.append(encode_spans(failed_run(number)))
                sent.append(number)
            spool.close()
        killer.run("db", "status", "--db", db)
    with connect(db) as store:
        assert store.stats().queued_jobs == len(sent)
    check_runs(db, sent)


def prune(killer, folder, postgres):
    source, before = filled(folder)
    failed = {key for key, (_, run) in before.items() if run and run.outcome == "failed"}
    with open_database(shutil.copy(source, str(folder / "sized"))) as database:
        for key in before.keys() - failed:
            database.delete(key)
        room = database.stats().span_bytes
    while killer.goes_on():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            killer.run("db", "prune", "--max-size", f"{room}B", "--db", db := shutil.copy(source, scratch))
            after = contents(db)
            assert failed <= after.keys()
            assert after == {key: before[key] for key in after}


def backup(killer, folder, postgres):
    (source, before), target = filled(folder), folder / "backup.duckdb"
    while killer.goes_on():
        killer.run("db", "backup", target, "--db", source)
        if target.exists():
            assert contents(target) == before
            target.unlink()
    assert contents(source) == before
    assert list(folder.iterdir()) == [source], "a backup left files behind"


def move(killer, folder, postgres):
    (source, before), url = filled(folder), postgres.new_database()
    while killer.goes_on():
        killer.run("db", "move", url, "--db", source)
        with open_database(url) as target:  # A commit that was sent just before the kill may still land.
            target.engine.write(lambda session: None, Lock.CHANGE_RUNS)
        if moved := contents(url):
            assert moved == before
        if moved or killer.kills % 3 == 0:  # Else the next try meets what this one left.
            url = postgres.new_database()
    assert contents(source) == before


def migration(killer, folder, postgres):
    """Of the database that release 1 wrote: two kills in three as a file, and the rest in PostgreSQL."""
    tables, before = format_1_tables(folder), contents(format_1_file(folder))
    on_server = Killer(killer.wanted // 3, killer.deadline)
    while on_server.goes_on():
        on_server.run("db", "status", "--db", url := format_1_postgres(postgres.new_database(), tables))
        assert contents(url) == before
    killer.kills += on_server.kills
    while killer.goes_on():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            killer.run("db", "status", "--db", db := format_1_file(scratch))
            assert contents(db) == before


def main():
    every = {work.__name__: work for work in (ingest, merge, prune, backup, move, migration)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=1000, help="in all, shared evenly")
    parser.add_argument("--work", default=",".join(every))
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop early, with fewer kills")
    given = parser.parse_args()
    names, deadline = given.work.split(","), time.monotonic() + 60 * given.minutes
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the server is stopped.
    logging.getLogger("failtrace").setLevel(logging.ERROR)
    Attributor(AttributionSettings()).attribute(assemble(Batch(failed_run(1)))[0])  # For its imports.
    print("| Killed during | Kills | Lost or doubled |\n|---|--:|---|", flush=True)
    with Postgres() as postgres:
        for name in names:
            killer = Killer(math.ceil(given.kills / len(names)), deadline)
            with tempfile.TemporaryDirectory(prefix="failtrace-kills-") as folder:
                every[name](killer, Path(folder), postgres)
            print(f"| {name} | {killer.kills} | nothing |", flush=True)


if __name__ == "__main__":
    main()
