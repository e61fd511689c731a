"""Tells a change in a failure rate from noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from failtrace.core.tally import Share

RISK = 0.05
"""At most this chance that noise is called a change anywhere in one report."""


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
    before: Share
    after: Share
    difference: float
    """The rate after, less the rate before."""
    low: float
    high: float
    trend: Trend

    @property
    def is_worse(self) -> bool:
        return self.trend in (Trend.NEW, Trend.RISING)

    @property
    def is_better(self) -> bool:
        return self.trend in (Trend.GONE, Trend.FALLING)


def shared_risk(pairs: Sequence[tuple[Share, Share]]) -> float:
    """The risk for each of several changes that are looked at together (Bonferroni).

    What is too rare ever to show a change takes no part of it (Tarone), so one-off failures blunt nothing.
    """
    return RISK / max(1, sum(_could_show_change(*pair) for pair in pairs))


def change(before: Share, after: Share, risk: float = RISK) -> Change:
    """The interval joins the exact intervals of the two rates, as in Newcombe's square-and-add method."""
    (before_low, before_high), (after_low, after_high) = interval(before, risk), interval(after, risk)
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


def interval(share: Share, risk: float = RISK) -> tuple[float, float]:
    """Clopper and Pearson's. Approximate ones cry wolf at one rare failure among few runs."""
    low = _lowest_rate(share.failures, share.runs, risk / 2)
    return low, 1 - _lowest_rate(share.runs - share.failures, share.runs, risk / 2)


def _could_show_change(before: Share, after: Share) -> bool:
    """Whether it would be remarkable if all the failures fell on the side with fewer runs."""
    smaller = min(before.runs, after.runs)
    if not smaller:
        return False
    return (smaller / (before.runs + after.runs)) ** (before.failures + after.failures) < RISK / 2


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
