"""The `failtrace` command. A command's module imports what is heavy only when the command runs."""

from importlib import import_module
from typing import Any

import click

from failtrace.core.errors import FailtraceError
from failtrace.core.text import printable

# In the order of `--help`: command name to module and function.
_COMMANDS = {
    "demo": "demo:demo",
    "run": "run:run",
    "attribute": "attribute:attribute",
    "replay": "replay:replay",
    "list": "runs:list_runs",
    "show": "runs:show",
    "mark": "runs:mark",
    "report": "report:report",
    "import": "files:import_files",
    "export": "files:export",
    "mcp": "mcp:mcp",
    "doctor": "doctor:doctor",
    "label": "learning:label",
    "train": "learning:train",
    "bench": "bench:bench",
    "serve": "serve:serve",
    "worker": "serve:worker",
    "db": "db:db",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, function = _COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"failtrace.cli.{module}"), function)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FailtraceError as error:
            raise click.ClickException(printable(str(error))) from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="failtrace-otel", prog_name="failtrace")
def main() -> None:
    """git blame for AI agent runs: which agent, which step, and why."""
