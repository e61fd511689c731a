"""Puts an overview or a comparison into words."""

from collections.abc import Iterator
from datetime import UTC, datetime

from failtrace.core.plots import sparkline
from failtrace.core.run import StepKind
from failtrace.core.verdict import Category
from failtrace.report import charts
from failtrace.report.comparison import Comparison, PatternChange, Side
from failtrace.report.document import Badge, Document, Entry, Figure, Phrase, Table, phrase
from failtrace.report.intervals import ALPHA, Change, Trend
from failtrace.report.overview import Overview, Pattern
from failtrace.report.suggestions import next_commands, only_leads, suggestion

_TONES = {
    **dict.fromkeys((Trend.NEW, Trend.RISING), "failed"),
    **dict.fromkeys((Trend.GONE, Trend.FALLING), "passed"),
    Trend.MOVED: "warning",
}
_STEP_NAMES: dict[str, tuple[str, str]] = {
    StepKind.MESSAGE: ("message", "with"),
    StepKind.HANDOFF: ("hand-off", "with"),
    StepKind.TOOL_CALL: ("call", "to"),
    StepKind.TOOL_RESULT: ("result", "of"),
}
_CONFIDENCE = f"{1 - ALPHA:.0%}"


def describe(report: Overview | Comparison) -> Document:
    return _overview(report) if isinstance(report, Overview) else _comparison(report)


def warnings(report: Overview | Comparison) -> Iterator[Phrase]:
    """Warnings about failed runs that are in no pattern."""
    sides = (report,) if isinstance(report, Overview) else (report.before, report.after)
    if awaiting := sum(side.awaiting for side in sides):
        runs = _counted(awaiting, "failed run")
        yield phrase(f"No verdict yet for {runs}. `failtrace report --attribute` gets them.")
    if inconclusive := sum(side.inconclusive for side in sides):
        yield phrase(f"No step could be blamed in {_counted(inconclusive, 'failed run')}.")


def _overview(report: Overview) -> Document:
    title = phrase("What keeps failing")
    if report.first_ns is None or report.last_ns is None:
        return Document(title, phrase("There are no runs to report on."))
    figures = [
        _figure(f"{report.runs:,}", _plural(report.runs, "run")),
        _figure(f"{report.failed:,}", f"failed ({_percent(report.failed / report.runs)})"),
        _figure(f"{report.pattern_count:,}", _plural(report.pattern_count, "pattern")),
    ]
    if report.leads:
        figures.insert(2, _figure(f"{report.leads:,}", "with only a lead"))
    if report.tokens:
        share = _percent(report.wasted_tokens / report.tokens)
        figures.append(_figure(_compact(report.wasted_tokens), f"tokens wasted ({share})"))
    trend = report.trend
    return Document(
        title,
        phrase(f"{_time(report.first_ns)} to {_time(report.last_ns)} UTC"),
        badge=Badge(f"failures {trend}", _TONES.get(trend, "")) if trend is not Trend.UNCLEAR else None,
        figures=tuple(figures),
        warnings=tuple(warnings(report)),
        plots=charts.of_overview(report),
        entries=tuple(_recurring(pattern, report) for pattern in report.patterns),
        entries_title=_patterns_title(report),
        tables=tuple(table for table in _tables(report) if table.rows and report.failed),
        footnote="A trend compares the later half of the runs with the earlier, and allows for chance."
        * bool(report.patterns),
    )


def _recurring(pattern: Pattern, report: Overview) -> Entry:
    facts = [f"{_percent(pattern.count / report.failed)} of failures"]
    facts += [f"{_compact(pattern.tokens)} tokens"] if pattern.tokens else []
    if not only_leads(pattern):
        firm = pattern.count - pattern.verified - pattern.leads
        parts = {"proven": pattern.verified, "firm": firm, _plural(pattern.leads, "lead"): pattern.leads}
        facts.insert(0, ", ".join(f"{number:,} {word}" for word, number in parts.items() if number))
    rates = tuple(
        count / period.runs if period.runs else None
        for count, period in zip(pattern.counts, report.periods, strict=True)
    )
    amount = _counted(pattern.count, "lead" if only_leads(pattern) else "run")
    return _entry(
        pattern, amount, tuple(map(phrase, facts)), _badge(pattern.trend), rates if len(rates) > 1 else ()
    )


def _tables(report: Overview) -> Iterator[Table]:
    def row(name: Phrase, *numbers: str) -> tuple[Phrase, ...]:
        return (name, *map(phrase, numbers))

    def share(failures: int, runs: int) -> tuple[str, ...]:
        return f"{runs:,}", f"{failures:,}", _percent(failures / runs)

    agents = (
        row(
            phrase("{who}", who=agent.who),
            f"{agent.runs:,}",
            f"{agent.blamed - agent.leads:,}",
            f"{agent.leads:,}",
            _percent(agent.rate),
            f"{_percent(agent.low)} to {_percent(agent.high)}",
        )
        for agent in report.agents
    )
    yield Table(
        "Blame by agent",
        ("Agent", "Runs", "Blamed", "Leads", "Together", f"{_CONFIDENCE} interval"),
        tuple(agents),
    )
    handoffs = (
        row(phrase("{a} → {b}", 40, a=pair.sender, b=pair.receiver), *share(pair.broken, pair.runs))
        for pair in report.handoffs
    )
    yield Table("Hand-offs that break most", ("Hand-off", "Runs", "Broken", "Rate"), tuple(handoffs))
    if len(report.versions) > 1:
        versions = (
            row(phrase("{v}", v=item.version), *share(item.failed, item.runs)) for item in report.versions
        )
        yield Table("Newest versions", ("Version", "Runs", "Failed", "Rate"), tuple(versions)[:5])


