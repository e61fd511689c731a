"""A lead in the terminal: a reading list, and the one command that would settle it."""

from dataclasses import replace

import pytest

from failtrace.cli.verdict_view import print_verdict
from failtrace_attributor.evidence import analyse
from tests.support.scripts import scripted

RUN = scripted("task: When was the tower built?\nguide: In 1911.\nwriter: It dates from 1911.")
GPT = (("openai", "gpt-4o"),)


@pytest.mark.parametrize(
    ("run", "judge", "command"),
    [
        ({}, None, "failtrace attribute run.json --model NAME"),
        ({"recorded": True}, None, "failtrace replay run.json --bisect -- YOUR COMMAND"),
        ({"recorded": True, "models": GPT}, None, "failtrace attribute run.json --model traced"),
        ({"recorded": True, "models": GPT}, "gpt-4o", "failtrace replay run.json --bisect -- YOUR COMMAND"),
        ({"models": GPT}, "gpt-4o", None),
    ],
)
def test_a_lead_names_only_a_command_that_can_work(run, judge, command, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    print_verdict(replace(analyse(RUN).verdict("backtrack"), model=judge), replace(RUN, **run), "run.json")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "No firm evidence. Start with guide, step 1"
    offered = [line.partition(": ")[2] for line in lines if line.startswith("To settle it")]
    assert offered == ([command] if command else [])
