"""Durations and sizes as people write them."""

import re
from typing import Any

import click

_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d+)?) ?([a-z]+)")


class Duration(click.ParamType):  # type: ignore[type-arg]  # Not generic in click 8.2.
    """In seconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds = _parse(value, {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400})
        if seconds is None:
            self.fail(f"{value!r} is no duration; write it like 90m, 12h or 30d", param, ctx)
        return seconds


class Size(click.ParamType):  # type: ignore[type-arg]  # Not generic in click 8.2.
    """In bytes."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        units = {"b": 1}
        for power, letter in enumerate("kmgt", 1):
            units |= {letter: 1000**power, f"{letter}b": 1000**power, f"{letter}ib": 1024**power}
        size = _parse(value, units)
        if size is None:
            self.fail(f"{value!r} is no size; write it like 500MB or 10GB", param, ctx)
        return int(size)


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def _parse(value: Any, units: dict[str, int]) -> float | None:
    """A bare number is refused: whoever means 30 days must not get 30 seconds."""
    if isinstance(value, int | float):
        return value
    match = _AMOUNT.fullmatch(value.strip().lower())
    return float(match[1]) * units[match[2]] if match and match[2] in units else None
