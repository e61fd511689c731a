"""Words: stop words, stems, negation and typos."""

import re
from collections.abc import Iterable, Set
from difflib import get_close_matches
from functools import lru_cache


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


STOP_WORDS = vocabulary("""
    a about above after again all also am an and any are as at be because been before being below between
    both but by can could did do does each for from get got had has have he her here him his how i if in into
    is it its just let ll many may me might more most much must my need needs no none nor not now null of off
    ok okay on once one only or other our out over per please re s same shall she should so some such t than
    thank thanks that the their them then there these they this those through to too true false under until
    up us ve very want was we were what when where which while who why will with would yes yet you your
""")

_TYPO_SIMILARITY = 0.8
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_NEGATION = re.compile(
    r"\b(?:no|not|never|none|nothing|without|cannot|unable|neither|nor|non|zero|out of)\b|n['\u2019]t\b"
    r"|(?<![\w.])0 $",
    re.I,
)
_CLAUSE_END = re.compile(r"[.,;!?](?:\s|$)|\n|\b(?:but|so|and)\b")


def without_colour(text: str) -> str:
    return _TERMINAL_CODE.sub("", text) if "\x1b" in text else text


def normalised(text: str) -> str:
    """Without colour codes, blank lines or runs of spaces, none of which may change a verdict."""
    lines = (" ".join(line.split()) for line in without_colour(text).splitlines())
    return "\n".join(filter(None, lines))


@lru_cache(maxsize=16384)
def stem(word: str) -> str:
    """Crude, but it joins book, books, booked and booking, which is all that the detectors need."""
    word = word.lower()
    for ending in ("ations", "ation", "ings", "ing", "ies", "ied", "ed", "s"):
        if word.endswith(ending) and len(word) - len(ending) >= 3 and not word.endswith("ss"):
            word = word[: -len(ending)]
            break
    if len(word) > 3 and (word[-1] in "ey" or word[-1] == word[-2]):
        word = word[:-1]
    return word


def words(text: str) -> list[str]:
    """In lower case, with snake_case and camelCase names taken apart."""
    return [word.lower() for word in _WORD.findall(text)]


def stems(text: str) -> frozenset[str]:
    distinct = set(map(str.lower, set(_WORD.findall(text)))) - STOP_WORDS
    return frozenset(stem(word) for word in distinct if len(word) > 1)


def share(part: Set[object], whole: Set[object]) -> float:
    """How much of `part` is in `whole`."""
    return len(part & whole) / len(part) if part else 0.0


def shape(identifier: str) -> str:
    """B-204 and XY-7 are both `a-9`."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", identifier))


def is_negated(text: str, start: int) -> bool:
    """Whether a negation precedes `start` in its clause."""
    return bool(_NEGATION.search(_CLAUSE_END.split(text[max(0, start - 50) : start])[-1]))


def closest_typo(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that differs from `word` by a letter or two, or by two characters changing places."""
    others = [other for other in candidates if other != word and abs(len(other) - len(word)) <= 2]
    swapped = (other for other in others if other[0] == word[0] and sorted(other) == sorted(word))
    return next(iter(get_close_matches(word[:60], others, 1, _TYPO_SIMILARITY) or swapped), None)
