"""A report as one HTML file. It holds no script and loads nothing."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

from failtrace.core.plots import inline
from failtrace.report.document import Badge, Command, Document, Entry, Phrase, Table, render

STYLES = files(__package__) / "styles"
"""The page uses these style sheets too."""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title} · failtrace</title>
<style>
{style}</style>
</head>
<body>
<main class="report">
{body}
</main>
</body>
</html>
"""


def html_file(document: Document) -> str:
    style = "".join((STYLES / name).read_text(encoding="utf-8") for name in ("base.css", "report.css"))
    title, body = escape(render(document.title)), "\n".join(_sections(document))
    return _PAGE.format(policy=_POLICY, title=title, style=style, body=body)


def _sections(document: Document) -> Iterator[str]:
    heading = _tag("h1", "", _text(document.title), _badge(document.badge) if document.badge else "")
    yield _tag("section", "heading", heading, _tag("p", "muted", _text(document.summary)))
    figures = (
        _tag("div", "card", _tag("b", "", escape(figure.value)), _tag("span", "muted", _text(figure.label)))
        for figure in document.figures
    )
    yield _tag("section", "figures", *figures)
    yield from (_tag("p", "notice", _text(warning)) for warning in document.warnings)
    yield _tag("section", "panels", *(_tag("div", "card plot", inline(plot)) for plot in document.plots))
    if document.entries:
        rows = (_entry(rank, entry) for rank, entry in enumerate(document.entries, 1))
        table = _tag("table", "patterns", _tag("tbody", "", *rows))
        yield _tag("section", "card flush", _tag("h2", "", escape(document.entries_title)), table)
    yield _tag("section", "panels", *map(_table, document.tables))
    yield _tag("p", "muted footnote", escape(document.footnote))


def _entry(rank: int, entry: Entry) -> str:
    examples = (_tag("code", "", escape(trace_id[:12])) for trace_id in entry.examples)
    about = (
        _tag("h3", "", _text(entry.title)),
        _tag("p", "why", _text(entry.why)),
        _tag("p", "suggestion", _text(entry.suggestion)),
        _tag("p", "examples muted", "Examples", *examples),
        *map(_command, entry.commands),
    )
    facts = (_tag("p", "muted", _text(fact)) for fact in entry.facts)
    return _tag(
        "tr",
        "",
        _tag("td", "rank muted", str(rank)),
        _tag("td", "", *about),
        _tag("td", "trend", _badge(entry.badge), inline(entry.plot)),
        _tag("td", "amount number", _tag("b", "", escape(entry.amount)), *facts),
    )


def _command(command: Command) -> str:
    return _tag(
        "p", "command", _tag("span", "muted", command.purpose), _tag("code", "shell", escape(command.line))
    )


def _table(table: Table) -> str:
    def row(name: str, cells: Iterable[str]) -> str:
        return _tag("tr", "", *(_tag(name, "", cell) for cell in cells))

    head = _tag("thead", "", row("th", map(escape, table.columns)))
    body = _tag("tbody", "", *(row("td", map(_text, cells)) for cells in table.rows))
    return _tag("div", "card flush", _tag("h2", "", escape(table.title)), _tag("table", "counts", head, body))


def _badge(badge: Badge) -> str:
    return _tag("span", f"badge {badge.tone}", escape(badge.text))


def _text(text: Phrase) -> str:
    return render(text, lambda traced: _tag("bdi", "", escape(traced)), escape)


def _tag(name: str, classes: str, *markup: str) -> str:
    attribute = f' class="{classes}"' if classes else ""
    return f"<{name}{attribute}>{''.join(markup)}</{name}>"
