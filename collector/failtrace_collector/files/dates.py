"""Timestamps in their usual spellings, as nanoseconds since 1970."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

_SECOND = 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST, _LATEST = 10**17, 2**63 - 10**18
_SPREADSHEET_DAYS = (30_000, 70_000)
_SPREADSHEET_DAYS_BEFORE_1970 = 25_569
# CST and IST are left out: each stands for several zones.
_ZONE_HOURS = {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "EST": -5, "EDT": -4}
_ZONE_HOURS |= {"CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_NUMBER = re.compile(r"(?!(?:19|20)\d{6}(?:\d{6})?$)\d{1,20}(?:[.,]\d{1,20})?(?:[eE]\+?\d{1,2})?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.,]*(?: ?[ap]\.?m\.?)? ?[a-z]{0,4}(?:[+-][\d:]+)?", re.IGNORECASE)
# dateutil reads GMT+1 as POSIX does, one hour behind. Logs mean one hour ahead.
_ZONE_DECORATION = re.compile(r"(?:GMT|UTC)(?= ?[+-])|[(\[].*[)\]]$")


@dataclass(frozen=True, slots=True)
class Timestamp:
    ns: int
    zoned: bool = True
    """A time without a zone is read as UTC."""

    @property
    def is_date(self) -> bool:
        """A small number counts from the start of the run: it orders steps, but dates nothing."""
        return self.ns >= _EARLIEST


def is_time_of_day(text: str) -> bool:
    return len(text) < 100 and bool(_TIME_OF_DAY.fullmatch(text))


def nanoseconds(value: object) -> int | None:
    """From ISO 8601, Unix time in any unit, or JavaScript's [seconds, nanoseconds]."""
    if isinstance(value, list) and len(value) == 2:
        value = f"{value[0]}.{value[1]!s:0>9}"
    timestamp = None if value is None else parse(str(value), day_first=False)
    return timestamp.ns if timestamp else None


def parse(text: str, *, day_first: bool) -> Timestamp | None:
    """`day_first` says how to read 01/02/2024. It does not count where only one reading is a date."""
    text = " ".join(text[:100].replace("\u2212", "-").split())
    try:
        timestamp = _from_number(text) if _NUMBER.fullmatch(text) else _from_date(text, day_first)
    except (ValueError, KeyError, ArithmeticError):
        return None
    return timestamp if 0 <= timestamp.ns < _LATEST else None


def _from_number(text: str) -> Timestamp:
    number = Decimal(text.replace(",", "."))
    if _SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1]:
        milliseconds = round((number - _SPREADSHEET_DAYS_BEFORE_1970) * 86_400_000)
        return Timestamp(milliseconds * 10**6, zoned=False)
    # Seconds, milliseconds, microseconds and nanoseconds since 1970 differ in their number of digits.
    unit = next((unit for unit in (_SECOND, 10**6, 10**3) if number * unit < 10**20), 1)
    return Timestamp(int(number * unit))


def _from_date(text: str, day_first: bool) -> Timestamp:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _from_words(text, day_first)
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return Timestamp(since_epoch // timedelta(microseconds=1) * 1000, zoned=moment.tzinfo is not None)


def _from_words(text: str, day_first: bool) -> datetime:
    from dateutil.parser import parse as parse_date

    text = _ZONE_DECORATION.sub("", text.upper())
    day_first = not text[:4].isdigit() and (day_first or "." in text[:3])
    # dateutil takes what is missing from the default, so a whole date is the same with any default.
    one, other = (
        parse_date(text, default=default, dayfirst=day_first, tzinfos=_zone_offset)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if one != other:
        raise ValueError("no whole date")
    return one


def _zone_offset(name: str | None, offset: int | None) -> int | None:
    return _ZONE_HOURS[name] * 3600 if name and offset is None else offset
