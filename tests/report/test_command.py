import csv
import io
import json
import re
import shlex
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from failtrace.cli import main
from failtrace.core.span import Batch
from failtrace.core.verdict import Category
from failtrace_collector.client.connect import connect
from tests.report.shop import HOSTILE, ROUTE, SUM, TIMEOUT, WRITERS_SUM, Fault, add, add_hostile
from tests.support import stored
from tests.support.cli import failtrace_json
from tests.support.collector import Collector, failed_run
from tests.support.needs import ROOT

DAY = 86_400 * 10**9


def report(db, *arguments, expect=0, **options):
    arguments = ["report", "--db", str(db), *map(str, arguments)]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
    assert result.exit_code == expect, result.output
    return result


def fill(location):
    with connect(str(location)) as store:
        add(store, [SUM] * 14 + [ROUTE] * 3 + [None] * 13, "1.4.0", at_ns=time.time_ns() - 10 * DAY)
        add(
            store,
            [WRITERS_SUM] * 13 + [TIMEOUT] * 12 + [ROUTE] * 2 + [None] * 3,
            "1.5.0",
            at_ns=time.time_ns(),
        )
    return location


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("report") / "db")


def test_the_terminal_says_what_to_fix_first(db):
    text = " ".join(report(db).stdout.split())
    assert "60 runs · 44 failed (73.3%) · 4 patterns · 4.4k tokens wasted" in text
    assert "1 accountant: wrong calculation 14 runs · gone · 14 firm" in text
    assert "try Give search a longer timeout" in text
    assert "accountant 60 14 0 23.3% 13.4% to 36.0%" in text
    assert "researcher → accountant 60 14 23.3%" in text
    example = re.findall(r"see failtrace show (\w+)", text)[1]
    assert f"prove failtrace replay {example} --bisect -- python app.py" in text
    assert f"check failtrace replay {example} --check -- python app.py" in text
    assert "the first 1 of 4" in report(db, "--limit", 1).stdout


def test_a_terminal_with_few_characters_still_gets_its_report(db):
    result = CliRunner(charset="cp1252").invoke(main, ["report", "--db", str(db)], catch_exceptions=False)
    assert "researcher ? accountant" in result.stdout


@pytest.mark.slow
def test_a_collector_gives_the_same_report_as_its_database(location):
    direct = failtrace_json("report", "--db", fill(location))
    assert [pattern["count"] for pattern in direct["patterns"]] == [14, 13, 12, 5]
    with Collector(location) as collector:
        assert failtrace_json("report", "--db", collector.url) == direct
        assert failtrace_json("report", "--db", location) == direct


@pytest.mark.parametrize(
    "sides", [("1.4.0", "1.5.0"), ("14d..7d", "7d.."), ("2001-01-01T00:00+02:00..1d", "1d..")]
)
def test_the_gate_fails_on_a_regression_and_still_prints_it(db, sides):
    found = json.loads(report(db, "--compare", *sides, "--fail-on-regression", "--json", expect=1).stdout)
    assert [(row["who"], row["change"]["trend"], row["regression"]) for row in found["patterns"]] == [
        ("researcher", "new", True),
        ("accountant", "moved", False),
        ("writer", "moved", False),
        ("planner", "unclear", False),
    ]
    assert "regression" in report(db, "--compare", *sides).stdout
    assert "no regression" in report(db, "--compare", *sides[::-1], "--fail-on-regression").stdout


def test_filters_narrow_the_report(db):
    def runs(*filters):
        return json.loads(report(db, "--json", *filters).stdout)["runs"]

    assert (runs("--since", "7d"), runs("--until", "7d"), runs("--service", "shop")) == (30, 30, 60)
    assert (runs("--service", "' OR 1=1 --"), runs("--since", "0001-01-01", "--until", "9999-01-01")) == (
        0,
        60,
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("--compare 1.4.0 1.5 --fail-on-regression", 1, "the newest versions are 1.5.0, 1.4.0"),
        ("--compare 30d..20d 7d..", 1, "no run belongs to '30d..20d'"),
        ("--compare 1.4.0 1.4.0", 2, "overlap"),
        ("--compare 14d.. 7d..", 2, "overlap"),
        ("--compare yesterday.. 1.5.0", 2, "'yesterday' is no time"),
        ("--since 1d --until 2d", 2, "ends before it starts"),
        ("--fail-on-regression", 2, "needs --compare"),
        ("--json --format csv", 2, "does not go with"),
        ("-o report.pdf", 2, "give --format"),
        ("-o {db} --format csv", 2, "would overwrite the database"),
        ("-o {db}.missing/report.md", 1, "cannot write"),
    ],
)
def test_bad_input_is_named(db, arguments, code, message):
    result = report(db, *arguments.format(db=db).split(), expect=code)
    assert message in result.stderr
    assert not result.stdout


