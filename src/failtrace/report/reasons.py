"""When two verdicts give the same reason, though their values and their wording differ."""

import math
import re
from dataclasses import dataclass
from typing import Self
from zlib import crc32

_LONGEST = 600
_ALIKE = 0.4
"""Low, because only verdicts of one tool and category are ever compared."""
_STEM = 5
_ERROR = "!"

_ERROR_TYPE = re.compile(r"\b[A-Z][A-Za-z0-9]*(?:Error|Exception)\b")
_VALUE = re.compile(
    r"""
    (?<!\w)(?:"[^"]*"|'[^']*'|`[^`]*`|\u201c[^\u201d]*\u201d)(?!\w)  # quoted
    | (?<![!-~])[!-~]*[0-9@/\\][!-~]*                                # a number, an id, a path or an address
    | (?<=[^.!?:]\s)[A-Z]\w*                                         # a proper name
    """,
    re.VERBOSE,
)
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_\u3040-\u30ff\u3400-\u9fff]{3,}")
_FILLER = re.compile("the|and|but|for|its|was|were|that|this|with|which|from|step|agent")


@dataclass(frozen=True, slots=True)
class Gist:
    """What is left of a reason without its values. The words are hashed, since a gist outlives its run."""

    words: frozenset[str]

    @classmethod
    def of(cls, why: str, *names: str | None) -> Self:
        """`names` are the agent's and the tool's, which nearly every reason holds."""
        why = why[:_LONGEST]
        errors = {_ERROR + _hashed(name) for name in _ERROR_TYPE.findall(why)}
        words = set(_WORD.findall(_VALUE.sub(" ", why).lower()))
        words -= set(_WORD.findall(" ".join(filter(None, names)).lower()))
        return cls(
            frozenset({_hashed(word[:_STEM]) for word in words if not _FILLER.fullmatch(word)} | errors)
        )

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(frozenset(text.split()))

    def __str__(self) -> str:
        return " ".join(sorted(self.words))

    def likeness(self, other: "Gist") -> float:
        """The cosine of the two sets of words, or 0 if the reasons name different exceptions."""
        if self.words == other.words:
            return 1.0
        shared = self.words & other.words
        if not shared or (
            _names_error(self.words) and _names_error(other.words) and not _names_error(shared)
        ):
            return 0.0
        return len(shared) / math.sqrt(len(self.words) * len(other.words))

    def is_like(self, other: "Gist") -> bool:
        return self.likeness(other) >= _ALIKE


def _names_error(words: frozenset[str]) -> bool:
    return any(word.startswith(_ERROR) for word in words)


def _hashed(word: str) -> str:
    return f"{crc32(word.encode(errors='replace')):x}"
