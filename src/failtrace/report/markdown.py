"""A report as Markdown, for a pull request or a job summary. Trace text stands in code spans."""

from collections.abc import Iterator

from failtrace.core.text import code_span
from failtrace.report.document import Document, Entry, Phrase, Table, render


def markdown(document: Document) -> str:
    return "\n\n".join(_blocks(document)) + "\n"


def _blocks(document: Document) -> Iterator[str]:
    yield f"# {_text(document.title)}"
    badge = f"**{document.badge.text.capitalize()}.** " if document.badge else ""
    yield badge + _text(document.summary)
    if document.figures:
        yield " · ".join(f"**{figure.value}** {_text(figure.label)}" for figure in document.figures)
    yield from (f"> {_text(warning)}" for warning in document.warnings)
    if document.entries:
        yield f"## {document.entries_title}"
    for rank, entry in enumerate(document.entries, 1):
        yield f"### {rank}. {_text(entry.title)}"
        yield "\n".join(_entry(entry))
    for table in document.tables:
        yield f"## {table.title}"
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in _rows(table))
    if document.footnote:
        yield document.footnote


def _entry(entry: Entry) -> Iterator[str]:
    yield "- " + " · ".join((f"**{entry.amount}**", f"**{entry.badge.text}**", *map(_text, entry.facts)))
    yield f"- Why: {_text(entry.why)}"
    if entry.suggestion:
        yield f"- Try: {_text(entry.suggestion)}"
    yield f"- Examples: {', '.join(map(code_span, entry.examples))}"
    for command in entry.commands:
        yield f"- {command.purpose.capitalize()}: {code_span(command.line)}"


def _rows(table: Table) -> Iterator[list[str]]:
    yield list(table.columns)
    yield ["---", *["--:"] * (len(table.columns) - 1)]
    for row in table.rows:
        yield [render(cell, lambda text: code_span(text, in_table=True)) for cell in row]


def _text(text: Phrase) -> str:
    return render(text, code_span)
