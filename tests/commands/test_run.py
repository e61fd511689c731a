"""`run` and `demo`, in processes of their own."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cli import failtrace, failtrace_json
from tests.support.collector import Collector
from tests.support.model_server import ModelServer

SHOP = """
import sys, time
import failtrace

@failtrace.tool
def price(item):
    return "200 USD"

@failtrace.agent("clerk")
def look_up():
    price("lamp")
    return "A lamp costs 450 USD."

@failtrace.agent("cashier")
def charge(offer):
    return offer.replace("A lamp costs", "Please pay")

with failtrace.run("sale", task="What do I pay for a lamp?", expected="200 USD") as run:
    offer = look_up()
    print("offered", flush=True)
    if sys.argv[1:] == ["wait"]:
        time.sleep(600)
    run.answer(charge(offer))
sys.exit(7)
"""


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    return [sys.executable, str(tmp_path / "shop.py")]


def test_run_prints_the_blame_and_keeps_output_and_exit_code(db, shop):
    result = failtrace("run", "--", *shop, expect=7)
    assert result.stdout.startswith("offered\n")
    assert "Blamed: clerk, step 3" in result.stdout
    assert [(run["who"], run["when"]) for run in failtrace_json("list")] == [("clerk", 3)]


@pytest.mark.slow
def test_several_runs_at_once_share_the_database(db, shop):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: failtrace("run", "--json", "--", *shop, expect=7), range(4)))
    printed = {json.loads(result.stdout.splitlines()[-1])[0]["trace_id"] for result in results}
    assert {run["trace_id"] for run in failtrace_json("list") if run["who"] == "clerk"} == printed
    assert len(printed) == 4


@pytest.mark.slow
def test_run_works_through_a_running_collector(db, shop):
    with Collector(db) as collector, collector.store() as store:
        assert "Blamed: clerk, step 3" in failtrace("run", "--", *shop, expect=7).stdout
        assert len(store.verdicts(store.resolve("last"))) == 1


@pytest.mark.slow
def test_sigterm_reaches_the_program_and_its_steps_are_kept(db, shop):
    command = [sys.executable, "-m", "failtrace", "run", "--", *shop, "wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "offered\n"
        process.terminate()
        process.communicate(timeout=120)
    assert process.returncode == 128 + signal.SIGTERM
    assert "A lamp costs 450 USD." in [step["content"] for step in failtrace_json("show", "last")["history"]]


def test_a_command_that_cannot_start_gets_one_line(db):
    (line,) = failtrace("run", "--", "no-such-program", expect=1).stderr.splitlines()
    assert "cannot start no-such-program" in line


@pytest.mark.slow
def test_a_judge_that_is_down_costs_neither_the_run_nor_the_exit_code(db, shop):
    with ModelServer(lambda request: "") as judge:
        pass
    result = failtrace("run", "--model", "m", "--", *shop, env=judge.env, expect=7)
    assert "has no verdict" in result.stderr
    assert [run["outcome"] for run in failtrace_json("list")] == ["failed"]


def knows_step_3(request):
    question = request.last_text.rpartition("Which half")[2]
    if halves := re.search(r"second half \(steps? (\d+)", question):
        return json.dumps({"reason": "misread", "half": "second" if int(halves[1]) <= 3 else "first"})
    asked = re.findall(r"Is step (\d+) the decisive step", request.last_text)[-1]
    return "Yes. It misreads the price." if asked == "3" else "No. This step is sound."


@pytest.mark.parametrize("method", ["binary-search", "step-by-step"])
@pytest.mark.slow
def test_the_daemon_puts_a_judges_blame_on_a_live_agents_span(db, method):
    with (
        ModelServer(knows_step_3) as judge,
        Collector(db, "--method", method, "--model", "scripted", env=judge.env) as collector,
    ):
        team = "import failtrace; failtrace.instrument(); from failtrace.app.demo.team import main; main()"
        subprocess.run([sys.executable, "-c", team], env={"FAILTRACE_ENDPOINT": collector.url}, check=True)
        with collector.store() as store:
            verdict = collector.await_verdict(store.resolve("last"))
        exported = failtrace("export", "last", "--format", "otlp").stdout
    assert (verdict.who, verdict.when, verdict.method, verdict.model) == ("researcher", 3, method, "scripted")
    spans = [
        span
        for line in exported.splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]
    (blamed,) = [span for span in spans if "failtrace.blamed" in {pair["key"] for pair in span["attributes"]}]
    assert "charges 180 USD" in json.dumps(blamed)
