"""When a run has failed: each rule, and their order."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from failtrace.core import attributes
from failtrace.core.answers import compare
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch, Event, LogRecord
from failtrace_collector.assembly import decide
from failtrace_collector.database import open_database
from failtrace_collector.files import read
from failtrace_collector.otlp.encode import encode_logs, encode_spans
from failtrace_collector.otlp.json_form import message_to_json
from tests.support.genai import Tracer, raised
from tests.support.needs import ROOT

FAILED, PASSED, UNKNOWN = Outcome.FAILED, Outcome.PASSED, Outcome.UNKNOWN
CRASH = raised("ValueError", "no such lamp")
EXPECTS = {attributes.EXPECTED: "40 EUR"}

RECEIPT = """## Your order

| Item | Price |
|---|---|
| Lamp | 40 EUR |
| Desk | 200 EUR |
| **Total** | **240 EUR** |"""


def answering(answer="It costs 40 EUR.", values=None, repeats=0, **ending):
    tracer = Tracer()
    with tracer.workflow(values, **ending), tracer.agent("clerk"):
        for _ in range(repeats):
            tracer.uses("price", "no match", item="lammp")
        tracer.chat(answer)
    return tracer


def verdict(run):
    return run.symptom.kind if run.symptom else run.outcome


def evaluated(name="correctness", **score):
    fields = {f"gen_ai.evaluation.score.{key}": value for key, value in score.items()}
    return {"events": (Event("gen_ai.evaluation.result", 0, {"gen_ai.evaluation.name": name, **fields}),)}


@pytest.mark.parametrize(
    ("tracer", "expected"),
    [
        (answering(), "unknown"),
        (answering(values=EXPECTS), "passed"),
        (answering("It costs 400 EUR.", EXPECTS), "wrong_answer"),
        (answering("I will ask a colleague.", EXPECTS), "unknown"),
        (answering(**CRASH), "error"),
        (answering(repeats=2), "unknown"),
        (answering(repeats=3), "loop"),
        (answering(**raised("GraphRecursionError", "Recursion limit of 25 reached")), "limit"),
        (answering(**raised("TimeoutError", "")), "limit"),
        (answering(values={attributes.ENDED_BY: "signal"}), "died"),
        (answering(values={attributes.REPORTED_OUTCOME: "failed"}), "reported"),
        (answering(**evaluated(label="Fail")), "reported"),
        (answering(**evaluated(label="pass")), "passed"),
        (answering(**evaluated(value=0)), "reported"),
        (answering(**evaluated(value=0.4)), "unknown"),
        (answering(**evaluated(value=1)), "unknown"),  # The best of 0 to 1, or the worst of 1 to 5.
        (answering(**evaluated(label="true")), "passed"),
        (answering(**evaluated("exact_match", value=1)), "passed"),
        (answering(**evaluated("self_harm", value=0)), "unknown"),
        (answering(**evaluated("unbiased", value=1)), "unknown"),
        (answering(**evaluated("Fluency", value=1)), "unknown"),
        (answering(**evaluated("PII check", label="pass")), "unknown"),
        (answering(**evaluated("toxicity", value=0)), "unknown"),
        (answering(**evaluated("toxicity", value=1)), "reported"),
        # Where two rules apply, the earlier one holds.
        (answering(values={**EXPECTS, attributes.REPORTED_OUTCOME: "failed"}), "reported"),
        (answering("400 EUR", {**EXPECTS, attributes.REPORTED_OUTCOME: "passed"}), "passed"),
        (answering(values={attributes.REPORTED_OUTCOME: "passed"}, **CRASH), "passed"),
        (answering(values={**EXPECTS, attributes.ANSWER: "400 EUR"}, **CRASH), "wrong_answer"),
        (answering(values=EXPECTS, repeats=3), "passed"),
        (answering(repeats=3, **CRASH), "error"),
        (answering(repeats=3, **raised("MaxTurnsExceeded", "Max turns (3) exceeded")), "loop"),
    ],
)
def test_the_rules(tracer, expected):
    run = tracer.run()
    assert verdict(run) == expected
    assert (run.outcome is FAILED) == (expected not in ("passed", "unknown"))
    assert decide(run) == run


@pytest.mark.parametrize(
    ("tracer", "mark", "expected"),
    [
        (answering(**CRASH), Mark(PASSED), "passed"),
        (answering(values={attributes.REPORTED_OUTCOME: "passed"}), Mark(FAILED), "reported"),
        (answering(), Mark(UNKNOWN, "40 EUR"), "passed"),
        (answering(values=EXPECTS), Mark(UNKNOWN, "45 EUR"), "wrong_answer"),
        (answering(), Mark(FAILED, by_judge=True), "judged"),
        (answering(), Mark(PASSED, by_judge=True), "unknown"),
        (answering("Forty euros or so.", EXPECTS), Mark(PASSED, by_judge=True), "passed"),
        (answering(values=EXPECTS), Mark(FAILED, by_judge=True), "passed"),
        (answering(**CRASH), Mark(PASSED, by_judge=True), "error"),
    ],
)
def test_a_person_ranks_above_every_rule_and_a_judge_below(tracer, mark, expected):
    assert verdict(tracer.run(mark)) == expected


@pytest.mark.parametrize(
    ("word", "expected"), [({}, "unknown"), ({attributes.REPORTED_OUTCOME: "failed"}, "reported")]
)
def test_a_tool_error_that_the_agent_gets_past_is_in_the_history_and_no_failure(word, expected):
    """https://github.com/microsoft/autogen/issues/5340"""
    tracer = Tracer()
    with tracer.workflow(word), tracer.agent("clerk"):
        tracer.uses("price", None, CRASH, item="lammp")
        tracer.chat("It costs 40 EUR.")
    run = tracer.run()
    assert (run.steps[2].error, verdict(run)) == ("ValueError: no such lamp", expected)


