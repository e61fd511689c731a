"""What a run concluded, picked out from the talk around it."""

import re
from collections.abc import Sequence

from failtrace_attributor.evidence.wording import words

_STATED = re.compile(r"\\boxed\{([^\n]{1,120})\}|\banswer\W{0,3}(?:is|:)\W{0,6}([^\n]{1,200})", re.I)
_CODE = re.compile(r"```.*?(?:```|$)", re.S)
_EMPHASIS = re.compile(r"\*\*([^*\n]{1,80}[^*\n:])\*\*(?!:)")
_PLAIN_ANSWER = 400
_LOOK_BACK = 4


def conclusions(texts: Sequence[str]) -> list[str]:
    """`texts` are the run's messages, last first; so is the result, which is never empty."""
    recent = dict.fromkeys(_CODE.sub(" ", text[-4000:]).strip() for text in texts[:_LOOK_BACK])
    return [_gist(text) for text in recent if not is_sign_off(text)] or [next(iter(recent), "")]


def _gist(text: str) -> str:
    if stated := _STATED.findall(text):
        return "".join(stated[-1])
    if len(text) <= _PLAIN_ANSWER:
        return text
    return "; and ".join(_EMPHASIS.findall(text)[-3:]) or text[-_PLAIN_ANSWER:].partition(" ")[2]


def is_sign_off(text: str) -> bool:
    """Nothing, or a lone keyword in capitals."""
    return not text or (text.isupper() and len(words(text)) == 1 and len(text) > 3 and text.isalpha())
