"""Finds text that a step repeats from an earlier one, so that a judge has to read it only once."""

import re
from dataclasses import dataclass

from failtrace.core.text import one_line

_SENTENCE_END = re.compile(r"(?<=\n)|(?<=[.!?] )")
# A reference takes about 80 characters, so a shorter repeat is left as it is.
_SHORTEST_REPEAT = 160


@dataclass(frozen=True, slots=True)
class Folded:
    text: str
    """The whole text, with a reference in place of each long repeat. Nothing is lost."""
    gist: str
    """On one line, only the sentences that no earlier text holds."""


class Folder:
    """Takes a run's texts in order, and remembers where each sentence first stood."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, list[str], int]] = {}

    def fold(self, name: str, text: str) -> Folded:
        """`name` is what later references call this text, such as "step 4"."""
        sentences = _SENTENCE_END.split(text)
        keys = [sentence.strip() for sentence in sentences]
        parts, position = [], 0
        while position < len(sentences):
            source, length = self._repeat_at(keys, position)
            passage = "".join(sentences[position : position + length])
            if source and len(passage) >= _SHORTEST_REPEAT:
                passage = f'[{len(passage)} characters as in {source}, from "{one_line(passage, 40)}"]\n'
            parts.append(passage)
            position += length
        new = [key for key in keys if key not in self._first]
        gist = " ".join(" ".join(new).split())
        if not gist and any(keys):
            gist = f"[repeats {self._first[max(keys, key=len)][0]}] {one_line(text, 80)}"
        for position, key in enumerate(keys):
            if key:
                self._first.setdefault(key, (name, keys, position))
        return Folded("".join(parts), gist)

    def _repeat_at(self, keys: list[str], position: int) -> tuple[str | None, int]:
        """The earlier text that has the sentence at this position, and how many in a row both share."""
        if keys[position] not in self._first:
            return None, 1
        name, earlier, start = self._first[keys[position]]
        length, most = 1, min(len(keys) - position, len(earlier) - start)
        while length < most and keys[position + length] == earlier[start + length]:
            length += 1
        return name, length
