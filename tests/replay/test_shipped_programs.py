"""The real command on programs as people write them. Their models are scripted."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from itertools import chain, repeat
from pathlib import Path
from xml.etree import ElementTree

import pytest

from failtrace.app.mcp.replay_tools import ReplayTools
from failtrace.app.replay.process import Command
from failtrace.core.verdict import BlameOrigin, Category, Suspect, Verdict
from failtrace_collector.client.connect import connect
from tests.support.model_server import Call, ModelServer, Raw, text_of
from tests.support.needs import ROOT

pytestmark = pytest.mark.slow

BOATS = """
    import json, os, sys
    import failtrace
    from openai import OpenAI

    PAY = {"type": "function", "function": {"name": "pay", "description": "Charge the guest."}}

    @failtrace.tool
    def pay(euros):
        with open(sys.argv[0] + ".log", "a") as file:
            print("pay", euros, file=file)
        return "paid"

    def ask(name, text, **settings):
        messages = [
            {"role": "system", "content": f"You are the {name}. Today is {os.environ['TODAY']}."},
            {"role": "user", "content": text},
        ]
        replies = []

        @failtrace.agent(name)
        def turn():
            replies.append(OpenAI().chat.completions.create(model="small", messages=messages, **settings))

        turn()
        return replies[0].choices[0].message

    def rent(boat):
        with failtrace.run("rent", task=f"Rent me a {boat}.", expected="41 EUR") as run:
            wish = ask("greeter", f"Rent me a {boat}.").content
            offer = ask("clerk", wish, temperature=1).content
            [call] = ask("cashier", offer, tools=[PAY]).tool_calls
            pay(**(arguments := json.loads(call.function.arguments)))
            run.answer(answer := f"{arguments['euros']} EUR")
        return answer

    if __name__ == "__main__":
        for boat in sys.argv[1:] or ["kayak"]:
            rent(boat)
