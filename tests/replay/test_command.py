"""The real command on a program with no framework."""

import json
import sys
from xml.etree import ElementTree

import pytest

from failtrace.core.label import LabelSource
from failtrace.core.store import RunQuery
from failtrace_collector.client.connect import connect

pytestmark = pytest.mark.slow

CORRECTED = ("--step", 3, "--with", "One costs 150 USD")


def last_line(result):
    return json.loads(result.stdout.splitlines()[-1])


def test_a_pure_replay_makes_no_call_and_is_no_real_failure(shop):
    original = shop.record().json("show", "last")
    result = shop.replay("--json")
    line = last_line(result)

    assert line == {"trace_id": line["trace_id"], "outcome": "failed", "replayed_calls": 2, "live_calls": 0}
    assert (shop.calls, result.stderr, result.stdout.splitlines()[0]) == ([], "", "Please pay 720 USD")
    replay = shop.json("show", line["trace_id"])
    assert (replay["replay_of"], replay["verdict"]) == (original["trace_id"], None)
    assert [step["content"] for step in replay["history"]] == [
        step["content"] for step in original["history"]
    ]
    with connect(shop.env["FAILTRACE_DB"]) as store:
        assert store.resolve("last") == original["trace_id"]
        assert (store.stats().failed_runs, store.stats().queued_jobs) == (1, 0)


def test_after_the_step_a_tool_runs_only_if_it_is_allowed(shop):
    refused = shop.record().replay(*CORRECTED, "--live-tools", "price", expect=1)
    assert "--live-tools multiply" in refused.stderr
    assert shop.calls == []

    for allowed in (["--live-tools"], ["--live-tools", "search,multiply"]):
        assert last_line(shop.replay(*CORRECTED, "--json", *allowed))["outcome"] == "passed"
        assert shop.calls == ["multiply 150 4"]


def test_a_tool_call_and_a_tool_result_can_be_changed(shop):
    shop.record(FAULT="")
    assert (
        "pay 1680 USD" in shop.replay("--step", 1, "--with", 'price({"item": "desk"})', "--live-tools").stdout
    )
    assert shop.calls == ["price desk", "multiply 420 4"]
    assert "Replay: failed (the original: passed)" in shop.replay("--step", 6, "--with", "7").stdout
    assert shop.calls == []


def test_a_replay_is_judged_by_the_answer_that_was_marked_on_the_original(shop):
    shop.record(EXPECTED="").failtrace("mark", "last", "--failed")
    assert "--expected" in shop.replay("--verify", expect=1).stderr

    shop.failtrace("mark", "last", "--failed", "--expected", "600 USD")
    line = last_line(shop.replay(*CORRECTED, "--live-tools", "--json"))
    assert line["outcome"] == shop.json("show", line["trace_id"])["outcome"] == "passed"


def test_one_run_of_a_program_that_makes_several(shop):
    middle = shop.record("desk", "lamp", "sofa").json("list")[1]["trace_id"]
    result = shop.replay(*CORRECTED, "--live-tools", "--json", run=middle)

    assert (last_line(result)["outcome"], shop.calls) == ("passed", ["multiply 150 4"])
    assert len(shop.json("list")) == 4


def test_drift_is_named(shop):
    shop.record().arguments = ["desk"]
    for options in ((), ("--verify",)):
        error = shop.replay(*options, expect=1).stderr
        assert '`{"item":"desk"}` where the recording has `{"item":"lamp"}`' in error
        assert shop.calls == []

    shop.arguments = []
    shop.edit("Please pay", "Pay")
    assert "step 7 reads `Pay 720 USD` where it read `Please pay 720 USD`" in shop.replay().stderr


def test_what_cannot_be_replayed_gets_one_clear_error(shop):
    shop.record()
    assert "has no step 99" in shop.replay("--step", 99, "--with", "x", expect=1).stderr
    assert "was asked" in shop.replay("--step", 0, "--with", "x", expect=1).stderr
    assert "limit of 3 s" in shop.replay("--step", 3, "--with", "wait", "--timeout", 3, expect=1).stderr
    crash = ("--", sys.executable, "-c", "import no_such_module")
    assert "No module named" in shop.failtrace("replay", "last", "--verify", *crash, expect=1).stderr
    assert len(shop.json("list")) == 1
    assert "no content" in shop.record(FAILTRACE_CONTENT="none").replay(expect=1).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["last"],
        ["last", "--"],
        ["last", "python", "app.py"],
        ["last", "--with", "x", "--", "true"],
        ["last", "--verify", "--inject", "--", "true"],
    ],
)
def test_wrong_usage(shop, arguments):
    assert "Usage:" in shop.failtrace("replay", *arguments, expect=2).stderr


