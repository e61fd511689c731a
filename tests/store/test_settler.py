"""Traces that are read before they are due, and the child processes that read them."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import pytest

from failtrace.core.feedback import Feedback
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.settling import pool, settler
from failtrace_collector.settling.assembler import singly
from failtrace_collector.settling.summarise import summarise_traces
from tests.support.cli import eventually
from tests.support.stored import START, feedback_span, team, trace_id, turn, work_off


@pytest.fixture
def read(monkeypatch):
    """The ids of the traces that a settler has read, once for each time."""
    found = []

    def counting(groups):
        summaries = summarise_traces(groups)
        found.extend(key for group in groups for key in group.chunks)
        return summaries

    monkeypatch.setattr(pool, "summarise_traces", counting)
    return found


def test_a_trace_is_read_once_whether_it_came_whole_or_in_parts(database, start_settler, read):
    database.add(Batch(team(2).spans[1:]))
    database.add(Batch(team(1).spans + team(2).spans[:1]))
    start_settler(0.3)
    eventually(lambda: not database.stats().pending_traces)
    assert sorted(read) == sorted(work_off(database)) == [trace_id(1), trace_id(2)]
    assert [run.spans for run in database.summaries(RunQuery())] == [4, 4]


def test_a_trace_that_comes_whole_is_not_loaded_again_unless_it_has_a_mark(database, start_settler):
    feedback = Feedback(Mark(Outcome.FAILED, reason="thumbs down"), trace_id(2), time_ns=START)
    database.add(Batch([feedback_span(feedback)]))
    start_settler(0.05)
    with patch.object(database.settlement, "load", wraps=database.settlement.load) as load:
        database.add_traces(encode_spans(team(1).spans + team(2, None).spans))
        eventually(lambda: not database.stats().pending_traces)
    assert [call.args for call in load.call_args_list] == [([{trace_id(2)}],)]
    assert sorted(work_off(database)) == [trace_id(1), trace_id(2)]


def test_a_failed_run_is_not_assembled_again_for_its_verdict(database, start_settler):
    start_settler(0.05)
    database.add_traces(encode_spans(team(1).spans + team(2, "passed").spans))
    eventually(lambda: not database.stats().pending_traces)
    with patch.object(database.assembler, "runs_of", wraps=database.assembler.runs_of) as runs_of:
        failed, _ = database.run(trace_id(1)), database.run(trace_id(2))
    assert [call.args for call in runs_of.call_args_list] == [({trace_id(2)},)]
    assert database.assembler.runs_of(frozenset([trace_id(1)])) == [failed]


def test_an_early_summary_is_not_saved_for_a_trace_that_has_changed_since(database, start_settler, read):
    database.add(Batch(team(1).spans + team(2).spans + team(3).spans))
    start_settler(1)
    eventually(lambda: len(read) == 3)
    database.add(Batch([turn(1, 40, "booker", "Booked.")]))
    database.mark(trace_id(2), Mark(Outcome.PASSED))
    database.delete(trace_id(3))

    eventually(lambda: not database.stats().pending_traces)
    assert [(run.trace_id, run.outcome, run.spans) for run in database.summaries(RunQuery())] == [
        (trace_id(2), Outcome.PASSED, 4),
        (trace_id(1), Outcome.FAILED, 5),
    ]
    assert work_off(database) == [trace_id(1)]


def test_a_sender_waits_while_too_much_is_unread(database, start_settler, monkeypatch):
    reading, may_read = threading.Event(), threading.Event()

    def stalled(groups):
        reading.set()
        may_read.wait(120)
        return summarise_traces(groups)

    monkeypatch.setattr(pool, "summarise_traces", stalled)
    monkeypatch.setattr(settler, "TRACE_OVERHEAD_BYTES", settler.PORTION_BYTES)
    monkeypatch.setattr(settler, "_LONGEST_DELAY_SECONDS", 600)
    database.add(Batch([span for number in range(1, 20) for span in team(number).spans]))
    start_settler(600)
    assert reading.wait(120)
    with ThreadPoolExecutor() as senders:
        sender = senders.submit(database.add_traces, encode_spans(team(20).spans))
        try:
            with pytest.raises(TimeoutError):
                sender.result(0.3)
        finally:
            may_read.set()
        assert sender.result(120).new == 4


def test_a_read_that_outlasts_its_lease_is_not_repeated(database, start_settler, read, monkeypatch):
    monkeypatch.setattr(settler, "_LEASE_SECONDS", 0)
    database.add(team(1))
    running = start_settler(0)
    eventually(lambda: not database.stats().pending_traces)
    running.stop()
    assert read == [trace_id(1)]


def test_a_trace_settles_when_there_is_no_room_to_read_it_early(database, start_settler, monkeypatch):
    monkeypatch.setattr(settler, "_MOST_SUMMARIES_HELD", 0)
    start_settler(0.05)
    database.add(team(1))
    assert eventually(lambda: database.claim(60)).trace_id == trace_id(1)


@pytest.mark.slow
@pytest.mark.parametrize("location", ["duckdb"], indirect=True)
def test_a_trace_that_kills_its_child_process_is_set_aside_alone(database, monkeypatch, tmp_path):
    monkeypatch.setattr(pool, "_WORTH_STARTING_BYTES", 0)
    (tmp_path / "signal.py").write_text("raise SystemExit('imported from the working directory')")
    monkeypatch.chdir(tmp_path)
    database.add(Batch(team(1).spans + team(2).spans))
    harmless, deadly = database.settlement.load(singly([trace_id(1), trace_id(2)]))
    children = pool.SummaryPool()
    try:
        found = children.summarise([replace(deadly, marks=Deadly()), harmless])
    finally:
        children.stop()
    assert "the converter died" in found[0].error
    assert found[1].runs == summarise_traces([harmless])[0].runs != []


class Deadly(dict):
    """Ends the process that it is sent to, as running out of memory would."""

    def __reduce__(self):
        return os._exit, (1,)