"""
STUB = ("--stub-tools", "pay")


class Staff:
    """The clerk misquotes as `lapses` says: by default only the first time."""

    def __init__(self):
        self.lapses = chain([True], repeat(False))

    def __call__(self, request):
        if "greeter" in request.system:
            return f"The guest says: {request.last_text}"
        if "clerk" in request.system:
            return f"That is {47 if next(self.lapses) else 41} EUR."
        return Call("pay", {"euros": int(re.search(r"\d+", request.last_text)[0])})


@pytest.fixture
def server():
    with ModelServer(Staff()) as server:
        yield server


@pytest.fixture
def boats(shop, server):
    shop.write(BOATS).env |= server.env | {"TODAY": "Friday, December 25, 2026"}
    return shop


def step_of(shop, agent, run="last"):
    return next(step["index"] for step in shop.json("show", run)["history"] if step["agent"] == agent)


def test_bisect_proves_the_step_on_another_day_and_pays_nobody(boats):
    boats.record().env["TODAY"] = "Monday, March 1, 2027"
    blocked = boats.replay("--bisect", expect=1).stderr
    assert blocked.index("--stub-tools pay") < blocked.index("--live-tools pay")

    result = boats.replay("--bisect", *STUB, "--jobs", 2, "--plot", "curve.svg")
    verdict, guilty = boats.json("show", "last")["verdict"], step_of(boats, "clerk")
    assert (verdict["when"], verdict["certainty"], verdict["fix"]) == (guilty, "proven", "That is 41 EUR.")
    assert verdict["verification"]["stubbed_tools"] == ["pay"]
    assert {(point["when"] <= guilty, point["passed"] > 0) for point in verdict["verification"]["curve"]} == {
        (True, True),
        (False, False),
    }
    assert re.search(rf"> step {guilty}, clerk +#{{20}}", result.stdout)
    assert re.search(r"Expect about \d+ replays and \d+ model calls", result.stderr)
    assert "clerk" in "".join(ElementTree.parse(boats.path.with_name("curve.svg")).getroot().itertext())
    assert boats.calls == []


def test_ctrl_c_keeps_the_curve_so_far(boats, server):
    server.script.lapses = repeat(True)
    boats.record()
    staff, command = server.script, ["replay", "last", "--bisect", *STUB, "--", sys.executable, boats.path]

    def interrupting(request):
        if len(server.requests) == 12:
            process.send_signal(signal.SIGINT)
        return staff(request)

    server.script = interrupting
    with subprocess.Popen(
        [sys.executable, "-m", "failtrace", *command],
        env=os.environ | boats.env,
        cwd=boats.path.parent,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        log = process.stderr.read()

    assert process.returncode != 0
    assert "results so far" in log.partition("Stopped early")[2]
    assert "Traceback" not in log
    curve = boats.json("show", "last")["verdict"]["verification"]["curve"]
    assert 2 <= sum(point["trials"] for point in curve) < 12


@pytest.mark.parametrize(
    ("old", "new", "agent", "what"),
    [
        ('"clerk", wish', '"clerk", wish + " Check twice."', "clerk", "Check twice"),
        ("temperature=1", "temperature=0", "clerk", "temperature"),
        ('model="small"', 'model="large"', "greeter", "large"),
        ("Charge the guest.", "Charge in euros.", "cashier", "the definition of pay has changed"),
    ],
)
def test_check_goes_live_at_the_first_edit(boats, server, old, new, agent, what):
    boats.record().edit(old, new)
    server.requests.clear()
    is_fixed = agent != "cashier"
    report = json.loads(
        boats.replay("--check", *STUB, "--trials", 2, "--json", expect=0 if is_fixed else 3).stdout
    )

    assert (report["fixed"], report["passed"], report["trials"]) == (is_fixed, 2 * is_fixed, 2)
    assert (report["diverged"]["who"], report["diverged"]["when"]) == (agent, step_of(boats, agent))
    assert what in report["diverged"]["what"]
    assert agent in server.requests[0].system
    assert boats.calls == []


def test_an_exported_file_replays_and_checks_with_no_key_and_no_database(boats, server):
    file = boats.path.with_name("failure.json")
    file.write_text(boats.record().failtrace("export", "last", "--format", "otlp").stdout)
    del boats.env["OPENAI_API_KEY"]
    boats.env["FAILTRACE_DB"] = str(unused := file.with_name("unused.duckdb"))
    server.requests.clear()

    assert "4 from the recording, 0 live" in boats.replay(run=file).stdout
    assert "Still fails: 0 of 1" in boats.replay("--check", run=file, expect=3).stdout
    assert (server.requests, unused.exists()) == ([], False)


def test_one_item_of_a_loop_replays_alone(boats, server):
    server.script.lapses = chain([False, True], repeat(False))
    failed = boats.record("canoe", "kayak", "raft").json("list")[1]["trace_id"]
    boats.arguments = ["kayak"]
    change = ("--step", step_of(boats, "clerk", failed), *STUB)

    assert "Replay: failed" in boats.replay(run=failed).stdout
    assert "Replay: passed" in boats.replay(*change, run=failed).stdout


def test_one_request_of_a_fastapi_server_replays_by_the_manuals_recipe(boats, server):
    (recipe,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "replay.md").read_text(), re.DOTALL)
    boats.path.with_name("boats.py").write_text(boats.path.read_text())
    boats.path.with_name("server.py").write_text(
        "import boats, fastapi\napp = fastapi.FastAPI()\n"
        "@app.post('/chat')\ndef chat(body: dict):\n    return boats.rent(body['text'])\n"
    )
    server.script.lapses = chain([False, True], repeat(False))
    failed = boats.write(recipe).record("canoe", "kayak", "raft").json("list")[1]["trace_id"]
    boats.arguments = ["kayak"]

    verdict = json.loads(boats.replay("--bisect", *STUB, "--json", run=failed).stdout)
    assert (verdict["who"], verdict["certainty"]) == ("clerk", "proven")


CHAT = """
    import failtrace
    from anthropic import Anthropic

    client, history = Anthropic(), []
    for text in ("I arrive on 03/04, the third of April.", "Is there a sauna?", "Which month?", "Thanks."):
        expected = "April" if "month" in text else None
        with failtrace.run("chat", task=text, expected=expected, conversation="guest") as run:
            history.append({"role": "user", "content": text})
            said = client.messages.create(model="small", max_tokens=50, messages=history).content[0].text
            history.append({"role": "assistant", "content": said})
            run.answer(said)
