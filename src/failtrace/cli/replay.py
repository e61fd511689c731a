"""`replay`: run a program again against its stored trace."""

import click


@click.command()
def replay() -> None:
    """Run a program again against its stored trace, and prove the blame."""
    raise click.ClickException("replay is being built")
