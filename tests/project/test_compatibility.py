"""docs/compatibility.md against the code. What that page lists may grow, but never change or go."""

import dataclasses
import inspect
import re

import click
import pytest

import failtrace
from failtrace.cli import main
from failtrace.core import attributes, verdict
from failtrace.core.blame import Blame
from failtrace.core.run import Outcome, Run, Step, StepKind
from failtrace.core.span import Origin, Span
from failtrace_attributor.registry import METHOD_NAMES
from tests.support.cli import failtrace_json
from tests.support.collector import Collector, request
from tests.support.needs import ROOT

PAGE = (ROOT / "docs" / "compatibility.md").read_text()


def rows(section):
    """The tables of a section: each row's first cell, as plain text, and its second."""
    text = PAGE.partition(f"\n## {section}\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (.+?) \|(.*?)\|", text, re.MULTILINE)
    return {re.sub(r"\]\(.*?\)|[`\[]", "", first): second for first, second in cells}


def names(cell):
    return set(re.findall("`(.+?)`", cell))


def fields(record):
    return {field.name for field in dataclasses.fields(record)}


def commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def test_the_python_names_and_signatures():
    def signature(name):
        parameters = inspect.signature(getattr(failtrace, name)).parameters.values()
        return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])

    functions = [name for name in failtrace.__all__ if name.islower()]
    assert set(re.findall(r"^failtrace\..*", PAGE, re.MULTILINE)) == {
        f"failtrace.{name}{signature(name)}" for name in functions
    }
    listed = rows("Python")
    assert {f"failtrace.{name}" for name in failtrace.__all__ if name not in functions} <= set(listed)
    assert names(listed["failtrace.run()"]) == {name for name in dir(failtrace.run()) if name[0] != "_"}
    assert names(listed["failtrace.Step"]) == fields(failtrace.Step)
    assert names(listed["failtrace.Run"]) <= set(dir(failtrace.Run("", ())))


def test_the_commands_and_their_options():
    listed = rows("Commands")

    def options(row):
        groups = re.findall(r"(?<![-\w])(judge|attribution)\b", listed[row])
        return names(listed[row]).union(*map(options, groups))

    found = dict(commands(main))
    assert set(found) == {row.removeprefix("failtrace ") for row in listed if row.startswith("failtrace ")}
    for name, command in found.items():
        flags = {flag for each in command.params for flag in each.opts if flag.startswith("-")}
        assert flags == options(f"failtrace {name}"), name
        for each in command.params:
            assert each.envvar in (None, "FAILTRACE_" + each.opts[0][2:].upper().replace("-", "_"))
    assert names(listed["Methods"]) == set(METHOD_NAMES)


def test_the_json_keys_and_values():
    listed = rows("JSON")
    assert names(listed["A verdict"]) == set(verdict.Verdict.failure("", "", "").public())
    parts = {
        "suspect": verdict.Suspect,
        "evidence": verdict.Evidence,
        "origin": verdict.BlameOrigin,
        "usage": verdict.Usage,
        "verification": verdict.Verification,
    }
    for name, record in parts.items():
        assert names(listed[f"Its {name}"]) == fields(record)
    choices = {"status": verdict.Status, "outcome": Outcome, "kind": StepKind, "category": verdict.Category}
    choices["certainty"] = verdict.Certainty
    for name, values in choices.items():
        assert names(listed[name]) == set(values)


@pytest.fixture
def stored(tmp_path):
    (tmp_path / "log.csv").write_text("agent,content\nclerk,2 + 2 = 5\n")
    db = tmp_path / "runs.duckdb"
    [trace_id] = failtrace_json("import", tmp_path / "log.csv", "--db", db)["trace_ids"]
    return db, trace_id


def test_what_list_and_show_print(stored):
    db, listed = stored[0], rows("JSON")
    [run] = failtrace_json("list", "--db", db)
    assert set(run) == names(listed["A listed run"])
    shown = failtrace_json("show", "last", "--db", db)
    assert set(shown) >= set(run) | names(listed["A shown run, besides"])
    assert set(shown["history"][0]) >= names(listed["Its step"])


def test_every_route_is_served(stored):
    db, trace_id = stored
    routes = set().union(*map(names, rows("Routes").values()))
    assert len(routes) > 20
    with Collector(db) as collector:
        for route in routes:
            method, path = route.format(id=trace_id, service="any").split()
            body = b"{}" if method == "POST" else None
            reply = request(collector.url + path, method, body, {"Content-Type": "application/json"})
            assert reply.status in (200, 400), route  # 400: it wants arguments.


def test_the_span_attributes():
    listed = {
        row: {f"failtrace.{name}" for name in names(cell)} for row, cell in rows("Span attributes").items()
    }
    step = Step(0, "clerk", StepKind.MESSAGE, "5", span_id="b" * 16)
    blamed = verdict.Verdict.blaming(
        Run("a" * 32, (step,)),
        [verdict.Suspect.at(step, 1)],
        method="m",
        why="w",
        category=verdict.Category.OTHER,
    )
    blame = Blame.of("c" * 16, Outcome.FAILED, blamed)
    assert set(blame.guilty) == listed["The guilty span"]
    assert set(blame.root) == listed["The root"]
    late = blame.as_span(Span("a" * 32, "b" * 16, "", "chat", 1, 2, {}, Origin()), 2)
    assert late.name == "failtrace.verdict"
    assert (
        set(late.attributes) - set(blame.guilty) - set(blame.root)
        == listed["A failtrace.verdict span, besides"]
    )
    ours = {
        value for name, value in vars(attributes).items() if name.isupper() and value.startswith("failtrace.")
    }
    assert ours == listed["Our instrumentation's spans"]
