"""Results go to stdout; progress and warnings go to stderr."""

import json
from typing import Any

import click

from failtrace.core.records import to_json
from failtrace.core.text import printable


def print_json(value: Any, *, indent: int | None = 2) -> None:
    # ASCII escapes keep control characters out of the terminal, whatever its encoding.
    click.echo(json.dumps(to_json(value), indent=indent, allow_nan=False))


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def warn(message: str) -> None:
    click.echo(f"{click.style('warning:', fg='yellow')} {printable(message)}", err=True)