def test_the_help_warns_of_untraced_code(shop):
    assert "untraced code always runs again" in shop.failtrace("replay", "--help").stdout


def test_verify_writes_the_proof_back(shop):
    assert "--live-tools multiply" in shop.record().replay("--verify", "--trials", 1, expect=None).stderr
    assert shop.json("show", "last")["verdict"]["when"] == 3

    verdict = json.loads(shop.replay("--verify", "--live-tools", "--trials", 2, "--json").stdout)
    (trial,) = verdict["verification"]["tried"]
    assert (verdict["when"], verdict["verification"]["verified"], verdict["fix"]) == (3, True, CORRECTED[3])
    assert [trial[key] for key in ("flipped", "trials", "control_flipped", "control_trials")] == [2, 2, 0, 2]
    assert "price lamp" not in shop.calls
    assert shop.json("show", "last")["verdict"] == verdict
    assert shop.json("show", trial["trace_id"])["outcome"] == "passed"
    assert '"failtrace.blame.verified"' in shop.failtrace("export", "last", "--format", "otlp").stdout


def test_sensitivity_tells_the_agents_that_matter(shop):
    result = shop.record(FAULT="").replay("--sensitivity", "--live-tools", "--trials", 1, "--json")
    report = json.loads(result.stdout)

    assert {row["agent"]: row["dependence"] for row in report["agents"]} == {
        "clerk": 1,
        "cashier": 1,
        "greeter": 0,
    }
    assert all(row["control"] == {"trials": 1, "changed": 0, "unfinished": 0} for row in report["agents"])
    assert "greeter" in ElementTree.parse(shop.path.with_name(report["plot"])).getroot().itertext()
    assert len(shop.json("list")) == 1


def test_injected_failures_are_labelled_and_show_no_seam(shop):
    assert "failed" in shop.record().replay("--inject", expect=1).stderr
    report = json.loads(
        shop.record(FAULT="").replay("--inject", "--live-tools", "--faults", 10, "--json").stdout
    )
    kept = [fault for fault in report["faults"] if fault["trace_id"]]

    assert len(report["faults"]) == 10
    assert len({fault["kind"] for fault in kept}) >= 4
    assert all((fault["outcome"] == "failed") == (fault in kept) for fault in report["faults"])
    with connect(shop.env["FAILTRACE_DB"]) as store:
        assert len(store.summaries(RunQuery(replay_of=report["trace_id"]))) == len(kept)
        for fault in kept:
            run, label = store.run(fault["trace_id"]), store.label(fault["trace_id"])
            assert (label.source, label.causes[0].when) == (LabelSource.INJECTED, fault["when"])
            assert run.step(fault["when"]).content == fault["content"]
            assert "inject" not in repr(store.batch(run.trace_id))
            assert len({step.end_ns - step.time_ns for step in run.steps if step.tool}) == 1
            assert store.verdict(run.trace_id) is None


METER = """
import failtrace

@failtrace.tool
def read_meter(flat):
    return {"previous": 5120, "current": 5360}

@failtrace.tool
def price(kwh):
    return f"{kwh / 4:.2f} EUR"

@failtrace.agent
def reader(flat):
    return f"The flat used {read_meter(flat)['current']} kWh."

@failtrace.agent
def clerk(report):
    return f"Please pay {price(int(report.split()[-2]))}."

with failtrace.run("bill", task="Bill the flat upstairs.") as run:
    run.answer(clerk(reader("upstairs")))
"""


def test_a_run_marked_after_its_verdict_is_verified_by_a_number_that_the_expected_answer_implies(shop):
    shop.write(METER)
    shop.record().failtrace("attribute", "last")
    shop.failtrace("mark", "last", "--failed", "--expected", "60 EUR")
    shop.replay("--verify", "--trials", 1, "--live-tools", "price")

    verdict = shop.json("show", "last")["verdict"]
    assert (verdict["who"], verdict["fix"]) == ("reader", "The flat used 240 kWh.")
    assert (verdict["verification"]["verified"], verdict["warnings"]) == (True, [])

    replay, *_ = shop.json("list")
    assert replay["trace_id"][:12] in shop.failtrace("show", "last").stdout
    assert replay["trace_id"][:12] not in shop.failtrace("list").stdout


def test_an_answer_that_is_neither_right_nor_wrong_is_no_fix_and_is_pointed_out(shop):
    shop.record().edit('"Please pay {', '"Please pay 600 USD or {')
    assert "no clear outcome" in shop.replay("--check", expect=3).stderr
