"""The demo, and the benchmark at its smallest, which replays a program of each framework."""

import json
import subprocess
import sys

import pytest

from tests.support.cli import failtrace, failtrace_json
from tests.support.needs import ROOT

pytestmark = pytest.mark.slow


def test_the_demo_ends_with_its_verdict_verified(tmp_path):
    db = tmp_path / "runs.duckdb"
    result = failtrace("demo", "--db", db)

    assert "Blamed: researcher, step 3" in result.stdout
    assert "Fixed: 3 of 3" in result.stdout
    assert "scripted" in result.stderr
    assert result.stderr.rstrip().endswith(f"failtrace serve --db {db}")
    verification = failtrace_json("show", "last", "--db", db)["verdict"]["verification"]
    (trial,) = verification["tried"]
    assert (
        verification["verified"],
        trial["flipped"],
        trial["control_trials"],
        trial["control_flipped"],
    ) == (True, 1, 1, 0)
    assert failtrace_json("show", trial["trace_id"], "--db", db)["history"][-1]["content"].endswith(
        "600 USD."
    )


@pytest.mark.parametrize("program", ["trip", "refund", "shipping", "salary"])
def test_a_fault_in_each_frameworks_model_is_verified(tmp_path, program):
    options = ["--cases", "1", "--passing", "2", "--histories", "twin", "--work", tmp_path]
    subprocess.run(
        [sys.executable, "-m", "benchmarks.replay.verify", program, *options],
        cwd=ROOT,
        check=True,
        timeout=900,
    )

    (case,) = json.loads(next(tmp_path.glob("*/cases.json")).read_text())["cases"]
    result = json.loads(next(tmp_path.glob("*/0-twin.json")).read_text())
    assert (result["verified"], result["when"]) == (True, case["when"])