@pytest.mark.parametrize("form", ["terminal", "json", "markdown", "csv", "html"])
def test_every_format_bears_no_runs_and_no_failures(tmp_path, form):
    assert report(tmp_path / "db", "--format", form).stdout
    with connect(str(tmp_path / "db")) as store:
        add(store, [None], "1")
        add(store, [None], "2")
    assert report(tmp_path / "db", "--format", form).stdout
    assert report(tmp_path / "db", "--format", form, "--compare", 1, 2, "--fail-on-regression").stdout


def test_imported_failures_are_blamed_on_request(tmp_path):
    with connect(str(tmp_path / "db")) as store:
        store.add(Batch([span for n in (1, 2, 3) for span in failed_run(n, f"The price is {n}450 USD.")]))
    assert "No verdict yet for 3 failed runs" in report(tmp_path / "db").stderr
    (pattern,) = json.loads(report(tmp_path / "db", "--attribute", "--json").stdout)["patterns"]
    assert pattern["count"] == 3


def test_a_csv_file_has_a_row_for_each_pattern(db, tmp_path):
    def rows(*arguments):
        report(db, "-o", tmp_path / "report.csv", *arguments)
        with (tmp_path / "report.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    assert [(row["who"], row["count"], row["tokens"]) for row in rows()[:1]] == [("accountant", "14", "1400")]
    moved = rows("--compare", "1.4.0", "1.5.0")[1]
    assert (moved["moved_to"], moved["before"], moved["difference"]) == ("writer", "14", "-0.466667")


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " \r\n=1", "a;=1", '";=1', "\uff1d1"]
)
def test_no_cell_is_a_formula(tmp_path, text):
    with connect(str(tmp_path / "db")) as store:
        add(store, [Fault("writer", Category.OTHER, text)])
        add(store, [replace(SUM, who=text.strip(), tool=text.strip())], team=(text.strip(),))
    written = report(tmp_path / "db", "--format", "csv").stdout
    assert len(written.splitlines()) == 3
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(written), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if re.match('[\\s"]*[-=+@\uff1d]', cell)]


@pytest.mark.parametrize("comparing", [False, True])
def test_trace_text_stays_text_in_markdown_and_the_terminal(tmp_path, comparing):
    with connect(str(tmp_path / "db")) as store:
        versions = add_hostile(store)
    arguments = ("--compare", *versions) if comparing else ()

    shown = report(tmp_path / "db", *arguments, color=True).stdout
    assert "<img src=x" in shown
    assert not re.search("[\x1b\x07\u202e]", re.sub(r"\x1b\[\d+m", "", shown))

    source = report(tmp_path / "db", "--format", "markdown", *arguments).stdout
    blocks = MarkdownIt("commonmark").enable("table").parse(source)
    inline = [token for block in blocks for token in block.children or ()]
    assert not {token.type for token in (*blocks, *inline)} & {
        "html_block",
        "html_inline",
        "link_open",
        "image",
    }
    assert not any("img" in token.content for token in inline if token.type != "code_inline")
    assert any(HOSTILE[:20] in token.content for token in inline)


def test_the_commands_in_the_manual_work(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^failtrace report(.*)$", (ROOT / "docs/report.md").read_text(), re.M)
    assert commands
    for command in commands:
        report(db, *shlex.split(command, comments=True), expect=int("--fail-on-regression" in command))
    assert (tmp_path / "report.html").read_text().startswith("<!doctype html>")


def test_like_faults_share_a_pattern_whatever_their_values_and_unlike_ones_do_not(tmp_path):
    def spans(number, line, asked, found, said):
        def turn(position, agent, text):
            return stored.turn(number, position, agent, text)

        lookup = {"operation.name": "execute_tool", "agent.name": "finder", "tool.name": "timetable"}
        lookup |= {"tool.call.arguments": json.dumps({"query": asked}), "tool.call.result": found}
        attributes = {f"gen_ai.{key}": value for key, value in lookup.items()}
        return [
            stored.top(number, "failed", task=f"How long is the ferry crossing on line {line}?"),
            turn(10, "rewriter", f"ferry duration line {asked}"),
            replace(turn(20, "finder", ""), name="execute_tool timetable", attributes=attributes),
            turn(30, "guide", said),
        ]

    cases = [
        ("F-310", "F-310", "Line F-310 takes 47 minutes.", "It takes **85 minutes**."),
        ("F-522", "F-522", "Line F-522 takes 130 minutes, or 145 in winter.", "Allow 312 minutes for it."),
        ("F-734", "F-743", "Line F-743 takes 55 minutes.", "It takes 55 minutes."),
        ("F-901", "F-109", "Line F-109 takes 28 minutes.", "The crossing lasts 28 minutes."),
    ]
    with connect(str(tmp_path / "db")) as store:
        store.add(Batch([span for number, case in enumerate(cases, 1) for span in spans(number, *case)]))
    patterns = json.loads(report(tmp_path / "db", "--attribute", "--json").stdout)["patterns"]
    groups = [{example["trace_id"] for example in pattern["examples"]} for pattern in patterns]
    assert sorted(map(sorted, groups)) == [list(map(stored.trace_id, pair)) for pair in ((1, 2), (3, 4))]
