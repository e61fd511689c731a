"""Undoes the escapes in a text, and maps places in the result back to the original."""

import html
import re
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote

BACKSLASHES = re.compile(r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[nrt\\/\"'])")
"""As JSON and Python's `repr` write them."""
MARKUP = re.compile(
    r"(?i:%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3})"
    r"|&(?:quot|apos|amp|lt|gt|#\d\d|#x[2-7][0-9a-fA-F]);|\x1b\[[\d;]*m"
)
"""Percent-encoding, HTML entities and a terminal's colour codes."""

_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


@dataclass(slots=True)
class Unescaped:
    text: str
    source: "Unescaped | None" = None
    """The same text with one more level of escapes."""
    _escapes: re.Pattern[str] = BACKSLASHES
    _places: list[int] = field(default_factory=list)
    """Where in `text` each escape stood."""
    _shifts: list[int] = field(default_factory=lambda: [0])
    """How many characters the first 0, 1, 2... escapes have lost."""

    def without(self, escapes: re.Pattern[str]) -> Self | None:
        """With one level of these escapes undone, or None if there are none."""
        result = type(self)("", self, escapes)

        def undo(escape: re.Match[str]) -> str:
            result._places.append(escape.start() - result._shifts[-1])
            result._shifts.append(result._shifts[-1] + len(escape[0]) - 1)
            return _character(escape[0])

        result.text = escapes.sub(undo, self.text)
        return result if result._places else None

    @property
    def outermost(self) -> str:
        return self.source.outermost if self.source else self.text

    def redone(self, text: str) -> "Unescaped":
        """Another text, with the same levels of escapes undone."""
        if self.source is None:
            return Unescaped(text)
        source = self.source.redone(text)
        return source.without(self._escapes) or source

    def original(self, place: int) -> int:
        if self.source is None:
            return place
        return self.source.original(place + self._shifts[bisect_left(self._places, place)])


def _character(escape: str) -> str:
    match escape[0]:
        case "%":
            return unquote(escape)[0]
        case "&":
            return html.unescape(escape)
        case "\\":
            return chr(int(escape[2:], 16)) if len(escape) > 2 else _CONTROLS.get(escape[1], escape[1])
    return " "
