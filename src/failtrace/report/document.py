"""A report as people read it. The terminal, Markdown, the HTML file and the page each draw the same one."""

from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter

from failtrace.core.text import one_line, printable

Quote = Callable[[str], str]


@dataclass(frozen=True, slots=True)
class Part:
    text: str
    traced: bool = False
    """True for text from a trace, which every format must escape."""


Phrase = tuple[Part, ...]


@dataclass(frozen=True, slots=True)
class Figure:
    value: str
    label: Phrase


@dataclass(frozen=True, slots=True)
class Badge:
    text: str
    tone: str = ""
    """As on the page: failed, passed, warning or none."""


@dataclass(frozen=True, slots=True)
class Command:
    purpose: str
    line: str


@dataclass(frozen=True, slots=True)
class Entry:
    """One pattern."""

    id: str
    title: Phrase
    why: Phrase
    suggestion: Phrase
    amount: str
    facts: tuple[Phrase, ...]
    badge: Badge
    examples: tuple[str, ...]
    commands: tuple[Command, ...]
    rates: tuple[float | None, ...] = ()
    """One for each period; None where nothing ran."""
    plot: str = ""
    """The same, as SVG."""


@dataclass(frozen=True, slots=True)
class Table:
    """The first column names a row, and the others are numbers."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Phrase, ...], ...]


@dataclass(frozen=True, slots=True)
class Document:
    title: Phrase
    summary: Phrase
    badge: Badge | None = None
    figures: tuple[Figure, ...] = ()
    warnings: tuple[Phrase, ...] = ()
    plots: tuple[str, ...] = ()
    """As SVG."""
    entries: tuple[Entry, ...] = ()
    entries_title: str = "Patterns"
    tables: tuple[Table, ...] = ()
    footnote: str = ""


def phrase(template: str, limit: int = 60, **traced: str | None) -> Phrase:
    """Fills the template's `{names}` with trace text, each cut to one printable line of `limit`."""
    parts = []
    for words, name, _, _ in Formatter().parse(template):
        parts += [Part(words)] if words else []
        parts += [Part(printable(one_line(traced[name] or "", limit)), traced=True)] if name else []
    return tuple(parts)


def render(text: Phrase, quote: Quote = str, plain: Quote = str) -> str:
    """Joins the parts, passing trace text through `quote` and our own words through `plain`."""
    return "".join(quote(part.text) if part.traced else plain(part.text) for part in text)
