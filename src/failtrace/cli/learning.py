"""`label` and `train`: a model of the user's own system."""

from itertools import zip_longest

import click

from failtrace.cli.options import db_option, json_option
from failtrace.cli.output import note, print_json, warn
from failtrace.core.errors import NotFound
from failtrace.core.text import one_line, printable
from failtrace.core.verdict import Category


@click.command()
@click.argument("trace_id")
@click.option(
    "--step",
    "--when",
    "steps",
    type=int,
    metavar="N",
    multiple=True,
    help="The step that caused the failure. Repeat it for further causes, the decisive one first.",
)
@click.option("--who", metavar="AGENT", multiple=True, help="Who is to blame. By default, the step's agent.")
@click.option("--why", metavar="TEXT", multiple=True, help="What the agent did wrong.")
@click.option(
    "--category",
    type=click.Choice([category.value for category in Category]),
    metavar="NAME",
    multiple=True,
    help=f"The kind of fault: {', '.join(Category)}.",
)
@click.option("--confirm", is_flag=True, help="Take the run's current verdict as its label.")
@db_option
@json_option
def label(
    trace_id: str,
    steps: tuple[int, ...],
    who: tuple[str, ...],
    why: tuple[str, ...],
    category: tuple[str, ...],
    confirm: bool,
    db: str,
    as_json: bool,
) -> None:
    """Record who really made a run fail, when and why.

    TRACE_ID may be a unique prefix, or `last`. The label replaces any earlier one, and marks the run as
    failed. With several --step, give --who, --why and --category once for each or not at all. With no
    option, the run's label is printed.
    """
    from failtrace.app import labelling
    from failtrace.collector.connect import connect

    if confirm and steps:
        raise click.UsageError("give either --step or --confirm")
    for flag, values in (("--who", who), ("--why", why), ("--category", category)):
        if values and len(values) != len(steps):
            raise click.UsageError(f"give {flag} once for each --step")
    if len(set(steps)) < len(steps):
        raise click.UsageError("give each --step once")
    with connect(db) as store:
        run = store.run(store.resolve(trace_id))
        causes = [labelling.cause_at(run, *given) for given in zip_longest(steps, who, why, category)]
        if confirm:
            causes = [labelling.blamed_cause(store, run)]
        current = labelling.record(store, run, causes) if causes else store.label(run.trace_id)
    if current is None:
        raise NotFound(f"the run has no label; give one with: failtrace label {run.trace_id[:12]} --step N")
    for cause in causes:
        if (speaker := run.step(cause.when).agent) != cause.who:
            warn(f"step {cause.when} is {speaker}'s, not {cause.who}'s; the label is stored as given")
    if as_json:
        print_json({"trace_id": run.trace_id, "source": current.source, "causes": current.causes})
        return
    for cause in current.causes:
        reason = f": {one_line(cause.why, 400)}" if cause.why else ""
        click.echo(printable(f"{run.trace_id[:12]}  {one_line(cause.who, 60)}, step {cause.when}{reason}"))
    if causes:
        note("Learn from your labels with: failtrace train")


@click.command()
def train() -> None:
    """Fit a model of your own system to its labelled runs."""
    raise click.ClickException("train is not available yet")
