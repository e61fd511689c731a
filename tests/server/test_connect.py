import inspect
import json
import math
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_type_hints

import pytest

from failtrace.core.errors import BadInput, NotFound
from failtrace.core.label import Cause, Label
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery, Store
from failtrace.core.verdict import Status, Verdict
from failtrace_collector.client.connect import connect, default_location
from failtrace_collector.client.location import without_secrets
from failtrace_collector.client.store_client import StoreClient
from failtrace_collector.server.calls import store_calls
from tests.support.cli import eventually, failtrace, failtrace_json, free_port
from tests.support.collector import JSON, Collector, failed_run, protobuf

CALLS = store_calls(Store)


def stored_run(store, spans):
    store.add(Batch(spans))
    return store.assemble((spans[0].trace_id,))[0]


@pytest.fixture(params=["file", "owned file", "url"])
def store(request, db, collector):
    with connect({"file": db, "owned file": collector.db, "url": collector.url}[request.param]) as opened:
        yield opened


def test_every_route_leads_to_the_same_store(store, new_run):
    spans = new_run()
    spans[0].attributes |= {"raw": b"\x00\xff", "most": math.inf, "whole": 1.0}
    trace_id = stored_run(store, spans)
    label = Label((Cause("clerk", 3, "misread", spans[3].span_id),))
    verdict = Verdict(trace_id, Status.INCONCLUSIVE, method="test")

    assert store.add(Batch(spans)) == 0
    assert sorted(store.batch(trace_id).spans, key=lambda span: span.span_id) == spans
    assert store.run(store.resolve(trace_id)).agents == ("clerk", "cashier")
    assert store.label(trace_id) is None
    store.save_label(trace_id, label=label)
    store.save_verdict(verdict)
    assert (store.label(trace_id), store.verdicts(trace_id)[-1]) == (label, verdict)
    assert store.review(trace_id).verdict.why == "misread"
    store.mark(trace_id, Mark(Outcome.PASSED))
    assert store.summary(trace_id) in store.summaries(RunQuery(outcome=Outcome.PASSED))
    store.cache_reply(trace_id, "reply")
    assert (store.cached_reply(trace_id), store.spend(trace_id, 7)) == ("reply", 7)
    store.delete(trace_id)
    with pytest.raises(NotFound, match=trace_id[:8]):
        store.run(trace_id)


def test_a_backup_is_a_database_by_every_route(store, new_run, tmp_path):
    trace_id = stored_run(store, new_run())
    store.backup(tmp_path / "copy")
    with connect(str(tmp_path / "copy")) as copy:
        assert copy.run(trace_id) == store.run(trace_id)
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o600


def test_a_batch_over_the_collectors_limit_goes_in_parts(collector, new_run):
    spans = new_run()
    for span in spans:
        span.attributes["padding"] = "x" * 3_000_000
    assert connect(collector.url).add(Batch(spans)) == 5


def test_the_api_attributes_again_with_another_method(collector, new_run):
    trace_id = collector.await_verdict(collector.send(new_run())).trace_id

    def attribute(**arguments):
        return collector.post("/api/v1/attribute", json.dumps({"trace_id": trace_id, **arguments}), JSON)

    assert attribute(method="last-agent").json()["who"] == "cashier"
    assert collector.store().verdict(trace_id).method == "last-agent"
    assert "--model" in attribute(method="binary-search").json()["error"]
    assert attribute(method="os.system").status == 400
    assert attribute(method="llm", judge_url=collector.url).status == 400
    assert collector.store().verdict(trace_id).method == "last-agent"


def test_the_api_takes_no_path_and_reaches_nothing_but_the_store(collector, tmp_path):
    for name in ("backup", "close", "__class__", "add_traces"):
        assert collector.post(f"/api/v1/{name}", json.dumps({"target": f"{tmp_path}/x"}), JSON).status in (
            404,
            405,
        )
    assert not (tmp_path / "x").exists()
    assert all(Path not in inspect.get_annotations(method).values() for method in CALLS.values())


def test_the_client_makes_each_of_the_stores_calls_as_the_store_declares_it():
    class Recorder:
        def call(self, *made):
            self.made = made

    methods = {name for name in dir(Store) if not name.startswith("_")}
    assert methods - set(CALLS) == {"add_otlp", "backup", "close"}
    transport = Recorder()
    for name in set(CALLS) - {"add"}:
        types = get_type_hints(CALLS[name])
        result = types.pop("return")
        getattr(StoreClient(transport), name)(*types)
        assert transport.made == (name, result, {parameter: parameter for parameter in types})


