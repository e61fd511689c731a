"""A scripted judge behind the real `failtrace serve`."""

from dataclasses import replace

import pytest

from tests.support.cli import eventually, failtrace
from tests.support.collector import Collector, failed_run
from tests.support.judges import error
from tests.support.model_server import ModelServer

BLAME = "**Agent Name:** clerk\n**Step Number:** 3\n**Reason:** It misreported the price."


def judged_by(server):
    return "--model", "scripted", "--judge-url", server.url


@pytest.mark.slow
def test_fifty_runs_wait_out_an_empty_account_and_are_all_judged(tmp_path):
    """https://github.com/langchain-ai/langchainjs/issues/1929"""
    no_credit = error(429, "You exceeded your current quota.", code="insufficient_quota")
    with (
        ModelServer(lambda request: no_credit) as server,
        Collector(tmp_path / "db", *judged_by(server)) as serve,
    ):
        runs = [failed_run(number, f"The price is {450 + number} USD.") for number in range(1, 51)]
        serve.send([span for spans in runs for span in spans])
        eventually(lambda: "out of credit" in serve.log and len(server.requests) >= 2)
        server.script, refused = (lambda request: BLAME), len(server.requests)
        verdicts = [serve.await_verdict(spans[0].trace_id) for spans in runs]
        shown = failtrace("show", runs[0][0].trace_id, "--prompts", "--db", serve.db).stdout
    assert refused < 25
    assert {(verdict.status, verdict.who) for verdict in verdicts} == {("blamed", "clerk")}
    assert all(text in shown for text in ("<trace>", "Step Number:** 3"))


def test_the_outcome_check_fails_a_clean_run_with_a_wrong_answer_which_is_then_blamed(tmp_path):
    def script(request):
        return "Wrong. Three lamps cost 600." if "acceptable" in request.last_text else BLAME

    root, *rest, _ = failed_run(1)
    with (
        ModelServer(script) as server,
        Collector(tmp_path / "db", *judged_by(server), "--check-outcomes", 1) as serve,
    ):
        trace_id = serve.send([replace(root, status=0, status_message=""), *rest])
        verdict, run = serve.await_verdict(trace_id), serve.await_run(trace_id)
    assert (run.outcome, run.symptom.kind, verdict.who) == ("failed", "judged", "clerk")
    assert "Three lamps cost 600." in run.symptom.text
    assert len(server.requests) == 2
