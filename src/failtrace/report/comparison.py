"""Before and after: which patterns went, came, or moved to another agent."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

from failtrace.core.tally import PatternInfo, PatternTally, Proportion, Tally
from failtrace.report.causes import alike_categories
from failtrace.report.document import render
from failtrace.report.intervals import Change, Trend, change, corrected_alpha
from failtrace.report.suggestions import suggestion


@dataclass(frozen=True, slots=True)
class Side:
    label: str
    runs: int
    failed: int
    awaiting: int
    inconclusive: int
    wasted_tokens: int
    leads: int


@dataclass(frozen=True, slots=True)
class PatternChange(PatternInfo):
    """A pattern on both sides. Its examples come from the later side, if it occurs there."""

    suggestion: str
    change: Change
    regression: bool
    moved_to: str | None = None
    moved_from: str | None = None


@dataclass(frozen=True, slots=True)
class Comparison:
    before: Side
    after: Side
    regression: bool
    failures: Change
    """Of all failed runs, blamed or not."""
    patterns: tuple[PatternChange, ...]
    """Regressions first."""
    pattern_count: int


def compare(labels: tuple[str, str], before: Tally, after: Tally, limit: int | None = None) -> Comparison:
    earlier, later = ({pattern.id: pattern.count for pattern in side.patterns} for side in (before, after))
    patterns = {pattern.id: pattern for pattern in (*before.patterns, *after.patterns)}
    shares = {
        key: (Proportion(earlier.get(key, 0), before.runs), Proportion(later.get(key, 0), after.runs))
        for key in patterns
    }
    overall = Proportion(before.failed, before.runs), Proportion(after.failed, after.runs)
    alpha = corrected_alpha([overall, *shares.values()])
    rows = {key: _row(pattern, change(*shares[key], alpha)) for key, pattern in sorted(patterns.items())}
    for source, target in list(_moves(list(rows.values()))):
        old, new = source.change, target.change
        together = change(
            Proportion(old.before.failures + new.before.failures, before.runs),
            Proportion(old.after.failures + new.after.failures, after.runs),
            alpha,
        )
        rows[source.id] = replace(source, change=replace(old, trend=Trend.MOVED), moved_to=target.who)
        rows[target.id] = replace(
            target,
            change=replace(new, trend=Trend.MOVED),
            moved_from=source.who,
            regression=target.regression and together.is_worse,
        )
    failures = change(*overall, alpha)
    return Comparison(
        _side(labels[0], before),
        _side(labels[1], after),
        regression=failures.is_worse or any(row.regression for row in rows.values()),
        failures=failures,
        patterns=tuple(sorted(rows.values(), key=_rank)[:limit]),
        pattern_count=len(rows),
    )


def _moves(rows: list[PatternChange]) -> Iterator[tuple[PatternChange, PatternChange]]:
    """Pairs of patterns with one cause, of which one fell and the other, at another agent, rose.

    One change must be significant after the correction for multiple tests. The other is then a single
    test, and needs no correction.
    """
    fell, rose = [], defaultdict(list)
    for row in sorted(rows, key=lambda row: -abs(row.change.difference)):
        alone = change(row.change.before, row.change.after)
        if alone.is_better:
            fell.append(row)
        elif alone.is_worse:
            rose[_cause(row)].append(row)
    for source in fell:
        targets = rose[_cause(source)]
        for target in targets:
            certain = source.change.is_better or target.change.is_worse
            if certain and source.who != target.who:
                targets.remove(target)
                yield source, target
                break


def _cause(pattern: PatternInfo) -> tuple[str | None, ...]:
    """All that identifies a pattern, apart from its agent."""
    return pattern.tool, alike_categories(pattern.category)[0], pattern.kind, pattern.source, pattern.error


def _row(pattern: PatternTally, found: Change) -> PatternChange:
    info = {field.name: getattr(pattern, field.name) for field in fields(PatternInfo)}
    return PatternChange(
        **info, suggestion=render(suggestion(pattern)), change=found, regression=found.is_worse
    )


def _rank(row: PatternChange) -> tuple[bool, int, bool, float]:
    found = row.change
    return not row.regression, list(Trend).index(found.trend), bool(row.moved_from), -abs(found.difference)


def _side(label: str, tally: Tally) -> Side:
    return Side(
        label, tally.runs, tally.failed, tally.awaiting, tally.inconclusive, tally.wasted_tokens, tally.leads
    )
