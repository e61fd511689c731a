"""`failtrace.mark()` as the collector gets it: early, late, twice and out of order."""

import itertools

import pytest

from failtrace.core.feedback import Feedback
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery
from tests.support.stored import SECOND, START, chat_turn, feedback_span, settle, trace_id, work_off

DOWN, UP = Mark(Outcome.FAILED, reason="thumbs down"), Mark(Outcome.PASSED)


def after_turn(number, mark=DOWN, seconds=95, **target):
    """Feedback that was given when that turn had ended and the next had not begun."""
    target = {"conversation": "chat-1", "service": "shop"} | target
    return Batch([feedback_span(Feedback(mark, time_ns=START + (number * 100 + seconds) * SECOND, **target))])


def outcomes(database, **query):
    return [run.outcome.value for run in reversed(database.summaries(RunQuery(**query)))]


@pytest.mark.slow
def test_feedback_finds_its_turn_in_whatever_order_things_arrive(database):
    for case, order in enumerate(itertools.permutations(range(4))):
        first, chat = 10 * case + 1, f"chat-{case}"
        parts = [chat_turn(first + turn, chat) for turn in range(3)] + [
            after_turn(first + 1, conversation=chat)
        ]
        for part in order:
            database.add(parts[part])
            database.summaries(RunQuery(limit=0))  # This settles what is pending.
        assert outcomes(database, conversation=chat) == ["unknown", "failed", "unknown"], order
        assert work_off(database) == [trace_id(first + 1)], order


def test_feedback_on_a_turn_that_is_still_pending_never_fails_the_turn_before(database):
    settle(database, chat_turn(1))
    database.add(chat_turn(2))
    database.add(after_turn(2))
    queued = []
    database.on_job(lambda: queued.extend(work_off(database)))
    assert outcomes(database) == ["unknown", "failed"]
    assert queued == [trace_id(2)]


@pytest.mark.parametrize("run_first", [True, False])
def test_the_feedback_that_was_given_last_holds_however_often_each_arrives(database, run_first):
    down, up = after_turn(1, trace_id=trace_id(1).upper()), after_turn(1, UP, 99, trace_id=trace_id(1))
    for batch in (chat_turn(1), up, down, down) if run_first else (up, down, chat_turn(1), down):
        database.add(batch)
    assert outcomes(database) == ["passed"]
    assert [entry.mark for entry in database.history(trace_id(1))] == [DOWN, UP]

    database.undo(trace_id(1))
    database.add(up)
    assert outcomes(database) == ["failed"]


def test_feedback_stays_within_its_service_and_conversation(database):
    settle(database, chat_turn(1))
    for stray in (after_turn(1, service="desk"), after_turn(1, conversation="chat-2"), after_turn(0)):
        database.add(stray)
    assert outcomes(database) == ["unknown"]
    assert database.stats().pending_traces == 0


def test_a_person_overrules_feedback_from_a_clock_that_runs_ahead(database):
    run_id = settle(database, chat_turn(1))
    database.add(after_turn(1, seconds=10**9))
    assert outcomes(database) == ["failed"]
    database.mark(run_id, UP)
    assert outcomes(database) == ["passed"]


def test_runs_are_found_by_conversation_metadata_and_tags(database):
    settle(database, chat_turn(1, "a", plan="pro", tags="beta,eu-west", note='x\n"plan": "free"'))
    settle(database, chat_turn(2, "b", plan="professional", city="Zürich", tags="eu"))
    for query, numbers in [
        ({"conversation": "a"}, [1]),
        ({"metadata": {"plan": "pro"}}, [1]),
        ({"metadata": {"plan": "free"}}, []),
        ({"metadata": {"lan": "pro"}}, []),
        ({"metadata": {"city": "Zürich", "plan": "professional"}}, [2]),
        ({"metadata": {"city": "Zürich", "plan": "pro"}}, []),
        ({"metadata": {"tags": "eu"}}, [2]),
        ({"metadata": {"tags": "eu-west,beta"}}, [1]),
        ({"text": "zürich shop"}, [2]),
    ]:
        assert [run.trace_id for run in database.summaries(RunQuery(**query))] == list(
            map(trace_id, numbers)
        ), query
    assert database.summary(trace_id(2)).metadata == {"plan": "professional", "city": "Zürich", "tags": "eu"}
