"""`demo`: a real agent team fails, and is blamed."""

import sys
from importlib.util import find_spec

import click

from failtrace.app.attribution import AttributionSettings, Attributor
from failtrace.cli.options import db_option, json_option
from failtrace.cli.output import note, print_json
from failtrace.cli.verdict_view import print_verdict
from failtrace.core.errors import FailtraceError

_TEAM = [sys.executable, "-m", "failtrace.app.demo.team"]


@click.command()
@db_option
@json_option
def demo(db: str, as_json: bool) -> None:
    """Watch a LangGraph team fail, and see who is to blame.

    The model is scripted, so no key is needed. The agents, the spans and the blame are real.
    """
    from failtrace.app.program import trace_program
    from failtrace.app.session import conclude
    from failtrace.collector.connect import connect

    if find_spec("langgraph") is None:
        raise FailtraceError("the demo needs the demo extra, which is LangGraph: pip install langgraph")
    note("Three LangGraph agents price a hotel stay. Their model is scripted; all else is real.\n")
    traced = trace_program(_TEAM, db)
    with connect(db) as store:
        conclusions = conclude(store, traced.trace_ids, Attributor(AttributionSettings(), store))
        if traced.exit_code or len(conclusions) != 1 or conclusions[0].verdict is None:
            raise FailtraceError("the demo's team left no failed run; see: failtrace doctor")
        run, verdict = conclusions[0].run, conclusions[0].verdict
    if as_json:
        print_json(verdict.public())
        return
    print_verdict(verdict, run)
