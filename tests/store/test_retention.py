import random
from dataclasses import replace

import pytest

from failtrace.core.errors import NotFound
from failtrace.core.label import Cause, Label
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch, Link, Span
from failtrace.core.store import Retention, RunQuery
from failtrace_collector.store import schema
from failtrace_collector.store.retention import FEEDBACK_GRACE_SECONDS
from tests.support.stored import settle, span_id, team, trace_id, turn, work_off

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

    limit = database.stats().span_bytes // 10
    deleted = database.prune(Retention(max_bytes=limit))
    assert 0.98 * limit < database.stats().span_bytes <= limit
    assert listed(database) == [trace_id(number) for number in (1, *range(deleted + 2, 601))]
    assert database.prune(Retention(max_bytes=0)) == 599 - deleted


def plain(number, position=1):
    attributes = {"http.request.method": "GET", "url.full": random.Random(position).randbytes(200).hex()}
    parent = span_id(1) if position > 1 else ""
    return Span(trace_id(number), span_id(position), parent, "GET /health", attributes=attributes)


def prune_one(database):
    assert database.prune(Retention(max_bytes=database.stats().span_bytes - 1)) == 1


def test_size_takes_plain_traffic_first_then_passing_runs_and_failed_ones_last(database, start_settler):
    for number, outcome in enumerate(("failed", None, "passed"), 1):
        settle(database, team(number, outcome))
    database.add(Batch([plain(4)]))
    database.assemble((trace_id(4),))
    start_settler(600)
    for position in range(2, 40):
        database.add(Batch([plain(5, position), turn(6, position, "planner", "Still at work.")]))

    for number in (4, 5, 3, 2, 1, 6):
        assert database.trace_batch(trace_id(number)).spans
        prune_one(database)
        assert not database.trace_batch(trace_id(number)).spans
    assert database.stats().span_bytes == 0


def test_reports_still_count_the_passing_runs_that_made_room(database):
    for number, outcome in enumerate(("passed", "failed", "passed"), 1):
        settle(database, team(number, outcome))
    prune_one(database)
    tally = database.tally(RunQuery())
    assert (tally.runs, tally.failed, len(listed(database))) == (3, 1, 2)


def test_a_share_of_passing_runs_stays_after_the_grace_period_and_rates_stay_true(database):
    spans = [
        span for number in range(1, 201) for span in team(number, "passed" if number % 4 else None).spans
    ]
    database.add(Batch(spans + team(201).spans))
    database.mark(trace_id(1), Mark(Outcome.PASSED))
    before = database.tally(RunQuery())
    assert database.prune(Retention(keep_passing=0)) == 0

    statement = "UPDATE traces SET arrived_at = arrived_at - ?"
    database.engine.write(lambda session: session.execute(statement, FEEDBACK_GRACE_SECONDS + 1))
    assert database.prune(Retention(keep_passing=1)) == 0
    assert 130 < database.prune(Retention(keep_passing=0.25)) < 170
    assert database.prune(Retention(keep_passing=0.25)) == 0
    database.prune(Retention(keep_passing=0))
    assert listed(database) == [trace_id(1), trace_id(201)]
    after = database.tally(RunQuery())
    assert (after.runs, after.passed, after.failed, after.agents) == (201, 150, 1, before.agents)


def test_sampling_spares_each_turn_of_a_conversation_that_failed_or_goes_on(database):
    turns = {1: ("a", "passed"), 2: ("a", "failed"), 3: ("b", "passed"), 4: ("b", None), 5: ("c", "passed")}
    for number, (conversation, outcome) in turns.items():
        batch = team(number, outcome)
        batch.spans[0].attributes["gen_ai.conversation.id"] = conversation
        settle(database, batch)
        age(database, number, 0 if number == 4 else FEEDBACK_GRACE_SECONDS + 1)
    assert database.prune(Retention(keep_passing=0)) == 1
    assert listed(database) == [trace_id(number) for number in (1, 2, 3, 4)]
