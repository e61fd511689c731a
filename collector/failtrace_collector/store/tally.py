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
from failtrace.core.verdict import Category
from failtrace_collector.store import runs
from failtrace_collector.store.engine import Row, Session

_EXAMPLES = 3
_VERSIONS = 20
_MOST_PERIODS = 32
_HOUR, _DAY = 3600, 86_400
_PERIOD_SECONDS = (1, 5, 15, 60, 300, 900, _HOUR, 3 * _HOUR, 6 * _HOUR, *(_DAY * 2**n for n in range(14)))


class _Selection:
    """Runs SQL in which `chosen` is the runs that the query selects."""

    def __init__(self, session: Session, query: RunQuery) -> None:
        self._session = session
        self._condition, self._parameters = runs.where(replace(query, replays=False))

    def __call__(self, sql: str) -> list[Row]:
        return self._session.execute(
            f"WITH chosen AS (SELECT * FROM runs WHERE {self._condition}) {sql}",
            *self._parameters,
        )


class _Cell(NamedTuple):
    """Runs that are alike in the first five fields."""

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
        "SELECT min(at_ns), max(at_ns), percentile_disc(0.5) WITHIN GROUP (ORDER BY at_ns) FROM chosen"
    )
    if first is None:
        return Tally()
    seconds = next(width for width in _PERIOD_SECONDS if last - first < width * 10**9 * (_MOST_PERIODS - 1))
    starts = range(first - first % (seconds * 10**9), last + 1, seconds * 10**9)
    rows = select(
        f"SELECT at_ns - at_ns % {starts.step}, version, outcome, status IS NOT NULL, at_ns <= {middle}, "
        "count(*), sum(tokens), min(at_ns) FROM chosen GROUP BY 1, 2, 3, 4, 5"
    )
    cells = [_Cell(*row) for row in rows]
    failed = [cell for cell in cells if cell.outcome == Outcome.FAILED]
    patterns = tuple(_patterns(select, starts, middle, _examples(session, select)))
    routes = select(
        "SELECT agents, handoffs, CASE WHEN pattern IS NOT NULL THEN handoff END, count(*) "
        "FROM chosen GROUP BY 1, 2, 3"
    )
    whole, judged = _share(cells), sum(cell.runs for cell in failed if cell.has_verdict)
    return Tally(
        runs=whole.runs,
        failed=whole.failures,
        passed=sum(cell.runs for cell in cells if cell.outcome == Outcome.PASSED),
        awaiting=whole.failures - judged,
        inconclusive=judged - sum(pattern.count for pattern in patterns),
        tokens=int(sum(cell.tokens for cell in cells)),
        wasted_tokens=int(sum(cell.tokens for cell in failed)),
        first_ns=first,
        last_ns=last,
        early=_share([cell for cell in cells if cell.is_early]),
        period_seconds=seconds,
        periods=tuple(_periods(cells, starts)),
        patterns=patterns,
        agents=tuple(_agents(routes, patterns)),
        handoffs=tuple(_handoffs(routes)),
        versions=tuple(_versions(cells)),
    )


def _share(cells: list[_Cell]) -> Proportion:
    failures = sum(cell.runs for cell in cells if cell.outcome == Outcome.FAILED)
    return Proportion(failures, sum(cell.runs for cell in cells))


def _periods(cells: list[_Cell], starts: range) -> Iterator[Period]:
    for start in starts:
        share = _share([cell for cell in cells if cell.start_ns == start])
        yield Period(start, share.runs, share.failures)


def _versions(cells: list[_Cell]) -> Iterator[VersionTally]:
    oldest_first = dict.fromkeys(
        cell.version for cell in sorted(cells, key=attrgetter("first_ns", "version"))
    )
    for version in islice(filter(None, reversed(oldest_first)), _VERSIONS):
        share = _share([cell for cell in cells if cell.version == version])
        yield VersionTally(version, share.runs, share.failures)


def _examples(session: Session, select: _Selection) -> dict[str, list[Example]]:
    best = select(
        "SELECT trace_id FROM (SELECT trace_id, row_number() OVER (PARTITION BY pattern "
        "ORDER BY verified DESC, at_ns DESC, trace_id) AS place FROM chosen WHERE pattern IS NOT NULL) "
        f"AS ranked WHERE place <= {_EXAMPLES}"
    )
    examples = defaultdict(list)
    for key, trace_id, step, why, service, version in session.execute(
        "SELECT pattern, trace_id, step, why, service, version FROM runs WHERE trace_id = ANY(?) "
        "ORDER BY verified DESC, at_ns DESC, trace_id",
        [trace_id for (trace_id,) in best],
    ):
        examples[key].append(Example(trace_id, step, one_line(why or "", 600), service, version))
    return examples


def _patterns(
    select: _Selection, starts: range, middle: int, examples: dict[str, list[Example]]
) -> Iterator[PatternTally]:
    by_period = defaultdict(list)
    for row in select(
        f"SELECT pattern, who, tool, category, at_ns - at_ns % {starts.step}, count(*), sum(tokens), "
        f"count(*) FILTER (WHERE verified), count(*) FILTER (WHERE at_ns <= {middle}), "
        "min(at_ns), max(at_ns) FROM chosen WHERE pattern IS NOT NULL GROUP BY 1, 2, 3, 4, 5"
    ):
        by_period[row[:4]].append(row[4:])
    for (key, who, tool, category), rows in by_period.items():
        periods, numbers, tokens, verified, early, firsts, lasts = zip(*rows, strict=True)
        counts = dict(zip(periods, numbers, strict=True))
        yield PatternTally(
            id=key,
            who=who,
            tool=tool,
            category=category or Category.OTHER.value,
            why=examples[key][0].why,
            examples=tuple(examples[key]),
            count=sum(numbers),
            tokens=int(sum(tokens)),
            verified=sum(verified),
            first_ns=min(firsts),
            last_ns=max(lasts),
            early=sum(early),
            counts=tuple(counts.get(start, 0) for start in starts),
        )


def _agents(routes: list[Row], patterns: tuple[PatternTally, ...]) -> Iterator[AgentTally]:
    teams, acted, blamed, tokens = (Counter[str]() for _ in range(4))
    for team, _, _, number in routes:
        teams[team] += number
    for team, number in teams.items():
        for agent in json.loads(team):
            acted[runs.short(agent)] += number
    for pattern in patterns:
        blamed[pattern.who] += pattern.count
        tokens[pattern.who] += pattern.tokens
    # Whoever only set the task is no agent, yet a judge may blame them.
    for who, number in (acted | blamed).items():
        yield AgentTally(who, number, blamed[who], tokens[who])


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
