"""The one parser of values in text: numbers, dates, times, identifiers and names.

A value has a key that is the same however it is written: `1,200.00`, `1.200,00` and `1200` share one.
Every pattern runs in linear time, because trace text is untrusted.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

Key = str | float
"""A number's value, a date's `MM-DD`, a time's `HH:MM`, or a word or identifier in lower case."""

_NUMBER = re.compile(
    r"""(?:(?<![\w.,)%-])(?P<sign>[-\u2212])[$€£¥]?)?
    (?<![\d])(?P<digits>
        \d{1,3}(?:(?P<group>[,.'\u00a0\u202f\u2009])\d{3})(?:(?P=group)\d{3}){0,9}(?:(?!(?P=group))[.,]\d{1,20})?(?!\d)
      | (?<!\d,)\d{1,30},\d{1,2}(?!\d|[.,]\d)
      | \d{1,30}(?:\.\d{1,20})?(?!\d)
      | (?<![\w.])\.\d{1,20}
    )""",
    re.VERBOSE | re.ASCII,
)
_SCALE = re.compile(r"(k)\b| ?(thousand|million|billion|bn)\b", re.IGNORECASE)
_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "bn": 9}
_UP_TO_TWENTY = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
NUMBER_WORDS = {word: value for value, word in enumerate(_UP_TO_TWENTY.split())}
NUMBER_WORDS |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)} | {"dozen": 12}

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name: n for n, month in enumerate(_MONTH_NAMES.split(), 1) for name in (month, month[:3])}
_MONTHS["sept"] = 9
_MONTH = "|".join(sorted(_MONTHS, key=len, reverse=True))
_DAY_FIRST = re.compile(
    r"(?P<iso_year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?!\d)"
    r"|(?P<first>\d\d?)(?P<mark>[/.-])(?P<second>\d\d?)(?P=mark)(?P<last>\d{4})\b"
    rf"|(?P<nth>\d\d?)(?:st|nd|rd|th|\.)? (?:of )?(?P<name>{_MONTH})\b(?:\.?,? (?P<year>\d{{4}})\b)?",
    re.IGNORECASE | re.ASCII,
)
_MONTH_FIRST = re.compile(
    rf"\b(?P<name>{_MONTH})\.? (?P<nth>\d\d?)(?:st|nd|rd|th)?\b(?![.,:]\d)(?:,? (?P<year>\d{{4}})\b)?",
    re.IGNORECASE | re.ASCII,
)
_TIME = re.compile(
    r"(?<![\d:.])(?P<hour>[01]?\d|2[0-3])(?::(?P<minute>[0-5]\d)(?::\d\d)?(?!\d)|(?= ?[ap]m\b))"
    r"(?: ?(?P<half>[ap])\.?m\b)?",
    re.IGNORECASE | re.ASCII,
)
_TIME_HINT = re.compile(r"[0-9][0-9]?(?::| ?[apAP][mM])")
_LEAP_YEAR = 2000
"""Stands in for a year that was not written, so that February 29 is a date."""

