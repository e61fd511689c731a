"""What goes to a judge and what comes back."""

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
    """Why a reply is no answer, whatever it says."""

    EMPTY = "it was empty"
    CUT = "it was cut off at the output limit"
    REFUSED = "it was a refusal"


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    usage: Usage
    flaw: Flaw | None = None
