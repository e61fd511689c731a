"""`run`: trace an unchanged program, and print the blame when it ends."""

from typing import TYPE_CHECKING

import click

from failtrace.cli.options import attribution_options, db_option, json_option
from failtrace.cli.output import note, print_json, warn
from failtrace.cli.verdict_view import print_verdict
from failtrace.core.errors import FailtraceError
from failtrace.core.run import Outcome
from failtrace.core.verdict import Status
from failtrace_attributor.settings import AttributionSettings

if TYPE_CHECKING:
    from failtrace.app.session import Conclusion

VERDICTS_SHOWN = 10


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@attribution_options
@db_option
@json_option
def run(command: tuple[str, ...], settings: AttributionSettings, db: str, as_json: bool) -> None:
    """Trace an unchanged Python program, and print the blame when it ends.

    \b
      failtrace run -- python app.py

    The program keeps its input, its output and its exit code. It needs no collector, and failtrace
    must be installed in the program's environment. With --json, the last line of output is an array
    of the verdicts.
    """
    from failtrace.app.program import trace_program
    from failtrace.app.session import conclude
    from failtrace_attributor.attribution import Attributor
    from failtrace_collector.client.connect import connect

    Attributor(settings).check()
    traced = trace_program(command, db)
    try:
        with connect(db) as store:
            conclusions = conclude(store, traced.trace_ids, Attributor(settings, store))
    except FailtraceError as error:
        warn(str(error))
    else:
        if as_json:
            print_json([each.verdict.public() for each in conclusions if each.verdict], indent=None)
        else:
            _print_conclusions(conclusions)
    raise SystemExit(traced.exit_code)


def _print_conclusions(conclusions: "list[Conclusion]") -> None:
    if not conclusions:
        note("failtrace: the program did no agent work that could be traced; see: failtrace doctor")
        return
    judged = [(each.verdict, each.run) for each in conclusions if each.verdict]
    for verdict, failed_run in judged[:VERDICTS_SHOWN]:
        if verdict.status is Status.ERROR:
            warn(f"run {verdict.trace_id[:12]} failed, and has no verdict: {verdict.error}")
        else:
            click.echo()
            print_verdict(verdict, failed_run)
    outcomes = [each.run.outcome for each in conclusions]
    if len(conclusions) > 1:
        counts = ", ".join(
            f"{outcomes.count(outcome)} {outcome}" for outcome in Outcome if outcome in outcomes
        )
        note(f"\nfailtrace: {len(conclusions)} runs ({counts}); see them with: failtrace list")
    elif outcomes == [Outcome.PASSED]:
        note(f"failtrace: run {conclusions[0].run.trace_id[:12]} passed")
    elif outcomes == [Outcome.UNKNOWN]:
        short_id = conclusions[0].run.trace_id[:12]
        note(
            f"failtrace: run {short_id} ended cleanly. If its answer is wrong, try:"
            f" failtrace attribute {short_id} --expected 'the right answer'"
        )
