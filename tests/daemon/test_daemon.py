import threading

import pytest

from failtrace.core.errors import TryLater
from failtrace.core.span import Batch
from failtrace.core.verdict import Status, Verdict
from failtrace_attributor.daemon import MAX_ATTEMPTS, Daemon
from failtrace_collector.database import open_database
from tests.support.cli import eventually
from tests.support.collector import failed_run


@pytest.fixture
def store(tmp_path):
    with open_database(str(tmp_path / "db")) as database:
        yield database


def queue(store, count):
    batch = Batch([span for number in range(1, count + 1) for span in failed_run(number)])
    store.add(batch)
    store.assemble(tuple(batch.trace_ids))
    return batch.trace_ids


def undecided(run):
    return Verdict.inconclusive(run, (), method="test", why="no evidence")


def work_until_all_have_verdicts(store, ids, decide, workers=1):
    daemon = Daemon(store, decide, "test", workers)
    daemon.start()
    try:
        eventually(lambda: all(map(store.verdict, ids)))
    finally:
        daemon.stop()
    return [store.verdict(trace_id) for trace_id in ids]


def test_a_run_that_crashes_the_method_is_set_aside_and_the_queue_goes_on(store):
    ids = queue(store, 3)

    def decide(run):
        return 1 / 0 if run.trace_id == ids[1] else undecided(run)

    first, crashed, last = work_until_all_have_verdicts(store, ids, decide)
    assert (first.status, crashed.status, last.status) == (
        Status.INCONCLUSIVE,
        Status.ERROR,
        Status.INCONCLUSIVE,
    )
    assert "ZeroDivisionError" in crashed.error


def test_a_run_waits_for_a_judge_however_often_it_is_down(store):
    ids = queue(store, 1)
    outages = iter(range(MAX_ATTEMPTS + 2))

    def decide(run):
        if next(outages, None) is not None:
            raise TryLater("the judge is down", 0)
        return undecided(run)

    work_until_all_have_verdicts(store, ids, decide)
    assert [verdict.status for verdict in store.verdicts(ids[0])] == [Status.INCONCLUSIVE]


def test_a_run_that_keeps_killing_its_worker_is_set_aside(store):
    ids = queue(store, 1)
    for _ in range(MAX_ATTEMPTS):
        eventually(lambda: store.claim(0))
    (verdict,) = work_until_all_have_verdicts(store, ids, undecided)
    assert "workers died" in verdict.error


def test_workers_take_runs_side_by_side(store):
    ids, all_busy = queue(store, 4), threading.Barrier(4)

    def decide(run):
        all_busy.wait(60)
        return undecided(run)

    assert {verdict.status for verdict in work_until_all_have_verdicts(store, ids, decide, 4)} == {
        "inconclusive"
    }


def test_stopping_hands_an_unfinished_job_back(store):
    ids, begun, release = queue(store, 1), threading.Event(), threading.Event()

    def decide(run):
        begun.set()
        release.wait(60)
        return undecided(run)

    daemon = Daemon(store, decide, "test")
    daemon.start()
    assert begun.wait(60)
    daemon.stop(patience=0)
    assert store.claim(60).trace_id == ids[0]
    release.set()


def test_working_off_leaves_other_runs_queued(store):
    mine, other = queue(store, 2)
    assert list(Daemon(store, undecided, "test").work_off((mine,))) == [mine]
    assert store.summary(other).status == "pending"
