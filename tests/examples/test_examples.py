"""Each example, through the real `failtrace run`, against a scripted model that reacts to its input."""

import re
import sys

import pytest

from tests.support import needs
from tests.support.cli import failtrace, failtrace_json
from tests.support.model_server import Call, ModelServer

TASK = "What do 4 office chairs cost?"
EXAMPLES = {
    "langgraph_team": ["buyer", "accountant"],
    "langchain_agents": ["accountant", "buyer"],
    "agentchat_team": ["buyer", "accountant"],
    "ag2_agents": ["accountant", "buyer"],
    "classic_group_chat": ["buyer", "accountant"],
    "no_framework": ["buyer", "accountant"],
}


def careless_model(request):
    """The buyer looks up a desk instead of a chair. Everyone else does their job on what they are told."""
    price = re.search(r"(\d+) USD", request.text)
    if request.system.startswith("You are the buyer"):
        return f"One costs {price[1]} USD." if price else Call("unit_price", {"item": "office desk"})
    if not request.system.startswith("You are the accountant"):
        return "accountant" if "One costs" in request.text else "buyer"
    if price:
        return f"The total is {4 * int(price[1])} USD."
    parameter = request.body["tools"][0]["function"]["parameters"]["required"][0]
    return Call("ask_buyer", {parameter: "What does one office chair cost?"})


def test_every_example_is_tested():
    assert {path.stem for path in (needs.ROOT / "examples").glob("*.py")} == {*EXAMPLES, "chat_service"}


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES)
def test_a_careless_lookup_is_traced_and_blamed(example, tmp_path):
    python = needs.python_of("classic") if example.startswith("classic") else sys.executable
    env = {"FAILTRACE_DB": str(tmp_path / "runs.duckdb")}
    with ModelServer(careless_model) as server:
        program = needs.ROOT / "examples" / f"{example}.py"
        result = failtrace("run", "--", python, program, env=env | server.env, cwd=tmp_path, python=python)
    assert "The total is 1680 USD." in result.stdout

    [listed] = failtrace_json("list", env=env)
    assert listed["agents"] == EXAMPLES[example]
    assert len(listed["trace_ids"]) == 1
    assert listed["outcome"] == ("failed" if example == "no_framework" else "unknown")

    history = failtrace_json("show", "last", env=env)["history"]
    assert (history[0]["kind"], history[0]["content"]) == ("task", TASK)
    assert (history[-1]["agent"], history[-1]["content"]) == ("accountant", "The total is 1680 USD.")
    buyer = [step for step in history if step["agent"] == "buyer"]
    assert [(step["kind"], step["content"]) for step in buyer] == [
        ("tool_call", 'unit_price({"item": "office desk"})'),
        ("tool_result", "420 USD"),
        ("message", "One costs 420 USD."),
    ]

    verdict = failtrace_json("attribute", "last", "--expected", "600 USD", env=env)
    assert (verdict["who"], verdict["when"]) == ("buyer", buyer[0]["index"])
