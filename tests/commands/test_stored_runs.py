"""`list`, `show`, `mark` and `attribute`, with no collector running."""

import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from failtrace.cli import main
from failtrace.core.verdict import BlameOrigin
from failtrace_collector.client.connect import connect
from tests.support.cli import free_port
from tests.support.model_server import ModelServer
from tests.support.stored import blame, chat_turn, origin, settle, trace_id


def invoke(*arguments, expect=0, **options):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
    assert result.exit_code == expect, result.output
    return result


def as_json(*arguments, **options):
    return json.loads(invoke(*arguments, "--json", **options).stdout)


def test_attribute_gives_the_documented_verdict_and_makes_it_current(stored):
    trace_id = stored()
    verdict = as_json("attribute", "last")
    assert list(verdict) == [
        *("trace_id", "status", "who", "when", "why", "span_id", "category", "confidence", "fix"),
        *("verification", "method", "model", "warnings", "error", "suspects", "usage"),
        *("certainty", "origin", "advice"),
    ]
    assert (verdict["who"], verdict["span_id"], verdict["method"]) == ("clerk", f"{4:016x}", "backtrack")
    shown = as_json("show", trace_id)
    assert shown["verdict"] == verdict
    assert shown["history"][verdict["when"]]["content"] == "The price is 450 USD."
    assert as_json("list") == [
        {
            "trace_id": trace_id,
            "trace_ids": [trace_id],
            "outcome": "failed",
            "spans": 5,
            "steps": len(shown["history"]),
            "agents": ["clerk", "cashier"],
            "who": "clerk",
            "when": verdict["when"],
            "certainty": verdict["certainty"],
            "conversation": None,
            "metadata": {},
            "risk": None,
        }
    ]


def test_attribute_reads_like_a_traceback(stored):
    lines = invoke("attribute", stored()).stdout.splitlines()
    assert lines[0].startswith("Blamed: clerk, step 3")
    guilty = next(number for number, line in enumerate(lines) if line.startswith(">"))
    carets = lines[guilty + 1]
    assert "450" in lines[guilty][carets.index("^") : carets.rindex("^") + 1]


def test_list_is_newest_first_and_filters(stored):
    older, newer = stored(1), stored(2)
    invoke("mark", newer, "--passed")
    assert [run["trace_id"] for run in as_json("list")] == [newer, older]
    assert [run["trace_id"] for run in as_json("list", "--limit", "1")] == [newer]
    assert [run["trace_id"] for run in as_json("list", "--failed")] == [older]


def test_marking_a_run_passed_withdraws_its_blame(stored):
    invoke("attribute", stored())
    assert as_json("mark", "last", "--passed")["who"] is None
    assert as_json("show", "last")["verdict"] is None
    invoke("attribute", "last")
    assert as_json("list")[0]["who"] is None
    assert "Undid the mark: passed" in invoke("mark", "last", "--undo").stderr
    assert as_json("list")[0]["who"] == "clerk"
    assert "mark: passed (undone)" in invoke("show", "last").stdout.partition("History")[2]


@pytest.fixture
def chats(tmp_path, monkeypatch):
    monkeypatch.setenv("FAILTRACE_DB", db := str(tmp_path / "chats.duckdb"))
    with connect(db) as store:
        for number in (1, 2, 3):
            settle(store, chat_turn(number, "trip", plan="pro", tags="beta,eu"))
        settle(store, chat_turn(4, "other", plan="free", tags="eu"))
        yield store


def listed(*options):
    return [int(run["trace_id"][:4], 16) for run in as_json("list", *options)]


