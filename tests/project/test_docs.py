"""The manual against the product."""

import re
import shlex
import subprocess
import sys

import click
import pytest

from failtrace.cli import main
from tests.support.cli import failtrace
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


def test_the_architecture_names_files_that_exist():
    packages = [ROOT / "src" / "failtrace", *ROOT.glob("*/failtrace_*")]
    files = [path.as_posix() for package in packages for path in package.rglob("*")]
    named = re.findall(r"`([\w/]+(?:/|\.py|\.json))`", (ROOT / "docs" / "architecture.md").read_text())
    assert len(named) > 30
    for name in named:
        assert (ROOT / name).exists() or any(file.endswith("/" + name.rstrip("/")) for file in files), name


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


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(blocks(page, "python"))
    ],
)
def test_python_examples_run_and_their_failures_are_blamed(code, tmp_path):
    (tmp_path / "app.py").write_text(code)
    result = failtrace("run", "--", sys.executable, "app.py", cwd=tmp_path)
    has_verdict = bool(re.search(r"^(Blamed: |No firm evidence\. Start with )", result.stdout, re.MULTILINE))
    assert has_verdict == ("failtrace.run(" in code)


@pytest.mark.slow
def test_the_readme_shows_what_the_demo_prints():
    def without_ids(text):
        return re.sub(r"\b[0-9a-f]{16,32}\b", "ID", text)

    printed = failtrace("demo", env={"COLUMNS": "110"}).stdout
    assert printed.startswith("Blamed: ")
    assert without_ids(printed).startswith(without_ids(blocks(PAGES[0], "text")[0]))


@pytest.mark.slow
def test_the_readmes_commands_run_as_they_stand(tmp_path):
    """With the demo's team as the app, which never passes and is not fixed, and with no judge."""
    (tmp_path / "app.py").write_text(
        "import runpy\nrunpy.run_module('failtrace.app.demo.team', run_name='__main__')"
    )
    [script] = (block for block in blocks(PAGES[0], "sh") if "failtrace replay" in block)
    printed = ""
    for line in script.replace("--model traced", "").splitlines():
        words = [sys.executable if word == "python" else word for word in shlex.split(line, comments=True)]
        result = failtrace(*words[1:], cwd=tmp_path, expect=3 if "--check" in words else 0)
        printed += result.stdout + result.stderr
    for part in ("Blamed: researcher, step 3", "systematic", "Still fails", "researcher: "):
        assert part in printed
