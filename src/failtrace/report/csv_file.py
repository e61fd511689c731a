"""A report's patterns as CSV that a spreadsheet will not execute."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from failtrace.core.text import one_line, printable
from failtrace.report.comparison import Comparison, PatternChange
from failtrace.report.overview import Overview, Pattern

# Where a comma is the decimal mark, a spreadsheet splits at semicolons, even within these quotes.
_FORMULA = re.compile(r"""(^|;)(?=[\s"\ufeff\u200b]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
_NAMING, _EXPLAINING = ("id", "who", "tool", "category"), ("why", "suggestion", "examples")
_RECURRING = ("count", "rate", "tokens", "verified", "trend", "first_seen", "last_seen")
_CHANGED = (
    *("trend", "regression", "moved_to", "moved_from"),
    *("before", "before_runs", "after", "after_runs", "difference", "low", "high"),
)


def csv_file(report: Overview | Comparison) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_cell(value) for value in row] for row in _rows(report))
    return text.getvalue()


def _rows(report: Overview | Comparison) -> Iterator[Iterable[object]]:
    if isinstance(report, Overview):
        yield *_NAMING, *_RECURRING, *_EXPLAINING, "leads"
        for pattern in report.patterns:
            amounts = pattern.count, round(pattern.count / report.runs, 6), pattern.tokens, pattern.verified
            seen = _time(pattern.first_ns), _time(pattern.last_ns)
            yield *_row(pattern, *amounts, pattern.trend, *seen), pattern.leads
        return
    yield *_NAMING, *_CHANGED, *_EXPLAINING
    for row in report.patterns:
        change = row.change
        verdict = change.trend, str(row.regression).lower(), row.moved_to, row.moved_from
        counts = change.before.failures, change.before.runs, change.after.failures, change.after.runs
        yield _row(row, *verdict, *counts, change.difference, change.low, change.high)


def _row(pattern: Pattern | PatternChange, *measures: object) -> tuple[object, ...]:
    examples = " ".join(example.trace_id for example in pattern.examples)
    naming = pattern.id, pattern.who, pattern.tool, pattern.category
    return *naming, *measures, pattern.why, pattern.suggestion, examples


def _cell(value: object) -> object:
    return _FORMULA.sub(r"\1'", printable(one_line(value, 1000))) if isinstance(value, str) else value


def _time(at_ns: int) -> str:
    return f"{datetime.fromtimestamp(at_ns // 10**9, UTC):%Y-%m-%dT%H:%M:%SZ}"
