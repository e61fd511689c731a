"""The manual against the product."""

import re
import shlex
import subprocess
import sys

import click
import pytest

from failtrace.cli import main
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_command_reference_is_current():
    made = subprocess.run([sys.executable, ROOT / "docs" / "generate_cli.py"], capture_output=True, text=True)
    assert made.stdout == (ROOT / "docs" / "cli.md").read_text(), "run: make docs"


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)}" not in readme] == []


@each_page
def test_commands_use_options_that_exist(page):
    """Those that need a judge, a server or a cluster cannot be run as they stand, but all must parse."""
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(
        r"^(?:\w+=\S+ )*failtrace ([a-z].*)", "".join(text.split("```")[1::2]), re.MULTILINE
    ):
        words, command = shlex.split(line.partition(" -- ")[0], comments=True), main
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        assert command is not None, line
        known = {flag for each in command.params for flag in each.opts}
        assert {word for word in words if re.match("--?[a-z]", word)} <= known, line