def _comparison(report: Comparison) -> Document:
    def failed(side: Side) -> Figure:
        label = phrase(f"failed in {{label}} ({side.failed:,} of {side.runs:,})", label=side.label)
        return Figure(_percent(side.failed / side.runs), label)

    overall = report.failures
    if overall.is_worse or overall.is_better:
        summary = f"The failure rate {'rose' if overall.is_worse else 'fell'}"
    else:
        summary = "The failure rate did not change by more than chance explains"
    if report.regression and not overall.is_worse:
        summary += ", but a pattern got worse"
    return Document(
        phrase("From {a} to {b}", a=report.before.label, b=report.after.label),
        phrase(f"{summary}."),
        badge=Badge("regression", "failed") if report.regression else Badge("no regression", "passed"),
        figures=(
            failed(report.before),
            failed(report.after),
            _figure(_points(overall.difference), f"points ({_range(overall)})"),
        ),
        warnings=tuple(warnings(report)),
        plots=charts.of_comparison(report),
        entries=tuple(map(_changed, report.patterns)),
        entries_title=_patterns_title(report),
        footnote=f"The intervals all hold together, with {_CONFIDENCE} confidence.",
    )


def _changed(row: PatternChange) -> Entry:
    before, after = row.change.before, row.change.after
    facts = [
        phrase(f"{before.failures:,} → {_counted(after.failures, 'run')}"),
        phrase(f"{_points(row.change.difference)} points ({_range(row.change)})"),
    ]
    facts += [phrase("only leads")] if only_leads(row) else []
    if other := row.moved_to or row.moved_from:
        worse = ", and more frequent" if row.regression else ""
        facts.insert(0, phrase(f"{'to' if row.moved_to else 'from'} {{who}}{worse}", who=other))
    badge = Badge(row.change.trend, "failed") if row.regression else _badge(row.change.trend)
    return _entry(row, f"{_percent(before.rate)} → {_percent(after.rate)}", tuple(facts), badge)


def _entry(
    pattern: Pattern | PatternChange,
    amount: str,
    facts: tuple[Phrase, ...],
    badge: Badge,
    rates: tuple[float | None, ...] = (),
) -> Entry:
    first = pattern.examples[0]
    is_over = badge.text == Trend.GONE or (isinstance(pattern, PatternChange) and pattern.moved_to)
    return Entry(
        pattern.id,
        _title(pattern),
        phrase("{why}", 400, why=pattern.why),
        () if is_over else suggestion(pattern),
        amount,
        facts,
        badge,
        tuple(example.trace_id for example in pattern.examples),
        () if is_over else next_commands(first.trace_id, first.certainty, first.service),
        rates,
        sparkline(rates) if rates else "",
    )


def _title(pattern: Pattern | PatternChange) -> Phrase:
    """Such as "clerk: misread result after get_price", or "clerk: call to refund" with no category."""
    if pattern.category == Category.OTHER and pattern.kind in _STEP_NAMES:
        what, joint = _STEP_NAMES[pattern.kind]
    else:
        what, joint = "possibly " * only_leads(pattern) + pattern.category.replace("_", " "), "with"
    title = f"{{who}}: {what}"
    title += f" {joint} {{tool}}" if pattern.tool not in (None, pattern.who) else ""
    title += " after {source}" if pattern.source else ""
    title += " ({error})" if pattern.error else ""
    return phrase(title, who=pattern.who, tool=pattern.tool, source=pattern.source, error=pattern.error)


def _patterns_title(report: Overview | Comparison) -> str:
    shown, total = len(report.patterns), report.pattern_count
    return "Patterns" if shown == total else f"Patterns (the first {shown:,} of {total:,})"


def _badge(trend: Trend) -> Badge:
    return Badge("no clear trend" if trend is Trend.UNCLEAR else trend, _TONES.get(trend, ""))


def _figure(value: str, label: str) -> Figure:
    return Figure(value, phrase(label))


def _range(change: Change) -> str:
    return f"{_points(change.low)} to {_points(change.high)}"


def _points(difference: float) -> str:
    return f"{100 * difference:+.{_decimals(difference)}f}"


def _percent(rate: float) -> str:
    return f"{rate:.{_decimals(rate)}%}" if rate else "0%"


def _decimals(rate: float) -> int:
    """Enough that a rare failure does not read as none."""
    return 1 if not rate or abs(rate) >= 0.001 else 2 if abs(rate) >= 0.0001 else 4


def _compact(number: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size * 0.99995:
            return f"{number / size:,.1f}{suffix}"
    return str(number)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {_plural(number, noun)}"


def _plural(number: int, noun: str) -> str:
    return noun + "s" * (number != 1)


def _time(at_ns: int) -> str:
    return f"{datetime.fromtimestamp(at_ns // 10**9, UTC):%Y-%m-%d %H:%M}"
