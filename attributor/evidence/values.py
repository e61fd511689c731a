"""The things that travel through a run: numbers, dates, times, identifiers, paths, names and quotations.

Each has a key that is the same however it is written, so "1,200.00" and "1200", or "9" and "nine", need no
further care. Every pattern here runs in linear time, because the text is untrusted.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from failtrace.attributor.evidence.units import UNITS, Unit
from failtrace.attributor.evidence.wording import STOP_WORDS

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
_YEAR = "january february march april may june july august september october november december"
_MONTHS = {name: n for n, month in enumerate(_YEAR.split(), 1) for name in (month, month[:3])}
_WEEK = "monday tuesday wednesday thursday friday saturday sunday"
WEEKDAYS = frozenset(_WEEK.split())
_SAME_AS: dict[str, Key] = {**_SPELT, **{day[:3]: day for day in WEEKDAYS}}
_SAME_AS |= {spelling: unit.name for spelling, unit in UNITS.items() if len(spelling) > 1}

_TOKEN = re.compile(r"[^\W_]++(?:[-_.,:/@][^\W_]++)*+")
_SEPARATOR = re.compile(r"[-_,:/@]|(?<!\d)\.|\.(?!\d)")
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3}){1,5}(?:\.\d{1,18})?|\d{1,15}(?:\.\d{1,18})?)(?:-?([a-z]{1,12}))?")
_NUMBERS = re.compile(r"\d{1,15}(?:\.\d{1,18})?")
_NUMBER_LIST = re.compile(r"[\d.]++(?:,[\d.]++)++|[\d.]{1,6}[-/x][\d.]{1,6}")
_TIME = re.compile(
    r"(?<![\d:])([01]?\d|2[0-3])(?::([0-5]\d)(?::\d\d)?(?!\d)| ?(?=[ap]m\b)) ?([ap]m\b)?", re.I
)
_MONTH = "|".join(sorted(_MONTHS, key=len, reverse=True))
_DAY = r"([0-3]?\d)(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"\b(?:\d{{4}}[-/](\d\d)[-/](\d\d)(?!\d)|(\d\d?)[/.](\d\d?)[/.]\d{{4}}\b"
    rf"|{_DAY} (?:of )?({_MONTH})\b(?:,? \d{{4}}\b)?|({_MONTH})\.? {_DAY}\b(?:,? \d{{4}}\b)?)",
    re.I,
)
_NEXT_WORD = re.compile(r" ?(%|°?[A-Za-z]{1,12}\b|[€£$])(?: (dollars)\b)?")
_FILE = re.compile(r"@|\w/.*[./]|\.[a-z]{2,4}$")
_DIGIT_RUN = re.compile(r"\d+")
_LETTER_RUN = re.compile(r"[^\W\d_]+")
_LIST_MARK = re.compile(r"\n[ #*]{0,8}\d\d?[.)][ *]")
_NAME = re.compile(r"\b[A-Z]\w*(?: [A-Z][a-z]\w*)*")
_LONGEST_TOKEN = 200


def keys_in(text: str) -> set[Key]:
    """Every word and value in the text. This is the one pass over all content, so it builds no objects."""
    keys: set[Key] = set()
    chunks = set(_LIST_MARK.sub(" ", f"\n{text}").lower().split())
    plain = set(filter(str.isalpha, chunks))
    keys.update(plain, map(_SAME_AS.__getitem__, plain & _SAME_AS.keys()))
    for chunk in chunks - plain:
        keys.update(_chunk_keys(chunk) if len(chunk) <= 40 else _chunk_keys.__wrapped__(chunk))
    if len(text) <= 2000:
        keys.update(value.key for value in _moments(text, keys))
        if not keys.isdisjoint(_SCALES):
            keys.update(value.key for value in values_in(text))
    return keys


@lru_cache(maxsize=8192)
def _chunk_keys(chunk: str) -> tuple[Key, ...]:
    keys: list[Key] = [UNITS[sign].name for sign in "$€£%" if sign in chunk]
    for token in _TOKEN.findall(chunk):
        keys.append(token)
        if token.isalpha():
            keys.append(_SAME_AS.get(token, token))
        elif number := _NUMBER.fullmatch(token):
            keys += (float(number[1].replace(",", "")), number[2] or token)
        elif len(token) <= _LONGEST_TOKEN:
            keys.append(_identifier_key(token))
            keys += (_SAME_AS.get(part, part) for part in _SEPARATOR.split(token))
            if token[0].isdigit():
                keys += map(float, _NUMBERS.findall(token))
                keys += (date.key for date in _dates(token))
    return tuple(keys)


def _identifier_key(token: str) -> str:
    return token.replace("-", "").replace("_", "")


def values_in(text: str) -> list[Value]:
    """In order of appearance."""
    moments = list(_moments(text, None))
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


def _moments(text: str, keys: set[Key] | None) -> Iterator[Value]:
    if keys is None or not keys.isdisjoint(_MONTHS):
        yield from _dates(text)
    if ":" in text or "m" in text or "M" in text:
        for match in _TIME.finditer(text):
            hour = int(match[1]) if not match[3] else int(match[1]) % 12 + 12 * (match[3].lower() == "pm")
            yield Value(Kind.TIME, f"{hour:02}:{match[2] or '00'}", match[0].rstrip(), match.start())


def _dates(text: str) -> Iterator[Value]:
    for match in _DATE.finditer(text):
        if match[1]:
            month, day = int(match[1]), int(match[2])
        elif match[3]:
            day, month = int(match[3]), int(match[4])
            if month > 12:
                day, month = month, day
        else:
            month, day = _MONTHS.get((match[6] or match[7]).lower(), 0), int(match[5] or match[8])
        yield Value(Kind.DATE, f"{month:02}-{day:02}", match[0], match.start())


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
