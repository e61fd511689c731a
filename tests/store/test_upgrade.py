"""From format 1, on both engines. tests/project/test_stored_formats.py checks what the commands then show."""

import logging
import resource
import struct
import subprocess
import sys
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery
from failtrace_collector.client.connect import connect
from failtrace_collector.database import open_database
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.store import schema
from failtrace_collector.store.duck import DuckEngine
from tests.support.format_1 import format_1_file, format_1_postgres, format_1_tables
from tests.support.stored import team, trace_id


@pytest.fixture
def old(location, tmp_path):
    if "://" in location:
        return format_1_postgres(location, format_1_tables(tmp_path))
    return format_1_file(tmp_path)


def everything(location):
    with open_database(location) as database:
        return [
            (run, database.batch(run.trace_id), database.history(run.trace_id), database.label(run.trace_id))
            for run in database.summaries(RunQuery())
        ]


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    found = everything(format_1_file(tmp_path_factory.mktemp("upgraded")))
    assert len(found) >= 5
    return found


def test_an_upgrade_that_breaks_off_changes_nothing_and_the_next_shows_its_progress(
    old, upgraded, monkeypatch, caplog
):
    def full_disk(session):
        raise TryLater("the disk is full")

    with monkeypatch.context() as failing:
        failing.setattr(schema.verdicts, "refresh_all", full_disk)
        with pytest.raises(FailtraceError, match=r"still in format 1.*the disk is full"):
            open_database(old)
    caplog.clear()

    with caplog.at_level(logging.WARNING):
        assert everything(old) == upgraded
    assert [message.rpartition("format 2: ")[2] for message in caplog.messages] == [
        "changing the tables",
        "updating the runs",
        "done",
    ]


def test_a_trace_of_format_1_takes_new_spans_and_knows_its_old_ones(old):
    with open_database(old) as database:
        run_id = database.summaries(RunQuery(labelled=True))[0].trace_id
        before = database.trace_batch(run_id).spans
        late = replace(before[0], span_id="f" * 16, attributes={"note": "late " * 2000})
        assert database.add(Batch([*before, late])) == 1
        assert database.trace_batch(run_id).spans == [*before, late]
        assert run_id in database.search_traces(operation=before[0].name)


def test_a_spool_of_release_1_is_merged_into_its_database(tmp_path):
    db, payload = format_1_file(tmp_path), encode_spans(team(1).spans).SerializeToString()
    (folder := Path(f"{db}.spool")).mkdir()
    (folder / "left.otlp").write_bytes(struct.pack(">cII", b"T", len(payload), zlib.crc32(payload)) + payload)
    with connect(db) as store:
        assert store.batch(trace_id(1)).spans == team(1).spans
    assert not list(folder.iterdir())


@pytest.mark.slow
def test_an_upgrade_on_a_full_disk_says_so_and_leaves_format_1(tmp_path, upgraded):
    """A limit on the size of files stands in for the disk."""
    db = format_1_file(tmp_path)
    result = subprocess.run(
        [sys.executable, "-B", "-m", "failtrace", "list", "--db", db],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode
    assert "still in format 1" in result.stderr
    assert "Traceback" not in result.stderr
    with closing(DuckEngine(Path(db))) as engine:
        assert "refusals" not in engine.read(schema.tables)
    assert everything(db) == upgraded