_DIGITS = re.compile(r"[0-9]+")
_MASKED = r"(?<=\[)(?:email|phone|card|iban):[a-p]{12}(?=\])"
"""What `failtrace.core.masking` puts in the place of personal data, the same for the same value."""
_TOKEN = re.compile(rf"(?:{_MASKED}|[^\W_]++(?:(?:[-_./@]|(?<=\d)[,':](?=\d))[^\W_]++)*+)")
_VALUE_TOKEN = re.compile(
    rf"(?<![^\W_])(?:(?![a-z]++(?![-_./@:]?[^\W_]))|(?=(?:{'|'.join(NUMBER_WORDS)})\b)){_TOKEN.pattern}"
)
"""A token, unless it is a plain word in lower case."""
_ONLY_NUMBERS = re.compile(r"[\d.,':/x-]++(?:-?[a-z]{1,12})?")
_GROUPED = re.compile(r"\d,\d{3}(?!\d)|\d\.\d")
_WORD = re.compile(r"[^\W\d_]+")
_PATH = re.compile(r"[@:]|\w/.*[./]|\w\w\.[a-z]{2,4}$")
_CURRENCIES = {"$": "usd", "dollar": "usd", "€": "eur", "euro": "eur", "£": "gbp", "¥": "jpy"}
_CURRENCIES |= {code: code for code in ("usd", "eur", "gbp", "jpy", "chf", "cad", "aud", "inr", "cny")}
_UNIT_AFTER = re.compile(r"\*{0,2}[ -]?(?:US )?([%€£$¥]|°?[A-Za-z]{1,12}\b)")
_PUNCTUATION = "\"'`*#|,:;!?(){}<>"
_LONGEST_TOKEN = 200
_LONGEST_AMOUNT = 7
"""A row of more digits than this, with no separator, is an identifier."""


class Number(NamedTuple):
    value: Decimal
    """Keeps the digits as written, so `600.00` equals `600` and still has two places."""
    start: int
    end: int


class Date(NamedTuple):
    readings: tuple[date, ...]
    """Two for `03/04/2027`, month first and then day first; otherwise one."""
    has_year: bool
    start: int
    end: int


class Kind(StrEnum):
    NUMBER = "number"
    DATE = "date"
    TIME = "time"
    IDENTIFIER = "identifier"
    """Also a path, an address or a URL."""
    NAME = "name"
    """A capitalised word that does not open a sentence."""


@dataclass(slots=True)
class Value:
    kind: Kind
    key: Key
    text: str
    start: int
    unit: str = ""
    """A number's currency, or else the word after it, in the singular: `usd`, `%`, `night`."""
    other_key: Key | None = None
    """The second reading of what is ambiguous, such as `03/04/2027` or `1.081`."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def keys(self) -> tuple[Key, ...]:
        return (self.key,) if self.other_key is None else (self.key, self.other_key)

    @property
    def number(self) -> float:
        return self.key if isinstance(self.key, float) else float("nan")

    @property
    def tolerance(self) -> float:
        """How far rounding to the digits that were written may have moved a number."""
        places = len(f"{self.number:.10g}".partition(".")[2])
        return 0.5001 * 10.0**-places if places or abs(self.number) >= 20 else 1e-9


def find_numbers(text: str) -> list[Number]:
    """Each number written in digits: `1,081.60`, `1.081,60`, `-4`, `.5`. A lone `1.081` is a fraction."""
    return [Number(_decimal(match), *match.span()) for match in _NUMBER.finditer(text)]


def numbers(text: str) -> set[Decimal]:
    return {number.value for number in find_numbers(text)}


def scaled(text: str, number: Number) -> Decimal:
    """The number's value, times the `k` or `million` that follows it in the text."""
    scale = _SCALE.match(text, number.end)
    return number.value.scaleb(_SCALES[(scale[1] or scale[2]).lower()]) if scale else number.value


def rounds_to(value: Decimal, target: Decimal) -> bool:
    """Whether `value` is `target` at the precision that `target` is written in."""
    places = target.as_tuple().exponent
    return isinstance(places, int) and abs(value - target) <= Decimal(5).scaleb(places - 1)


def written(number: float, like: str = "") -> str:
    """A number as text, with the decimal mark of `like` and at least as many decimals."""
    fraction = re.search(r"(\.)(\d+)$|(,)(\d\d?)$", like)
    places = len(fraction[2] or fraction[4]) if fraction else 0
    if abs(round(number, places) - number) < 1e-9:
        text = f"{number:.{places}f}"
    else:
        text = f"{number:.{max(places, 2)}f}" if abs(number) >= 1 else f"{number:.4g}"
    return text.replace(".", ",") if fraction and fraction[3] else text


