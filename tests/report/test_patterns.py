"""What a store counts, on both engines."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from zlib import crc32

import pytest

from failtrace.core.label import Cause, Label
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery
from failtrace.core.verdict import BlameOrigin, Category, Certainty, Verdict
from failtrace.core.verification import Verification
from failtrace.report.causes import error_kind
from failtrace.report.describe import describe
from failtrace.report.intervals import Trend
from failtrace.report.markdown import markdown
from failtrace.report.overview import overview
from tests.report.shop import ROUTE, SUM, TIMEOUT, WRITERS_SUM, add, spans_of, verdict_of
from tests.support.stored import SECOND, START, settle


def report(database, **options):
    return overview(database.tally(RunQuery()), **options)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("KeyError: 'Graz'", "KeyError: 'room 12' is unknown", True),
        (
            "Error: flight HAT030 not available on 2 May",
            "Error: flight HAT9 not available",
            True,
        ),
        ("no user 'ann lee' was found", "no user 'Bo' was found", True),
        ("Traceback (most recent call last):\n" + "  File x\n" * 90 + "OSError: full", "OSError: gone", True),
        ("KeyError: missing key", "OSError: missing key", False),
        ("APIError: Error code: 429 - slow down", "APIError: Error code: 401 - no key", False),
        ("Error: not enough seats on flight HAT290", "Error: payment method not found", False),
    ],
)
def test_errors_are_of_one_kind_whatever_their_values(one, other, alike):
    assert (error_kind(one) == error_kind(other)) is alike


def test_facts_of_the_blamed_step_make_a_pattern_and_wording_does_not(database):
    others = [
        WRITERS_SUM,
        replace(SUM, category=Category.PREMATURE_STOP),
        replace(SUM, tool="convert"),
        replace(SUM, tool="convert", blamed="tool_result"),
        replace(SUM, tool="convert", blamed="tool_result", error="KeyError: 'CHF'"),
        replace(SUM, tool="convert", blamed="message"),
        replace(SUM, tool="rates", blamed="message"),
    ]
    reworded = [replace(SUM, why=why) for why in ("It forgot the city tax.", "总价是580", "")]
    ids = add(database, [replace(SUM, category=Category.INVENTED_VALUE), SUM, *reworded, *others, None])
    first, *rest = report(database).patterns
    assert (first.who, first.tool, first.category, first.count) == ("accountant", None, SUM.category, 5)
    assert [pattern.count for pattern in rest] == [1] * len(others)
    assert "`accountant`: wrong calculation after `rates`" in markdown(describe(report(database)))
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


def test_a_judges_advice_is_the_suggestion_while_its_step_is_blamed(database):
    (run_id,) = add(database, [SUM])
    database.save_verdict(replace(database.verdict(run_id), advice="Put the {nights} in its prompt."))
    assert report(database).patterns[0].suggestion == "Put the {nights} in its prompt."
    database.save_label(run_id, Label((Cause("planner", 1),)))
    assert "planner" in report(database).patterns[0].suggestion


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


def test_leads_are_counted_apart_and_break_no_handoff(database):
    firm, *_ = add(database, [SUM, *[replace(SUM, certainty=Certainty.LEAD)] * 3])
    add(database, [replace(ROUTE, certainty=Certainty.LEAD)] * 2)
    found = report(database)
    assert [(one.count, one.leads) for one in found.patterns] == [(4, 3), (2, 2)]
    assert (found.leads, found.agents[0].blamed, found.agents[0].leads) == (5, 4, 3)
    assert found.patterns[0].examples[0].trace_id == firm
    assert [(one.receiver, one.broken) for one in found.handoffs] == [("accountant", 1)]
    mixed, unsure = markdown(describe(found)).split("### ")[1:]
    assert "1 firm, 3 leads" in mixed
    assert "**2 leads**" in unsure
    assert "only leads" in unsure
    assert "only leads" not in mixed


def test_a_mistake_from_an_earlier_turn_is_grouped_where_it_began(database):
    database.announcements.enable()
    *earlier, one, other = add(database, [None, None, SUM, ROUTE])
    for first, last in zip(earlier, (one, other), strict=True):
        origin = BlameOrigin(first, "researcher", 2)
        database.save_verdict(
            replace(database.verdict(last), origin=origin, category=Category.INVENTED_VALUE)
        )
    found = report(database)
    assert [(one.who, one.kind, one.count) for one in found.patterns] == [("researcher", "message", 2)]
    assert (found.agents[0].who, found.handoffs) == ("researcher", ())
    (news,) = database.announcements.claim(0)
    assert (news.who, news.trace_id, news.origin.trace_id) == ("researcher", one, earlier[0])


def test_a_label_moves_a_run_to_the_pattern_of_its_step(database):
    _, corrected = add(database, [replace(SUM, certainty=Certainty.LEAD)] * 2)
    database.save_label(corrected, Label((Cause("planner", 1, "Too few nights."),)))
    assert {(one.who, one.count, one.leads) for one in report(database).patterns} == {
        ("accountant", 1, 1),
        ("planner", 1, 0),
    }


def test_a_pattern_of_format_1_keeps_its_id_and_takes_new_failures(database):
    missing = replace(TIMEOUT, error="KeyError: 'Graz'")
    add(database, [TIMEOUT])

    def as_format_1(session):
        session.execute("UPDATE patterns SET id = 'old', gist = ?", f"!{crc32(b'TimeoutError'):x} 1f 2e")
        session.execute("UPDATE runs SET pattern = 'old'")

    database.engine.write(as_format_1)
    add(database, [missing, TIMEOUT, TIMEOUT])
    assert [(one.id == "old", one.count) for one in report(database).patterns] == [(True, 3), (False, 1)]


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
