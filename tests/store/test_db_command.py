import json

import pytest
from click.testing import CliRunner

from failtrace.cli import main
from failtrace.core.feedback import FEEDBACK_SCOPE, Feedback
from failtrace.core.label import Cause, Label
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch, Link, LogRecord, Origin, Span
from failtrace_collector.database import open_database
from failtrace_collector.store import destinations, outbox, schema
from tests.support.stored import settle, span_id, team, trace_id, turn, work_off

BACK_END = "http://127.0.0.1:1"


def db(*arguments, expect=0):
    result = CliRunner().invoke(main, ["db", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result.output


def fill(location):
    with open_database(location) as database:
        database.engine.write(lambda session: destinations.register(session, [BACK_END]))
        settle(database, team(1, None))
        settle(database, team(2, links=(Link(trace_id(1), span_id(1)),)))
        work_off(database)
        database.save_label(trace_id(1), Label((Cause("planner", 1),)))
        database.mark(settle(database, team(3, None)), Mark(Outcome.FAILED))
        database.add(Batch(team(4).spans, [LogRecord(trace_id(4), span_id(1), body="\0")]))
        database.add(Batch([turn(4, 40, "writer", " ".join(map(str, range(5000))))]))
        early = Feedback(Mark(Outcome.FAILED), trace_id(9)).attributes()
        database.add(
            Batch([Span(trace_id(8), span_id(1), attributes=early, origin=Origin(scope=FEEDBACK_SCOPE))])
        )
        database.save_model("shop", "{}")
        database.cache_reply("key", "reply")
        database.spend("monday", 5)
        sent = {trace_id(1): outbox.Progress(chunks=1)}
        database.engine.write(lambda session: outbox.save_progress(session, BACK_END, sent, ()))


def every_row(location):
    def read(session):
        tables = set(schema.tables(session)) - {"failtrace_migrations", "heartbeats"}
        return {table: sorted(session.execute(f"SELECT * FROM {table}"), key=repr) for table in tables}

    with open_database(str(location)) as database:
        return database.engine.read(read)


def test_a_backup_holds_every_row_and_overwrites_nothing(location, tmp_path):
    fill(location)
    target = tmp_path / "copy.duckdb"
    db("backup", target, "--db", location)
    assert every_row(target) == every_row(location)
    assert target.stat().st_mode & 0o777 == 0o600
    assert "already exists" in db("backup", target, "--db", location, expect=1)
    assert "cannot write" in db("backup", tmp_path / "no" / "folder", "--db", location, expect=1)


@pytest.mark.slow
def test_a_file_moves_into_postgres_whole_and_only_once(postgres, tmp_path):
    file, url = str(tmp_path / "store.duckdb"), postgres.new_database()
    fill(file)
    db("move", url, "--db", file)
    assert every_row(url) == every_row(file)
    assert sorted(table for table, rows in every_row(url).items() if not rows) == [
        "dropped_runs",
        "refusals",
        "risk_models",
        "webhooks",
    ]
    assert "already holds data" in db("move", url, "--db", file, expect=1)
    with open_database(url) as database:
        assert database.verdict(trace_id(2)).who == "planner"  # The label stands.
        owed = database.engine.read(lambda session: outbox.due(session, BACK_END, 100))
        assert sorted(owed) == [trace_id(1), trace_id(2), trace_id(3)]
        assert database.resolve("last") == trace_id(4)
        assert work_off(database) == [trace_id(3), trace_id(4)]


def test_delete_prune_and_status(location):
    fill(location)
    assert "no stored run" in db("delete", "0003", "ffff", "--db", location, expect=1)
    assert json.loads(db("delete", "0003", "--json", "--db", location)) == {"deleted": [trace_id(3)]}
    assert db("prune", "--max-age", "30d", "--db", location) == "deleted 0 traces\n"
    assert db("prune", "--max-size", "1B", "--db", location) == "deleted 1 trace\n"
    assert "1 (1 failed, 1 with a verdict)" in db("status", "--db", location)
    assert json.loads(db("status", "--json", "--db", location))["spans"] == 8


@pytest.mark.parametrize("limits", [[], ["--max-age", "30"], ["--max-age", "-1d"], ["--max-size", "ten"]])
def test_pruning_needs_a_limit_with_its_unit(limits):
    assert "--max-" in db("prune", *limits, expect=2)
