"""`attribute`: who, when and why, for a stored run, a file or a trace in another back end."""

import sys
from pathlib import Path

import click

from failtrace.app.attribution import AttributionSettings, Attributor, expecting
from failtrace.cli.options import attribution_options, db_option, json_option
from failtrace.cli.output import note, print_json, warn
from failtrace.cli.verdict_view import WEAK_CONFIDENCE, print_verdict
from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.run import Outcome, Run
from failtrace.core.text import printable
from failtrace.core.verdict import Status, Verdict


@click.command()
@click.argument("target", metavar="TRACE_ID|FILE")
@click.option("--expected", metavar="TEXT", help="The answer that the run should have given.")
@click.option("--from", "source", metavar="URL", help="Read the trace from this Jaeger or Tempo.")
@attribution_options
@db_option
@json_option
def attribute(
    target: str,
    expected: str | None,
    source: str | None,
    settings: AttributionSettings,
    db: str,
    as_json: bool,
) -> None:
    """Say who made a run fail, when and why.

    TRACE_ID may be a unique prefix, or `last`; the verdict becomes that run's current one. FILE is a
    trace or log in any format that `import` reads, or - for standard input; nothing of it is stored.
    For a file of several runs, each that did not pass gets a verdict, and --json prints an array.
    """
    try:
        if source or is_file(target):
            runs = _pulled(source, target) if source else _read(target)
            several, attributor = len(runs) > 1, Attributor(settings)
            runs = [
                expecting(run, expected) for run in runs if not several or run.outcome is not Outcome.PASSED
            ]
            results = [(attributor.verdict(run), run) for run in runs]
        else:
            several, results = False, [_attribute_stored(target, expected, settings, db)]
    except FailtraceError as error:
        if as_json:
            print_json({**Verdict.failure("", settings.method, str(error)).public(), "trace_id": None})
        raise
    verdicts = [verdict for verdict, _ in results]
    if as_json:
        print_json([verdict.public() for verdict in verdicts] if several else verdicts[0].public())
    else:
        _print_results(results, settings)
    if error_text := next((verdict.error for verdict in verdicts if verdict.status is Status.ERROR), None):
        raise click.ClickException(printable(error_text))


def is_file(target: str) -> bool:
    # An id has no dot or slash, so a name with one is a file even if it is missing.
    return (
        target == "-"
        or any(mark in target for mark in "./\\")
        or (len(target) < 255 and Path(target).is_file())
    )


def _read(target: str) -> list[Run]:
    from failtrace.collector.files import read

    loaded = read(sys.stdin.buffer, "standard input") if target == "-" else read(Path(target))
    for warning in loaded.warnings:
        warn(warning)
    return _some(loaded.runs, target)


def _pulled(source: str, trace_id: str) -> list[Run]:
    from failtrace.collector.assembly import assemble
    from failtrace.collector.pull import pull

    return _some(assemble(pull(source, trace_id)), f"trace {trace_id}")


def _some(runs: list[Run], origin: str) -> list[Run]:
    if not runs:
        raise BadInput(f"{origin} holds no agent work: no model call, tool call or agent turn")
    return runs


def _attribute_stored(
    reference: str, expected: str | None, settings: AttributionSettings, db: str
) -> tuple[Verdict, Run]:
    from failtrace.collector.connect import connect

    with connect(db) as store:
        run = expecting(store.run(store.resolve(reference)), expected)
        return Attributor(settings, store).revise(run), run


def _print_results(results: list[tuple[Verdict, Run]], settings: AttributionSettings) -> None:
    shown = [(verdict, run) for verdict, run in results if verdict.status is not Status.ERROR]
    for position, (verdict, run) in enumerate(shown):
        if position:
            click.echo()
        print_verdict(verdict, run)
    if not results:
        note("Every run in it passed.")
    weak = [run for verdict, run in shown if verdict.confidence < WEAK_CONFIDENCE]
    if weak and settings.judge is None:
        more = "" if all(run.expected for run in weak) else "give the right answer with --expected, or "
        note(f"\nFor a second opinion, {more}name a judge with --model.")
