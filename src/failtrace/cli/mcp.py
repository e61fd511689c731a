"""`mcp`: let a coding assistant investigate failed runs."""

from importlib.util import find_spec

import click

from failtrace.cli.options import db_option
from failtrace.core.errors import FailtraceError


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "--live-tools",
    is_flag=False,
    flag_value="all",
    multiple=True,
    metavar="[NAMES]",
    help="Tools that may really run in a replay: all, or those named, with commas between.",
)
@click.option(
    "--stub-tools", multiple=True, metavar="NAMES", help="Tools that a replay stubs, and never runs."
)
@click.option("--trials", type=click.IntRange(min=1), metavar="N", help="As for replay.")
@click.option(
    "--timeout", type=click.FloatRange(0, 1e6, min_open=True), metavar="SECONDS", help="As for replay."
)
@click.option("--max-model-calls", type=click.IntRange(min=0), metavar="N", help="As for replay.")
@click.option("--skill", is_flag=True, help="Print the skill file for the assistant, and exit.")
@db_option
def mcp(
    command: tuple[str, ...],
    live_tools: tuple[str, ...],
    stub_tools: tuple[str, ...],
    skill: bool,
    db: str,
    **numbers: float | None,
) -> None:
    """Let a coding assistant investigate failed runs, as an MCP server on stdio.

    \b
      failtrace mcp
      failtrace mcp --live-tools search -- python app.py

    Given the program's command, the assistant can also replay, bisect and check a fix. It cannot change
    the command or the limits. What it reads of a trace goes to its model.
    """
    if skill:
        from importlib.resources import files

        click.echo((files("failtrace.app.mcp") / "SKILL.md").read_text(encoding="utf-8"), nl=False)
        return
    limits = [
        *(f"--live-tools={names}" for names in live_tools),
        *(f"--stub-tools={names}" for names in stub_tools),
        *(f"--{name.replace('_', '-')}={value}" for name, value in numbers.items() if value is not None),
    ]
    if limits and not command:
        raise click.UsageError("limits on replays need the program, as in: failtrace mcp -- python app.py")
    if find_spec("mcp") is None:
        raise FailtraceError(
            "failtrace mcp needs the mcp extra, which is the official SDK: pip install 'mcp>=2.4'"
        )
    from failtrace.app.mcp.server import build_server

    build_server(db, command, limits).run("stdio")
