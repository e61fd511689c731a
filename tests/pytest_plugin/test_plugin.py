"""Each test runs a real pytest on a small project."""

import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support.cli import failtrace_json, free_port
from tests.support.collector import Collector
from tests.support.needs import ROOT

pytestmark = pytest.mark.slow  # Each test starts pytest.

AGENTS = """
import unittest
import pytest
import failtrace

@failtrace.agent("clerk")
def clerk(text):
    return text

@failtrace.tool
def look_up(key):
    raise KeyError(key)

@failtrace.agent("finder")
def finder(key):
    return look_up(key)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "shop").mkdir()
    return tmp_path / "shop"


@pytest.fixture
def db(tmp_path):
    return tmp_path / "runs.duckdb"


def run_pytest(project, db, *options, env=None):
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *options],
        cwd=project,
        env={**os.environ, "GITHUB_STEP_SUMMARY": "", "FAILTRACE_DB": str(db), **(env or {})},
        capture_output=True,
        text=True,
    )


def stored_runs(db):
    from failtrace.core.store import RunQuery
    from failtrace_collector.client.connect import connect

    with connect(str(db)) as store:
        return {each.name.split("::")[-1]: store.run(each.trace_id) for each in store.summaries(RunQuery())}


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_a_failure_is_blamed_in_the_terminal_in_junit_and_in_the_job_summary(project, db, workers):
    shutil.copy(ROOT / "examples" / "ci" / "test_quotes.py", project)
    summary = project / "summary.md"
    summary.write_text("earlier\n")
    result = run_pytest(
        project,
        db,
        "--failtrace",
        "--junitxml=junit.xml",
        *workers,
        env={"GITHUB_STEP_SUMMARY": str(summary)},
    )
    assert result.returncode == 1
    assert "1 failed, 2 passed" in result.stdout

    runs = failtrace_json("list", "--db", db)
    assert sorted(run["outcome"] for run in runs) == ["failed", "passed", "passed"]
    [failed] = (run for run in runs if run["outcome"] == "failed")
    shown = failtrace_json("show", failed["trace_id"], "--db", db)
    assert failed["who"] == "buyer"
    assert shown["history"][failed["when"]]["content"] == "One desk costs 240 USD."

    assert (
        f"test_four_of_a_kind[desk-1680 USD]\n  who   buyer\n  when  step {failed['when']}" in result.stdout
    )
    [case] = ElementTree.parse(project / "junit.xml").findall(".//testcase[failure]")
    properties = {each.attrib["name"]: each.attrib["value"] for each in case.iter("property")}
    assert properties == {
        "failtrace.trace_id": failed["trace_id"],
        "failtrace.who": "buyer",
        "failtrace.when": str(failed["when"]),
        "failtrace.why": shown["verdict"]["why"],
        "failtrace.certainty": "firm",
    }
    assert summary.read_text().startswith("earlier\n")
    assert summary.read_text().count("`buyer`") == 1
    assert {run.service for run in stored_runs(db).values()} == {"shop"}


def test_it_does_nothing_unless_asked(project, db):
    (project / "test_plain.py").write_text(
        "import sys\n"
        "def test_nothing_is_loaded():\n"
        "    ours = {name for name in sys.modules if name.startswith('failtrace')}\n"
        "    assert ours == {'failtrace', 'failtrace.app', 'failtrace.app.pytest_plugin'}\n"
    )
    result = run_pytest(project, db)
    assert result.returncode == 0, result.stdout
    assert not list(db.parent.glob("runs*"))


def test_each_way_to_end_gives_its_outcome_and_expected_answer(project, db):
    (project / "test_ways.py").write_text(
        AGENTS
        + """
def test_equal():
    assert clerk("7 days") == "9 days"

def test_literal_first():
    assert "9 days" == clerk("7 days")

def test_within():
    assert "9 days" in clerk("It takes 7 days.")

def test_approx():
    assert float(clerk("7.5")) == pytest.approx(9.5)

def test_no_one_value():
    assert int(clerk("7")) > 9

def test_crash():
    finder("sku-17")

