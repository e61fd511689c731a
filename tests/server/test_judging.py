"""A collector with a judge. The judge is scripted."""

import json
from pathlib import Path

from failtrace.core.run import SymptomKind
from failtrace.core.span import STATUS_UNSET
from tests.support.collector import Collector, failed_run
from tests.support.model_server import ModelServer, Raw

KEY = "sk-judge-5ecret-0123456789"


def judged_by(judge, db, *options):
    settings = ("--model", "judge", "--judge-url", judge.url, "--method", "all-at-once")
    return Collector(db, *settings, *options, env={"OPENAI_API_KEY": KEY})


def blame_the_clerk(request):
    if "acceptable?" in request.text:
        return json.dumps({"reason": "3 lamps cost 600 USD.", "verdict": "wrong"})
    return json.dumps({"reason": "It misread the price \ud83e", "agent": "clerk", "step": 3})


def test_a_repeated_batch_costs_no_judge_call_and_half_an_emoji_in_the_reply_no_verdict(db):
    with ModelServer(blame_the_clerk) as judge, judged_by(judge, db) as collector:
        collector.send(failed_run(1))
        verdict = collector.await_verdict(collector.send(failed_run(1)))
        collector.send(failed_run(1))
        collector.await_verdict(collector.send(failed_run(2, said="It is 451 USD.")))

        assert collector.store().verdicts(verdict.trace_id) == [verdict]
    assert (verdict.who, verdict.why) == ("clerk", "It misread the price \ufffd")
    assert len(judge.requests) == 2


def test_the_outcome_check_fails_a_run_that_ended_cleanly_with_a_wrong_answer(db):
    spans = failed_run(1)[:4]
    spans[0].status, spans[0].status_message = STATUS_UNSET, ""
    with ModelServer(blame_the_clerk) as judge, judged_by(judge, db, "--check-outcomes", 1) as collector:
        verdict = collector.await_verdict(collector.send(spans))
        symptom = collector.await_run(verdict.trace_id).symptom
    assert (symptom.kind, verdict.who) == (SymptomKind.JUDGED, "clerk")


def test_a_key_that_the_judge_echoes_reaches_neither_log_nor_database(db):
    refusal = Raw(401, {"error": {"message": f"Incorrect API key provided: {KEY}"}})
    with ModelServer(lambda request: refusal) as judge, judged_by(judge, db) as collector:
        verdict = collector.await_verdict(collector.send(failed_run(1)))
    assert verdict.status == "error"
    assert KEY in str(judge.requests[0].headers)
    assert "5ecret" not in verdict.error + collector.log
    assert b"5ecret" not in Path(db).read_bytes()
