import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import permutations

import pytest

from failtrace.core.errors import FailtraceError
from failtrace.core.label import Cause, Label, LabelSource
from failtrace.core.run import GapKind, Mark, Outcome
from failtrace.core.span import Batch, Link
from failtrace.core.store import RunQuery
from failtrace.core.verdict import STALE
from failtrace_collector.assembly import assemble
from failtrace_collector.database import open_database
from failtrace_collector.settling import summarise
from failtrace_collector.settling.assembler import singly
from failtrace_collector.store.settlement import Policy
from tests.support.captures import capture
from tests.support.cli import eventually
from tests.support.stored import blame, settle, span_id, team, top, trace_id, turn, work_off


def continuing(number, earlier, outcome="failed"):
    links = (Link(trace_id(earlier), span_id(1)),)
    return Batch(
        [top(number, outcome, links=links), turn(number, 10 + number, "booker", f"Booked, part {number}.")]
    )


def test_a_quiet_trace_is_assembled_and_its_failure_queued(database, start_settler):
    start_settler(0.05)
    database.add(team(1))
    assert eventually(lambda: database.claim(60)).trace_id == trace_id(1)
    assert database.stats().pending_traces == 0


def test_a_trace_that_is_still_arriving_can_be_read_but_is_not_judged_yet(database, start_settler):
    start_settler(600)
    database.add(team(1))
    assert database.summaries(RunQuery()) == []
    assert database.run(database.resolve("0001")).outcome is Outcome.FAILED
    assert database.claim(60) is None
    database.assemble((trace_id(1),))
    assert work_off(database) == [trace_id(1)]


def test_last_is_the_run_that_has_just_ended_though_it_has_not_settled(database, start_settler):
    settle(database, team(1))
    start_settler(3600)
    database.add(Batch(team(2).spans + team(3).spans[1:]))
    assert database.resolve("last") == trace_id(2)
    assert [run.trace_id for run in database.summaries(RunQuery())] == [trace_id(2), trace_id(1)]
    assert database.stats().pending_traces == 2


def test_what_a_dead_collector_left_pending_is_listed_and_queued(location):
    with open_database(location) as database:
        database.add(team(1))
    with open_database(location) as database:
        assert [run.status for run in database.summaries(RunQuery())] == ["pending"]


def test_a_run_whose_top_span_never_comes_is_handled_later_as_incomplete(database, start_settler):
    """https://github.com/mlflow/mlflow/issues/26046"""
    database.add(Batch(team(1).spans[1:] + team(2).spans))
    start_settler(0.25)
    eventually(lambda: database.stats().pending_traces == 0)
    times = "SELECT settled_at - arrived_at FROM traces WHERE trace_id = ?"
    assert database.engine.read(lambda session: session.execute(times, trace_id(1)))[0][0] >= 8 * 0.25
    assert GapKind.INCOMPLETE in [gap.kind for gap in database.run(trace_id(1)).gaps]
    assert sorted(work_off(database)) == [trace_id(1), trace_id(2)]


def test_a_top_span_with_a_remote_parent_settles(database, start_settler):
    start_settler(0.05)
    database.add(team(1, parent_id=span_id(999)))
    assert not database.run(eventually(lambda: database.claim(60)).trace_id).gaps


def test_a_run_taken_for_dead_loses_its_blame_when_it_ends_well(database):
    batch = team(1, None)
    run_id = settle(database, Batch(batch.spans[1:]))
    assert work_off(database) == [run_id]
    settle(database, batch)
    assert (database.summary(run_id).outcome, database.verdict(run_id)) == (Outcome.UNKNOWN, None)
    assert len(database.verdicts(run_id)) == 1


def test_every_order_of_arrival_gives_the_same_history(database):
    """https://github.com/Arize-ai/phoenix/pull/2632"""
    spans = [*team(1).spans, turn(1, 40, "critic", "Fine.")]
    orders = {trace_id(number): order for number, order in enumerate(permutations(spans), 1)}
    for position in range(len(spans)):
        database.add(Batch([replace(order[position], trace_id=key) for key, order in orders.items()]))
        database.assemble(tuple(orders))
    histories = [database.run(key).steps for key in orders]
    assert len(histories[0]) == 5
    assert all(history == histories[0] for history in histories)


def test_a_late_step_redoes_the_verdict_and_blame_and_labels_stay_on_their_spans(database):
    run_id = settle(database, team(1))
    work_off(database)
    database.save_label(
        run_id, Label((Cause("writer", 3, span_id=span_id(130)),), source=LabelSource.IMPORTED)
    )

    settle(database, Batch([turn(1, 5, "scout", "Lisbon it is.")]))
    stale = database.verdict(run_id)
    assert (stale.when, stale.span_id, stale.warnings) == (3, span_id(120), (STALE,))
    assert stale.suspects[0].when == stale.suspects[0].evidence[0].when == database.summary(run_id).when == 3
    assert database.label(run_id).causes[0].when == 4

    assert work_off(database) == [run_id]
    assert database.verdict(run_id).warnings == ()
    assert len(database.verdicts(run_id)) == 2


