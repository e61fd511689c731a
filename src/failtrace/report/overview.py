"""The report on one set of runs: patterns, agents and hand-offs, each with the worst first."""

from dataclasses import dataclass, fields
from typing import Any

from failtrace.core.tally import AgentTally, PatternTally, Proportion, Tally
from failtrace.report.document import render
from failtrace.report.intervals import Trend, change, corrected_alpha, interval
from failtrace.report.suggestions import suggestion


@dataclass(frozen=True, slots=True)
class Pattern(PatternTally):
    trend: Trend
    """The later half of the runs against the earlier."""
    suggestion: str


@dataclass(frozen=True, slots=True)
class Agent(AgentTally):
    rate: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Overview(Tally):
    patterns: tuple[Pattern, ...] = ()
    agents: tuple[Agent, ...] = ()
    trend: Trend = Trend.UNCLEAR
    pattern_count: int = 0
    """Before any limit."""


def overview(tally: Tally, *, by_tokens: bool = False, limit: int | None = None) -> Overview:
    def halves(early: int, total: int) -> tuple[Proportion, Proportion]:
        earlier = Proportion(early, tally.early.runs)
        return earlier, Proportion(total, tally.runs) - earlier

    def rank(pattern: PatternTally) -> tuple[int, int, str]:
        first, second = (pattern.tokens, pattern.count) if by_tokens else (pattern.count, pattern.tokens)
        return -first, -second, pattern.id

    def described(pattern: PatternTally) -> Pattern:
        trend = change(*halves(pattern.early, pattern.count), alpha).trend
        return Pattern(**_fields(pattern), trend=trend, suggestion=render(suggestion(pattern)))

    failures = halves(tally.early.failures, tally.failed)
    alpha = corrected_alpha([failures, *(halves(pattern.early, pattern.count) for pattern in tally.patterns)])
    # By the interval's lower end, so that one failure in one run does not come first.
    agents = sorted(map(_rated, tally.agents), key=lambda agent: (-agent.low, -agent.runs, agent.who))
    handoffs = sorted(tally.handoffs, key=lambda pair: (-pair.broken, pair.runs, pair.sender, pair.receiver))
    ranked: dict[str, Any] = {
        "patterns": tuple(map(described, sorted(tally.patterns, key=rank)[:limit])),
        "agents": tuple(agents[:limit]),
        "handoffs": tuple(handoffs[:limit]),
    }
    return Overview(
        **_fields(tally) | ranked,
        trend=change(*failures, alpha).trend,
        pattern_count=len(tally.patterns),
    )


def _rated(agent: AgentTally) -> Agent:
    share = Proportion(agent.blamed, agent.runs)
    low, high = interval(share)
    return Agent(**_fields(agent), rate=round(share.rate, 6), low=round(low, 6), high=round(high, 6))


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
