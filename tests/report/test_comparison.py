import math
from collections import Counter
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from failtrace.core.tally import Proportion
from failtrace.report.comparison import compare
from failtrace.report.intervals import ALPHA, change, interval
from tests.report.shop import ROUTE, SUM, TIMEOUT, WRITERS_SUM, tally_of


def compared(before, after, runs=(200, 200)):
    return compare(("a", "b"), tally_of(runs[0], before), tally_of(runs[1], after))


def trends(comparison):
    return {row.who: row.change.trend for row in comparison.patterns}


def chance(hits, runs, rate):
    return sum(math.comb(runs, hit) * rate**hit * (1 - rate) ** (runs - hit) for hit in hits)


@given(st.integers(2, 300), st.floats(0, 1), st.sampled_from([0.05, 1e-3, 1e-6]))
def test_an_interval_ends_where_the_binomial_tail_is_half_the_risk(runs, part, risk):
    failures = 1 + round(part * (runs - 2))
    low, high = interval(Proportion(failures, runs), risk)
    assert chance(range(failures, runs + 1), runs, low) == pytest.approx(risk / 2, rel=1e-3)
    assert chance(range(failures + 1), runs, high) == pytest.approx(risk / 2, rel=1e-3)


def test_intervals_hold_at_the_extremes():
    assert interval(Proportion(0, 10)) == pytest.approx((0, 0.3085), abs=1e-4)
    assert interval(Proportion(10, 10)) == pytest.approx((0.6915, 1), abs=1e-4)
    assert interval(Proportion(5 * 10**6, 10**7)) == pytest.approx((0.49969, 0.50031), abs=1e-5)
    assert change(Proportion(3, 3), Proportion(0, 0)).trend == "unclear"


def test_patterns_go_come_and_stay():
    result = compared({SUM: 30, ROUTE: 20}, {TIMEOUT: 25, ROUTE: 24})
    assert trends(result) == {"researcher": "new", "accountant": "gone", "planner": "steady"}
    assert [row.regression for row in result.patterns] == [True, False, False]
    assert (result.regression, result.failures.trend) == (True, "steady")


def test_rates_are_compared_and_not_counts():
    assert trends(compared({SUM: 20}, {SUM: 200}, (200, 2000))) == {"accountant": "steady"}
    assert trends(compared({SUM: 40}, {SUM: 40}, (2000, 200))) == {"accountant": "rising"}
    assert trends(compared({SUM: 40}, {SUM: 40}, (200, 2000))) == {"accountant": "falling"}


def test_a_few_failures_on_one_side_are_no_change():
    result = compared({SUM: 2}, {TIMEOUT: 3})
    assert (set(trends(result).values()), result.regression) == ({"unclear"}, False)


def test_a_fault_that_moves_is_a_regression_only_if_it_grows():
    result = compared({SUM: 30}, {WRITERS_SUM: 28})
    assert [(row.change.trend, row.moved_to, row.moved_from) for row in result.patterns] == [
        ("moved", "writer", None),
        ("moved", None, "accountant"),
    ]
    assert not result.regression
    grown = compared({SUM: 30, ROUTE: 60}, {WRITERS_SUM: 90})
    assert (grown.regression, grown.patterns[0].moved_from) == (True, "accountant")


@pytest.mark.parametrize(
    ("after", "trend"),
    [
        ({replace(WRITERS_SUM, error="OverflowError"): 28}, "gone"),
        ({SUM: 27, WRITERS_SUM: 20}, "steady"),
    ],
)
def test_another_fault_or_one_that_spreads_has_not_moved(after, trend):
    assert trends(compared({SUM: 30}, after)) == {"accountant": trend, "writer": "new"}


def test_one_off_failures_do_not_hide_a_regression_and_count_together():
    rare = {replace(SUM, who=f"agent{number}"): 1 for number in range(100)}
    assert trends(compared(rare, rare | {TIMEOUT: 8}, (1000, 1000)))["researcher"] == "new"
    result = compared({}, rare, (1000, 1000))
    assert (result.regression, set(trends(result).values())) == (True, {"unclear"})


@pytest.mark.parametrize(
    ("runs", "patterns", "rate"), [((30, 30), 3, 0.15), ((1000, 1000), 40, 0.015), ((5000, 20), 40, 0.002)]
)
def test_noise_is_seldom_called_a_change_however_many_patterns_there_are(runs, patterns, rate):
    random, trials = Random(0), 200
    faults = [replace(SUM, who=f"agent{number}") for number in range(patterns)]

    def draw(size):
        drawn = random.choices([*faults, None], [rate] * patterns + [1 - rate * patterns], k=size)
        return Counter(filter(None, drawn))

    results = [compared(draw(runs[0]), draw(runs[1]), runs) for _ in range(trials)]
    alarms = sum(one.regression or bool(set(trends(one).values()) - {"steady", "unclear"}) for one in results)
    assert alarms <= ALPHA * trials