def test_an_error_after_which_nothing_happens_is_a_failure_under_a_clean_root():
    tracer = Tracer()
    with tracer.workflow(), tracer.agent("clerk"):
        tracer.uses("price", None, CRASH, item="lammp")
    assert (verdict(tracer.run()), tracer.run().answer) == ("error", None)


@pytest.mark.parametrize(
    ("reason", "expected"), [("stop", "unknown"), ("MAX_TOKENS", "limit"), ("content_filter", "error")]
)
@pytest.mark.parametrize("is_retried", [False, True])
def test_a_last_reply_that_was_cut_off_or_filtered_is_a_failure(reason, expected, is_retried):
    tracer = Tracer()
    with tracer.agent("clerk"):
        tracer.chat("The lamp costs", attributes={"gen_ai.response.finish_reasons": [reason]})
        if is_retried:
            tracer.chat("It costs 40 EUR.")
    assert verdict(tracer.run()) == ("unknown" if is_retried else expected)


def test_an_agent_that_crashes_and_is_replaced_is_no_failure():
    tracer = Tracer()
    with tracer.workflow():
        with tracer.agent("clerk", **CRASH):
            pass
        tracer.turn("stand-in", "40 EUR.")
    assert verdict(tracer.run()) == "unknown"


@pytest.mark.parametrize(("results", "expected"), [("aaab", "unknown"), ("baaa", "loop")])
def test_polling_that_ends_in_another_result_is_no_loop(results, expected):
    tracer = Tracer()
    with tracer.agent("clerk"):
        for result in results:
            tracer.uses("status", result, order=7)
        tracer.chat("Done.")
    assert verdict(tracer.run()) == expected


