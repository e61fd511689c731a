"""What a store counts, on both engines."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery
from failtrace.core.verdict import Category, Verdict
from failtrace.core.verification import Verification
from failtrace.report.intervals import Trend
from failtrace.report.overview import overview
from failtrace.report.reasons import Gist
from failtrace_collector.store.patterns import MOST_IN_FAMILY
from tests.report.shop import ROUTE, SUM, TIMEOUT, WRITERS_SUM, add, spans_of, verdict_of
from tests.support.stored import SECOND, START, settle


def report(database, **options):
    return overview(database.tally(RunQuery()), **options)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("clerk wrote 450 where the task has 200.", "clerk wrote A-17 where the task has A-71.", True),
        ("clerk wrote New York where the task has Oslo.", "clerk wrote Rome where the task has Graz.", True),
        ('passed "red wool hat" for "blue cap".', 'passed "green tea" for "strong black coffee".', True),
        (
            "The clerk multiplied the nightly rate by the wrong number of nights, so the total is too high.",
            "It used a wrong number of nights when multiplying the rate, which inflated the total.",
            True,
        ),
        ("把每晚价格乘错了，总价是580", "每晚的价格乘错，所以总价为910", True),  # noqa: RUF001
        ("", "", True),
        ("It added the tax twice to the invoice.", "It rounded each line before summing them up.", False),
        ("the tool failed with KeyError: missing key.", "the tool failed with OSError: missing key.", False),
    ],
)
def test_reasons_are_alike_whatever_their_values(one, other, alike):
    assert Gist.of(one, "clerk").is_like(Gist.parse(str(Gist.of(other, "clerk")))) is alike


def test_agent_tool_category_and_reason_each_make_a_pattern(database):
    others = [
        WRITERS_SUM,
        replace(SUM, tool="convert"),
        replace(SUM, category=Category.INVENTED_VALUE),
        replace(SUM, why="accountant forgot the city tax entirely."),
    ]
    ids = add(database, [SUM] * 5 + others + [None])
    first, *rest = report(database).patterns
    assert (first.who, first.tool, first.category, first.count) == ("accountant", None, SUM.category, 5)
    assert [pattern.count for pattern in rest] == [1, 1, 1, 1]
    assert [example.trace_id for example in first.examples] == ids[4:1:-1]
    assert "accountant" in first.suggestion
    assert {run.trace_id for run in database.summaries(RunQuery(pattern=first.id))} == set(ids[:5])


def test_patterns_rank_by_count_or_by_tokens_and_suggest_by_their_error(database):
    add(database, [SUM] * 3 + [None], tokens=100)
    add(database, [TIMEOUT] * 2, tokens=1000)
    add(database, [ROUTE] * 2, tokens=10)
    found = report(database)
    assert [(one.count, one.tokens) for one in found.patterns] == [(3, 300), (2, 2000), (2, 20)]
    assert (found.runs, found.failed, found.passed, found.tokens, found.wasted_tokens) == (
        8,
        7,
        1,
        2420,
        2320,
    )
    (costliest,) = report(database, by_tokens=True, limit=1).patterns
    assert costliest.suggestion.startswith("Give search a longer timeout")


def test_an_agent_is_measured_against_the_runs_it_acted_in(database):
    add(database, [SUM] * 6 + [None] * 34, team=("planner", "accountant"))
    add(database, [WRITERS_SUM] * 4 + [None], team=("planner", "writer", "planner", "writer"))
    agents = [(agent.who, agent.runs, agent.blamed, agent.rate) for agent in report(database).agents]
    assert agents == [("writer", 5, 4, 0.8), ("accountant", 40, 6, 0.15), ("planner", 45, 0, 0)]


def test_a_handoff_breaks_at_its_receiver_or_at_a_sender_who_chose_wrongly(database):
    add(database, [SUM, SUM, ROUTE, TIMEOUT, None])
    add(database, [None] * 3, team=("researcher", "accountant", "researcher", "accountant"))
    assert [(one.sender, one.receiver, one.runs, one.broken) for one in report(database).handoffs] == [
        ("researcher", "accountant", 8, 2),
        ("planner", "researcher", 5, 1),
    ]


def test_the_trend_sets_the_later_runs_against_the_earlier(database):
    add(database, [SUM] * 12 + [ROUTE] * 6 + [None] * 12, at_ns=START)
    add(database, [TIMEOUT] * 12 + [ROUTE] * 6 + [None] * 12, at_ns=START + 10 * 86_400 * SECOND)
    found = report(database)
    trends = {pattern.who: pattern.trend for pattern in found.patterns}
    assert trends == {"accountant": Trend.GONE, "researcher": Trend.NEW, "planner": Trend.STEADY}
    assert [period.runs for period in found.periods] == [30, *[0] * 9, 30]
    assert {one.who: one.counts for one in found.patterns}["planner"] == (6, *[0] * 9, 6)


def test_only_the_current_verdicts_of_failed_runs_that_are_no_replays_count(database):
    kept, proved, passed, revised, unsure, deleted = add(database, [SUM] * 6)
    add(database, [SUM, None], **{"failtrace.replay.of": kept})
    settle(database, Batch(spans_of(0xFFF0, "failed")))
    unknown = settle(database, Batch(spans_of(0xFFF1, None)))
    database.save_verdict(verdict_of(database.run(unknown), SUM))
    database.save_verdict(replace(database.verdict(kept), verification=Verification(True)))
    database.mark(passed, Mark(Outcome.PASSED))
    database.save_verdict(verdict_of(database.run(revised), WRITERS_SUM))
    database.save_verdict(Verdict.inconclusive(database.run(unsure), [], method="test", why="No evidence."))
    database.delete(deleted)

    found = report(database)
    assert (found.runs, found.failed, found.awaiting, found.inconclusive) == (7, 5, 1, 1)
    assert [(one.who, one.count, one.verified) for one in found.patterns] == [
        ("accountant", 2, 1),
        ("writer", 1, 0),
    ]
    assert [example.trace_id for example in found.patterns[0].examples] == [kept, proved]
    database.mark(unknown, Mark(Outcome.FAILED))
    assert report(database).patterns[0].count == 3


def test_free_wording_founds_only_so_many_patterns(database):
    words = [letter * 4 for letter in "abcdefghijklmnopqrstuvwxyz"]
    add(database, [replace(SUM, why=word) for word in words])
    found = report(database)
    assert (found.pattern_count, sum(one.count for one in found.patterns)) == (MOST_IN_FAMILY, len(words))


def test_workers_that_meet_a_new_fault_at_once_found_one_pattern(database):
    runs = [database.run(settle(database, Batch(spans_of(0xFF00 + n, "failed")))) for n in range(6)]
    faults = [replace(SUM, why=f"{SUM.why} again{letter} {letter * 3}") for letter in "abcdef"]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(database.save_verdict, map(verdict_of, runs, faults)))
    assert [pattern.count for pattern in report(database).patterns] == [6]


def test_runs_that_are_decades_apart_or_none_at_all_make_a_report(database):
    assert report(database).runs == 0
    add(database, [SUM], at_ns=1)
    add(database, [SUM])
    assert sum(report(database).patterns[0].counts) == 2