def test_expected_crash():
    with pytest.raises(KeyError):
        finder("sku-17")

@pytest.fixture
def answer():
    return clerk("7 days")

def test_in_a_fixture(answer):
    assert answer == "9 days"

@pytest.fixture
def broken():
    return finder("sku-17")

def test_broken_fixture(broken):
    pass

def test_own_run():
    with failtrace.run("ask", task="How long?") as run:
        run.answer(clerk("7 days"))
        run.succeed()
    pytest.fail("not what we promised")

def test_skipped():
    clerk("7 days")
    pytest.skip("later")

def test_no_agent():
    assert 7 == 9

class Old(unittest.TestCase):
    def test_unittest(self):
        self.assertEqual(clerk("7 days"), "9 days")
"""
    )
    result = run_pytest(project, db, "--failtrace")
    assert "10 failed, 1 passed, 1 skipped, 1 error" in result.stdout
    runs = stored_runs(db)
    assert {name: (run.outcome, run.expected) for name, run in runs.items()} == {
        "test_equal": ("failed", "9 days"),
        "test_literal_first": ("failed", "9 days"),
        "test_within": ("failed", "9 days"),
        "test_approx": ("failed", "9.5"),
        "test_no_one_value": ("failed", None),
        "test_crash": ("failed", None),
        "test_expected_crash": ("passed", None),
        "test_in_a_fixture": ("failed", "9 days"),
        "test_broken_fixture": ("failed", None),
        "test_own_run": ("failed", None),
        "test_skipped": ("unknown", None),
        "test_unittest": ("failed", "9 days"),
    }
    assert runs["test_own_run"].task == "How long?"
    assert "test_ways.py::test_crash\n  who   finder" in result.stdout


def test_a_conftest_that_instruments_keeps_its_masks_and_our_store(project, db):
    (project / "conftest.py").write_text("import failtrace\nfailtrace.instrument(mask=[r'ACME-\\d+'])\n")
    (project / "test_secret.py").write_text(AGENTS + "def test_it():\n    assert clerk('for ACME-4411')\n")
    assert run_pytest(project, db, "--failtrace").returncode == 0
    said = stored_runs(db)["test_it"].steps[-1].content
    assert said.startswith("for ")
    assert "4411" not in said


def test_trace_text_stays_text_in_every_report(project, db):
    (project / "test_hostile.py").write_text(
        AGENTS
        + r"""
def test_it():
    failtrace.agent("a|<b>`\x1b[2J\n::error::x")(lambda: look_up("k"))()
"""
    )
    summary = project / "summary.md"
    result = run_pytest(
        project, db, "--failtrace", "--junitxml=j.xml", "--tb=no", env={"GITHUB_STEP_SUMMARY": str(summary)}
    )
    assert "who   a|<b>" in result.stdout
    assert "\x1b" not in result.stdout
    assert "\n::error::" not in result.stdout
    assert ElementTree.parse(project / "j.xml").find(".//property[@name='failtrace.who']") is not None
    assert "| `` a\\|<b>`" in summary.read_text()


def test_it_stores_through_a_running_collector(project, db):
    shutil.copy(ROOT / "examples" / "ci" / "test_quotes.py", project)
    with Collector(db):
        assert "who   buyer" in run_pytest(project, db, "--failtrace").stdout
        assert len(failtrace_json("list", "--db", db)) == 3


def test_an_unreachable_judge_changes_no_result(project, db):
    shutil.copy(ROOT / "examples" / "ci" / "test_quotes.py", project)
    env = {"FAILTRACE_MODEL": "any", "FAILTRACE_JUDGE_URL": f"http://127.0.0.1:{free_port()}/v1"}
    result = run_pytest(project, db, "--failtrace", env=env)
    assert "1 failed, 2 passed" in result.stdout
    assert "why   error: the judge at" in result.stdout


def test_a_wrong_setting_is_a_usage_error(project, db):
    result = run_pytest(project, db, "--failtrace", env={"FAILTRACE_METHOD": "a2p"})
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "needs a judge" in result.stderr
