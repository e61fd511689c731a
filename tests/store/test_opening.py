import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.span import Batch
from failtrace_collector.database import open_database
from failtrace_collector.store import schema
from tests.support.cli import eventually, free_port
from tests.support.postgres import Postgres
from tests.support.stored import settle, team, trace_id

LATER = (*schema.MIGRATIONS, schema.Migration("notes", "CREATE TABLE notes (trace_id {id});"))


def test_an_older_database_is_migrated_and_a_newer_one_refused_untouched(location, monkeypatch):
    with open_database(location) as database:
        settle(database, team(1))
    with monkeypatch.context() as later_release:
        later_release.setattr(schema, "MIGRATIONS", LATER)
        with open_database(location) as database:
            assert "notes" in database.engine.read(schema.tables)
            assert database.resolve("last") == trace_id(1)

    content = Path(location).read_bytes if "://" not in location else bytes
    before = content()
    with pytest.raises(FailtraceError, match=r"newer failtrace.*upgrade"):
        open_database(location)
    assert content() == before


def test_a_newer_database_that_crashed_keeps_its_log(tmp_path):
    path = tmp_path / "store.duckdb"
    open_database(str(path)).close()
    with duckdb.connect(path) as connection:
        connection.execute("PRAGMA disable_checkpoint_on_shutdown")
        connection.execute("INSERT INTO failtrace_migrations VALUES (99, 'later', 0)")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert len(before) == 2
    with pytest.raises(FailtraceError, match="newer failtrace"):
        open_database(str(path))
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("kind", ["text", "sqlite", "duckdb", "cut short"])
def test_another_kind_of_file_is_refused_untouched(tmp_path, kind):
    path = tmp_path / "file"
    if kind == "text":
        path.write_text('{"history": []}')
    elif kind == "cut short":
        open_database(str(path)).close()
        path.write_bytes(path.read_bytes()[:20_000])
    else:
        connection = {"sqlite": sqlite3, "duckdb": duckdb}[kind].connect(path)
        connection.execute("CREATE TABLE theirs (a INTEGER)")
        connection.close()
    before = path.read_bytes()
    with pytest.raises(FailtraceError, match=str(path)) as refusal:
        open_database(str(path))
    assert not isinstance(refusal.value, TryLater)
    assert path.read_bytes() == before


def test_a_folder_is_no_database(tmp_path):
    with pytest.raises(FailtraceError, match="Is a directory"):
        open_database(str(tmp_path))


@pytest.mark.parametrize("name", ["new/it's a lock.json", "empty"])
def test_the_file_and_its_log_are_private(tmp_path, name):
    path = tmp_path / name
    if name == "empty":
        path.touch(0o644)
    with open_database(str(path)) as database:
        database.add(team(1))
        assert [file.stat().st_mode & 0o777 for file in path.parent.iterdir()] == [0o600, 0o600]


def test_a_file_that_is_open_is_busy_for_this_process_and_for_others(tmp_path):
    location = str(tmp_path / "store.duckdb")
    program = f"from failtrace_collector.database import open_database; open_database({location!r})"
    with open_database(location):
        with pytest.raises(TryLater):
            open_database(location)
        assert (
            "TryLater"
            in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
        )
    open_database(location).close()


@pytest.mark.slow
def test_several_processes_may_set_up_one_postgres_database_at_once(postgres):
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(open_database, [postgres.new_database()] * 4))
    for database in opened:
        with database:
            assert database.stats().runs == 0


@pytest.mark.parametrize("ending", ["", "?nonsense=1"])
def test_an_error_about_postgres_never_shows_the_password(ending):
    with pytest.raises(FailtraceError) as refusal:
        open_database(f"postgresql://me:hunter2@127.0.0.1:{free_port()}/runs{ending}")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.slow
def test_postgres_going_down_means_try_later_and_it_recovers():
    def add(batch):
        try:
            return database.add(batch)
        except TryLater:
            return None

    with Postgres() as server, open_database(server.new_database()) as database:
        add(team(1))
        server.crash()
        assert add(team(2)) is None
        server.start()
        assert eventually(lambda: add(Batch(team(1).spans + team(2).spans))) == 4
