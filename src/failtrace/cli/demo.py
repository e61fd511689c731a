"""`demo`: a real agent team fails, is blamed, and the blame is proven by replay."""

import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import click
from click.core import ParameterSource

from failtrace.app.attribution import AttributionSettings, Attributor
from failtrace.cli.options import db_option, json_option
from failtrace.cli.output import note, print_json
from failtrace.cli.verdict_view import print_verdict
from failtrace.core.errors import FailtraceError
from failtrace_collector.client.location import database_file

_TEAM = [sys.executable, "-m", "failtrace.app.demo.team"]


@click.command()
@db_option
@json_option
def demo(db: str, as_json: bool) -> None:
    """Watch a LangGraph team fail, see who is to blame, and see it proven.

    The model is scripted, so no key is needed. The agents, the spans, the blame and the replays are real.
    """
    from failtrace.app.program import trace_program
    from failtrace.app.replay.revision import verify_stored
    from failtrace.app.session import conclude
    from failtrace.cli.replay_modes import report_trial
    from failtrace_attributor.replay.original import Original
    from failtrace_attributor.replay.replayer import Program, Replayer
    from failtrace_collector.client.connect import connect

    if find_spec("langgraph") is None:
        raise FailtraceError("the demo needs the demo extra, which is LangGraph: pip install langgraph")
    note("Three LangGraph agents price a hotel stay. Their model is scripted; all else is real.")
    traced = trace_program(_TEAM, db)
    with connect(db) as store:
        conclusions = conclude(store, traced.trace_ids, Attributor(AttributionSettings(), store))
        if traced.exit_code or len(conclusions) != 1 or conclusions[0].verdict is None:
            raise FailtraceError("the demo's team left no failed run; see: failtrace doctor")
        run = conclusions[0].run
        note("The run failed. Replaying it with the suspect corrected, and with no change:")
        program = Program(_TEAM, live_tools=("multiply",), seconds=300, max_model_calls=10)
        # The scripted model always answers alike, so one trial says all that more would.
        verdict = verify_stored(store, Replayer(Original(store, run.trace_id), program), 1, report_trial)
    note("")
    if as_json:
        print_json(verdict.public())
    else:
        print_verdict(verdict, run)
    note(
        f"\nTo see the run beside its replay, start this and open the address that it prints:\n  {_serve(db)}"
    )


def _serve(db: str) -> str:
    """As it must be typed: under `make demo`, failtrace is in a virtual environment that is not active."""
    script = Path(sys.executable).with_name("failtrace")
    command = ["failtrace" if shutil.which("failtrace") or not script.exists() else str(script), "serve"]
    is_typed = click.get_current_context().get_parameter_source("db") is ParameterSource.COMMANDLINE
    # A URL may hold a password.
    return shlex.join([*command, "--db", db if database_file(db) else "URL"] if is_typed else command)
