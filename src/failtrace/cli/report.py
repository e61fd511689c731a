"""`failtrace report`: what keeps failing, and whether a change helped."""

import click


@click.command()
def report() -> None:
    """Group failures into recurring patterns, or compare two versions."""
    raise click.ClickException("the report is being built")
