from concurrent.futures import ThreadPoolExecutor

from failtrace.core import attributes
from failtrace.core.run import Mark, Outcome
from tests.support.stored import blame, origin, settle, team, trace_id, work_off


def test_many_jobs_are_claimed_at_once_and_each_is_finished_alone(database):
    ids = [settle(database, team(number)) for number in (1, 2, 3)]
    first, second = database.claim_many(60, 2)
    assert [job.trace_id for job in (first, second, *database.claim_many(60, 2))] == ids
    assert database.claim_many(60, 2) == []
    assert (database.finish(first, None), database.finish(first, None)) == (True, False)
    assert database.renew(second, 60)


def test_only_failed_runs_that_are_no_replays_are_queued(database):
    woken = []
    database.on_job(lambda: woken.append(True))
    replay = origin(**{attributes.REPLAY_OF: trace_id(1)})
    for batch in (team(1), team(2, "passed"), team(3, None), team(4, source=replay)):
        settle(database, batch)
    assert work_off(database) == [trace_id(1)]
    assert woken == [True]


def test_a_lease_keeps_others_off_until_it_runs_out_and_then_fences_its_holder(database):
    run = database.run(settle(database, team(1)))
    first = database.claim(0)
    assert database.renew(first, 60)
    assert database.claim(60) is None

    database.renew(first, 0)
    second = database.claim(60)
    assert (first.attempts, second.attempts) == (1, 2)
    database.defer(first, 0, "too late")
    assert not database.renew(first, 60)
    assert not database.finish(first, blame(run, "planner"))
    assert database.finish(second, blame(run))
    assert not database.finish(second, blame(run))
    assert database.verdicts(run.trace_id) == [blame(run)]


def test_deferring_gives_the_attempt_back(database):
    settle(database, team(1))
    database.defer(database.claim(60), 0, "the judge is down")
    job = database.claim(60)
    assert job.attempts == 1
    database.defer(job, 600, "the judge is down")
    assert database.claim(60) is None
    assert not database.finish(job, None)
    assert database.stats().queued_jobs == 1


def test_a_claim_can_be_limited_to_some_runs(database):
    for number in (1, 2):
        settle(database, team(number))
    assert database.claim(60, ()) is None
    assert database.claim(60, (trace_id(2),)).trace_id == trace_id(2)
    assert database.claim(60, (trace_id(2),)) is None


def test_a_job_can_end_without_a_verdict(database):
    run_id = settle(database, team(1, None))
    database.enqueue(run_id)
    database.enqueue(run_id)
    assert database.finish(database.claim(60), None)
    assert database.claim(60) is database.summary(run_id).status is None


def test_a_saved_verdict_a_mark_or_a_deletion_ends_the_job_in_flight(database):
    interruptions = [
        lambda run: database.save_verdict(blame(run, "planner")),
        lambda run: database.mark(run.trace_id, Mark(Outcome.PASSED)),
        lambda run: database.delete(run.trace_id),
    ]
    for number, interrupt in enumerate(interruptions, 1):
        run = database.run(settle(database, team(number)))
        job = database.claim(60)
        interrupt(run)
        assert not database.finish(job, blame(run))
    assert database.stats().queued_jobs == 0


def test_workers_that_race_do_each_job_once(database):
    run_ids = [settle(database, team(number)) for number in range(1, 21)]
    with ThreadPoolExecutor(4) as pool:
        done = [run_id for share in pool.map(work_off, [database] * 4) for run_id in share]
    assert sorted(done) == run_ids
