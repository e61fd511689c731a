"""What an earlier release stored opens whole. No file in formats/ may be changed to make this pass."""

import gzip
import json
import re

import pytest

from failtrace_collector.store.schema import MIGRATIONS
from tests.project.formats.make import HERE, SHOP, contents, migration_digest
from tests.support.cli import failtrace, failtrace_json
from tests.support.needs import ROOT

each_version = pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))


def recorded(version):
    return json.loads((HERE / f"{version}.json").read_text())


def unpacked(version, folder):
    db = folder / "old.duckdb"
    db.write_bytes(gzip.decompress((HERE / f"{version}.duckdb.gz").read_bytes()))
    return db


def known_part(new, old):
    """`new` without the keys that have been added since `old`."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: known_part(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(known_part, new, old))
    return new


def test_the_manual_names_the_current_version():
    page = (ROOT / "docs" / "compatibility.md").read_text()
    assert re.search(r"\| The database.*?\| (\d+) \|", page)[1] == str(len(MIGRATIONS))


@each_version
def test_a_released_migration_is_unchanged(version):
    assert migration_digest(version) == recorded(version)["migrations"]


@pytest.mark.slow
@each_version
def test_runs_verdicts_and_labels_read_as_they_did(version, tmp_path):
    runs = recorded(version)["runs"]
    assert known_part(contents(unpacked(version, tmp_path)), runs) == runs


@pytest.mark.slow
@each_version
def test_its_spans_replay_and_its_model_blames(version, tmp_path):
    db = unpacked(version, tmp_path)
    [desk] = (run for run in recorded(version)["runs"].values() if "desk" in run["task"])
    change = ("--step", desk["when"], "--with", "One desk costs 420 USD.")
    replay = failtrace("replay", desk["trace_id"], *change, "--json", "--db", db, "--", *SHOP, "desk")
    assert json.loads(replay.stdout.splitlines()[-1])["outcome"] == "passed"

    verdict = failtrace_json("attribute", desk["trace_id"], "--method", "embedding", "--db", db)
    assert (verdict["method"], verdict["who"]) == ("embedding", "buyer")
