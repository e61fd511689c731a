"""`import` and `export`: runs from files, and to them."""

import os
import sys
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import click

from failtrace.cli.options import db_option, json_option
from failtrace.cli.output import note, print_json, warn
from failtrace.cli.sources import source_at, source_options
from failtrace.core.errors import BadInput, NotFound
from failtrace.core.store import RunQuery
from failtrace.core.text import printable

_PROGRESS_SECONDS = 1.0
_RUNS_NAMED = 10


@click.command("import")
@click.argument("targets", metavar="FILE...", nargs=-1)
@source_options
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=100,
    show_default=True,
    help="With --from and no trace id: how many of the newest traces to take.",
)
@db_option
@json_option
def import_files(
    targets: tuple[str, ...],
    source_url: str | None,
    from_header: tuple[str, ...],
    project: str | None,
    limit: int,
    db: str,
    as_json: bool,
) -> None:
    """Store traces and logs from files, or from a server.

    FILE is OTLP, an export of a tracing platform, a run that a framework or benchmark saved, chat messages,
    or a plain log as JSON or CSV; gzipped or not. It may be a folder, or - for standard input.
    With --from, give trace ids in its place, or none for a project's newest traces.
    If one cannot be read, the others are still stored, and the exit code is 1.
    """
    if not (targets or source_url):
        raise click.UsageError("give FILE... or --from URL")
    from failtrace.app.importing import import_paths, import_traces
    from failtrace_collector.client.connect import connect

    progress = _now_and_then(note)
    if source_url:
        source = source_at(source_url, from_header, project)
        trace_ids = list(dict.fromkeys(targets or islice(source.recent_ids(), limit)))
        with connect(db) as store:
            result = import_traces(store, source, trace_ids, warn=warn, progress=progress)
        if not targets and len(trace_ids) == limit:
            note(f"These are the newest {limit:,} traces; --limit takes more.")
    else:
        with connect(db) as store:
            result = import_paths(
                store, list(map(Path, targets)), sys.stdin.buffer, warn=warn, progress=progress
            )
    for problem in result.skipped:
        note(f"skipped {problem.error}")
    for problem in result.failed:
        note(f"Error: {problem.error}")
    if as_json:
        print_json(result)
    elif result.files:
        held = f"{_count(result.runs, 'run')} and {_count(result.spans, 'span')}"
        if result.spans and not result.new_spans:
            click.echo(f"Nothing new: the {held} were already stored.")
        else:
            labelled = f"; {result.labels:,} labelled" if result.labels else ""
            new = _count(result.new_spans, "new span")
            origins = _count(result.files, "trace" if source_url else "file")
            click.echo(f"Imported {held} from {origins} ({new}{labelled}).")
        if 0 < result.runs <= _RUNS_NAMED:
            click.echo("\n".join(result.trace_ids))
        if result.runs and result.new_spans:
            note("Next: failtrace list, then failtrace attribute TRACE_ID")
    if result.failed:
        raise click.exceptions.Exit(1)
    if not result.files:
        raise BadInput(f"found no trace or log in {', '.join(targets) or 'that project'}")


@click.command()
@click.argument("references", metavar="[TRACE_ID]...", nargs=-1)
@click.option(
    "--format",
    "form",
    type=click.Choice(["who-and-when", "otlp", "parquet"]),
    default="who-and-when",
    show_default=True,
    help="Steps and labels as in the Who&When data set, spans with their blame as OTLP/JSON lines, or tables"
    " of runs, steps and verdicts.",
)
@click.option(
    "--labelled", is_flag=True, help="Every labelled run, with secrets masked, as a data set to share."
)
@click.option(
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write a file for each run in this folder, and not to standard output.",
)
@db_option
@json_option
def export(
    references: tuple[str, ...], form: str, labelled: bool, output: Path | None, db: str, as_json: bool
) -> None:
    """Write stored runs in a format that other tools, and `import`, read.

    TRACE_ID may be a unique prefix, or `last`. Several runs on standard output are JSON lines.
    Parquet takes every run if none is named.
    """
    if labelled and form != "who-and-when":
        raise click.UsageError(f"--labelled writes who-and-when, since {form} has no place for labels")
    if form == "parquet":
        _export_tables(references, output, db, as_json)
        return
    if labelled == bool(references):
        raise click.UsageError("give either TRACE_ID... or --labelled")
    from failtrace.app import exporting
    from failtrace.core.masking import Masker
    from failtrace_collector.client.connect import connect

    masker = Masker(filter(None, os.environ.get("FAILTRACE_MASK", "").splitlines())) if labelled else None
    with connect(db) as store:
        if labelled:
            trace_ids = [summary.trace_id for summary in store.summaries(RunQuery(labelled=True))]
            if not trace_ids:
                raise NotFound("no run has a label yet; give one with: failtrace label")
        else:
            trace_ids = list(dict.fromkeys(map(store.resolve, references)))
        indent = 2 if form == "who-and-when" and (output or len(references) == 1) else None
        progress, written = _now_and_then(note), []
        for number, trace_id in enumerate(trace_ids, 1):
            if form == "otlp":
                documents = exporting.as_otlp(store, trace_id)
            else:
                documents = [exporting.as_who_and_when(store, trace_id, masker)]
            if output:
                written.append(str(exporting.save(documents, output, trace_id, indent)))
                progress(f"run {number:,} of {len(trace_ids):,}")
            else:
                for document in documents:
                    print_json(document, indent=indent)
    if output and as_json:
        print_json({"files": written})
    elif output:
        click.echo(printable(f"Wrote {_count(len(written), 'file')} to {output}."))
    if labelled:
        note("Secrets in known forms are masked. Read the runs for anything else before you share them.")


def _export_tables(references: tuple[str, ...], folder: Path | None, db: str, as_json: bool) -> None:
    if folder is None:
        raise click.UsageError("--format parquet needs --output DIR")
    from failtrace_collector.client.connect import connect
    from failtrace_collector.files.parquet import write_tables

    with connect(db) as store:
        named = list(dict.fromkeys(map(store.resolve, references)))
        trace_ids = named or [summary.trace_id for summary in store.summaries(RunQuery())]
        written = write_tables(map(store.review, trace_ids), folder)
    if as_json:
        print_json({"files": list(map(str, written))})
    else:
        names = ", ".join(path.name for path in written)
        click.echo(printable(f"Wrote {_count(len(trace_ids), 'run')} to {folder}: {names}."))


def _now_and_then(show: Callable[[str], None]) -> Callable[[str], None]:
    """Quick work stays quiet."""
    last = time.monotonic()

    def report(message: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _PROGRESS_SECONDS:
            show(message)
            last = time.monotonic()

    return report


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