def find_dates(text: str) -> list[Date]:
    """Each date that exists on the calendar: `2027-03-04`, `03/04/2027`, `4 March`, `March 4th, 2027`."""
    found: list[Date] = []
    # Searching for digits is many times faster than searching for the forms, so they are tried only there.
    for digits in _DIGITS.finditer(text):
        start = digits.start()
        if found and start < found[-1].end:
            continue
        match = _DAY_FIRST.match(text, start)
        if match is None and text[start - 1 : start] == " ":
            match = _MONTH_FIRST.search(text, max(0, start - 11), start + 12)
            match = match if match and match.start("nth") == start else None
        if match and (day := _date(match)).readings:
            found.append(day)
    return found


def find_values(text: str) -> list[Value]:
    """Every value, in order of appearance. The numbers of list items are none."""
    found = list(_dates_and_times(text))
    covered = {place for value in found for place in range(value.start, value.end)}
    for match in _VALUE_TOKEN.finditer(text):
        token, start = match[0], match.start()
        if start in covered or len(token) > _LONGEST_TOKEN:
            continue
        if not token.isalpha() or (lower := token.lower()) in NUMBER_WORDS:
            found += _token_values(text, token, start)
        elif token[0].isupper() and len(token) > 2 and _is_name(text, lower, start):
            found.append(Value(Kind.NAME, lower, token, start))
    return sorted(found, key=lambda value: value.start)


def keys_in(text: str) -> set[Key]:
    """Every key that the text could be the source of: its words, and each reading of each value.

    It is generous, and quick enough for long documents. A negative number also gives its size.
    """
    chunks = set(map(str.strip, set(text.lower().split()), repeat(_PUNCTUATION)))
    words = set(filter(str.isalpha, chunks))
    keys: set[Key] = {*words, *(float(NUMBER_WORDS[word]) for word in words.intersection(NUMBER_WORDS))}
    for chunk in chunks - words:
        keys.update((_chunk_keys if len(chunk) <= 60 else _chunk_keys.__wrapped__)(chunk))
    # These are written across white space.
    if not keys.isdisjoint(_MONTHS) or not keys.isdisjoint(("am", "pm")):
        keys.update(key for value in _dates_and_times(text) for key in value.keys)
    if not keys.isdisjoint(_SCALES):
        keys.update(float(scaled(text, number)) for number in find_numbers(text))
    return keys


@lru_cache(maxsize=16384)
def _chunk_keys(chunk: str) -> tuple[Key, ...]:
    if (word := chunk.strip(".[]")).isalpha() and word not in NUMBER_WORDS:
        return (word,)
    words = _WORD.findall(chunk)
    keys: list[Key] = [*words, *(float(NUMBER_WORDS[word]) for word in words if word in NUMBER_WORDS)]
    keys += (_identifier_key(token) for token in _TOKEN.findall(chunk) if not token.isalpha())
    if rows := _DIGITS.findall(chunk):
        for match in _NUMBER.finditer(chunk):
            number, other = float(_decimal(match)), _other_reading(match)
            keys += (number, abs(number), number if other is None else other)
        if "," in chunk and ("[" in chunk or not _GROUPED.search(chunk)):  # It may be a list.
            keys += (float(row) for row in rows if len(row) <= 30)
        if len(rows) > 1 or chunk.rstrip(".").endswith(("am", "pm")):
            keys += (key for value in _dates_and_times(chunk) for key in value.keys)
    return tuple(keys)


def _decimal(match: re.Match[str]) -> Decimal:
    digits, group = match["digits"], match["group"]
    if group and not (_has_one_group(match) and (group == "." or digits[0] == "0")):
        digits = digits.replace(group, "")
    value = Decimal(digits.replace(",", "."))
    return value.copy_negate() if match["sign"] else value


def _has_one_group(match: re.Match[str]) -> bool:
    digits, group = match["digits"], match["group"]
    return group in (".", ",") and len(digits) <= 7 and digits[-4] == group and digits.count(group) == 1