"""


@pytest.fixture
def chat(shop, server):
    """The concierge notes the wrong month in the first turn, which shows in the third."""

    def concierge(request):
        text = "Yes."
        if "arrive" in request.last_text:
            text = f"Noted for {next(shop.months)}."
        elif "month" in request.last_text:
            text = text_of(request.messages[1]).split()[-1]
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "small"}
        usage = {"input_tokens": 1, "output_tokens": 1}
        content = [{"type": "text", "text": text}]
        return Raw(200, message | {"content": content, "stop_reason": "end_turn", "usage": usage})

    shop.months, server.script = repeat("March"), concierge
    shop.write(CHAT).record(ANTHROPIC_BASE_URL=server.url.removesuffix("/v1"), ANTHROPIC_API_KEY="scripted")
    _, shop.failed, _, shop.first = (run["trace_id"] for run in shop.json("list"))
    server.requests.clear()
    return shop


def assert_proven_in_the_first_turn(chat, *options):
    verdict = json.loads(chat.replay(*options, "--json", run=chat.failed).stdout)
    assert (verdict["certainty"], verdict["fix"]) == ("proven", "Noted for April.")
    assert verdict["trace_id"] == chat.failed
    assert (verdict["origin"]["trace_id"], verdict["origin"]["when"]) == (chat.first, 1)


def test_bisect_reaches_into_an_earlier_turn_of_an_anthropic_chat(chat, server):
    assert "Replay: failed" in chat.replay(run=chat.failed).stdout
    assert server.requests == []

    chat.months = repeat("April")
    assert_proven_in_the_first_turn(chat, "--bisect")
    assert "Thanks." not in {request.last_text for request in server.requests}


def test_a_judge_corrects_a_systematic_fault_of_an_earlier_turn(chat):
    with connect(chat.env["FAILTRACE_DB"]) as store:
        run, began = store.run(chat.failed), store.run(chat.first).step(1)
        origin = BlameOrigin(chat.first, began.agent, began.index, began.span_id)
        details = {"why": "Wrong month.", "category": Category.OTHER, "model": "scripted", "origin": origin}
        store.save_verdict(Verdict.blaming(run, [Suspect.at(run.step(1), 0.9)], method="focus", **details))

    with ModelServer(lambda _: json.dumps({"reason": "Wrong month.", "fix": "Noted for April."})) as judge:
        assert_proven_in_the_first_turn(
            chat, "--verify", "--trials", 1, "--model", "m", "--judge-url", judge.url
        )


def test_an_assistant_bisects_and_checks_through_the_mcp_tools(boats, monkeypatch):
    for name, value in boats.record().env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(boats.path.parent)
    tools = ReplayTools(boats.env["FAILTRACE_DB"], [sys.executable, str(boats.path)], STUB)

    async def work():
        proof, before = await tools.bisect_run("last"), await tools.check_fix("last")
        boats.edit("temperature=1", "temperature=0")
        return proof, before, await tools.check_fix("last")

    proof, before, after = asyncio.run(work())
    assert '"certainty": "proven"' in proof
    assert ('"fixed": false' in before, '"fixed": true' in after) == (True, True)


PARALLEL_TOOLS = """
    import time
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    def tide():
        "Slow."
        time.sleep(0.3)
        return "low"

    def wind():
        "Quick."
        return "calm"

    create_agent(ChatOpenAI(model="small"), [tide, wind]).invoke({"messages": [("user", "Can we sail?")]})
"""


def test_parallel_results_in_another_order_are_no_drift(shop):
    with ModelServer(
        lambda ask: "Yes." if ask.last["role"] == "tool" else [Call("tide"), Call("wind")]
    ) as server:
        result = shop.write(PARALLEL_TOOLS).record(**server.env).replay()
    assert "4 from the recording, 0 live" in result.stdout
    assert result.stderr == ""


def test_a_trace_of_release_1_replays_and_is_no_edit(shop, server):
    recorded = Path(__file__).with_name("refund_desk_release_1.json")
    shop.path.write_text((ROOT / "examples" / "refund_desk" / "desk.py").read_text())
    shop.env |= server.env
    shop.arguments = ["Order 7731: the espresso machine leaks. I want my money back."]
    report = json.loads(shop.replay("--check", "--expected", "$240", "--json", run=recorded, expect=3).stdout)

    assert (report["diverged"], report["trials"], server.requests) == (None, 1, [])


@pytest.mark.skipif(sys.platform != "linux", reason="starts are warm on Linux alone")
@pytest.mark.parametrize(
    ("words", "forks"),
    [
        ([sys.executable, "app.py"], 2),
        ([sys.executable, "-m", "app"], 2),
        (["sh", "-c", f"{sys.executable} app.py"], 0),
    ],
)
def test_later_starts_are_forks_that_share_no_state_of_the_programs(tmp_path, monkeypatch, words, forks):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "counter.py").write_text("starts = []")
    (tmp_path / "app.py").write_text(
        "import counter, random, langgraph.graph\ncounter.starts.append(1)\n"
        "print(len(counter.starts), random.random())"
    )
    with Command(words, 120) as command:
        lines = [execution.last_line.split() for execution in command.execute([None] * 3, None)]

    assert command.forks == forks
    assert [starts for starts, _ in lines] == ["1"] * 3
    assert len({dice for _, dice in lines}) == 3
