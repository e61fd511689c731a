"""`failtrace bench`, with a scripted judge where it needs one."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from failtrace.cli import main
from failtrace_attributor.judge import circuit_breaker
from tests.support.captures import FAULTY
from tests.support.judges import blame, error
from tests.support.model_server import ModelServer, Reply, in_order
from tests.support.needs import shared


def invoke(*arguments, expect=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result


def scores_of(*arguments):
    sets = json.loads(invoke("bench", *arguments, "--json").stdout)["sets"]
    return {
        (scored["name"], scored["expected_answer"]): {
            row["method"]: row["scores"] for row in scored["methods"]
        }
        for scored in sets
    }


def judged_by(server):
    return "--method", "all-at-once", "--model", "scripted", "--judge-url", server.url, "--concurrency", 1


@pytest.fixture
def logs(tmp_path):
    folder = tmp_path / "secret-set"
    folder.mkdir()
    for number in range(4):
        turns = [("planner", "Multiply."), ("accountant", "It is 500."), ("writer", "500 USD")]
        log = {
            "question": f"What does stay {number} cost?",
            "ground_truth": "600 USD",
            "history": [{"name": name, "role": "assistant", "content": text} for name, text in turns],
            "mistake_agent": "accountant",
            "mistake_step": "1",
            "mistake_reason": "secret reason",
        }
        (folder / f"secret-{number}.json").write_text(json.dumps(log))
    return folder


def test_a_parent_folder_is_scored_by_sub_folder_beside_the_baselines():
    sets = scores_of(shared("data/who-and-when"), "--method", "first-agent")
    generated, crafted = sets["Algorithm-Generated", "shown"], sets["Hand-Crafted", "shown"]
    assert set(generated) == {"first-agent", "random", "last-agent", "most-errors", "constant"}
    constants = [
        (rows["constant"]["step"]["right"], rows["constant"]["cases"]) for rows in (generated, crafted)
    ]
    assert constants == [(34, 126), (9, 58)]


def test_captures_are_scored_by_the_spans_that_their_expectation_names():
    sets = scores_of(shared("data/captures"), "--expected-answer", "both")
    assert [rows["backtrack"]["cases"] for rows in sets.values()] == [len(FAULTY)] * 2
    assert all(rows["backtrack"]["step"]["right"] > rows["random"]["step"]["right"] for rows in sets.values())


def test_the_judge_sees_no_label_and_the_answer_only_when_asked(logs):
    with ModelServer(lambda request: Reply(blame(step=1), usage=(500, 20))) as server:
        sets = scores_of(logs, *judged_by(server), "--expected-answer", "both")
    assert ["600" in request.text for request in server.requests] == [True] * 4 + [False] * 4
    assert not any("secret" in request.text for request in server.requests)
    scores = sets["secret-set", "hidden"]["all-at-once"]
    assert (scores["both"]["value"], scores["input_tokens_per_case"]) == (1, 500)


def test_it_writes_cases_a_table_and_a_plot(logs, tmp_path):
    result = invoke("bench", logs, "--output", tmp_path / "out", "--substring", "--within", 2)
    assert result.stdout == (tmp_path / "out/results.md").read_text()
    assert all(text in result.stdout for text in ("constant (step 1)", "±2", "not accuracy"))
    assert "backtrack 4/4" in result.stderr
    assert "backtrack" in "".join(ElementTree.parse(tmp_path / "out/results.svg").getroot().itertext())
    rows = [json.loads(line) for line in (tmp_path / "out/cases.jsonl").read_text().splitlines()]
    first = next(row for row in rows if (row["method"], row["case"]) == ("first-agent", "secret-0.json"))
    assert (len(rows), first["when"], first["step_right"]) == (20, 0, False)


@pytest.mark.parametrize("kept_in", ["--output", "--db"])
def test_an_outage_stops_it_unscored_and_it_resumes(logs, tmp_path, monkeypatch, kept_in):
    monkeypatch.setattr(circuit_breaker, "FIRST_PAUSE", 600)
    right, no_credit = Reply(blame(step=1), usage=(500, 20)), error(429, "No.", code="insufficient_quota")

    def places(attempt):
        fresh = {"--output": tmp_path / f"out{attempt}", "--db": tmp_path / f"{attempt}.duckdb"}
        return [part for pair in (fresh | {kept_in: tmp_path / "kept"}).items() for part in pair]

    with ModelServer(in_order(right, right, no_credit, right, right)) as server:
        stopped = invoke("bench", logs, *judged_by(server), *places(1), expect=1)
        assert "out of credit" in stopped.stderr
        assert "2 of 4 are done" in stopped.stderr
        if kept_in == "--output":
            with (tmp_path / "kept/cases.jsonl").open("a") as journal:
                journal.write('{"set": "half a li')
        scores = scores_of(logs, *judged_by(server), *places(2))["secret-set", "shown"]["all-at-once"]
    assert (scores["step"]["right"], scores["input_tokens_per_case"], len(server.requests)) == (4, 500, 5)


def test_a_wrong_key_stops_it_but_one_refused_case_only_counts_as_wrong(logs):
    with ModelServer(lambda request: error(401, "No.")) as server:
        assert "API key" in invoke("bench", logs, *judged_by(server), expect=1).stderr
    with ModelServer(in_order(error(400, "Odd."), *[blame(step=1)] * 3)) as server:
        scores = scores_of(logs, *judged_by(server))["secret-set", "shown"]["all-at-once"]
    assert (scores["errors"], scores["step"]["value"]) == (1, 0.75)


def test_with_no_path_it_scores_the_labelled_runs_in_the_database(logs):
    assert "failtrace label" in invoke("bench", expect=1).stderr
    invoke("import", *logs.iterdir())
    assert scores_of()["labelled runs", "shown"]["constant"]["step"]["right"] == 4


def test_files_that_cannot_be_scored_are_named_and_left_out(logs, tmp_path):
    (logs / "broken.json").write_text("{")
    (logs / "plain.json").write_text('[{"role": "assistant", "content": "Hello"}]')
    result = invoke("bench", logs)
    assert "4 cases" in result.stdout
    assert all(name in result.stderr for name in ("broken.json", "plain.json"))
    assert "no labelled run" in invoke("bench", logs / "plain.json", expect=1).stderr
    assert "nowhere" in invoke("bench", tmp_path / "nowhere", expect=1).stderr
    assert "--model" in invoke("bench", logs, "--method", "llm", expect=1).stderr


def test_folders_with_one_name_stay_apart(logs, tmp_path):
    twin = shutil.copytree(logs, tmp_path / "other" / logs.name)
    assert [name for name, _ in scores_of(logs, twin)] == [str(logs), str(twin)]
