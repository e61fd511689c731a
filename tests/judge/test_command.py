"""`--judge-command`, with real programs that play a scripted judge."""

import json
import os
import shlex
import sys

import pytest
from click.testing import CliRunner

import failtrace
from failtrace.cli import main
from tests.support.cli import eventually
from tests.support.judges import blame
from tests.support.model_server import ModelServer

LOG = [
    {"role": "user", "content": "What do 3 nights at 200 USD cost? $(touch x) é"},
    {"role": "assistant", "name": "planner", "content": "Multiply."},
    {"role": "assistant", "name": "accountant", "content": "3 times 200 is 500."},
]
ANSWERS = shlex.join(["echo", blame()])


def attribute(*options, env=None):
    result = CliRunner().invoke(main, ["attribute", "-", "--json", *options], json.dumps(LOG), env)
    return json.loads(result.stdout) if result.stdout.strip() else {"error": result.stderr}


def test_the_prompt_goes_to_stdin_and_the_reply_comes_from_stdout(tmp_path):
    copy = tmp_path / "the prompt"
    verdict = attribute(
        "--judge-command", shlex.join(["sh", "-c", f'cat >"$0"; echo noise >&2; {ANSWERS}', str(copy)])
    )
    assert (verdict["who"], verdict["when"], verdict["model"]) == ("accountant", 2, "sh")
    assert verdict["usage"]["calls"] == 1
    assert all(text in copy.read_text() for text in ("decisive step", "$(touch x) é", '"advice"'))


def test_the_function_and_the_variable_take_a_command(monkeypatch):
    assert failtrace.predict_failure(LOG, judge_command=ANSWERS)["model"] == "echo"
    monkeypatch.setenv("FAILTRACE_JUDGE_COMMAND", ANSWERS)
    assert failtrace.predict_failure(LOG)["model"] == attribute()["model"] == "echo"


def test_a_flag_replaces_the_judge_that_a_variable_names():
    assert attribute("--judge-command", ANSWERS, env={"FAILTRACE_MODEL": "other"})["model"] == "echo"
    with ModelServer(lambda request: blame()) as server:
        attribute("--model", "m", "--judge-url", server.url, env={"FAILTRACE_JUDGE_COMMAND": "false"})
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-program --key secret", "no-such-program was not found"),
        ("sh -c 'echo Please log in >&2; exit 7' secret", "status 7: Please log in"),
        ("sh -c 'echo Not logged in; exit 1'", "status 1: Not logged in"),
        ("cat | head", "no shell"),
        ("echo 'open", "no closing quotation"),
        (" ", "is empty"),
        ("yes", "wrote more than"),
    ],
)
def test_a_command_that_cannot_judge_says_why(command, message):
    error = attribute("--judge-command", command)["error"]
    assert message in error
    assert "secret" not in error


def test_an_empty_reply_is_no_verdict():
    assert attribute("--judge-command", "true")["status"] == "inconclusive"


def test_a_child_that_keeps_stdout_open_does_not_hold_the_verdict():
    assert attribute("--judge-command", shlex.join(["sh", "-c", f"sleep 900 & {ANSWERS}"]))["when"] == 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_time_limit_ends_the_program_and_its_children(tmp_path):
    command = shlex.join(["sh", "-c", 'sleep 900 & echo $! >"$0"; wait', str(tmp_path / "pid")])
    assert "--judge-timeout" in attribute("--judge-command", command, "--judge-timeout", "2")["error"]
    child = (tmp_path / "pid").read_text().strip()
    eventually(lambda: not os.path.exists(f"/proc/{child}/fd/1"))