def test_a_late_step_fences_off_the_job_in_flight(database):
    run = database.run(settle(database, team(1)))
    job = database.claim(60)
    settle(database, Batch([turn(1, 5, "scout", "Lisbon it is.")]))
    assert not database.finish(job, blame(run))
    assert work_off(database) == [run.trace_id]


def test_late_spans_that_are_no_steps_cost_no_second_verdict(database):
    run_id = settle(database, team(1))
    work_off(database)
    ours = replace(turn(1, 50, "accountant", "blamed", error="blamed"), name="failtrace.verdict")
    request = replace(turn(1, 60, "", ""), name="GET /rates", attributes={"http.method": "GET"})
    settle(database, Batch([ours, request]))
    assert database.claim(60) is None
    assert database.verdict(run_id).warnings == ()
    assert len(database.batch(run_id).spans) == 6


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 1, 2), (2, 3, 1)])
def test_linked_traces_become_one_run_whenever_each_arrives(database, order):
    parts = {1: team(1, None), 2: continuing(2, 1, None), 3: continuing(3, 2)}
    for number in order:
        settle(database, parts[number])
    (summary,) = database.summaries(RunQuery())
    assert summary.trace_ids == (trace_id(1), trace_id(2), trace_id(3))
    assert database.resolve("0003") == database.resolve("000") == trace_id(1)
    assert len(database.batch(trace_id(2)).spans) == 8
    assert work_off(database) == [trace_id(1)]


def test_a_run_waits_for_a_joined_trace_that_is_still_arriving(database):
    database.add(Batch(team(1, None).spans + continuing(2, 1, None).spans + continuing(3, 2).spans))
    busy = Policy(ready_at=lambda trace: math.inf if trace.trace_id == trace_id(3) else 0, longest_wait=600)
    due = {trace_id(1), trace_id(2)}
    database.assembler.save(database.assembler.read(singly(due)), due, busy)
    assert (database.stats().runs, database.stats().pending_traces) == (0, 3)
    database.assembler.settle([trace_id(3)])
    assert (work_off(database), database.stats().pending_traces) == ([trace_id(1)], 0)


def test_a_real_run_of_many_traces_is_whole_before_it_has_settled(database, start_settler):
    start_settler(600)
    sent = capture("autogen-native-a")
    database.add(sent)
    (whole,) = assemble(sent)
    assert database.run(whole.trace_id) == whole


def test_a_merged_run_keeps_the_verdicts_marks_and_labels_of_its_parts(database):
    later = settle(database, continuing(2, 1, None))
    database.mark(later, Mark(Outcome.FAILED))
    database.save_verdict(blame(database.run(later), "booker"))
    database.save_label(later, Label((Cause("booker", 1),), source=LabelSource.IMPORTED))

    run = database.run(settle(database, team(1, None)))
    assert run.outcome is Outcome.FAILED
    assert database.verdict(later).trace_id == run.trace_id == trace_id(1)
    assert run.step(database.verdict(later).when).agent == "booker"
    assert run.step(database.label(later).causes[0].when).agent == "booker"
    work_off(database)
    first, second = (revision.number for revision in database.revisions(later))
    assert first < second


def test_linked_traces_that_settle_at_the_same_moment_still_join(database):
    for number in range(1, 21, 2):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(settle, [database] * 2, [team(number, None), continuing(number + 1, number)]))
    assert [len(run.trace_ids) for run in database.summaries(RunQuery())] == [2] * 10
    assert len(work_off(database)) == 10


def test_sampled_runs_of_unknown_outcome_are_queued_once(database, start_settler):
    for number in (1, 2):
        database.add(team(number, None))
    start_settler(0, sampled=lambda run_id, service: run_id == trace_id(2))
    eventually(lambda: database.stats().pending_traces == 0)
    assert work_off(database) == [trace_id(2)]


def test_a_trace_that_crashes_the_converter_is_set_aside_and_the_rest_go_on(database, monkeypatch):
    def fragile(batch, real=summarise.assemble_with_joins):
        if trace_id(1) in batch.trace_ids:
            raise KeyError("parts")
        return real(batch)

    monkeypatch.setattr(summarise, "assemble_with_joins", fragile)
    database.add(Batch(team(1).spans + team(2).spans))
    assert [run.trace_id for run in database.summaries(RunQuery())] == [trace_id(2)]
    assert database.set_aside(10) == {trace_id(1): "KeyError: 'parts'"}
    assert len(database.batch(trace_id(1)).spans) == 4
    with pytest.raises(FailtraceError, match=r"could not be converted \(KeyError"):
        database.run(trace_id(1))

    monkeypatch.undo()
    assert database.run(trace_id(1)).outcome is Outcome.FAILED
    assert database.set_aside(10) == {}
    assert sorted(work_off(database)) == [trace_id(1), trace_id(2)]
