from dataclasses import replace

import pytest

from failtrace.core.errors import NotFound
from failtrace.core.label import Cause, Label
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch, Link
from failtrace.core.store import Retention, RunQuery
from failtrace_collector.store import schema
from tests.support.stored import settle, span_id, team, trace_id, work_off

LINKED = {"links": (Link(trace_id(1), span_id(1)),)}


def listed(database):
    return sorted(run.trace_id for run in database.summaries(RunQuery()))


def age(database, number, seconds):
    statement = "UPDATE traces SET arrived_at = arrived_at - ? WHERE trace_id = ?"
    database.engine.write(lambda session: session.execute(statement, seconds, trace_id(number)))


def test_deleting_a_run_leaves_no_row_of_any_of_its_traces(database):
    settle(database, team(1, None))
    settle(database, team(2, **LINKED))
    work_off(database)
    database.save_label(trace_id(1), Label((Cause("planner", 1),)))
    database.mark(trace_id(1), Mark(Outcome.FAILED, reason="too dear"))

    database.delete(trace_id(2))
    filled = database.engine.read(
        lambda session: {
            table for table in schema.tables(session) if session.execute(f"SELECT 1 FROM {table}")
        }
    )
    assert filled == {"failtrace_migrations", "operations", "patterns"}
    with pytest.raises(NotFound):
        database.delete(trace_id(1))
    assert database.add(team(1)) == 4


def test_old_runs_go_but_not_labelled_ones_nor_those_that_went_on_lately(database):
    for batch in (team(1, None), team(2, **LINKED), team(3), team(4), team(5)):
        settle(database, batch)
    database.save_label(trace_id(4), Label((Cause("planner", 1),)))
    for number in (1, 3, 4):
        age(database, number, 7200)

    assert database.prune(Retention()) == 0
    assert database.prune(Retention(max_age_seconds=3600)) == 1
    assert listed(database) == [trace_id(1), trace_id(4), trace_id(5)]
    age(database, 2, 7200)
    assert database.prune(Retention(max_age_seconds=3600)) == 2


def test_the_oldest_runs_go_until_the_rest_fit(database):
    for first in (1, 301):
        spans = [replace(s, trace_id=trace_id(n)) for n in range(first, first + 300) for s in team(1).spans]
        database.add(Batch(spans))
    database.save_label(trace_id(1), Label((Cause("planner", 1),)))
    assert len(listed(database)) == 600

    assert database.prune(Retention(max_bytes=database.stats().span_bytes // 6)) == 500
    assert listed(database) == [trace_id(number) for number in (1, *range(502, 601))]
    assert database.prune(Retention(max_bytes=0)) == 99
