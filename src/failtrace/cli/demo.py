"""`demo`: a real agent team fails, is blamed, the blame is proven by replay, and a fix is checked."""

import shlex
import shutil
import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path

import click
from click.core import ParameterSource

from failtrace.cli.options import db_option, json_option
from failtrace.cli.output import note
from failtrace.core.errors import FailtraceError
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.client.location import database_file

_TEAM = [sys.executable, "-m", "failtrace.app.demo.team"]
_SECONDS = 300


@click.command()
@db_option
@json_option
def demo(db: str, as_json: bool) -> None:
    """Watch a LangGraph team fail, see the blame proven, and see a fix checked.

    The model is scripted, so no key is needed. The agents, the spans, the blame and the replays are real.
    """
    from failtrace.app.program import trace_program
    from failtrace.app.replay.loading import load_original
    from failtrace.app.replay.process import Command
    from failtrace.app.session import conclude
    from failtrace.cli.replay_proofs import check, verify
    from failtrace_attributor.attribution import Attributor
    from failtrace_attributor.replay.replayer import Replayer, Rules
    from failtrace_collector.client.connect import connect

    if find_spec("langgraph") is None:
        raise FailtraceError("the demo needs the demo extra, which is LangGraph: pip install langgraph")
    note("Three LangGraph agents price a hotel stay. Their model is scripted; all else is real.")
    traced = trace_program(_TEAM, db)
    with connect(db) as store:
        conclusions = conclude(store, traced.trace_ids, Attributor(AttributionSettings(), store))
        if traced.exit_code or len(conclusions) != 1 or conclusions[0].verdict is None:
            raise FailtraceError("the demo's team left no failed run; see: failtrace doctor")
        original, rules = load_original(store, conclusions[0].run.trace_id), Rules(live_tools=("multiply",))
        note("\nThe run failed. Proving the blame, as `failtrace replay --verify` does:")
        with Command(_TEAM, _SECONDS) as team:
            # The scripted model always answers alike, so one trial says all that more would.
            verify(store, Replayer(original, team, rules), AttributionSettings(), 1, as_json)
        note(
            "\nNow the researcher's prompt has one more sentence. Is it fixed? As `failtrace replay --check`:"
        )
        # With --json, the verdict is all that standard output gets.
        with (
            Command([*_TEAM, "--fixed"], _SECONDS) as team,
            redirect_stdout(sys.stderr if as_json else sys.stdout),
        ):
            if not check(store, Replayer(original, team, rules), None, 3, as_json=False):
                raise FailtraceError("the demo's fix did not work; see: failtrace doctor")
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
