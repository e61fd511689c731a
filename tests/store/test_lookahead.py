"""Traces that are studied before they are due, and the child processes that study them."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.settling import lookahead, study_pool
from failtrace_collector.settling.assembler import Policy, load_groups
from failtrace_collector.settling.summarise import study
from tests.support.cli import eventually
from tests.support.stored import team, trace_id, turn, work_off


def export(database, spans):
    return database.add_traces(encode_spans(spans))


def groups(database, *numbers):
    members = [frozenset([trace_id(number)]) for number in numbers]
    return database.engine.read(lambda session: load_groups(session, members))


def test_a_trace_is_studied_once_whether_it_came_whole_or_in_parts(database, monkeypatch):
    studied = []

    def counting(some):
        studied.extend(key for group in some for key in group.chunks)
        return study(some)

    monkeypatch.setattr(study_pool, "study", counting)
    export(database, team(2).spans[1:])

    receipt = export(database, team(1).spans + team(2).spans[:1])
    ahead = lookahead.Lookahead(database.engine, study_pool.StudyPool(), 0)
    ahead.offer(receipt.endings, 0)
    ahead.start()
    try:
        database.assembler.settle_studied(eventually(lambda: ahead.take_due(10)), Policy(study=counting))
    finally:
        ahead.stop()
    assert sorted(studied) == sorted(work_off(database)) == [trace_id(1), trace_id(2)]
    assert [run.spans for run in database.summaries(RunQuery())] == [4, 4]


def test_what_was_studied_early_does_not_settle_a_trace_that_has_changed_since(database, start_settler):
    start_settler(600)
    database.add(Batch(team(1).spans + team(2).spans + team(3).spans))
    early = study(groups(database, 1, 2, 3))
    database.add(Batch([turn(1, 40, "booker", "Booked.")]))
    database.mark(trace_id(2), Mark(Outcome.PASSED))
    database.delete(trace_id(3))

    database.assembler.settle_studied(early, Policy())

    assert [(run.trace_id, run.outcome) for run in database.summaries(RunQuery())] == [
        (trace_id(2), Outcome.PASSED)
    ]
    assert (database.stats().pending_traces, database.claim(60)) == (1, None)


def test_a_sender_waits_while_too_much_is_unread(database, monkeypatch):
    monkeypatch.setattr(lookahead, "_CROWDED_BYTES", 1)
    ahead = lookahead.Lookahead(database.engine, study_pool.StudyPool(), 0)
    with ThreadPoolExecutor() as pool:
        sender = pool.submit(ahead.offer, export(database, team(1).spans).endings, 600)
        with pytest.raises(TimeoutError):
            sender.result(0.2)
        ahead.start()
        sender.result(120)
    ahead.stop()


def test_a_trace_that_finds_no_room_settles_all_the_same(database, start_settler, monkeypatch):
    monkeypatch.setattr(lookahead, "_MOST_HELD_BYTES", 0)
    start_settler(0.05)
    export(database, team(1).spans)
    assert eventually(lambda: database.claim(60)).trace_id == trace_id(1)


@pytest.mark.parametrize("location", ["duckdb"], indirect=True)
def test_a_trace_that_kills_its_child_process_is_set_aside_alone(database, monkeypatch):
    monkeypatch.setattr(study_pool, "_WORTH_STARTING_BYTES", 0)
    database.add(Batch(team(1).spans + team(2).spans))
    harmless, deadly = groups(database, 1, 2)
    pool = study_pool.StudyPool()
    try:
        found = pool.study_share([replace(deadly, marks=Deadly()), harmless])
    finally:
        pool.dismiss()
    assert "the converter died" in found[0].error
    assert found[1].runs == study([harmless])[0].runs != []


class Deadly(dict):
    """Ends the process that it is sent to, as running out of memory would."""

    def __reduce__(self):
        return os._exit, (1,)