def _other_reading(match: re.Match[str]) -> float | None:
    """`1.081` may be a thousand, and `1,081` a fraction."""
    if not _has_one_group(match) or match["digits"][0] == "0":
        return None
    return float(_decimal(match).scaleb(3 if match["group"] == "." else -3))


def _date(match: re.Match[str]) -> Date:
    parts = match.groupdict()
    year = parts.get("iso_year") or parts.get("last") or parts["year"]
    if parts["name"]:
        orders = [(_MONTHS[parts["name"].lower()], int(parts["nth"]))]
    elif parts["first"]:
        orders = [(int(parts["first"]), int(parts["second"])), (int(parts["second"]), int(parts["first"]))]
    else:
        orders = [(int(parts["month"]), int(parts["day"]))]
    readings = []
    for month, day in dict.fromkeys(orders):
        try:
            readings.append(date(int(year or _LEAP_YEAR), month, day))
        except ValueError:
            continue
    return Date(tuple(readings), bool(year), *match.span())


def _dates_and_times(text: str) -> Iterator[Value]:
    for day in find_dates(text):
        first, *second = (f"{reading:%m-%d}" for reading in day.readings)
        yield Value(Kind.DATE, first, text[day.start : day.end], day.start, "", next(iter(second), None))
    for match in filter(None, (_TIME.match(text, hint.start()) for hint in _TIME_HINT.finditer(text))):
        hour = int(match["hour"])
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"].lower() == "p")
        yield Value(Kind.TIME, f"{hour:02}:{match['minute'] or '00'}", match[0], match.start())


def _mark_before(text: str, start: int) -> str:
    """The nearest character that is no space or Markdown; empty at the start of the text."""
    return text[max(0, start - 8) : start].rstrip(" *#-")[-1:]


def _is_name(text: str, word: str, start: int) -> bool:
    return _mark_before(text, start) not in "\n.!?:\"'(|" and word not in _CURRENCIES


def _token_values(text: str, token: str, start: int) -> Iterator[Value]:
    lower, end = token.lower(), start + len(token)
    if lower in NUMBER_WORDS:
        if lower != "one":  # More often a pronoun.
            yield Value(Kind.NUMBER, float(NUMBER_WORDS[lower]), token, start, _unit(text, start, end))
    elif token.isdigit() and text[end : end + 2] in (". ", ") ", ".*") and _mark_before(text, start) in "\n":
        return
    elif token.isdigit() and (len(token.rstrip("0")) >= _LONGEST_AMOUNT or text[start - 1 : start] == "#"):
        yield Value(Kind.IDENTIFIER, lower, token, start)
    elif _ONLY_NUMBERS.fullmatch(lower) and lower[0].isdigit() and not re.search(r"\.\d\d?\.", lower):
        signed = max(0, start - 2 if text[start - 1 : start] in "$€£¥" else start - 1)
        for match in _NUMBER.finditer(text, signed, end):
            number = Number(_decimal(match), *match.span())
            unit = _unit(text, match.start("digits"), number.end)
            key = float(scaled(text, number))
            yield Value(Kind.NUMBER, key, match[0], number.start, unit, _other_reading(match))
    elif _DIGITS.search(token) or _PATH.search(lower):
        yield Value(Kind.IDENTIFIER, _identifier_key(lower), token, start)


def _identifier_key(token: str) -> str:
    return token.replace("-", "").replace("_", "")


def _unit(text: str, start: int, end: int) -> str:
    before = text[max(0, start - 4) : start].lower()
    if currency := _CURRENCIES.get(before[-1:]) or _CURRENCIES.get(before.removesuffix(" ")):
        return currency
    following = _UNIT_AFTER.match(text, end)
    word = following[1].lower() if following else ""
    word = word.removesuffix("s") if len(word) > 3 else word
    return "%" if word == "percent" else _CURRENCIES.get(word, word)
