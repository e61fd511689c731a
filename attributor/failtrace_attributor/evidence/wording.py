"""Words: which ones carry meaning, when two texts say the same, and when one word is a slip for another."""

import re
from collections.abc import Iterable, Set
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

TASK_PARTS = re.compile(r"[,;.] (?:and |then ){0,2}| (?:and then|and|then) ")
"""What stands between the parts of a task."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_NEGATION = re.compile(
    r"\b(?:no|not|never|none|nothing|without|cannot|unable|neither|nor|non|zero|out of)\b|n['\u2019]t\b"
    r"|(?<![\w.])0 $",
    re.I,
)
_CLAUSE_END = re.compile(r"[.,;!?](?:\s|$)|\n|\b(?:but|so|and)\b")


@lru_cache(maxsize=16384)
def stem(word: str) -> str:
    """Crude, but it joins book, books, booked and booking, which is all that the rules need."""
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


def spelling(text: str, root: str) -> str:
    """The first word of the text that has this stem, as it is written there."""
    return next((word for word in _WORD.findall(text) if stem(word) == root), root)


def share(part: Set[object], whole: Set[object]) -> float:
    """How much of `part` is in `whole`."""
    return len(part & whole) / len(part) if part else 0.0


def is_negated(text: str, start: int) -> bool:
    """Whether a negation precedes `start` in its clause."""
    return bool(_NEGATION.search(_CLAUSE_END.split(text[max(0, start - 50) : start])[-1]))


def closest_slip(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` is most likely a typing slip for."""
    allowed = 1 if len(word) < 8 else 2
    near = (
        (_edits(word, other), other)
        for other in candidates
        if other != word
        and abs(len(other) - len(word)) <= allowed
        and len(word) <= 60
        and len(set(word) ^ set(other)) <= 2 * allowed
    )
    edits, best = min(near, default=(allowed + 1, None))
    return best if edits <= allowed else None


def _edits(left: str, right: str) -> int:
    """Edit distance in which exchanging two neighbours counts once."""
    before: list[int] = []
    above = list(range(len(right) + 1))
    for i, a in enumerate(left, 1):
        row = [i]
        for j, b in enumerate(right, 1):
            cost = min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b))
            if i > 1 and j > 1 and a == right[j - 2] and b == left[i - 2]:
                cost = min(cost, before[j - 2] + 1)
            row.append(cost)
        before, above = above, row
    return above[-1]
