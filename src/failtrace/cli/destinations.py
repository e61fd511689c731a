"""The options that name a tracing back end."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import click

from failtrace.cli.options import setting
from failtrace.core.errors import BadInput
from failtrace_collector.forward.destination import Destination, parse_destinations


class _Header(click.types.StringParamType):
    envvar_list_splitter = ","  # A value may hold spaces.


header_option: Callable[..., Any] = setting(
    "--forward-header",
    type=_Header(),
    metavar="[HOST/]NAME=VALUE",
    multiple=True,
    help="A header for the back ends, or for those on one host. Prefer the variable, with commas between.",
)


def destinations_from(flag: str, urls: Sequence[str], headers: Sequence[str]) -> list[Destination]:
    each = [url for given in urls for url in re.split(r",(?=[a-z+]+://|$)", given) if url or not given]
    try:
        return parse_destinations(each, [header for header in headers if header.strip()])
    except BadInput as error:
        raise click.UsageError(f"{flag}: {error}") from None
