"""A report in the terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from unicodedata import combining, east_asian_width

import click

from failtrace.cli.verdict_view import terminal_width
from failtrace.report.document import Badge, Document, Entry, Phrase, Table, render

_COLOURS = {"failed": "red", "passed": "green", "warning": "yellow"}
_BARS = "▁▂▃▄▅▆▇█"


def terminal(document: Document) -> str:
    blocks = [_heading(document)]
    blocks += [_entry(rank, entry) for rank, entry in enumerate(document.entries, 1)]
    blocks += map(_table, document.tables)
    texts = ["\n".join(block) for block in blocks]
    if document.entries:
        texts[1] = f"{click.style(document.entries_title, bold=True)}\n{texts[1]}"
    if document.footnote:
        texts.append(click.style(textwrap.fill(document.footnote, terminal_width()), dim=True))
    return "\n\n".join(texts) + "\n"


def _heading(document: Document) -> Iterator[str]:
    badge = f"  {_badge(document.badge)}" if document.badge else ""
    yield click.style(render(document.title), bold=True) + badge
    yield render(document.summary)
    if document.figures:
        yield " · ".join(
            f"{click.style(one.value, bold=True)} {render(one.label)}" for one in document.figures
        )


def _entry(rank: int, entry: Entry) -> Iterator[str]:
    yield f"{rank:>3}  {render(entry.title, lambda name: click.style(name, fg='cyan', bold=True))}"
    facts = [click.style(entry.amount, bold=True), _badge(entry.badge), *map(render, entry.facts)]
    yield f"     {' · '.join(facts)}{_sparkline(entry.rates)}"
    first, *others = (trace_id[:12] for trace_id in entry.examples)
    yield from _field("why", render(entry.why))
    yield from _field("try", render(entry.suggestion))
    yield from _field("see", f"failtrace show {first}" + f" (or {', '.join(others)})" * bool(others))
    for command in entry.commands:  # Never wrapped, so that it can be copied.
        yield f"     {click.style(command.purpose, dim=True)}  {command.line}"


def _field(label: str, text: str) -> Iterator[str]:
    for number, line in enumerate(textwrap.wrap(text, terminal_width() - 12)):
        yield f"     {click.style(('' if number else label).ljust(5), dim=True)}  {line}"


def _sparkline(rates: Sequence[float | None]) -> str:
    highest = max((rate or 0 for rate in rates), default=0)
    if not highest:
        return ""
    bars = (_BARS[round(rate / highest * (len(_BARS) - 1))] if rate else "·" for rate in rates)
    return "  " + click.style("".join(bars), dim=True)


def _table(table: Table) -> Iterator[str]:
    def texts(row: Sequence[Phrase]) -> list[str]:
        return [render(cell) for cell in row]

    rows = [[name.upper() for name in table.columns], *map(texts, table.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    yield click.style(table.title, bold=True)
    for number, row in enumerate(rows):
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [row[0] + pads[0], *(pad + cell for pad, cell in zip(pads[1:], row[1:], strict=True))]
        yield click.style("  " + "  ".join(cells), dim=not number)


def _width(text: str) -> int:
    return sum(0 if combining(letter) else 2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def _badge(badge: Badge) -> str:
    return click.style(badge.text, fg=_COLOURS.get(badge.tone), bold=bool(badge.tone))
