import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from failtrace.core.store import RunQuery
from tests.support.cli import eventually, failtrace
from tests.support.collector import Collector, failed_run

FREE_PORTS = ("--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0")


def refusal(*arguments):
    (line,) = failtrace(*arguments, expect=1).stderr.splitlines()
    return line


@pytest.mark.parametrize("option", ["--http", "--grpc"])
def test_a_taken_port_gets_one_line_with_the_fix(db, option):
    # Even a listener that offers to share its port.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = refusal("serve", "--db", db, *FREE_PORTS, option, address)
    assert all(part in line for part in (address, "in use", option))
    assert not Path(db).exists()


def test_a_second_serve_names_the_first(collector):
    line = refusal("serve", "--db", collector.db, *FREE_PORTS)
    assert all(part in line for part in (collector.url, str(collector.process.pid), "--db"))
    assert collector.store().stats()


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        (("--method", "binary-search"), "--model"),
        (("--check-outcomes", "0.5"), "--model"),
        (("--db", "http://127.0.0.1:1"), "postgresql://"),
        (("--db", "/dev/null/traces"), "--db"),
        (("--token", "two words"), "ASCII"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_the_start(db, options, fix):
    assert fix in refusal("serve", "--db", db, *FREE_PORTS, *options)


@pytest.mark.parametrize(
    "options", [("--http", "off"), ("--grpc", "127.0.0.1:70000"), ("--settle", "nan"), ("--max-body", "9GB")]
)
def test_a_malformed_option_is_a_usage_error(db, options):
    assert options[0] in failtrace("serve", "--db", db, *FREE_PORTS, *options, expect=2).stderr


def test_grpc_can_be_off_and_ctrl_c_ends_cleanly(db):
    with Collector(db, "--grpc", "off", env={"PYTHONPROFILEIMPORTTIME": "1"}) as collector:
        assert collector.await_verdict(collector.send(failed_run(1))).status == "blamed"
        collector.process.send_signal(signal.SIGINT)
        assert collector.process.wait() == 0
    imported = {line.rpartition("|")[2].strip() for line in collector.log.splitlines()}
    assert (collector.grpc, imported & {"duckdb", "grpc", "openai"}) == ("off", {"duckdb"})


def test_retention_deletes_old_runs_while_serving(db):
    with Collector(db, "--max-age", "1s") as collector:
        collector.send(failed_run(1))
        store = collector.store()
        eventually(lambda: (stats := store.stats()).traces == stats.pending_traces == 0)
        assert store.summaries(RunQuery()) == []


@pytest.mark.parametrize("route", ["db", "url"])
def test_a_worker_gives_the_verdicts_that_a_collector_leaves_to_it(db, route):
    with Collector(db, "--no-daemon") as collector:
        trace_id, store = collector.send(failed_run(1)), collector.store()
        eventually(lambda: store.summary(trace_id).status == "pending")
        options = ("--db", getattr(collector, route), "--method", "last-agent")
        with subprocess.Popen([sys.executable, "-m", "failtrace", "worker", *options]) as worker:
            try:
                verdict = collector.await_verdict(trace_id)
            finally:
                worker.terminate()
    assert (verdict.method, worker.returncode) == ("last-agent", 0)


def test_a_worker_with_no_store_to_reach_says_so():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "no collector answers" in refusal(
            "worker", "--db", f"http://127.0.0.1:{closed.getsockname()[1]}"
        )
