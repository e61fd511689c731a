"""The things that travel through a run: numbers, dates, times, identifiers, paths, names and quotations.

Each has a key that is the same however it is written, so "1,200.00" and "1200", or "9" and "nine", need no
further care. Every pattern here runs in linear time, because the text is untrusted.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from itertools import filterfalse, repeat

from failtrace_attributor.evidence.moments import moments_in
from failtrace_attributor.evidence.units import UNITS, Unit
from failtrace_attributor.evidence.wording import STOP_WORDS

Key = str | float


class Kind(StrEnum):
    NUMBER = "number"
    DATE = "date"
    TIME = "time"
    IDENTIFIER = "identifier"
    """Also a path, an address or a URL."""
    NAME = "name"


@dataclass(slots=True)
class Value:
    kind: Kind
    key: Key
    text: str
    start: int
    unit: Unit | None = None

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def number(self) -> float:
        return self.key if isinstance(self.key, float) else float("nan")

    @property
    def tolerance(self) -> float:
        """How far rounding to the digits that were written may have moved it."""
        decimals = len(self.text.partition(".")[2].rstrip("0"))
        return 0.5001 * 10.0**-decimals if decimals or self.number >= 20 else 1e-9


_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
_SPELT = {word: float(n) for n, word in enumerate(f"{_SMALL} sixteen seventeen eighteen nineteen".split())}
_SPELT |= {word: 10.0 * n for n, word in enumerate(_TENS.split(), 2)} | {"dozen": 12.0, "twice": 2.0}
_SCALES = {"k": 1e3, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_WEEK = "monday tuesday wednesday thursday friday saturday sunday"
WEEKDAYS = frozenset(_WEEK.split())
_SAME_AS: dict[str, Key] = {**_SPELT, **{day[:3]: day for day in WEEKDAYS}}
_SAME_AS |= {spelling: unit.name for spelling, unit in UNITS.items() if len(spelling) > 1}

_TOKEN = re.compile(r"[^\W_]++(?:[-_.,:/@][^\W_]++)*+")
_SEPARATOR = re.compile(r"[-_,:/@]|(?<!\d)\.|\.(?!\d)")
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3}){1,5}(?:\.\d{1,18})?|\d{1,15}(?:\.\d{1,18})?)(?:-?([a-z]{1,12}))?")
_NUMBERS = re.compile(r"\d{1,15}(?:\.\d{1,18})?")
_NUMBER_LIST = re.compile(r"[\d.]++(?:,[\d.]++)++|[\d.]{1,6}[-/x][\d.]{1,6}")
_NEXT_WORD = re.compile(r" ?(%|°?[A-Za-z]{1,12}\b|[€£$])(?: (dollars)\b)?")
_FILE = re.compile(r"@|\w/.*[./]|\.[a-z]{2,4}$")
_DIGIT_RUN = re.compile(r"\d+")
_LETTER_RUN = re.compile(r"[^\W\d_]+")
_LIST_MARK = re.compile(r"\n[ #*]{0,8}\d\d?[.)][ *]")
_NAME = re.compile(r"\b[A-Z]\w*(?: [A-Z][a-z]\w*)*")
_PUNCTUATION = "\"'`*#|.,:;!?()[]{}<>-"
_RESPELT = frozenset(_SAME_AS)
_NOT_NAMES = STOP_WORDS.union(UNITS, _RESPELT)
_LONGEST_TOKEN = 200


def scan(text: str) -> tuple[set[Key], set[Key]]:
    """The keys of the words in the text, and of its values. This reads all content, so it loops little."""
    chunks = set(map(str.strip, set(_LIST_MARK.sub(" ", f"\n{text}").split()), repeat(_PUNCTUATION)))
    plain = set(filter(str.isalpha, chunks))
    capitalised = set(map(str.lower, filterfalse(str.islower, plain)))
    lowered = capitalised.union(filter(str.islower, plain))
    common: set[Key] = {*lowered}
    marks: set[Key] = {*(capitalised - _NOT_NAMES)}
    for chunk in (chunks - plain) | (lowered & _RESPELT):
        chunk_words, chunk_marks = (_scan_chunk if len(chunk) <= 60 else _scan_chunk.__wrapped__)(chunk)
        common.update(chunk_words)
        marks.update(chunk_marks)
    if len(text) <= 2000 and float in map(type, marks):
        moments = list(moments_in(text))
        # Read by itself, the 7:30 of "7:30 pm" was taken for the morning.
        halves = (text[found.start : found.end - 2] for found in moments if text[found.end - 1] in "mM")
        marks -= {bare.key for half in halves for bare in moments_in(half)}
        marks.update(moment.key for moment in moments)
        if not common.isdisjoint(_SCALES):
            marks.update(value.key for value in values_in(text))
    return common, marks


def keys_in(text: str) -> set[Key]:
    return set.union(*scan(text))


@lru_cache(maxsize=8192)
def _scan_chunk(chunk: str) -> tuple[tuple[Key, ...], tuple[Key, ...]]:
    common: list[Key] = [UNITS[sign].name for sign in "$€£%" if sign in chunk]
    marks: list[Key] = []
    for written_token in _TOKEN.findall(chunk):
        token = written_token.lower()
        common.append(token)
        if token.isalpha():
            named = token != written_token and token not in STOP_WORDS and token not in UNITS
            (marks if named or token in _SPELT else common).append(_SAME_AS.get(token, token))
        elif number := _NUMBER.fullmatch(token):
            marks.append(float(number[1].replace(",", "")))
            common.append(number[2] or token)
        elif len(token) <= _LONGEST_TOKEN:
            marks.append(_identifier_key(token))
            common += (_SAME_AS.get(part, part) for part in _SEPARATOR.split(token))
            if token[0].isdigit():
                marks += map(float, _NUMBERS.findall(token))
                marks += (moment.key for moment in moments_in(token))
    return tuple(common), tuple(marks)


def _identifier_key(token: str) -> str:
    return token.replace("-", "").replace("_", "")


def values_in(text: str) -> list[Value]:
    """In order of appearance."""
    moments = [
        Value(Kind.DATE if is_date else Kind.TIME, key, text[start:end], start)
        for is_date, key, start, end in moments_in(text)
    ]
    covered = {place for moment in moments for place in range(moment.start, moment.end)}
    found = moments
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token.islower() and token.isalpha() and token not in _SPELT:
            continue
        if match.start() not in covered and len(token) <= _LONGEST_TOKEN:
            found += _read_token(text, token, match.start())
    return sorted(found, key=lambda value: value.start)


def _read_token(text: str, token: str, start: int) -> Iterator[Value]:
    lower, end = token.lower(), start + len(token)
    if lower in _SPELT:
        if lower != "one":
            yield Value(Kind.NUMBER, _SPELT[lower], token, start, _unit_after(text, end))
    elif token.isalpha():
        common = lower in STOP_WORDS or lower in UNITS
        if token[0].isupper() and len(token) > 2 and not common and not _opens(text, start):
            yield Value(Kind.NAME, _SAME_AS.get(lower, lower), token, start)
    elif number := _NUMBER.fullmatch(lower):
        if not (_starts_line(text, start) and text[end : end + 2] in (". ", ") ", ".*")):
            yield _read_number(text, number[1], number[2], start)
    elif _NUMBER_LIST.fullmatch(lower):
        for part in _NUMBERS.finditer(lower):
            yield Value(Kind.NUMBER, float(part[0]), part[0], start + part.start())
    elif any(map(str.isdigit, token)) or _FILE.search(lower):
        yield Value(Kind.IDENTIFIER, _identifier_key(lower), token, start)


def _read_number(text: str, digits: str, suffix: str | None, start: int) -> Value:
    number, end = float(digits.replace(",", "")), start + len(digits)
    if digits.isdigit() and (
        (len(digits) >= 7 and not digits.endswith("000")) or text[start - 1 : start] == "#"
    ):
        return Value(Kind.IDENTIFIER, number, digits, start)
    following = _NEXT_WORD.match(text, end)
    if following and following[1] in _SCALES:
        number, end = number * _SCALES[following[1]], following.end()
    before = text[max(0, start - 4) : start].lower()
    unit = UNITS.get(suffix or "") or _unit_after(text, end)
    if unit is None and (sign := UNITS.get(before[-1:]) or UNITS.get(before.strip())):
        unit = sign if sign.measures == "money" else None
    return Value(Kind.NUMBER, number, digits, start, unit)


def _unit_after(text: str, end: int) -> Unit | None:
    following = _NEXT_WORD.match(text, end)
    if not following:
        return None
    return UNITS.get(following[1].lower()) or (
        UNITS["usd"] if following[2] and following[1] == "US" else None
    )


def _starts_line(text: str, start: int) -> bool:
    return text[max(0, start - 8) : start].rstrip(" *#")[-1:] in ("", "\n")


def _opens(text: str, start: int) -> bool:
    """Whether a capital here may only mean that a sentence, a heading or an item begins."""
    return text[max(0, start - 8) : start].rstrip(" *#-")[-1:] in ("", "\n", ".", "!", "?")


def written(number: float, like: str = "") -> str:
    """A number as text, with at least as many decimals as `like`."""
    decimals = len(like.partition(".")[2])
    if abs(round(number, decimals) - number) < 1e-9:
        return f"{number:.{decimals}f}"
    return f"{number:.{max(decimals, 2)}f}" if abs(number) >= 1 else f"{number:.4g}"


def shape(identifier: str) -> str:
    """B-204 and XY-7 are both `a-9`."""
    return _DIGIT_RUN.sub("9", _LETTER_RUN.sub("a", identifier))


def whole_name(text: str, value: Value) -> str:
    """The value as written; for a name, with the capitalised words on either side of it."""
    if value.kind is Kind.NAME:
        for match in _NAME.finditer(text, max(0, value.start - 60), value.end + 60):
            if match.start() <= value.start < match.end():
                first, _, rest = match[0].partition(" ")
                return rest if rest and first.lower() in STOP_WORDS else match[0]
    return value.text
