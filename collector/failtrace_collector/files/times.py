"""Timestamps in their usual spellings, as nanoseconds since 1970."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

_SECOND = 10**9
_EARLIEST, _LATEST = 10**17, 2**63 - 10**18
_SPREADSHEET_DAYS = (30_000, 70_000)
_SPREADSHEET_DAYS_BEFORE_1970 = 25_569

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# CST and IST are left out: each stands for several zones.
_ZONE_HOURS = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "bst": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "jst": 9,
    "est": -5,
    "edt": -4,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
}
_NUMBER = re.compile(r"\d{1,20}(?:[.,]\d{1,20})?(?:e\+?\d{1,2})?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[t _]?(\d\d)(\d\d)(\d\d))?(?=$|[z+.-])")
_CLOCK = re.compile(
    r"(?:(?<=\d)t|\b)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?P<zone>(?:z|utc|gmt|[a-z]{1,3}t)\b)?"
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?:\s*[(\[].*[)\]])?"
)
_FILLER = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(?:at|of)\b|(?<=\d)(?:st|nd|rd|th)\b")


@dataclass(frozen=True, slots=True)
class Moment:
    ns: int
    zoned: bool = True
    """A time without a zone is read as UTC."""

    @property
    def is_date(self) -> bool:
        """A small number counts from the start of the run: it orders steps, but dates nothing."""
        return self.ns >= _EARLIEST


def is_time_of_day(text: str) -> bool:
    return len(text) < 100 and bool(_CLOCK.fullmatch(text.lower()))


def parse(text: str, *, day_first: bool) -> Moment | None:
    """`day_first` says how to read 01/02/2024. It does not count where only one reading is a date."""
    text = " ".join(text[:100].lower().replace("\u2212", "-").split())
    if compact := _COMPACT.match(text):
        year, month, day, *clock = compact.groups("00")
        text = f"{year}-{month}-{day} {':'.join(clock)}{text[compact.end() :]}"
    try:
        moment = _from_number(text) if _NUMBER.fullmatch(text) else _from_words(text, day_first)
    except (ValueError, KeyError, OverflowError):
        return None
    return moment if 0 <= moment.ns < _LATEST else None


def _from_number(text: str) -> Moment:
    number = Decimal(text.replace(",", "."))
    if _SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1]:
        milliseconds = round((number - _SPREADSHEET_DAYS_BEFORE_1970) * 86_400_000)
        return Moment(milliseconds * 10**6, zoned=False)
    # Seconds, milliseconds, microseconds and nanoseconds since 1970 differ in their number of digits.
    unit = next((unit for unit in (_SECOND, 10**6, 10**3) if number * unit < 10**20), 1)
    return Moment(int(number * unit))


def _from_words(text: str, day_first: bool) -> Moment:
    if not (clock := _CLOCK.search(text)):
        return Moment(int(_date(text, day_first).timestamp()) * _SECOND, zoned=False)
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    local = _date(f"{text[: clock.start()]} {text[clock.end() :]}", day_first).replace(
        hour=hour, minute=int(clock["minute"]), second=int(clock["second"] or 0)
    )
    if clock["sign"]:
        offset = int(clock["sign"] + "1") * (int(clock["hours"]) * 3600 + int(clock["minutes"] or 0) * 60)
    else:
        offset = _ZONE_HOURS[clock["zone"] or "utc"] * 3600
    fraction = int((clock["fraction"] or "")[:9].ljust(9, "0"))
    return Moment(
        (int(local.timestamp()) - offset) * _SECOND + fraction, bool(clock["sign"] or clock["zone"])
    )


def _date(text: str, day_first: bool) -> datetime:
    first, second, third = re.findall(r"\d+|[a-z]+", _FILLER.sub(" ", text))
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isalpha():
        month, day, year = first, second, third
    elif second.isalpha() or "." in text or int(first) > 12 or (day_first and int(second) <= 12):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    month_number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
    return datetime(int(year) + (2000 if len(year) == 2 else 0), month_number, int(day), tzinfo=UTC)
