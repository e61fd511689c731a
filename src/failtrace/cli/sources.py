"""The options that name a server to read traces from."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from failtrace.cli.options import setting

if TYPE_CHECKING:
    from failtrace_collector.pull import Source

_HEADER = re.compile(r"([\w-]+)=([ -~]*)", re.ASCII)


class _Header(click.types.StringParamType):
    envvar_list_splitter = ","  # A value may hold spaces.


def source_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--project", metavar="NAME", help="With --from: the project, or MLflow's experiment."),
        setting(
            "--from-header",
            type=_Header(),
            metavar="NAME=VALUE",
            multiple=True,
            help="A header for that server, such as X-Scope-OrgID=TENANT.",
        ),
        click.option(
            "--from",
            "source_url",
            metavar="URL",
            help="Read from this Jaeger, Tempo, Langfuse, LangSmith, Phoenix or MLflow.",
        ),
    ):
        command = option(command)
    return command


def source_at(url: str, headers: Sequence[str], project: str | None) -> "Source":
    from failtrace_collector.pull import open_source

    matches = [_HEADER.fullmatch(header.strip()) for header in headers if header.strip()]
    if not all(matches):
        raise click.UsageError("--from-header must be like NAME=VALUE")
    return open_source(url, {match[1]: match[2] for match in matches if match}, project)
