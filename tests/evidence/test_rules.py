"""The rules on written runs: the fault is found, a sound run is left alone, and what is quoted is there."""

from statistics import fmean

import pytest

from failtrace.core.run import Outcome
from failtrace.core.verdict import Certainty
from failtrace_attributor.evidence import analyse
from tests.support.scripts import HELD_OUT, TUNED_ON, as_traced, faults, scenarios, scripted

FAULTY = {scenario.name: scenario for name in TUNED_ON for scenario in scenarios(name)}


def verdict_on(scenario):
    return analyse(as_traced(scenario, scenario.expected)).verdict("backtrack")


@pytest.mark.parametrize(
    ("name", "rule", "category", "certainty"),
    [
        ("invented price after a lookup", "changed_value", "misread_result", "firm"),
        ("transposed id", "mangled_value", "wrong_tool_argument", "firm"),
        ("wrong field", "wrong_field", "misread_result", "firm"),
        ("wrong field in prose", "wrong_field", "misread_result", "firm"),
        ("relabelled unit", "wrong_unit", "misread_result", "firm"),
        ("wrong row", "wrong_input", "misread_result", "firm"),
        ("false sum in the middle of a derivation", "bad_arithmetic", "wrong_calculation", "firm"),
        ("days miscounted", "wrong_time", "wrong_calculation", "firm"),
        ("swapped accounts", "swapped_arguments", "wrong_tool_argument", "firm"),
        ("wrong path", "fatal_call", "wrong_tool_argument", "firm"),
        ("unknown tool", "unknown_tool", "wrong_tool", "firm"),
        ("tool down", "tool_broke", "tool_failure", "firm"),
        ("made up after a timeout", "ignored_error", "ignored_error", "firm"),
        ("key missing in the state", "unreadable_output", "malformed_output", "firm"),
        ("model outage", "crash", "tool_failure", "firm"),
        ("unknown agent", "crash", "wrong_handoff", "firm"),
        ("call loop", "loop_start", "loop", "firm"),
        ("hand-off ping-pong", "loop_start", "loop", "firm"),
        ("invented tracking number", "unsourced_value", "invented_value", "lead"),
        ("wrong city", "changed_name", "wrong_tool_argument", "lead"),
        ("added a discount", "wrong_formula", "wrong_calculation", "lead"),
        ("stale reading", "lost_answer", "misread_result", "lead"),
        ("charged twice", "repeated_call", "loop", "lead"),
        ("invented column from the planner", "rejected_value", "invented_value", "lead"),
        ("code that raises", "failed_call", "code_bug", "lead"),
        ("code run by another agent", "answer_origin", "code_bug", "lead"),
        ("query run by another agent", "answer_origin", "code_bug", "lead"),
        ("outdated passage retrieved first", "conflicting_sources", "bad_retrieval", "lead"),
        ("outdated passage passed on as state", "conflicting_sources", "bad_retrieval", "lead"),
        ("subagent leaves out a charge", "omitted_figure", "misread_result", "lead"),
        ("early slip carried through a derivation", "unsourced_value", "invented_value", "lead"),
    ],
)
def test_the_planted_fault_is_blamed(name, rule, category, certainty):
    verdict = verdict_on(FAULTY[name])
    assert verdict.when in faults(FAULTY[name].script), verdict.why
    found = verdict.suspects[0].evidence[0].rule
    assert (found, verdict.category, verdict.certainty) == (rule, category, certainty)
    assert verdict.why.startswith(f"{verdict.who} ")


def test_a_call_over_its_agents_limit_is_blamed_and_not_the_sentence_before_it():
    script = """
        task: Please refund my 900 EUR.
        desk: Certainly, I will see to that right away.
        desk> issue_refund({"amount": 900})
        = ok
        desk: Your **900 EUR** are on their way.
    """
    run = scripted(script, instructions={"desk": "Be kind. Never issue a refund of more than 250 EUR."})
    verdict = analyse(run).verdict("backtrack")
    assert (verdict.when, verdict.category) == (2, "policy_breach")


@pytest.mark.parametrize("files", [TUNED_ON, HELD_OUT], ids=["tuned on", "held out"])
def test_most_planted_faults_come_first_and_firm_verdicts_are_right(files):
    written = [scenario for name in files for scenario in scenarios(name)]
    verdicts = [(verdict_on(scenario), faults(scenario.script)) for scenario in written]
    firm = [verdict.when in right for verdict, right in verdicts if verdict.certainty is Certainty.FIRM]
    assert fmean(verdict.suspects[0].when in right for verdict, right in verdicts) >= 0.7  # Chance is 0.3.
    assert len(firm) >= len(written) / 4
    assert fmean(firm) >= 0.85


def test_sound_runs_are_seldom_blamed_and_never_firmly():
    runs = [scenario.run(outcome=Outcome.UNKNOWN) for scenario in scenarios("sound_runs")]
    given = [analyse(run).verdict("backtrack").certainty for run in runs]
    assert Certainty.FIRM not in given
    assert given.count(Certainty.LEAD) <= len(runs) / 8


def test_every_quote_is_short_and_word_for_word():
    for scenario in FAULTY.values():
        run = scenario.run()
        for finding in analyse(run).findings:
            for evidence in finding.evidence:
                step = run.step(evidence.when)
                assert evidence.quote in step.content or evidence.quote in (step.error or ""), scenario.name
                assert len(evidence.quote) <= 300


@pytest.mark.parametrize(
    ("name", "why"),
    [
        (
            "invented price after a lookup",
            "finder wrote 59, which has no source; the fare result at step 2 gave 89.",
        ),
        ("written sum", 'accountant wrote "17 x 23 = 381", but that comes to 391.'),
        (
            "swapped route",
            "planner called trains with origin=Milan and destination=Basel, "
            'but the task says "Basel to Milan".',
        ),
        ("time zone the wrong way", "clock wrote 04:00 UTC, but 09:00 at UTC-5 is 14:00 UTC."),
    ],
)
def test_the_reason_needs_no_expected_answer(name, why):
    assert analyse(as_traced(FAULTY[name], None)).verdict("backtrack").why == why
