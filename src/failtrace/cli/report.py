"""`failtrace report`: what keeps failing, and whether a change helped."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from failtrace.cli.options import db_option, json_option
from failtrace.cli.output import note, warn
from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.records import to_json
from failtrace.core.run import Outcome
from failtrace.core.store import RunQuery, Store

if TYPE_CHECKING:
    from failtrace.report.comparison import Comparison
    from failtrace.report.overview import Overview

_LIMITS = {"terminal": 10, "json": None, "markdown": 50, "csv": None, "html": 50}
"""How many patterns each format shows unless told."""
_SUFFIXES = {".txt": "terminal", ".json": "json", ".md": "markdown", ".csv": "csv", ".html": "html"}


@click.command()
@click.option("--service", metavar="NAME", help="Only runs of this service.")
@click.option("--since", metavar="TIME", help="Only runs from then on: 2026-03-01, 2026-03-01T14:30 or 7d.")
@click.option(
    "--until", metavar="TIME", help="Only runs before then. Times are UTC unless they say otherwise."
)
@click.option(
    "--compare",
    nargs=2,
    metavar="A B",
    help="Show what changed from A to B. Each is a service.version or a time range, START..END.",
)
@click.option("--fail-on-regression", is_flag=True, help="Exit with 1 if B is worse than chance explains.")
@click.option(
    "--attribute",
    is_flag=True,
    help="First blame the failed runs that await a verdict, as FAILTRACE_METHOD and FAILTRACE_MODEL say.",
)
@click.option(
    "--sort", type=click.Choice(["count", "tokens"]), help="What ranks the patterns. By default, count."
)
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="Show N patterns, agents and hand-offs."
)
@click.option(
    "--format", "form", type=click.Choice(list(_LIMITS)), help="By default, what --output's ending says."
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file, not stdout."
)
@db_option
@json_option
def report(
    service: str | None,
    since: str | None,
    until: str | None,
    compare: tuple[str, str] | None,
    fail_on_regression: bool,
    attribute: bool,
    sort: str | None,
    limit: int | None,
    form: str | None,
    output: Path | None,
    db: str,
    as_json: bool,
) -> None:
    """Group failures into patterns, or compare two versions.

    \b
    failtrace report --since 7d -o report.html
    failtrace report --compare 1.4.0 1.5.0 --fail-on-regression
    failtrace report --compare 14d..7d 7d..
    """
    from failtrace.report.overview import overview
    from failtrace.report.scope import Scope, compare_in
    from failtrace_collector.client.connect import connect

    if fail_on_regression and not compare:
        raise click.UsageError("--fail-on-regression needs --compare A B")
    if sort and compare:
        raise click.UsageError("--sort does not go with --compare, which puts regressions first")
    output = None if output == Path("-") else output
    form = _format(form, as_json, output)
    limit = limit or _LIMITS[form]
    try:
        scope = Scope.of(service, since, until)
        sides = scope.sides(*compare) if compare else (scope,)
    except BadInput as error:
        raise click.UsageError(str(error)) from None
    _keep_database(output, db)

    with connect(db) as store:
        if attribute:
            _attribute(store, [side.query for side in sides])
        comparison = compare_in(store, scope, compare, limit) if compare else None
        result = comparison or overview(store.tally(scope.query), by_tokens=sort == "tokens", limit=limit)
    _write(_render(result, form), form, output)
    if fail_on_regression and comparison and comparison.regression:
        raise FailtraceError(f"{comparison.after.label} is a regression from {comparison.before.label}")


def _attribute(store: Store, queries: Sequence[RunQuery]) -> None:
    from failtrace.app.environment import settings_from_environment
    from failtrace_attributor.attribution import Attributor

    daemon = Attributor(settings_from_environment(), store).daemon()
    failed = (store.summaries(replace(query, outcome=Outcome.FAILED, replays=False)) for query in queries)
    if waiting := tuple(
        dict.fromkeys(run.trace_id for runs in failed for run in runs if run.status == "pending")
    ):
        note(f"Blaming {len(waiting):,} failed run{'s' * (len(waiting) != 1)}.")
        for error in dict.fromkeys(verdict.error for verdict in daemon.work_off(waiting).values()):
            if error:
                warn(error)


def _format(form: str | None, as_json: bool, output: Path | None) -> str:
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"--json does not go with --format {form}")
    if as_json or form or not output:
        return "json" if as_json else form or "terminal"
    if output.suffix.lower() not in _SUFFIXES:
        raise click.UsageError(f"give --format, or end --output with one of {', '.join(_SUFFIXES)}")
    return _SUFFIXES[output.suffix.lower()]


def _keep_database(output: Path | None, db: str) -> None:
    from failtrace_collector.client.location import database_file

    if output and output.resolve() == database_file(db):
        raise click.UsageError("--output would overwrite the database")


def _render(result: "Overview | Comparison", form: str) -> str:
    from failtrace.cli.report_view import terminal
    from failtrace.report.csv_file import csv_file
    from failtrace.report.describe import describe, warnings
    from failtrace.report.document import render
    from failtrace.report.html_file import html_file
    from failtrace.report.markdown import markdown

    for warning in warnings(result):
        warn(render(warning))
    if form == "json":
        return json.dumps(to_json(result), indent=2, allow_nan=False) + "\n"
    if form == "csv":
        return csv_file(result)
    return {"terminal": terminal, "markdown": markdown, "html": html_file}[form](describe(result))


def _write(text: str, form: str, output: Path | None) -> None:
    if output:
        try:
            # Without the mark, Excel reads UTF-8 as the local code page.
            output.write_bytes(click.unstyle(text).encode("utf-8-sig" if form == "csv" else "utf-8"))
        except OSError as error:
            raise FailtraceError(f"cannot write {output}: {error.strerror}") from None
        note(f"Wrote {output}")
    elif form == "terminal":
        encoding = sys.stdout.encoding or "utf-8"
        click.echo(text.encode(encoding, "replace").decode(encoding), nl=False)
    else:
        click.echo(text.encode(), nl=False)