def test_list_selects_by_conversation_and_metadata_and_ranks_by_risk(chats):
    assert listed("--conversation", "trip") == listed("--where", "plan=pro") == [3, 2, 1]
    assert listed("--where", "tags=eu", "--where", "plan=free") == [4]
    assert listed("--where", "tags=beta", "--where", "tags=eu") == [3, 2, 1]
    assert "KEY=VALUE" in invoke("list", "--where", "plan", expect=2).stderr
    assert "failtrace train" in invoke("list", "--by-risk").stderr
    chats.save_risks({trace_id(1): 0.2, trace_id(2): 0.83})
    invoke("mark", trace_id(4), "--passed")
    assert listed("--by-risk") == [2, 1, 3]
    assert "risk 83%" in invoke("list").stdout


def test_a_conversation_is_marked_at_its_latest_turn_and_shown_with_the_origin_of_the_blame(chats):
    assert as_json("mark", "--conversation", "trip", "--failed")["trace_id"] == trace_id(3)
    began = BlameOrigin(trace_id(1), "planner", 1)
    chats.save_verdict(replace(blame(chats.run(trace_id(3))), origin=began))

    turns = as_json("show", "--conversation", "trip")
    assert [turn["outcome"] for turn in turns] == ["unknown", "unknown", "failed"]
    first = invoke("show", "--conversation", "trip").stdout.split("\nRun ")[0]
    assert first == invoke("show", trace_id(1)).stdout
    assert "1 of 3 in the conversation trip" in first
    assert "step 1 began the failure of turn 3" in first
    assert ">   1  planner" in first
    assert "planner, step 1 of 0001aaaa (lead)" in invoke("list").stdout


def test_a_conversation_id_that_two_services_use_needs_the_service(chats):
    settle(chats, chat_turn(5, "trip", origin("desk")))
    assert "desk, shop" in invoke("mark", "--conversation", "trip", "--failed", expect=1).stderr
    assert as_json("mark", "--conversation", "trip", "--service", "shop", "--failed")["trace_id"] == trace_id(
        3
    )
    assert "no stored run" in invoke("show", "--conversation", "nowhere", expect=1).stderr


@pytest.mark.parametrize("flags", [(), ("--failed", "--passed")])
def test_mark_needs_one_outcome(stored, flags):
    assert "one of --failed and --passed" in invoke("mark", stored(), *flags, expect=2).stderr


@pytest.mark.parametrize("command", ["attribute", "show", "list"])
def test_trace_text_cannot_steer_the_terminal(stored, command):
    trace_id = stored(said="\x1b]0;owned\x07\x1b[2JThe price is 450 USD.\rBlamed: nobody")
    invoke("attribute", trace_id)
    output = invoke(command, *([] if command == "list" else [trace_id])).output
    assert "clerk" in output
    assert not {"\x1b", "\x07", "\r"} & set(output)


def test_a_key_in_the_environment_alone_sends_nothing(stored):
    with ModelServer(lambda request: "unasked") as judge:
        assert as_json("attribute", stored(), env=judge.env)["usage"]["calls"] == 0
    assert judge.requests == []


def test_show_prints_what_the_judge_was_asked(stored):
    with ModelServer(lambda request: "Agent Name: clerk\nStep Number: 3\nReason: misread") as judge:
        invoke("attribute", stored(), "--method", "all-at-once", "--model", "m", env=judge.env)
    output = invoke("show", "last", "--prompts").stdout
    assert "The price is 450 USD." in output.partition("Prompt 1")[2]
    assert "Reason: misread" in output.partition("Reply 1")[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ffff"], "failtrace list"),
        (["absent.json"], "absent.json"),
        (["last", "--method", "binary-search"], "--model"),
        (["last", "--model", "gpt-4o"], "OPENAI_API_KEY"),
        (["last", "--model", "m", "--judge-url", "http://127.0.0.1:{port}/v1"], "127.0.0.1"),
    ],
)
def test_a_failure_is_one_line_and_an_error_verdict(stored, arguments, cause):
    stored()
    result = invoke("attribute", *(part.format(port=free_port()) for part in arguments), "--json", expect=1)
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert json.loads(result.stdout)["status"] == "error"
    assert as_json("show", "last")["verdict"] is None
