import gzip
import json
import shutil

import duckdb
import pytest
from click.testing import CliRunner

from failtrace.cli import files, main
from failtrace.core.attributes import EXPECTED
from failtrace.core.blame import BLAMED, FAILED_RUN
from failtrace.core.label import Cause, Label
from failtrace_collector.client.connect import connect
from failtrace_collector.files import find_files, read
from failtrace_collector.otlp.encode import encode_spans
from tests.daemon.test_conversation import chat
from tests.support.captures import capture_files
from tests.support.collector import Collector
from tests.support.logs import ROWS, SPANS, TRACE_ID, WHO_AND_WHEN, only_run, otlp, table


@pytest.fixture
def db(tmp_path_factory):
    return str(tmp_path_factory.mktemp("store") / "runs.duckdb")


@pytest.fixture
def command(db):
    def invoke(*arguments, stdin=None, expect=0):
        result = CliRunner().invoke(main, [*map(str, arguments), "--db", db], stdin, catch_exceptions=False)
        assert result.exit_code == expect, result.output
        return result

    return invoke


def imported(command, document):
    (trace_id,) = json.loads(command("import", "-", "--json", stdin=json.dumps(document)).stdout)["trace_ids"]
    return trace_id


def test_importing_twice_adds_nothing_and_says_so(command, db, tmp_path):
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(table().encode()))
    assert "Imported 1 run and 5 spans" in command("import", tmp_path).stdout
    assert "Nothing new" in command("import", "-", stdin=json.dumps(ROWS)).stdout
    with connect(db) as store:
        assert store.run(store.resolve("last")) == only_run(ROWS)


def test_a_bad_file_loses_no_other(command, tmp_path):
    (tmp_path / "1.json").write_text('{"history": [')
    (tmp_path / "2.json").write_text(json.dumps(WHO_AND_WHEN))
    result = command("import", tmp_path, tmp_path / "missing.json", "--json", expect=1)
    report = json.loads(result.stdout)
    assert (report["runs"], report["labels"], len(report["failed"])) == (1, 1, 2)
    assert "1.json: line 1" in result.stderr
    assert len(json.loads(command("list", "--json").stdout)) == 1


def test_what_is_no_trace_is_skipped_in_a_folder_but_fails_when_named(command, tmp_path):
    (tmp_path / "log.csv").write_text(table())
    (tmp_path / "log.expected.json").write_text('{"task": "t", "agents": ["a"], "fault": {"agent": "a"}}')
    assert "skipped" in command("import", tmp_path).stderr
    assert "no trace or log" in command("import", tmp_path / "log.expected.json", expect=1).stderr


def test_an_empty_folder_is_an_error(command, tmp_path):
    assert "found no trace or log" in command("import", tmp_path, expect=1).stderr


def test_a_long_import_shows_progress_on_stderr(command, monkeypatch):
    monkeypatch.setattr(files, "_PROGRESS_SECONDS", 0)
    result = command("import", "-", "--json", stdin=table())
    assert "1 of 1" in result.stderr
    assert json.loads(result.stdout)["new_spans"] == 5


@pytest.mark.parametrize("order", [1, -1])
def test_log_records_join_their_spans_in_any_order(command, db, tmp_path, order):
    sources = capture_files("openai-v2-a")
    paths = [shutil.copy(source, tmp_path / f"{n}.jsonl") for n, source in enumerate(sources)]
    command("import", *paths[::order])
    command("import", *sources)
    with connect(db) as store:
        assert store.run(store.resolve("last")) == only_run(sources[0])


def test_importing_again_keeps_a_label_that_a_person_gave(command, db):
    trace_id = imported(command, WHO_AND_WHEN)
    corrected = Label((Cause("Lead", 1),))
    with connect(db) as store:
        assert store.label(trace_id).causes[0].when == 3
        store.save_label(trace_id, corrected)
    imported(command, WHO_AND_WHEN)
    with connect(db) as store:
        assert [(cause.who, cause.when) for cause in store.label(trace_id).causes] == [("Lead", 1)]


def test_a_who_and_when_export_reads_back_as_the_same_run(command):
    first, second = imported(command, WHO_AND_WHEN), imported(command, ROWS)
    document = json.loads(command("export", first[:8], "--format", "who-and-when").stdout)
    assert (document["mistake_agent"], document["mistake_step"]) == ("PriceFinder", "3")
    assert only_run(document) == only_run(WHO_AND_WHEN)
    assert {run.trace_id for run in read(command("export", first, second).stdout_bytes).runs} == {
        first,
        second,
    }


def test_an_otlp_export_carries_the_current_verdict(command, db):
    trace_id = imported(command, WHO_AND_WHEN)
    verdict = json.loads(command("attribute", trace_id, "--json").stdout)
    spans = read(command("export", "last", "--format", "otlp").stdout_bytes).batch.spans
    assert [span.span_id for span in spans if span.attributes.get("failtrace.blamed")] == [verdict["span_id"]]
    with connect(db) as store:
        assert not any("failtrace.blamed" in span.attributes for span in store.batch(trace_id).spans)


