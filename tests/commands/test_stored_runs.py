"""`list`, `show`, `mark` and `attribute`, with no collector running."""

import json

import pytest
from click.testing import CliRunner

from failtrace.cli import main
from tests.support.cli import free_port
from tests.support.model_server import ModelServer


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
    assert as_json("attribute", "last")["trace_id"] == as_json("show", "last")["verdict"]["trace_id"]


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
