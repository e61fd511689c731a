"""A prompt, a reply, and an estimate of their tokens."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from failtrace.core.verdict import Usage

# English runs at about 4; code, JSON and other scripts take more tokens.
_BYTES_PER_TOKEN = 3.5


def estimate_tokens(text: str) -> int:
    """A little more than most tokenizers count. No tokenizer fits every server."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return math.ceil(size / _BYTES_PER_TOKEN)


def clip(text: str, tokens: int) -> str:
    """Fit text by leaving out its middle: requests stand at the start, and results and errors at the end."""
    if estimate_tokens(text) <= tokens:
        return text
    data, mark = text.encode(errors="replace"), " [...] "
    keep = max(int(tokens * _BYTES_PER_TOKEN) - len(mark), 0)
    head, tail = data[: keep - keep // 3], data[len(data) - keep // 3 :]
    return head.decode(errors="ignore") + mark + tail.decode(errors="ignore")


@dataclass(frozen=True, slots=True)
class Prompt:
    system: str
    user: str
    schema: dict[str, Any]

    @property
    def text(self) -> str:
        return f"{self.system}\n\n{self.user}"

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.system) + estimate_tokens(self.user)


class Flaw(StrEnum):
    """Why a reply cannot be used, whatever its text."""

    EMPTY = "it was empty"
    CUT = "it was cut off at the output limit"
    REFUSED = "it was a refusal"


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    usage: Usage
    flaw: Flaw | None = None
