"""Trace text is untrusted. These keep it harmless wherever it goes."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")
# C0 and C1 controls except tab and newline, and the marks that reorder text on screen.
_TERMINAL_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which protobuf, DuckDB and HTTP clients all refuse."""
    if not text.isascii():
        try:
            text.encode()  # Many times quicker than the search.
        except UnicodeEncodeError:
            return _SURROGATE.sub("\ufffd", text)
    return text


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    visible = well_formed(text).replace("\r\n", "\n")
    return _TERMINAL_CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), visible)


def code_span(line: str, *, in_table: bool = False) -> str:
    """Markdown that stays text. Outside a code span, GitHub links addresses even when escaped."""
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    if in_table:
        # A backslash of the text's own before a bar would undo the bar's escape in some renderers.
        line = re.sub(r"(\\*)\|", lambda bar: bar[1] * 2 + "\\|", line)
    padding = " " * ("`" in line)
    return f"{fence}{padding}{line}{padding}{fence}" if line else ""


def one_line(text: str, limit: int = 200) -> str:
    """Collapse white space and cut to `limit` characters."""
    window = text.lstrip()[: limit * 20]
    line = " ".join(window.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
