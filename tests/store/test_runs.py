from dataclasses import replace

import pytest

from failtrace.core import attributes
from failtrace.core.errors import BadInput, NotFound
from failtrace.core.label import Cause, Label, LabelSource
from failtrace.core.run import Mark, Outcome
from failtrace.core.store import RunQuery
from tests.support.stored import SECOND, START, blame, origin, settle, team, trace_id, work_off

REPLAY = origin(**{attributes.REPLAY_OF: trace_id(1)})


def test_runs_are_listed_newest_first_by_any_filter(database):
    settle(database, team(2, "passed", task="Book the ÉTÉ room, 100%"))
    settle(database, team(1))
    settle(database, team(3, None, origin("desk", **{"service.version": "2"}), name="triage"))
    settle(database, team(4, source=REPLAY))
    database.save_verdict(blame(database.run(trace_id(1)), why="Misread the Tariff."))
    database.save_label(trace_id(2), Label((Cause("planner", 1),), LabelSource.IMPORTED))

    for filters, numbers in [
        ({}, [4, 3, 2, 1]),
        ({"limit": 2, "offset": 1}, [3, 2]),
        ({"limit": 0}, []),
        ({"outcome": Outcome.FAILED}, [4, 1]),
        ({"service": "desk", "name": "triage", "version": "2"}, [3]),
        ({"who": "accountant", "category": "wrong_calculation"}, [1]),
        ({"text": "été room"}, [2]),
        ({"text": "ROOM  book"}, [2]),
        ({"text": "room tariff"}, []),
        ({"text": "desk trip"}, [3]),
        ({"text": "%"}, [2]),
        ({"text": "tariff"}, [1]),
        ({"text": "0003a"}, [3]),
        ({"text": "' OR 1=1 --"}, []),
        ({"since_ns": START + 200 * SECOND, "until_ns": START + 350 * SECOND}, [3, 2]),
        ({"labelled": True}, [2]),
        ({"replays": False}, [3, 2, 1]),
        ({"replay_of": trace_id(1)}, [4]),
    ]:
        listed = [run.trace_id for run in database.summaries(RunQuery(**filters))]
        assert listed == [trace_id(number) for number in numbers], filters


def test_a_summary_follows_the_verdict(database):
    run_id = settle(database, team(1))
    assert database.summary(run_id).status == "pending"
    work_off(database)
    summary = database.summary(run_id)
    assert (summary.status, summary.who, summary.when, summary.confidence) == ("blamed", "accountant", 2, 0.7)
    assert (summary.spans, summary.steps, summary.agents) == (4, 4, ("planner", "accountant", "writer"))
    assert database.summaries(RunQuery()) == [summary]


def test_a_reference_is_an_id_a_prefix_or_last(database):
    with pytest.raises(NotFound, match="no runs are stored yet"):
        database.resolve("last")
    for batch in (team(0x11), team(0x12), team(0x20, source=REPLAY)):
        database.add(batch)
    assert database.resolve("0011A") == database.resolve(trace_id(0x11)) == trace_id(0x11)
    assert database.resolve("last") == trace_id(0x12)
    with pytest.raises(BadInput, match="ambiguous"):
        database.resolve("001")
    for unknown in ("", "ff", trace_id(7), "%", "\0"):
        with pytest.raises(NotFound, match="failtrace list"):
            database.resolve(unknown)


def test_similar_runs_put_passed_ones_first_and_hold_no_failure_or_replay(database):
    for batch in (team(1, "passed"), team(2, None), team(3, None), team(4), team(5, "passed", REPLAY)):
        settle(database, batch)
    settle(database, team(6, "passed", name="other"))
    assert [run.trace_id for run in database.similar_runs("shop", "quote", 2)] == [trace_id(1), trace_id(3)]


def test_marking_a_run_failed_queues_it_and_passed_withdraws_its_blame(database):
    run_id = settle(database, team(1, None))
    assert database.claim(60) is None
    database.mark(run_id, Mark(Outcome.FAILED, "480 EUR", "too dear"))
    assert work_off(database) == [run_id]

    database.mark(run_id, Mark(Outcome.PASSED))
    assert database.verdict(run_id) is None
    assert database.summary(run_id).who is None
    assert database.run(run_id).expected == "480 EUR"
    assert [(one.number, bool(one.verdict)) for one in database.revisions(run_id)] == [(1, True), (2, False)]
    assert len(database.verdicts(run_id)) == 1


def test_the_same_mark_again_costs_no_second_verdict(database):
    run_id = settle(database, team(1, None))
    for queued in ([run_id], []):
        database.mark(run_id, Mark(Outcome.FAILED))
        assert work_off(database) == queued


def test_a_judge_does_not_overrule_a_person(database):
    run_id = settle(database, team(1, None))
    database.mark(run_id, Mark(Outcome.PASSED))
    database.mark(run_id, Mark(Outcome.FAILED, by_judge=True))
    assert database.run(run_id).outcome is Outcome.PASSED


def test_every_verdict_is_kept_and_the_last_is_current(database):
    run = database.run(settle(database, team(1)))
    first, second = blame(run), replace(blame(run, "planner"), warnings=("weak",))
    database.save_verdict(first)
    database.save_verdict(second)
    assert database.verdict(run.trace_id) == second
    assert database.verdicts(run.trace_id) == [first, second]


def test_labels_models_replies_and_spending_are_remembered(database):
    run_id = settle(database, team(1))
    assert database.label(run_id) is database.model("shop") is database.cached_reply("key") is None
    for text in ("old", "new"):
        database.save_label(run_id, Label((Cause("planner", 1, text),)))
        database.save_model("shop", text)
        database.cache_reply("key", text)
    assert (
        database.label(run_id).causes[0].why
        == database.model("shop")
        == database.cached_reply("key")
        == "new"
    )
    assert [database.spend(*entry) for entry in (("mon", 5), ("tue", 1), ("mon", -2))] == [5, 1, 3]
