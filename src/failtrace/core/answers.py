"""Numbers in text, and whether an answer is the expected one."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from failtrace.core.run import Outcome

_NUMBER = re.compile(
    r"""(?:(?<![\w.,)%-])(?P<sign>[-\u2212])[$€£¥]?)?
    (?<![\d])(?P<digits>
        \d{1,3}(?:(?P<group>[,.'\u00a0\u202f\u2009])\d{3})(?:(?P=group)\d{3}){0,9}(?:(?!(?P=group))[.,]\d{1,20})?(?!\d)
      | \d{1,30}(?:\.\d{1,20}|,\d{1,2}(?![\d,]))?(?!\d)
      | (?<![\w.])\.\d{1,20}
    )""",
    re.VERBOSE | re.ASCII,
)
_SPACED_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3}){1,9}(?!\d)")
_SCALE = re.compile(r"(k)\b| ?(thousand|million|billion|bn)\b", re.IGNORECASE)
_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "bn": 9}
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_SPELLED = {word: value for value, word in enumerate(_NUMBER_WORDS.split())}
_WORD = re.compile(r"[^\W\d_]+(?:'t)?|[%$€£¥]")
_SYNONYMS = {"%": "percent", "$": "usd", "dollar": "usd", "€": "eur", "euro": "eur", "£": "gbp", "¥": "jpy"}
_SYNONYMS |= {"kilogram": "kg", "kilometre": "km", "kilometer": "km", "lbs": "lb"}
_FILLER_WORDS = "a an the about around approximately roughly exactly is are was of in at on to for and it"
_FILLERS = frozenset({*_FILLER_WORDS.split(), *_SCALES})
_UNITS = (
    frozenset({"usd", "eur", "gbp", "jpy", "chf", "cad", "aud"}),
    frozenset({"kg", "lb", "g", "oz"}),
    frozenset({"km", "mile", "m", "ft"}),
    frozenset({"second", "minute", "hour", "day", "week", "month", "year"}),
)
_ALTERNATIVES = (
    *_UNITS,
    frozenset({"yes", "no"}),
    frozenset({"true", "false"}),
    frozenset({"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}),
)
_NEGATIONS = frozenset({"not", "never", "no", "cannot", "without"})
_SHORT_ANSWER_WORDS = 3
_SENTENCE_WORDS = 12


class Number(NamedTuple):
    value: Decimal
    """Keeps the digits as written, so `600.00` equals `600` and still has two places."""
    start: int
    end: int


def find_numbers(text: str) -> list[Number]:
    """Each number written in digits: `1,081.60`, `1.081,60`, `-4`, `.5`. A lone `1.081` is a fraction."""
    return [Number(_value(match), *match.span()) for match in _NUMBER.finditer(text)]


def numbers(text: str) -> set[Decimal]:
    return {number.value for number in find_numbers(text)}


def rounds_to(value: Decimal, target: Decimal) -> bool:
    """Whether `value` is `target` at the precision that `target` is written in."""
    places = target.as_tuple().exponent
    return isinstance(places, int) and abs(value - target) <= Decimal(5).scaleb(places - 1)


def compare(answer: str, expected: str) -> Outcome:
    """Passed if the answer holds the expected numbers and words; failed if it plainly gives another value."""
    answer, expected = _folded(answer), _folded(expected)
    if not expected:
        return Outcome.UNKNOWN
    if answer == expected:
        return Outcome.PASSED
    if not answer:
        return Outcome.FAILED
    said, wanted = _words(answer), [word for word in _words(expected) if word not in _FILLERS]
    given, needed = _quantities(answer), _quantities(expected)
    if not needed and len(wanted) == 1 and wanted[0] in _SPELLED:
        needed, wanted = [Decimal(_SPELLED[wanted[0]])], []
    if needed:
        is_loose = expected.startswith(("about", "around", "approx", "roughly", "~"))
        spelled = [Decimal(_SPELLED[word]) for word in said if word in _SPELLED]
        candidates = {*given, *spelled, *_quantities(_SPACED_THOUSANDS.sub(_unspaced, answer))}
        if missing := [n for n in needed if not any(_equals(value, n, is_loose) for value in candidates)]:
            others = [value for value in given if value not in needed]
            is_close = all(any(_is_rounding(value, n) for value in others) for n in missing)
            return Outcome.FAILED if others and not is_close else Outcome.UNKNOWN
    elif not wanted:
        wanted = _words(expected)
    lacking = set(wanted).difference(said)
    if not lacking:
        return Outcome.PASSED if (needed or wanted) and not _is_negated(said, wanted) else Outcome.UNKNOWN
    # In a long answer, a "no" or a weekday may be about something else.
    groups = _UNITS if len(said) > _SENTENCE_WORDS else _ALTERNATIVES
    if any(group & lacking and group.intersection(said).difference(wanted) for group in groups):
        return Outcome.FAILED
    is_bare = len(said) <= _SHORT_ANSWER_WORDS >= len(wanted) and not needed and lacking == set(wanted)
    return Outcome.FAILED if is_bare else Outcome.UNKNOWN


def _value(match: re.Match[str]) -> Decimal:
    digits, group = match["digits"], match["group"]
    is_fraction = group in (".", ",") and len(digits) <= 7 and digits[-4] == group
    if group and not (is_fraction and (group == "." or digits[0] == "0")):
        digits = digits.replace(group, "")
    value = Decimal(digits.replace(",", "."))
    return value.copy_negate() if match["sign"] else value


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return " ".join(text.split()).replace("per cent", "percent")


def _unspaced(match: re.Match[str]) -> str:
    return match[0].replace(" ", "")


def _quantities(text: str) -> list[Decimal]:
    if _SPACED_THOUSANDS.fullmatch(
        text.partition(",")[0].partition(".")[0].rstrip("abcdefghijklmnopqrstuvwxyz€$ ")
    ):
        text = _SPACED_THOUSANDS.sub(_unspaced, text)
    found = []
    for number in find_numbers(text):
        scale = _SCALE.match(text, number.end)
        found.append(number.value.scaleb(_SCALES[scale[1] or scale[2]]) if scale else number.value)
    return found


def _equals(value: Decimal, needed: Decimal, is_loose: bool) -> bool:
    """More digits than a fraction was expected with do no harm; a whole number must be exact."""
    is_fraction = needed != needed.to_integral_value()
    return value == needed or ((is_loose or is_fraction) and rounds_to(value, needed))


def _is_rounding(value: Decimal, needed: Decimal) -> bool:
    """`1082` for `1081.60` is neither the expected value nor plainly another."""
    return rounds_to(needed, value) and abs(value - needed) * 100 <= abs(needed)


def _words(text: str) -> list[str]:
    singular = (word[:-1] if len(word) > 3 and word.endswith("s") else word for word in _WORD.findall(text))
    return [_SYNONYMS.get(word, word) for word in singular]


def _is_negated(said: list[str], wanted: list[str]) -> bool:
    """ "Not indoors" holds the word "indoors"."""
    if not wanted or _NEGATIONS.intersection(wanted):
        return False
    position = said.index(wanted[0])
    return any(word in _NEGATIONS or word.endswith("'t") for word in said[max(0, position - 3) : position])
