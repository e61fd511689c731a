"""`failtrace db`: looking after the database."""

from pathlib import Path

import click

from failtrace.cli.amounts import Duration, Size, format_size
from failtrace.cli.options import db_option, json_option
from failtrace.cli.output import note, print_json
from failtrace.core.records import to_json
from failtrace.core.store import Retention
from failtrace.core.text import printable

_SET_ASIDE_SHOWN = 20


@click.group()
def db() -> None:
    """Inspect, prune, back up or move the database."""


@db.command()
@db_option
@json_option
def status(db: str, as_json: bool) -> None:
    """Show what is stored, what is waiting, and what was set aside."""
    from failtrace_collector.client.connect import connect
    from failtrace_collector.client.location import without_secrets

    with connect(db) as store:
        stats, set_aside = store.stats(), store.set_aside(_SET_ASIDE_SHOWN)
    if as_json:
        print_json({**to_json(stats), "errors": set_aside})
        return
    lines = [
        without_secrets(db),
        f"runs       {stats.runs:,} ({stats.failed_runs:,} failed, {stats.verdicts:,} with a verdict)",
        f"spans      {stats.spans:,} in {stats.traces:,} traces",
        f"size       {format_size(stats.span_bytes)} of spans, {format_size(stats.disk_bytes)} on disk",
        f"waiting    {stats.pending_traces:,} traces to settle, {stats.queued_jobs:,} runs for a verdict",
        f"over limit {stats.refused_traces:,}",
        f"set aside  {stats.set_aside:,}",
        *(f"  {trace_id}  {error}" for trace_id, error in set_aside.items()),
    ]
    click.echo(printable("\n".join(lines)))


@db.command()
@click.argument("references", metavar="TRACE_ID...", nargs=-1, required=True)
@db_option
@json_option
def delete(references: tuple[str, ...], db: str, as_json: bool) -> None:
    """Delete runs, with their spans, verdicts, marks and labels."""
    from failtrace_collector.client.connect import connect

    with connect(db) as store:
        # All are looked up first, so that one wrong id deletes nothing.
        trace_ids = list(dict.fromkeys(store.resolve(reference) for reference in references))
        for trace_id in trace_ids:
            store.delete(trace_id)
    if as_json:
        print_json({"deleted": trace_ids})
    else:
        click.echo("\n".join(f"deleted {trace_id}" for trace_id in trace_ids))


@db.command()
@click.option("--max-age", type=Duration(), help="Delete runs that arrived longer ago, such as 30d.")
@click.option("--max-size", type=Size(), help="Delete runs until the stored spans fit, such as 10GB.")
@db_option
@json_option
def prune(max_age: float | None, max_size: int | None, db: str, as_json: bool) -> None:
    """Delete old runs now. Labelled runs are kept.

    To fit a size, traces with no agent work go first, then runs that did not fail, and failed runs last.
    """
    from failtrace_collector.client.connect import connect

    if max_age is None and max_size is None:
        raise click.UsageError("give --max-age, --max-size or both")
    with connect(db) as store:
        deleted = store.prune(Retention(max_age, max_size))
    if as_json:
        print_json({"deleted_traces": deleted})
    else:
        click.echo(f"deleted {deleted:,} {'trace' if deleted == 1 else 'traces'}")


@db.command()
@click.argument("target", type=click.Path(dir_okay=False, path_type=Path))
@db_option
def backup(target: Path, db: str) -> None:
    """Copy the database to a new file, also while it is being served.

    The copy is a database like any other: to restore it, give it to --db.
    """
    from failtrace_collector.client.connect import connect

    with connect(db) as store:
        store.backup(target)
    note(f"wrote {target} ({format_size(target.stat().st_size)})")


@db.command()
@click.argument("target", metavar="POSTGRESQL_URL")
@db_option
def move(target: str, db: str) -> None:
    """Copy the file that --db names into an empty PostgreSQL database.

    Everything goes across in one transaction. The file is left as it is.
    """
    from failtrace.app.move import move_to_postgres
    from failtrace_collector.client.location import without_secrets

    stats = move_to_postgres(db, target)
    note(f"moved {stats.runs:,} runs and {stats.spans:,} spans; now use --db {without_secrets(target)}")