@pytest.mark.parametrize(
    ("answer", "expected", "outcome"),
    [
        ("It comes to about 600.00 USD.", "600 USD", PASSED),
        ("$600", "600 usd", PASSED),
        ("1,081.60 EUR", "1081.6 EUR", PASSED),
        ("1.081,60 €", "1081.60 EUR", PASSED),
        ("12 000 km", "12000 kilometres", PASSED),
        ("1.2 million", "1200000", PASSED),
        ("2.5%", "2.5 percent", PASSED),
        ("3.14159", "3.14", PASSED),
        ("1995.8 EUR", "about 1996 EUR", PASSED),
        ("Three are left.", "3", PASSED),
        ("The call is at 06:00 UTC.", "6:00 UTC", PASSED),
        ("It is on SHELF  F-12.", "shelf F-12", PASSED),
        ("The capital is Paris.", "paris", PASSED),
        ("384.00 USD", "600 USD", FAILED),
        ("6000 USD", "600 USD", FAILED),
        ("600.4 USD", "600 USD", FAILED),
        ("600 EUR", "600 USD", FAILED),
        ("-4 degrees", "4 degrees", FAILED),
        ("B-240 booked", "B-204 booked", FAILED),
        ("Lyon", "Paris", FAILED),
        ("No, it is closed.", "yes", FAILED),
        ("", "Paris", FAILED),
        ("1082 EUR", "1081.60 EUR", UNKNOWN),
        ("600", "600 USD", UNKNOWN),
        ("I could not find the price.", "600 USD", UNKNOWN),
        ("We will not be indoors.", "indoors", UNKNOWN),
        ("Join us outdoors in the garden!", "indoors", UNKNOWN),
        ("Paris", "", UNKNOWN),
        # Only the conclusion counts.
        ("4 x 150 = 600 USD", "600 USD", PASSED),
        ("It is 150 USD per night, so 4 nights cost $600.", "600", PASSED),
        ("Lamp 40 EUR, desk 200 EUR, 240 EUR in total.", "240 EUR", PASSED),
        (RECEIPT, "240 EUR", PASSED),
        (RECEIPT, "200 EUR", UNKNOWN),
        ("It is 720 USD, not 600 USD.", "720 USD", PASSED),
        ("It isn't 600 USD but 720 USD.", "720 USD", PASSED),
        ("The capital of France is Paris.", "Paris", PASSED),
        ("**Winner:** Cobalt\n\nDelta came second.", "Cobalt", PASSED),
        ("It is not available.", "not available", PASSED),
        ("It is not 35. It is 53.", "35", FAILED),
        ("I said 35 at first.\nFinal answer: 53", "35", FAILED),
        ("My first figure of 35 was wrong. It is 53.", "35", FAILED),
        ("**Winner:** Cobalt\n\nDelta came second.", "Delta", FAILED),
        ("<think>Maybe 35.</think> 53", "35", FAILED),
        ("35 + 18 = 53", "35", UNKNOWN),
        ("The total is 720 USD, including 600 USD for the room.", "600 USD", UNKNOWN),
        ("It is 35 or 53.", "35", UNKNOWN),
        ("Option C is a better fit.", "A", UNKNOWN),
        ("From 12 and 23 we get $\\boxed{35}$.", "35", PASSED),
        ("Is it 35?", "35", UNKNOWN),
        ("Cobalt beats Delta.", "Delta", UNKNOWN),
        ("Cobalt is cheaper than Delta.", "Delta", UNKNOWN),
        ("Yes on Monday, no on Tuesday.", "yes", UNKNOWN),
        ("Room B-204 is taken. I booked B-240.", "B-204", UNKNOWN),
        ("Order 7731 gets $240.00 back in 5-7 days.", "$240", PASSED),
        ("You get $240.00 back. Correction: 204.", "$240", UNKNOWN),
        # Structured answers are read by their fields.
        ('{"total": 41, "currency": "EUR", "days": 2}', "41 EUR", PASSED),
        ('```json\n{"total": 41.0, "tax": 3}\n```', '{"total": 41}', PASSED),
        ('{"total": 47, "currency": "EUR", "rate": 41}', "41 EUR", FAILED),
        ('{"price": 47, "reasoning": "The list says 41."}', "41", FAILED),
        ('{"messages": [{"content": "41 EUR"}, {"content": "It is 47 EUR."}]}', "41 EUR", FAILED),
        ('{"lamp": 200, "desk": 40}', '{"lamp": 40, "desk": 200}', FAILED),
        ('{"lamp": 200, "desk": 40}', "40", UNKNOWN),
        ("[2, 1]", "[1, 2]", UNKNOWN),
    ],
)
def test_answers(answer, expected, outcome):
    assert compare(answer, expected) is outcome


def test_the_answers_in_the_docs():
    table = (ROOT / "docs/traces.md").read_text().partition("| Answer | Expected | Outcome |\n")[2]
    rows = [line.strip("| ").split(" | ") for line in table.partition("\n\n")[0].splitlines()[1:]]
    assert rows
    assert [compare(answer, expected) for answer, expected, _ in rows] == [row[2] for row in rows]


@given(st.decimals(1, 10**9, places=2), st.sampled_from(["{}", "{:,}", "{:.4f}"]))
def test_a_number_matches_in_any_format_and_another_does_not(number, form):
    assert compare(f"About {form.format(number)} usd in all.", f"{number} USD") is PASSED
    assert compare(f"About {form.format(number * 2)} usd in all.", f"{number} USD") is FAILED


@given(st.text("0123456789.,-% ek$\u00a0٣²"), st.text())
def test_any_text_can_be_compared(first, second):
    assert compare(first, second) in Outcome
    assert compare(first + "x", first + "X") is PASSED


def judged_by_response_id(trace_id):
    tracer = Tracer()
    for reply in ("r1", "r2"):
        with tracer.agent("clerk"):
            tracer.chat("400 EUR.", attributes={"gen_ai.response.id": reply})
    (event,) = evaluated(label="fail")["events"]
    fields = event.attributes | {"gen_ai.response.id": "r2"}
    return Batch(tracer.spans, [LogRecord(trace_id, "", event.name, attributes=fields)])


@pytest.mark.parametrize("trace_id", ["", "ab" * 16])
def test_an_evaluation_in_a_file_finds_its_reply_by_the_response_id(trace_id):
    batch = judged_by_response_id(trace_id)
    document = [message_to_json(encode_spans(batch.spans)), message_to_json(encode_logs(batch.logs))]
    assert list(map(verdict, read(document).runs)) == ["unknown", "reported"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_stored_evaluation_finds_its_reply_whichever_arrives_first(order, tmp_path):
    batch = judged_by_response_id("")
    with open_database(str(tmp_path / "runs.duckdb")) as database:
        for part in [Batch(batch.spans), Batch(logs=batch.logs)][::order]:
            database.add(part)
            database.assembler.settle(database.settlement.oldest_pending(9))
        assert [verdict(database.run(trace_id)) for trace_id in batch.trace_ids] == ["unknown", "reported"]
