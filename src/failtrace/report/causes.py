"""Which errors and categories count as alike, so that failures with the same cause share a pattern."""

import re

from failtrace.core.verdict import Category

_WRONG_VALUE = (Category.INVENTED_VALUE, Category.MISREAD_RESULT, Category.WRONG_CALCULATION)
_START = 300
_EXCEPTION = re.compile(r"\b[A-Z]\w*(?:Error|Exception|Timeout)\b")
_HTTP_STATUS = re.compile(r"(?:HTTP|status|code)\W{0,3}(?:Error )?([45]\d\d)\b", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<!\w)(["'`]).*?\1""")
_PLAIN_WORD = re.compile(r"(?<!\S)[a-z]{2,}(?![^\s,.:;])")


def error_kind(error: str) -> str:
    """The exception's type and HTTP status. With neither, the first words that are no name or value."""
    # A traceback names its exception at the end.
    text = error[-_START:] if error.startswith("Traceback") else error[:_START]
    named = _EXCEPTION.findall(text)[:1] + _HTTP_STATUS.findall(text)[:1]
    return " ".join(named or _PLAIN_WORD.findall(_QUOTED.sub(" ", text))[:3]) or "error"


def alike_categories(category: str) -> tuple[str, ...]:
    """A trace shows that a value is wrong, but seldom how, so one fault may get any of three categories."""
    return _WRONG_VALUE if category in _WRONG_VALUE else (category,)