def test_serialized_requests_are_stored_by_every_route_whatever_their_size(store, new_run):
    for padding in (0, 2_000_000):
        spans = new_run()
        for span in spans:
            span.attributes["padding"] = "x" * padding
        store.add_otlp(protobuf(spans), b"")
        assert sorted(store.batch(spans[0].trace_id).spans, key=lambda span: span.span_id) == spans


@pytest.mark.parametrize("name", sorted(CALLS))
def test_arguments_of_the_wrong_kind_are_the_callers_fault(collector, name):
    parameters = list(inspect.signature(CALLS[name]).parameters)[1:]
    for body in ([], {"surprise": 1}, *([dict.fromkeys(parameters, ([],))] if parameters else [])):
        assert collector.post(f"/api/v1/{name}", json.dumps(body), JSON).status == 400


def test_commands_work_while_the_collector_ingests(collector, new_run):
    """https://github.com/duckdb/duckdb/issues/17158"""
    trace_id = collector.await_verdict(collector.send(new_run())).trace_id
    finished = threading.Event()

    def ingest():
        while not finished.wait(0.05):
            collector.send(new_run())

    with ThreadPoolExecutor() as pool:
        ingesting = pool.submit(ingest)
        try:
            failtrace("mark", trace_id, "--passed", "--db", collector.db)
            assert failtrace_json("show", trace_id, "--db", collector.db)["outcome"] == "passed"
        finally:
            finished.set()
        ingesting.result()


def test_a_proxy_in_the_environment_is_not_used(collector):
    dead = f"http://127.0.0.1:{free_port()}"
    proxies = {"http_proxy": dead, "HTTP_PROXY": dead, "ALL_PROXY": dead, "no_proxy": "", "NO_PROXY": ""}
    assert isinstance(failtrace_json("list", "--db", collector.db, env=proxies), list)


@pytest.mark.slow
def test_a_connection_outlives_an_owner_that_comes_stops_and_dies(db):
    numbers, finished = [], threading.Event()

    def keep_adding():
        while not finished.wait(0.02):
            store.add(Batch(failed_run(len(numbers) + 1)))
            numbers.append(len(numbers) + 1)

    def await_progress():
        before = len(numbers)
        eventually(lambda: len(numbers) > before + 2 or adding.done())

    with connect(db) as store, ThreadPoolExecutor() as pool:
        adding, collector = pool.submit(keep_adding), Collector(db)
        try:
            for change in (collector.start, collector.stop, collector.start, collector.kill):
                change()
                await_progress()
        finally:
            finished.set()
            collector.kill()
        adding.result()
        assert {len(store.batch(f"{number:032x}").spans) for number in numbers} == {5}


def test_a_copied_owner_file_does_not_lead_to_the_other_database(collector, new_run, db):
    collector.await_run(collector.send(new_run()))
    shutil.copy(f"{collector.db}.owner", f"{db}.owner")
    assert failtrace_json("list", "--db", db) == []


def test_a_symbolic_link_leads_to_the_same_owner(collector, new_run, tmp_path):
    trace_id = collector.send(new_run())
    (tmp_path / "link").symlink_to(collector.db)
    assert connect(str(tmp_path / "link")).resolve(trace_id) == trace_id


def test_an_idle_connection_does_not_hold_the_file(db):
    with connect(db) as store:
        stored_run(store, failed_run(1))
        assert len(failtrace_json("list", "--db", db)) == 1


@pytest.mark.slow
def test_a_command_waits_for_a_locked_file_and_says_so(db):
    connect(db).spend("today", 0)
    connect(db).close()
    hold = f"import duckdb; held = duckdb.connect({db!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as holder:
        holder.stdout.readline()
        with subprocess.Popen(
            [sys.executable, "-m", "failtrace", "list", "--json", "--db", db], **pipes
        ) as waiter:
            notice = waiter.stderr.readline()
            holder.communicate("\n")
            assert (json.loads(waiter.communicate()[0]), waiter.returncode) == ([], 0)
    assert "waiting for the database" in notice


def test_an_absent_collector_gets_one_line_without_the_password():
    result = failtrace("list", "--db", f"http://me:5ecret@127.0.0.1:{free_port()}", expect=1)
    assert "start `failtrace serve`" in result.stderr
    assert "5ecret" not in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "location", ["", "mysql://host/db", "http://", "http://host:port", "http://[", "http://a b"]
)
def test_what_is_no_location_is_refused(location):
    with pytest.raises(BadInput):
        connect(location)


def test_a_location_is_shown_without_secrets():
    assert without_secrets("postgresql://me:p@ss@host/db?password=x") == "postgresql://host/db"


def test_the_default_location_is_in_the_users_data_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    assert Path(default_location()).parent == tmp_path / "data" / "failtrace"
    monkeypatch.setenv("XDG_DATA_HOME", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert Path(default_location()).is_relative_to(tmp_path)
