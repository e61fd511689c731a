"""`doctor`: what is missing from the set-up or from a trace."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from failtrace.cli.attribute import is_file
from failtrace.cli.options import db_option, json_option, judge_options
from failtrace.cli.output import print_json
from failtrace.core.text import printable
from failtrace_attributor.judge.settings import JudgeSettings

if TYPE_CHECKING:
    from failtrace.app.doctor import Check

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command()
@click.argument("target", metavar="[TRACE_ID|FILE]", required=False)
@judge_options
@db_option
@json_option
def doctor(target: str | None, judge: JudgeSettings | None, db: str, as_json: bool) -> None:
    """Find what is missing from the set-up or a trace, and the fix.

    With no argument it checks the collector, the database, the installed frameworks and the judge, which is
    sent one short greeting. The exit code is 0 whenever the checks could be made; --json has "ok".
    """
    checks = _checks(target, judge, db)
    problems = sum(check.status == "problem" for check in checks)
    if as_json:
        print_json({"ok": not problems, "checks": checks})
        return
    for check in checks:
        status = click.style(f"{check.status:<8}", fg=_COLOURS[check.status])
        click.echo(f"{status} {check.name.replace('_', ' ')}: {printable(check.text)}")
        for label, text in (("cost", check.cost), ("fix", check.fix)):
            if text:
                click.echo(f"{'':9}{label}: {printable(text)}")
    click.echo(f"\n{problems} problem{'s' * (problems > 1)} found." if problems else "\nNo problems found.")


def _checks(target: str | None, judge: JudgeSettings | None, db: str) -> "list[Check]":
    from failtrace.app.doctor import check_runs, check_setup, check_stored

    if target is None:
        return check_setup(db, judge)
    if is_file(target):
        from failtrace_collector.files import read

        loaded = read(sys.stdin.buffer.read() if target == "-" else Path(target))
        return check_runs(loaded.runs, len(loaded.batch.spans))
    from failtrace_collector.client.connect import connect

    with connect(db) as store:
        return check_stored(store, target)