def test_a_trace_without_agent_work_exports_as_strict_otlp_only(command):
    document = otlp(SPANS)
    odd = {"key": "odd", "value": {"doubleValue": "NaN"}}
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"].append(odd)
    command("import", "-", stdin=json.dumps(document))
    exported = command("export", TRACE_ID, "--format", "otlp").stdout
    assert json.loads(exported, parse_constant=pytest.fail) == document
    command("export", TRACE_ID, expect=1)


def test_labelled_runs_are_shared_masked_and_read_back(command, tmp_path, monkeypatch):
    monkeypatch.setenv("FAILTRACE_MASK", "need the \\w+")
    secret = "sk-" + "proj-" + "a1B2c3D4" * 6
    history = [*WHO_AND_WHEN["history"], {"role": "Lead", "content": f"Error: bad key {secret}"}]
    imported(command, {**WHO_AND_WHEN, "history": history, "question": secret, "mistake_reason": secret})
    imported(command, ROWS)
    command("export", "--labelled", "--output", tmp_path / "set")
    (path,) = find_files([tmp_path / "set"])
    assert secret not in path.read_text()
    assert "need the price" not in path.read_text()
    (label,) = read(path).labels.values()
    assert (label.causes[0].who, label.causes[0].when) == ("PriceFinder", 3)


def test_export_needs_something_to_export(command):
    command("export", expect=2)
    assert "no run has a label" in command("export", "--labelled", expect=1).stderr


def test_parquet_tables_join_runs_steps_and_verdicts(command, tmp_path):
    command("export", "--format", "parquet", "--output", tmp_path / "it's empty")
    assert duckdb.read_parquet(str(tmp_path / "it's empty" / "runs.parquet")).fetchall() == []
    trace_id = imported(command, WHO_AND_WHEN)
    imported(command, ROWS)
    command("attribute", trace_id)
    command("export", "--format", "parquet", "--output", tmp_path)
    query = """
        SELECT r.outcome, r.steps, v.agent, s.content, s.depends_on FROM '{0}/runs.parquet' r
        LEFT JOIN '{0}/verdicts.parquet' v USING (trace_id)
        LEFT JOIN '{0}/steps.parquet' s USING (trace_id, step) ORDER BY r.outcome
    """
    assert duckdb.sql(query.format(tmp_path)).fetchall() == [
        ("failed", 5, "PriceFinder", "3 * 200 = 500", [2]),
        ("unknown", 4, None, None, None),
    ]
    assert "needs --output" in command("export", "--format", "parquet", expect=2).stderr


def test_the_import_and_the_verdict_say_what_was_left_out(command):
    log = json.dumps([{**row, "tool_observation": "the shop is shut"} for row in ROWS])
    said = "left out of the run: the field 'toolobservation' (4)"
    assert said in command("import", "-", stdin=log).stderr
    assert said in json.loads(command("attribute", "last", "--json").stdout)["warnings"]


def test_an_otlp_export_has_the_expected_answer_of_a_mark(command):
    command("mark", imported(command, ROWS), "--expected", "600 €")
    assert only_run(command("export", "last", "--format", "otlp").stdout).expected == "600 €"


@pytest.mark.slow
def test_a_running_collector_blames_what_is_imported(command, db):
    with Collector(db) as collector:
        assert collector.await_verdict(imported(command, WHO_AND_WHEN)).who == "PriceFinder"


@pytest.mark.parametrize("name", ["openai-v2-a", "autogen-native-a"], ids=["log records", "many traces"])
def test_an_otlp_export_holds_the_whole_run(command, name):
    path = capture_files(name)[0]
    command("import", path)
    assert only_run(command("export", "last", "--format", "otlp").stdout) == only_run(path)


def test_blame_reaches_an_earlier_turn_in_a_file_and_is_exported_on_its_span(command, tmp_path):
    tracer = chat()
    first, _, last = tracer.runs()
    tracer.spans[-1].attributes[EXPECTED] = "56 EUR"
    (file := tmp_path / "chat.pb").write_bytes(encode_spans(tracer.spans).SerializeToString())
    origin = json.loads(command("attribute", file, "--json").stdout)[-1]["origin"]
    assert (origin["trace_id"], origin["span_id"]) == (first.trace_id, first.steps[3].span_id)

    command("import", file)
    command("attribute", last.trace_id)
    spans = read(command("export", first.trace_id, "--format", "otlp").stdout_bytes).batch.spans
    blamed = {span.span_id: span.attributes[FAILED_RUN] for span in spans if BLAMED in span.attributes}
    assert blamed == {origin["span_id"]: last.trace_id}
