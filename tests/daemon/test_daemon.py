import os
import threading
from functools import partial

import pytest

from failtrace.core.errors import TryLater
from failtrace.core.span import Batch
from failtrace.core.verdict import Status, Verdict
from failtrace_attributor.daemon import SHARED_ATTEMPTS, Daemon
from failtrace_collector.client.connect import connect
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


def work_until_all_have_verdicts(store, ids, decide, workers=1, isolated=None):
    daemon = Daemon(store, decide, "test", workers, isolated)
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
    outages = iter(range(7))

    def decide(run):
        if next(outages, None) is not None:
            raise TryLater("the judge is down", 0)
        return undecided(run)

    work_until_all_have_verdicts(store, ids, decide)
    assert [verdict.status for verdict in store.verdicts(ids[0])] == [Status.INCONCLUSIVE]


def lose_workers(store, count):
    for _ in range(count):
        eventually(lambda: store.claim(0))


def test_a_run_gets_its_verdict_however_many_workers_were_killed_with_it(store):
    ids = queue(store, 1)
    lose_workers(store, 12)
    (verdict,) = work_until_all_have_verdicts(store, ids, undecided)
    assert verdict.status is Status.INCONCLUSIVE


def work_or_crash(location, deadly, job):
    with connect(location) as store:
        Daemon(store, lambda run: os._exit(1) if run.trace_id == deadly else undecided(run), "test").work(job)


@pytest.mark.slow
def test_only_the_run_that_kills_a_process_of_its_own_is_given_up(tmp_path):
    location = str(tmp_path / "db")
    with connect(location) as store:
        deadly, _ = ids = queue(store, 2)
        lose_workers(store, 2 * (SHARED_ATTEMPTS + 4))
        isolated = partial(work_or_crash, location, deadly)
        given_up, judged = work_until_all_have_verdicts(store, ids, None, 2, isolated)
    assert "crashes the process" in given_up.error
    assert judged.status is Status.INCONCLUSIVE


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
    daemon.stop(timeout=0)
    assert store.claim(60).trace_id == ids[0]
    release.set()


def test_working_off_leaves_other_runs_queued(store):
    mine, other = queue(store, 2)
    assert list(Daemon(store, undecided, "test").work_off((mine,))) == [mine]
    assert store.summary(other).status == "pending"
