"""Tells a change in a failure rate from noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from failtrace.core.tally import Proportion

ALPHA = 0.05
"""The significance level: the chance that any change in one report is only noise."""


class Trend(StrEnum):
    NEW = "new"
    RISING = "rising"
    MOVED = "moved"
    FALLING = "falling"
    GONE = "gone"
    STEADY = "steady"
    UNCLEAR = "unclear"
    """Too rare to tell, or seen on one side only, which may be chance."""


@dataclass(frozen=True, slots=True)
class Change:
    before: Proportion
    after: Proportion
    difference: float
    """The rate after minus the rate before."""
    low: float
    high: float
    trend: Trend

    @property
    def is_worse(self) -> bool:
        return self.trend in (Trend.NEW, Trend.RISING)

    @property
    def is_better(self) -> bool:
        return self.trend in (Trend.GONE, Trend.FALLING)


def corrected_alpha(pairs: Sequence[tuple[Proportion, Proportion]]) -> float:
    """The significance level for each of several simultaneous tests (Bonferroni).

    Tests with too few failures ever to be significant are not counted (Tarone), so that one-off failures
    do not weaken the others.
    """
    return ALPHA / max(1, sum(_could_show_change(*pair) for pair in pairs))


def change(before: Proportion, after: Proportion, alpha: float = ALPHA) -> Change:
    """The interval joins the exact intervals of the two rates, as in Newcombe's square-and-add method."""
    (before_low, before_high), (after_low, after_high) = interval(before, alpha), interval(after, alpha)
    difference = after.rate - before.rate
    low = difference - math.hypot(after.rate - after_low, before_high - before.rate)
    high = difference + math.hypot(after_high - after.rate, before.rate - before_low)
    if not _could_show_change(before, after):
        trend = Trend.UNCLEAR
    elif low > 0:
        trend = Trend.RISING if before.failures else Trend.NEW
    elif high < 0:
        trend = Trend.FALLING if after.failures else Trend.GONE
    else:
        trend = Trend.STEADY if before.failures and after.failures else Trend.UNCLEAR
    return Change(before, after, round(difference, 6), round(low, 6), round(high, 6), trend)


def interval(share: Proportion, alpha: float = ALPHA) -> tuple[float, float]:
    """The exact Clopper-Pearson interval. Approximations give false alarms on small counts."""
    low = _lowest_rate(share.failures, share.runs, alpha / 2)
    return low, 1 - _lowest_rate(share.runs - share.failures, share.runs, alpha / 2)


def _could_show_change(before: Proportion, after: Proportion) -> bool:
    """Whether the most extreme split, with all failures on the smaller side, would be significant."""
    smaller = min(before.runs, after.runs)
    if not smaller:
        return False
    return (smaller / (before.runs + after.runs)) ** (before.failures + after.failures) < ALPHA / 2


@lru_cache(maxsize=4096)
def _lowest_rate(hits: int, trials: int, tail: float) -> float:
    """The rate at which `hits` or more have the chance `tail`."""
    if hits in (0, trials):
        return math.pow(tail, 1 / trials) if hits else 0.0
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    rate = hits / trials
    # Newton's method. The logarithm of the chance is concave in that of the rate, so it converges.
    for _ in range(100):
        odds, term, terms = rate / (1 - rate), 1.0, 1.0
        for more in range(hits, trials):
            term *= odds * (trials - more) / (more + 1)
            terms += term
            if term < 1e-12:
                break
        chance = ways + hits * math.log(rate) + (trials - hits) * math.log1p(-rate) + math.log(terms)
        excess = chance - math.log(tail)
        rate *= math.exp(-excess * terms / hits)
        if abs(excess) < 1e-6:
            break
    return rate
