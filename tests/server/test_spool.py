import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from failtrace.core.errors import FailtraceError
from failtrace.core.store import RunQuery
from failtrace_collector.client.connect import connect
from failtrace_collector.client.spool import collect
from tests.support.cli import free_port
from tests.support.collector import PROTOBUF, Collector, failed_run, protobuf, request
from tests.support.needs import ROOT

COLLECT = """
import os, sys
from failtrace_collector.client.spool import collect
from tests.support.collector import PROTOBUF, failed_run, protobuf, request

db, number, ending = sys.argv[1:]
with collect(db) as collection:
    body = protobuf(failed_run(int(number)))
    assert request(collection.endpoint + "/v1/traces", "POST", body, {"Content-Type": PROTOBUF}).status == 200
    if ending == "crash":
        os.kill(os.getpid(), 9)
"""


def post(collection, spans):
    return request(f"{collection.endpoint}/v1/traces", "POST", protobuf(spans), {"Content-Type": PROTOBUF})


def collecting(db, number, ending):
    return subprocess.Popen([sys.executable, "-c", COLLECT, db, str(number), ending], cwd=ROOT)


def spools(db):
    return list(Path(f"{db}.spool").iterdir())


def span_count(location, number):
    with connect(location) as store:
        return len(store.batch(f"{number:032x}").spans)


def test_spans_are_merged_at_exit_even_after_an_exception(db):
    def interrupted():
        with collect(db) as collection:
            reply = post(collection, [*failed_run(2), *failed_run(1), replace(failed_run(3)[0], span_id="")])
            assert ExportTraceServiceResponse.FromString(reply.body).partial_success.rejected_spans == 1
            assert [path.stat().st_mode & 0o777 for path in spools(db)] == [0o600]
            raise KeyboardInterrupt(collection)

    with pytest.raises(KeyboardInterrupt) as interruption:
        interrupted()

    assert interruption.value.args[0].trace_ids == (f"{2:032x}", f"{1:032x}")
    assert (span_count(db, 1), span_count(db, 2), spools(db)) == (5, 5, [])


@pytest.mark.slow
@pytest.mark.parametrize("route", ["db", "url"])
def test_a_running_collector_gets_the_spans_before_the_end(collector, new_run, route):
    spans = new_run()
    with collect(getattr(collector, route)) as collection:
        post(collection, spans)
        assert collector.await_run(spans[0].trace_id).span_count == 5
    assert collection.trace_ids == (spans[0].trace_id,)


def test_a_spool_in_use_is_left_to_its_writer(db):
    with collect(db) as collection:
        post(collection, failed_run(1))
        assert connect(db).summaries(RunQuery()) == []
        assert len(spools(db)) == 1


@pytest.mark.slow
def test_many_collect_at_once(db):
    processes = [collecting(db, number, "clean") for number in range(1, 9)]
    assert [process.wait() for process in processes] == [0] * 8
    assert [span_count(db, number) for number in range(1, 9)] == [5] * 8


@pytest.mark.slow
@pytest.mark.parametrize("tail", [b"", b"T\0\0", b"T\0\0\1\0torn record", bytes(64)])
def test_a_spool_left_by_a_crash_is_merged_by_the_next_command(db, tail):
    assert collecting(db, 1, "crash").wait() == -signal.SIGKILL
    with spools(db)[0].open("ab") as spool:
        spool.write(tail)
    with connect(db) as store:
        assert [run.spans for run in store.summaries(RunQuery())] == [5]
    assert spools(db) == []


@pytest.mark.slow
def test_spans_for_a_collector_that_is_down_are_kept_until_it_is_back(db):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(FailtraceError, match="spans are kept"), collect(f"http://{address}") as collection:
        post(collection, failed_run(1))
    with Collector(db, "--http", address):
        assert span_count(f"http://{address}", 1) == 5


def test_a_full_disk_is_answered_with_a_retry_and_tears_nothing(db, monkeypatch):
    def write_half(descriptor, data, offset):
        monkeypatch.undo()
        os.pwrite(descriptor, data[: len(data) // 2], offset)
        raise OSError(28, os.strerror(28))

    with collect(db) as collection:
        monkeypatch.setattr(os, "pwrite", write_half)
        refused = post(collection, failed_run(1) * 3)
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert post(collection, failed_run(2)).status == 200
    assert (collection.trace_ids, span_count(db, 2)) == ((f"{2:032x}",), 5)
