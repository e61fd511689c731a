"""Counts runs for a report. The database does the counting, and no span or verdict is read."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from failtrace.core.run import Outcome
from failtrace.core.store import RunQuery
from failtrace.core.tally import (
    AgentTally,
    Example,
    HandoffTally,
    PatternTally,
    Period,
    Proportion,
    Tally,
    VersionTally,
)
from failtrace.core.text import one_line
from failtrace_collector.store import runs, verdicts
from failtrace_collector.store.engine import Row, Session
from failtrace_collector.store.patterns import blamed_step
from failtrace_collector.store.runs import RunRow

_EXAMPLES = 3
_IS_LEAD = "coalesce(certainty = 'lead', FALSE)"
_VERSIONS = 20
_MOST_PERIODS = 32
_HOUR, _DAY = 3600, 86_400
_PERIOD_SECONDS = (1, 5, 15, 60, 300, 900, _HOUR, 3 * _HOUR, 6 * _HOUR, *(_DAY * 2**n for n in range(14)))


class _Selection:
    """Runs SQL over two views of what the query selects.

    `chosen` holds the stored runs. `counted` adds the sums that `--keep-passing` left of the runs it
    dropped, so that rates stay true; its column `runs` says how many runs a row stands for.
    """

    def __init__(self, session: Session, query: RunQuery) -> None:
        self._session = session
        stored, parameters = runs.where(replace(query, replays=False))
        coarse = RunQuery(
            query.outcome,
            query.service,
            query.name,
            query.version,
            since_ns=query.since_ns,
            until_ns=query.until_ns,
        )
        is_coarse = coarse == replace(query, replays=None, limit=None, offset=0)
        dropped, more = runs.where(coarse) if is_coarse else ("FALSE", [])
        shared = "at_ns, version, outcome, agents, handoffs, tokens"
        self._parameters = [*parameters, *more]
        self._views = (
            f"WITH chosen AS NOT MATERIALIZED (SELECT * FROM runs WHERE {stored}), "
            f"counted AS NOT MATERIALIZED (SELECT {shared}, 1 AS runs, status IS NOT NULL AS has_verdict, "
            f"CASE WHEN pattern IS NOT NULL AND NOT {_IS_LEAD} THEN handoff END AS broken FROM chosen "
            f"UNION ALL SELECT {shared}, runs, FALSE, NULL FROM dropped_runs WHERE {dropped})"
        )

    def __call__(self, sql: str) -> list[Row]:
        return self._session.execute(f"{self._views} {sql}", *self._parameters)


class _Group(NamedTuple):
    """A group of runs that have the first five fields in common."""

    start_ns: int
    version: str
    outcome: str
    has_verdict: bool
    is_early: bool
    runs: int
    tokens: int
    first_ns: int


def count(session: Session, query: RunQuery) -> Tally:
    """The session must be a snapshot. Each statement reads every run on PostgreSQL, so there are few."""
    select = _Selection(session, query)
    ((first, last, middle),) = select(
        "SELECT min(at_ns), max(at_ns), "
        "min(at_ns) FILTER (WHERE 2 * so_far >= (SELECT sum(runs) FROM counted)) "
        "FROM (SELECT at_ns, sum(runs) OVER (ORDER BY at_ns) AS so_far FROM counted) AS running"
    )
    if first is None:
        return Tally()
    seconds = next(width for width in _PERIOD_SECONDS if last - first < width * 10**9 * (_MOST_PERIODS - 1))
    starts = range(first - first % (seconds * 10**9), last + 1, seconds * 10**9)
    rows = select(
        f"SELECT at_ns - at_ns % {starts.step}, version, outcome, has_verdict, at_ns <= {middle}, "
        "sum(runs)::BIGINT, sum(tokens), min(at_ns) FROM counted GROUP BY 1, 2, 3, 4, 5"
    )
    groups = [_Group(*row) for row in rows]
    failed = [group for group in groups if group.outcome == Outcome.FAILED]
    patterns = tuple(_patterns(session, select, starts, middle))
    routes = select("SELECT agents, handoffs, broken, sum(runs)::BIGINT FROM counted GROUP BY 1, 2, 3")
    whole, judged = _proportion(groups), sum(group.runs for group in failed if group.has_verdict)
    return Tally(
        runs=whole.runs,
        failed=whole.failures,
        passed=sum(group.runs for group in groups if group.outcome == Outcome.PASSED),
        awaiting=whole.failures - judged,
        inconclusive=judged - sum(pattern.count for pattern in patterns),
        tokens=int(sum(group.tokens for group in groups)),
        wasted_tokens=int(sum(group.tokens for group in failed)),
        first_ns=first,
        last_ns=last,
        early=_proportion([group for group in groups if group.is_early]),
        period_seconds=seconds,
        periods=tuple(_periods(groups, starts)),
        patterns=patterns,
        agents=tuple(_agents(routes, patterns)),
        handoffs=tuple(_handoffs(routes)),
        versions=tuple(_versions(groups)),
        leads=sum(pattern.leads for pattern in patterns),
    )


def _proportion(groups: list[_Group]) -> Proportion:
    failures = sum(group.runs for group in groups if group.outcome == Outcome.FAILED)
    return Proportion(failures, sum(group.runs for group in groups))


def _periods(groups: list[_Group], starts: range) -> Iterator[Period]:
    for start in starts:
        share = _proportion([group for group in groups if group.start_ns == start])
        yield Period(start, share.runs, share.failures)


def _versions(groups: list[_Group]) -> Iterator[VersionTally]:
    oldest_first = dict.fromkeys(
        group.version for group in sorted(groups, key=attrgetter("first_ns", "version"))
    )
    for version in islice(filter(None, reversed(oldest_first)), _VERSIONS):
        share = _proportion([group for group in groups if group.version == version])
        yield VersionTally(version, share.runs, share.failures)


def _best_runs(session: Session, select: _Selection) -> dict[str | None, list[RunRow]]:
    """Each pattern's examples, the best first."""
    best = select(
        "SELECT trace_id FROM (SELECT trace_id, row_number() OVER (PARTITION BY pattern "
        f"ORDER BY verified DESC, {_IS_LEAD}, at_ns DESC, trace_id) AS place FROM chosen "
        f"WHERE pattern IS NOT NULL) AS ranked WHERE place <= {_EXAMPLES} ORDER BY place"
    )
    rows = runs.get(session, [trace_id for (trace_id,) in best])
    by_pattern = defaultdict(list)
    for (trace_id,) in best:
        by_pattern[rows[trace_id].pattern].append(rows[trace_id])
    return by_pattern


