"""Dates and times of day, each under one key however it is written. The year is left out of the key."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_YEAR = "january february march april may june july august september october november december"
_MONTHS = {name: n for n, month in enumerate(_YEAR.split(), 1) for name in (month, month[:3])}
_MONTH = "|".join(sorted(_MONTHS, key=len, reverse=True))
_DAY = r"([0-3]?\d)(?:st|nd|rd|th)?\b"
_WHICH_YEAR = r"(?:,? \d{4}\b)?"

# A search for digits is many times faster than one for any of the forms, so they are tried only there.
_DIGITS = re.compile(r"[0-9]+")
_MOMENT = re.compile(
    r"\d{4}[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?!\d)"
    r"|(?P<first>\d\d?)[/.](?P<second>\d\d?)[/.]\d{4}\b"
    rf"|(?P<nth>[0-3]?\d)(?:st|nd|rd|th)? (?:of )?(?P<name>{_MONTH})\b{_WHICH_YEAR}"
    r"|(?P<hour>[01]?\d|2[0-3])(?::(?P<minute>[0-5]\d)(?::\d\d)?(?!\d)|(?= ?[ap]m\b))"
    r"(?: ?(?P<half>[ap])m\b)?",
    re.I | re.A,
)
_MONTH_FIRST = re.compile(rf"({_MONTH})\.? {_DAY}{_WHICH_YEAR}", re.I | re.A)


class Moment(NamedTuple):
    is_date: bool
    key: str
    """`06-14` or `15:00`."""
    start: int
    end: int


def moments_in(text: str) -> Iterator[Moment]:
    done = 0
    for digits in _DIGITS.finditer(text):
        start = digits.start()
        if start < done:
            continue
        match = _MOMENT.match(text, start)
        moment = _read(match) if match else _after_month(text, start)
        if moment:
            done = moment.end
            yield moment


def _read(match: re.Match[str]) -> Moment:
    if match["hour"]:
        hour = int(match["hour"])
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"].lower() == "p")
        return Moment(False, f"{hour:02}:{match['minute'] or '00'}", *match.span())
    if match["first"]:
        day, month = int(match["first"]), int(match["second"])
        if month > 12:
            day, month = month, day
    else:
        month = int(match["month"]) if match["month"] else _MONTHS[match["name"].lower()]
        day = int(match["day"] or match["nth"])
    return Moment(True, f"{month:02}-{day:02}", *match.span())


def _after_month(text: str, start: int) -> Moment | None:
    if text[start - 1 : start] != " ":
        return None
    word = text[max(0, start - 12) : max(0, start - 1)].rpartition(" ")[2].lstrip("(\"'*\n")
    if word.rstrip(".").lower() in _MONTHS and (match := _MONTH_FIRST.match(text, start - 1 - len(word))):
        return Moment(True, f"{_MONTHS[match[1].lower()]:02}-{int(match[2]):02}", *match.span())
    return None
