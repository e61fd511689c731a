"""`label`, `train` and `bench --folds`, as a user runs them."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import failtrace
from failtrace.cli import main
from failtrace.core.errors import FailtraceError
from failtrace_attributor.learning.encoder import DEFAULT_ENCODER, _locate, load_encoder
from failtrace_collector.client.connect import connect, default_location
from tests.support import stored
from tests.support.judges import blame
from tests.support.labelled import log, write_logs
from tests.support.model_server import ModelServer, Reply
from tests.support.needs import ROOT, missing


@pytest.fixture(autouse=True)
def no_embeddings_unless_asked(monkeypatch):
    monkeypatch.setenv("FAILTRACE_ENCODER", "none")


def invoke(*arguments, expect=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result


def answer(*arguments):
    return json.loads(invoke(*arguments, "--json").stdout)


def steps_right(scored):
    return {(row["method"], row["training"]): row["scores"]["step"]["right"] for row in scored["methods"]}


@pytest.fixture
def logs(tmp_path):
    return write_logs(tmp_path / "logs", range(20))


@pytest.fixture
def new_log(tmp_path):
    return write_logs(tmp_path / "new", [102]) / "102.json"


def store_teams(numbers, service="shop", outcome="failed"):
    with connect(default_location()) as store:
        return [stored.settle(store, stored.team(n, outcome, stored.origin(service))) for n in numbers]


def test_a_label_holds_several_causes_and_fails_the_run_without_telling_why():
    (run_id,) = store_teams([1], outcome=None)
    invoke("label", run_id[:6], "--step", 2, "--why", "secret sum", "--step", 1, "--why", "vague")
    causes = answer("label", "last")["causes"]
    assert [(c["who"], c["when"], c["why"]) for c in causes] == [
        ("accountant", 2, "secret sum"),
        ("planner", 1, "vague"),
    ]
    shown = answer("show", run_id)
    assert (shown["outcome"], causes[0]["span_id"]) == ("failed", shown["history"][2]["span_id"])
    assert "secret" not in json.dumps(shown | {"verdict": None})


def test_confirming_makes_the_verdict_a_label():
    (run_id,) = store_teams([1], outcome=None)
    blamed = answer("attribute", run_id, "--method", "last-agent")["when"]
    assert [cause["when"] for cause in answer("label", run_id, "--confirm")["causes"]] == [blamed]


@pytest.mark.parametrize(
    ("options", "code", "complaint"),
    [
        ("--step 9", 1, "steps 0 to 3"),
        ("--step 2 --who clerk", 1, "planner, accountant, writer"),
        ("--step 2 --step 1 --why one", 2, "once for each"),
        ("--step 2 --confirm", 2, "either"),
        ("--confirm", 1, "no verdict"),
        ("", 1, "no label"),
    ],
)
def test_a_bad_label_is_refused_and_nothing_is_stored(options, code, complaint):
    (run_id,) = store_teams([1])
    assert complaint in invoke("label", run_id, *options.split(), expect=code).stderr
    assert "failtrace label" in invoke("train", expect=1).stderr


@pytest.mark.slow
def test_each_service_gets_its_own_model():
    for service, numbers, step in (("shop", range(8), 3), ("bank", range(8, 16), 1), ("zoo", [16], 1)):
        for run_id in store_teams(numbers, service):
            invoke("label", run_id, "--step", step)
    assert "--service" in invoke("train", "--output", "unwritten.json", expect=2).stderr
    assert "at least 2" in invoke("train", "--service", "zoo", expect=1).stderr
    assert "left out zoo" in invoke("train").stderr
    verdicts = [
        answer("attribute", store_teams([number], service)[0])
        for number, service in enumerate(("shop", "bank", "zoo"), 20)
    ]
    assert [(v["method"], v["when"]) for v in verdicts[:2]] == [("embedding", 3), ("embedding", 1)]
    assert verdicts[2]["method"] == "backtrack"


def test_train_reports_held_out_accuracy_beside_the_default_and_the_model_is_then_used(logs, new_log):
    (model,) = answer("train", logs)["models"]
    right = steps_right(model["sets"][0])
    assert (model["runs"], right["embedding", "5-fold"], right["constant", None]) == (20, 20, 5)
    assert right["auto", "untrained"] <= 10
    assert answer("attribute", new_log)["who"] == "archivist"
    assert failtrace.predict_failure(log(103), "embedding")["who"] == "writer"
    assert "scores too well" in invoke("bench", logs, "--method", "embedding").stderr


def test_a_model_in_a_file_needs_no_database(logs, new_log, tmp_path, monkeypatch):
    file = tmp_path / "models/team.json"
    invoke("train", logs, "--output", file)
    assert "failtrace train" in invoke("attribute", new_log, "--method", "embedding", expect=1).stderr
    assert answer("attribute", new_log, "--trained", file, "--db", tmp_path / "none.duckdb")["when"] == 2
    assert not (tmp_path / "none.duckdb").exists()
    assert "not written by" in invoke("attribute", new_log, "--trained", new_log, expect=1).stderr
    monkeypatch.setenv("FAILTRACE_TRAINED", str(file))
    assert failtrace.predict_failure(log(103))["when"] == 3


def test_a_stored_model_from_a_newer_release_stops_only_embedding():
    (run_id,) = store_teams([1])
    with connect(default_location()) as store:
        store.save_model("shop", '{"format": "failtrace-model", "version": 99}')
    assert "version 99" in answer("attribute", run_id)["warnings"][0]
    assert "version 99" in invoke("attribute", run_id, "--method", "embedding", expect=1).stderr


@pytest.mark.slow
def test_exported_labels_train_and_score_as_the_stored_ones_do(logs, tmp_path):
    invoke("import", logs)
    invoke("export", "--labelled", "--output", tmp_path / "shared")
    elsewhere = tmp_path / "shared", "--db", tmp_path / "other.duckdb"
    assert answer("train", *elsewhere)["models"][0]["questions"] == 20
    for source in ((), elsewhere):
        assert steps_right(answer("bench", *source, "--folds", 4)["sets"][0])["embedding", "4-fold"] == 20


def test_beside_each_fitted_figure_stands_that_of_a_model_of_the_other_sets(tmp_path):
    write_logs(tmp_path / "sets/early", range(10), guilty=0)
    for number in range(10, 20):  # The same words, and the opposite example.
        file = write_logs(tmp_path / "sets/late", [number], guilty=0, agents=tuple("wxyz")) / f"{number}.json"
        file.write_text(file.read_text().replace('"mistake_step": "0"', '"mistake_step": "3"'))
    for scored in answer("bench", tmp_path / "sets", "--folds", 5)["sets"]:
        right = steps_right(scored)
        assert (right["embedding", "5-fold"], right["embedding", "other sets only"]) == (10, 0)


def test_recorded_replies_vote_and_are_scored_alone(logs, tmp_path):
    replies = tmp_path / "replies.jsonl"
    rows = [
        {"case": f"logs/{n}.json", "method": "scan", "model": "m", "reply": f"Step Number: {(n + 1) % 4}"}
        for n in range(20)
    ]
    replies.write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = "bench", logs, "--replies", replies, "--voters", "recorded"
    assert steps_right(answer(*command)["sets"][0])["ensemble", None] == 0
    right = steps_right(answer(*command, "--folds", 5)["sets"][0])
    assert (right["scan@m", None], right["ensemble", "5-fold"] >= 15) == (0, True)
    replies.write_text('{"case": "logs/1.json"}')
    assert "line 1" in invoke(*command, expect=1).stderr


@pytest.mark.slow
def test_train_fits_a_vote_and_asks_the_judge_once_a_run(logs, new_log):
    with ModelServer(lambda request: Reply(blame(agent="scout", step=0))) as server:
        judge = "--model", "scripted", "--judge-url", server.url
        invoke("train", logs, *judge)
        assert not server.requests
        invoke("train", logs, "--voters", "all-at-once,first-agent,embedding", *judge)
        assert len(server.requests) == 20
        verdict = answer("attribute", new_log, "--method", "ensemble", *judge)
    assert (verdict["when"], "step 0 (scout) by all-at-once, first-agent" in verdict["why"]) == (2, True)
    assert "--model" in invoke("train", logs, "--voters", "a2p", expect=1).stderr
    assert "no voter" in invoke("attribute", new_log, "--method=ensemble", "--voters=auto", expect=1).stderr


@pytest.mark.slow
def test_a_plain_install_trains_and_predicts(logs, new_log, monkeypatch):
    monkeypatch.delenv("FAILTRACE_ENCODER")
    absent = "import sys; sys.modules.update(onnxruntime=None, tokenizers=None)"

    def plain(*arguments):
        command = [sys.executable, "-c", f"{absent}; from failtrace.cli import main; main()", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    assert "`embed` extra" in plain("train", logs).stderr
    assert json.loads(plain("attribute", new_log, "--json").stdout)["when"] == 2


@pytest.fixture(scope="module")
def encoder():
    try:
        return load_encoder(DEFAULT_ENCODER)
    except FailtraceError as error:
        missing(str(error))


@pytest.mark.slow
def test_the_encoder_knows_meaning_and_padding_changes_nothing(encoder):
    texts = ["The payment failed.", "The card was declined.", "Otters swim upstream. " * 200, "\ud83e"]
    payment, card, otters, _ = encoder.embed(texts)
    assert payment @ card > payment @ otters + 0.2
    assert encoder._encode(texts[:1])[0] == pytest.approx(payment, abs=1e-4)


@pytest.mark.slow
def test_an_encoder_comes_from_the_hub_or_from_a_folder(encoder, logs, new_log, tmp_path, monkeypatch):
    monkeypatch.delenv("FAILTRACE_ENCODER")
    assert answer("train", logs)["models"][0]["encoder"] == DEFAULT_ENCODER
    folder = tmp_path / "encoder"
    folder.mkdir()
    assert "tokenizer.json" in invoke("train", logs, "--encoder", folder, expect=1).stderr
    for file in _locate(DEFAULT_ENCODER)[1:3]:
        (folder / file.name).symlink_to(file)
    invoke("train", logs, "--encoder", folder, "--output", tmp_path / "model.json")
    assert any(json.loads((tmp_path / "model.json").read_text())["steps"]["ranker"]["embedding_weights"])
    verdict = answer("attribute", new_log, "--trained", tmp_path / "model.json")
    assert (verdict["method"], verdict["when"]) == ("embedding", 2)


@pytest.mark.slow
def test_the_commands_of_the_manual_work(logs, new_log, monkeypatch):
    monkeypatch.chdir(logs.parent)
    invoke("import", logs)
    invoke("attribute", "last", "--method", "first-agent")
    Path("run.json").write_text(new_log.read_text())
    lines = re.findall(r"^failtrace (.*)", (ROOT / "docs/learning.md").read_text(), re.M)
    offline = [line for line in lines if not re.search("--model|--encoder|--inject", line)]
    assert len(offline) >= 6
    for line in offline:
        invoke(*shlex.split(line, comments=True))
