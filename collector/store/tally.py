"""Counts runs for a report. The database does the counting, and no span or verdict is read."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from failtrace.collector.store import runs
from failtrace.collector.store.engine import Row, Session
from failtrace.core.store import RunQuery
from failtrace.core.tally import (
    AgentTally,
    Example,
    HandoffTally,
    PatternTally,
    Period,
    Share,
    Tally,
    VersionTally,
)
from failtrace.core.text import one_line
from failtrace.core.verdict import Category

_EXAMPLES = 3
_VERSIONS = 20
_MOST_PERIODS = 32
_HOUR, _DAY = 3600, 86_400
_PERIOD_SECONDS = (1, 5, 15, 60, 300, 900, _HOUR, 3 * _HOUR, 6 * _HOUR, *(_DAY * 2**n for n in range(14)))
_FAILED = "outcome = 'failed'"


class _Selection:
    """Runs SQL in which `chosen` is the runs that the query selects."""

    def __init__(self, session: Session, query: RunQuery) -> None:
        self._session = session
        self._condition, self._parameters = runs.where(replace(query, replays=False))

    def __call__(self, sql: str) -> list[Row]:
        return self._session.execute(
            f"WITH chosen AS NOT MATERIALIZED (SELECT * FROM runs WHERE {self._condition}) {sql}",
            *self._parameters,
        )


def count(session: Session, query: RunQuery) -> Tally:
    """The session must be a snapshot."""
    select = _Selection(session, query)
    ((total, first, last, middle),) = select(
        "SELECT count(*), min(at_ns), max(at_ns), percentile_disc(0.5) WITHIN GROUP (ORDER BY at_ns) "
        "FROM chosen"
    )
    if not total:
        return Tally()
    ((failed, passed, awaiting, tokens, wasted, early_failed, early_runs),) = select(
        f"SELECT count(*) FILTER (WHERE {_FAILED}), count(*) FILTER (WHERE outcome = 'passed'), "
        f"count(*) FILTER (WHERE {_FAILED} AND status IS NULL), sum(tokens), "
        f"coalesce(sum(tokens) FILTER (WHERE {_FAILED}), 0), "
        f"count(*) FILTER (WHERE {_FAILED} AND at_ns <= {middle}), count(*) FILTER (WHERE at_ns <= {middle}) "
        "FROM chosen"
    )
    seconds = next(width for width in _PERIOD_SECONDS if last - first < width * 10**9 * (_MOST_PERIODS - 1))
    starts = range(first - first % (seconds * 10**9), last + 1, seconds * 10**9)
    patterns = tuple(_patterns(select, starts, middle))
    return Tally(
        runs=total,
        failed=failed,
        passed=passed,
        awaiting=awaiting,
        inconclusive=failed - awaiting - sum(pattern.count for pattern in patterns),
        tokens=int(tokens),
        wasted_tokens=int(wasted),
        first_ns=first,
        last_ns=last,
        early=Share(early_failed, early_runs),
        period_seconds=seconds,
        periods=_periods(select, starts),
        patterns=patterns,
        agents=_agents(select, patterns),
        handoffs=_handoffs(select),
        versions=_versions(select),
    )


def _periods(select: _Selection, starts: range) -> tuple[Period, ...]:
    rows = select(
        f"SELECT at_ns - at_ns % {starts.step}, count(*), count(*) FILTER (WHERE {_FAILED}) "
        "FROM chosen GROUP BY 1"
    )
    found = {row[0]: Period(*row) for row in rows}
    return tuple(found.get(start, Period(start, 0, 0)) for start in starts)


def _patterns(select: _Selection, starts: range, middle: int) -> Iterator[PatternTally]:
    blamed = "FROM chosen WHERE pattern IS NOT NULL"
    counts: dict[str, list[int]] = defaultdict(lambda: [0] * len(starts))
    for key, start, number in select(
        f"SELECT pattern, at_ns - at_ns % {starts.step}, count(*) {blamed} GROUP BY 1, 2"
    ):
        counts[key][starts.index(start)] = number
    examples = defaultdict(list)
    for key, trace_id, step, why, service, version in select(
        "SELECT pattern, trace_id, step, why, service, version FROM runs JOIN (SELECT trace_id, row_number() "
        "OVER (PARTITION BY pattern ORDER BY verified DESC, at_ns DESC, trace_id) AS place "
        f"{blamed}) AS best USING (trace_id) WHERE place <= {_EXAMPLES} ORDER BY place"
    ):
        examples[key].append(Example(trace_id, step, one_line(why or "", 600), service, version))
    for key, who, tool, category, number, tokens, verified, first, last, early in select(
        "SELECT pattern, who, tool, category, count(*), sum(tokens), count(*) FILTER (WHERE verified), "
        f"min(at_ns), max(at_ns), count(*) FILTER (WHERE at_ns <= {middle}) {blamed} GROUP BY 1, 2, 3, 4"
    ):
        yield PatternTally(
            id=key,
            who=who,
            tool=tool,
            category=category or Category.OTHER.value,
            why=examples[key][0].why,
            count=number,
            tokens=int(tokens),
            verified=verified,
            first_ns=first,
            last_ns=last,
            early=early,
            counts=tuple(counts[key]),
            examples=tuple(examples[key]),
        )


def _agents(select: _Selection, patterns: tuple[PatternTally, ...]) -> tuple[AgentTally, ...]:
    acted, blamed, tokens = Counter[str](), Counter[str](), Counter[str]()
    for agents, number in select("SELECT agents, count(*) FROM chosen GROUP BY 1"):
        for agent in json.loads(agents):
            acted[agent] += number
    # Blame goes by a name as it is stored.
    named = Counter[str]()
    for agent, number in acted.items():
        named[runs.short(agent)] += number
    for pattern in patterns:
        blamed[pattern.who] += pattern.count
        tokens[pattern.who] += pattern.tokens
    # Whoever only set the task is no agent, yet a judge may blame them.
    return tuple(
        AgentTally(who, number, blamed[who], tokens[who]) for who, number in (named | blamed).items()
    )


def _handoffs(select: _Selection) -> tuple[HandoffTally, ...]:
    broken: dict[str, int] = dict(
        select("SELECT handoff, count(*) FROM chosen WHERE pattern IS NOT NULL AND handoff <> '' GROUP BY 1")
    )
    made = select(
        "SELECT pair, sum(number) FROM (SELECT unnest(string_to_array(handoffs, chr(10))) AS pair, number "
        "FROM (SELECT handoffs, count(*) AS number FROM chosen GROUP BY 1) AS routes) AS pairs GROUP BY 1"
    )
    found = [(json.loads(pair), int(number), broken[pair]) for pair, number in made if pair in broken]
    return tuple(HandoffTally(sender, receiver, *numbers) for (sender, receiver), *numbers in found)


def _versions(select: _Selection) -> tuple[VersionTally, ...]:
    rows = select(
        f"SELECT version, count(*), count(*) FILTER (WHERE {_FAILED}) FROM chosen WHERE version <> '' "
        f"GROUP BY 1 ORDER BY min(at_ns) DESC, 1 LIMIT {_VERSIONS}"
    )
    return tuple(VersionTally(*row) for row in rows)
