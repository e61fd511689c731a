"""The plots of a report."""

from collections.abc import Sequence
from datetime import UTC, datetime

from failtrace.core.plots import Bar, BarRow, Frame, bar_chart, column_chart
from failtrace.core.tally import PatternInfo, Proportion
from failtrace.core.text import one_line
from failtrace.core.verdict import Category
from failtrace.report.comparison import Comparison
from failtrace.report.intervals import interval
from failtrace.report.overview import Overview
from failtrace.report.suggestions import only_leads

_COLOURED, _AGENTS, _CHANGES = 4, 10, 8
_HALF, _WHOLE = Frame(580, 320, paper=False), Frame(1180, paper=False)


def of_overview(report: Overview) -> tuple[str, ...]:
    if not report.patterns:
        return ()

    def percentages(counts: Sequence[int]) -> list[float]:
        return [
            100 * Proportion(count, at.runs).rate for count, at in zip(counts, report.periods, strict=True)
        ]

    top = report.patterns[:_COLOURED]
    layers = {f"{rank}. {_name(pattern)}": percentages(pattern.counts) for rank, pattern in enumerate(top, 1)}
    rest = [at.failed - sum(pattern.counts[i] for pattern in top) for i, at in enumerate(report.periods)]
    if any(rest):
        layers["other failures"] = percentages(rest)
    labels = [_label(at.start_ns, report.period_seconds, len(report.periods)) for at in report.periods]
    agents = [
        BarRow(agent.who, [_bar(Proportion(agent.blamed, agent.runs))])
        for agent in report.agents[:_AGENTS]
        if agent.blamed
    ]
    return (
        column_chart("Runs that failed, by pattern", labels, layers, unit="%", frame=_HALF),
        bar_chart("Runs that point to an agent, of those it acted in", agents, unit="%", frame=_HALF),
    )


def of_comparison(report: Comparison) -> tuple[str, ...]:
    changes = [("all failures", report.failures)]
    changes += [
        (f"{rank}. {_name(row)}", row.change) for rank, row in enumerate(report.patterns[:_CHANGES], 1)
    ]
    rows = [BarRow(name, [_bar(change.before), _bar(change.after)]) for name, change in changes]
    series = (report.before.label, report.after.label)
    return (bar_chart("Runs that failed, before and after", rows, series=series, unit="%", frame=_WHOLE),)


def _bar(share: Proportion) -> Bar:
    low, high = interval(share)
    return Bar(float(f"{100 * share.rate:.{3 if share.rate >= 0.1 else 2}g}"), 100 * low, 100 * high)


def _name(pattern: PatternInfo) -> str:
    what = pattern.category.replace("_", " ")
    if pattern.category == Category.OTHER:
        what = pattern.tool or pattern.source or pattern.kind or what
    elif only_leads(pattern):
        what += "?"
    return f"{one_line(pattern.who, 14)}: {what}"


def _label(start_ns: int, seconds: int, periods: int) -> str:
    layouts = ((60, "%H:%M:%S"), (86_400 / periods, "%H:%M"), (86_400, "%b %d %H:%M"), (8 * 86_400, "%b %d"))
    layout = next((layout for below, layout in layouts if seconds < below), "%Y-%m-%d")
    return datetime.fromtimestamp(start_ns // 10**9, UTC).strftime(layout)
