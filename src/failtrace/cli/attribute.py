"""`attribute`: who, when and why, for a stored run, a file or a trace in another back end."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from failtrace.app.models import model_at
from failtrace.cli.destinations import destinations_from, header_option
from failtrace.cli.options import attribution_options, db_option, json_option, setting
from failtrace.cli.output import note, print_json, warn
from failtrace.cli.sources import source_at, source_options
from failtrace.cli.verdict_view import print_verdict, stored_origin_turn
from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.run import Outcome, Run
from failtrace.core.span import Batch, Span
from failtrace.core.text import printable
from failtrace.core.verdict import Status, Verdict
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.forward.destination import Destination

if TYPE_CHECKING:
    from failtrace_collector.pull import Platform

_TO_THE_SOURCE = "the source"


class _Result(NamedTuple):
    verdict: Verdict
    run: Run
    link: str | None
    origin_turn: Run | None


@click.command()
@click.argument("target", metavar="TRACE_ID|FILE")
@click.option("--expected", metavar="TEXT", help="The answer that the run should have given.")
@source_options
@click.option(
    "--write-back",
    metavar="[URL]",
    is_flag=False,
    flag_value=_TO_THE_SOURCE,
    help="With --from: add the verdict to that trace, as the platform's score. Jaeger and Tempo need a URL"
    " such as `serve --forward` takes.",
)
@header_option
@setting(
    "--link",
    "viewer",
    metavar="URL",
    help="For the link to the guilty span: Jaeger's page, or a URL with {trace_id} and {span_id}.",
)
@attribution_options
@db_option
@json_option
def attribute(
    target: str,
    expected: str | None,
    source_url: str | None,
    from_header: tuple[str, ...],
    project: str | None,
    write_back: str | None,
    forward_header: tuple[str, ...],
    viewer: str | None,
    settings: AttributionSettings,
    db: str,
    as_json: bool,
) -> None:
    """Say who made a run fail, when and why.

    TRACE_ID may be a unique prefix, or `last`; the verdict becomes that run's current one. FILE is a
    trace or log in any format that `import` reads, or - for standard input; nothing of it is stored.
    For a file of several runs, each that did not pass gets a verdict, and --json prints an array.
    """
    if write_back is not None and not source_url:
        raise click.UsageError("--write-back needs --from; a stored run's verdict goes by `serve --forward`")
    urls = [] if write_back in (None, _TO_THE_SOURCE, source_url) else [write_back or ""]
    destinations = destinations_from("--write-back", urls, forward_header)
    platform, pulled = None, Batch()
    try:
        if source_url:
            from failtrace_collector.assembly import assemble
            from failtrace_collector.pull import Platform

            source = source_at(source_url, from_header, project)
            if write_back and not urls and isinstance(source, Platform):
                platform = source
            elif write_back == _TO_THE_SOURCE:
                raise click.UsageError("--write-back needs the URL at which this back end takes spans")
            elif write_back and not urls:
                destinations = destinations_from("--write-back", [write_back], forward_header)
            pulled = source.trace(target)
            runs = _some(assemble(pulled), f"trace {target}")
            several, results = (
                len(runs) > 1,
                _attribute_all(runs, expected, settings, db, viewer or source.page),
            )
        elif is_file(target):
            runs = _read(target)
            several, results = len(runs) > 1, _attribute_all(runs, expected, settings, db, viewer)
        else:
            several, results = False, [_attribute_stored(target, expected, settings, db, viewer)]
    except FailtraceError as error:
        if as_json:
            print_json({**Verdict.failure("", settings.method, str(error)).public(), "trace_id": None})
        raise
    verdicts = [result.verdict for result in results]
    if as_json:
        print_json([verdict.public() for verdict in verdicts] if several else verdicts[0].public())
        for link in filter(None, (result.link for result in results)):
            note(f"The guilty span: {link}")
    else:
        _print_results(results, target if is_file(target) and not source_url else None)
    if error_text := next((verdict.error for verdict in verdicts if verdict.status is Status.ERROR), None):
        raise click.ClickException(printable(error_text))
    for verdict, run, *_ in results:
        if platform:
            _write_score(platform, target, pulled.spans, verdict)
        for destination in destinations:
            _write_back(destination, pulled.spans, run, verdict)


def is_file(target: str) -> bool:
    # An id has no dot or slash, so a name with one is a file even if it is missing.
    return (
        target == "-"
        or any(mark in target for mark in "./\\")
        or (len(target) < 255 and Path(target).is_file())
    )


def _read(target: str) -> list[Run]:
    from failtrace_collector.files import read

    loaded = read(sys.stdin.buffer, "standard input") if target == "-" else read(Path(target))
    for warning in loaded.warnings:
        warn(warning)
    return _some(loaded.runs, target)


def _attribute_all(
    runs: list[Run], expected: str | None, settings: AttributionSettings, db: str, viewer: str | None
) -> list[_Result]:
    from failtrace.core.outcome import expecting
    from failtrace_attributor.attribution import Attributor

    attributor = Attributor(settings, find_model=partial(model_at, db))
    chosen = [expecting(run, expected) for run in runs if len(runs) == 1 or run.outcome is not Outcome.PASSED]
    return [_linked(attributor.verdict(run, others=runs), run, runs, viewer) for run in chosen]


def _write_score(platform: "Platform", trace_id: str, spans: list[Span], verdict: Verdict) -> None:
    if guilty := next((span for span in spans if span.span_id == verdict.span_id), None):
        platform.write_back(trace_id, guilty, verdict)
        note(f"The verdict was added to the trace in {platform.name}, under the name failtrace.")
    else:
        note("No step is blamed, so nothing was written.")


def _write_back(destination: Destination, spans: list[Span], run: Run, verdict: Verdict) -> None:
    from failtrace.core.blame import Blame
    from failtrace_collector.forward.write_back import write_back

    if revision := write_back(destination, spans, Blame.of(run.root_span_id, run.outcome, verdict)):
        note(f"The verdict was added to the trace, as revision {revision}.")
    else:
        note("The trace has this verdict already; nothing was written.")


def _linked(verdict: Verdict, run: Run, others: list[Run], viewer: str | None) -> _Result:
    from failtrace.app.links import link_to_span

    link = link_to_span(viewer, run.trace_id, verdict.span_id) if viewer else None
    turns = (turn for turn in others if verdict.origin and turn.trace_id == verdict.origin.trace_id)
    return _Result(verdict, run, link, next(turns, None))


def _some(runs: list[Run], origin: str) -> list[Run]:
    if not runs:
        raise BadInput(f"{origin} holds no agent work: no model call, tool call or agent turn")
    return runs


def _attribute_stored(
    reference: str, expected: str | None, settings: AttributionSettings, db: str, viewer: str | None
) -> _Result:
    from failtrace.app.links import link_to_stored
    from failtrace.core.outcome import expecting
    from failtrace_attributor.attribution import Attributor
    from failtrace_collector.client.connect import connect

    with connect(db) as store:
        run = expecting(store.run(store.resolve(reference)), expected)
        verdict = Attributor(settings, store).revise(run)
        link = link_to_stored(viewer, db, store, run, verdict)
        return _Result(verdict, run, link, stored_origin_turn(store, verdict))


def _print_results(results: list[_Result], file: str | None) -> None:
    shown = [result for result in results if result.verdict.status is not Status.ERROR]
    for position, (verdict, run, link, origin_turn) in enumerate(shown):
        if position:
            click.echo()
        print_verdict(verdict, run, file, origin_turn)
        if link:
            click.echo(f"\nThe guilty span: {printable(link)}")
    if not results:
        note("Every run in it passed.")
