"""Prints docs/cli.md from the real command line: `make docs`. A test fails when that page is stale."""

from collections.abc import Iterator

import click

from failtrace.cli import main


def sections(command: click.Command, name: str, parent: click.Context | None) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=100, max_content_width=100)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            subcommand = command.get_command(context, child)
            assert subcommand is not None
            yield from sections(subcommand, child, context)


INTRODUCTION = """# Command line

Results go to stdout; progress and warnings go to stderr. The exit code is 0 when the command did its
work, an inconclusive verdict included, 1 when it could not, and 2 for wrong usage. `make docs` writes
this page from the commands' own help."""

if __name__ == "__main__":
    print(INTRODUCTION, *sections(main, "failtrace", None), sep="\n\n")