def _patterns(session: Session, select: _Selection, starts: range, middle: int) -> Iterator[PatternTally]:
    best, by_period = _best_runs(session, select), defaultdict(list)
    for key, *row in select(
        f"SELECT pattern, at_ns - at_ns % {starts.step}, count(*), sum(tokens), "
        f"count(*) FILTER (WHERE verified), count(*) FILTER (WHERE at_ns <= {middle}), "
        f"count(*) FILTER (WHERE {_IS_LEAD}), min(at_ns), max(at_ns) "
        "FROM chosen WHERE pattern IS NOT NULL GROUP BY 1, 2"
    ):
        by_period[key].append(row)
    advice = verdicts.advice_on(session, [first for first, *_ in best.values()])
    for key, rows in by_period.items():
        periods, numbers, tokens, verified, early, leads, firsts, lasts = zip(*rows, strict=True)
        counts = dict(zip(periods, numbers, strict=True))
        examples = tuple(
            Example(
                run.trace_id, run.step, one_line(run.why or "", 600), run.service, run.version, run.certainty
            )
            for run in best[key]
        )
        yield PatternTally(
            id=key,
            **blamed_step(session, best[key][0])._asdict(),
            why=examples[0].why,
            advice=advice.get(examples[0].trace_id),
            examples=examples,
            count=sum(numbers),
            tokens=int(sum(tokens)),
            verified=sum(verified),
            leads=sum(leads),
            first_ns=min(firsts),
            last_ns=max(lasts),
            early=sum(early),
            counts=tuple(counts.get(start, 0) for start in starts),
        )


def _agents(routes: list[Row], patterns: tuple[PatternTally, ...]) -> Iterator[AgentTally]:
    teams, acted, blamed, leads, tokens = (Counter[str]() for _ in range(5))
    for team, _, _, number in routes:
        teams[team] += number
    for team, number in teams.items():
        for agent in json.loads(team):
            acted[runs.short(agent)] += number
    for pattern in patterns:
        blamed[pattern.who] += pattern.count
        leads[pattern.who] += pattern.leads
        tokens[pattern.who] += pattern.tokens
    # A judge may blame the user, who is not among a run's agents.
    for who, number in (acted | blamed).items():
        yield AgentTally(who, number, blamed[who], tokens[who], leads=leads[who])


def _handoffs(routes: list[Row]) -> Iterator[HandoffTally]:
    made, broken = Counter[str](), Counter[str]()
    for _, pairs, guilty_pair, number in routes:
        for pair in pairs.split("\n"):
            made[pair] += number
        if guilty_pair:
            broken[guilty_pair] += number
    for pair, number in broken.items():
        sender, receiver = json.loads(pair)
        yield HandoffTally(sender, receiver, made[pair], number)
