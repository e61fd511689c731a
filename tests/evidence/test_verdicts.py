"""What a verdict promises, whichever rule made it."""

import re
from dataclasses import replace

import pytest

from benchmarks.real_runs import real_set
from benchmarks.scripted_runs import captures
from failtrace.core.outcome import expecting, without_expected
from failtrace.core.run import Outcome, Run
from failtrace.core.verdict import Category, Certainty, Status
from failtrace_attributor.evidence import analyse, contrast, detectors
from failtrace_attributor.evidence.finding import Rule
from failtrace_attributor.evidence.ranking import fitted_weights
from tests.support.needs import ROOT, shared
from tests.support.scripts import faults, scripted

RULES = contrast.CONTRAST_RULES | {
    rule.name for module in detectors.DETECTORS for rule in vars(module).values() if isinstance(rule, Rule)
}
MISREAD = """
    task: What do 4 nights cost?
    finder> rate({})
    = 120 EUR per night
    *finder: It is 210 EUR per night.
    adder: 4 x 210 = 840 EUR.
    writer: The stay costs 840 EUR.
"""
PIPELINE = """
    task: Work out the net pay of Farah.
    clerk> timesheet({"employee": "Farah"})
    = {"worked": 147, "planned": 160}
    *clerk: Farah has 160 hours.
    calculator> contract({"employee": "Farah"})
    = {"wage": 25}
    calculator: Gross pay is 4000 EUR.
    payer> net({"gross": 4000})
    = 3200.00
    payer: Net pay is 3200.00 EUR.
"""


def verdict_on(run):
    return analyse(run).verdict("backtrack")


def causes(verdict):
    return sorted(suspect.when for suspect in verdict.suspects if suspect.cause)


def test_steps_that_only_use_a_wrong_value_are_no_causes():
    assert causes(verdict_on(scripted(MISREAD, "480 EUR"))) == [3]


def test_a_calculation_on_a_wrong_value_is_not_accused():
    script = """
        task: What do 4 nights cost?
        finder> rate({})
        = 150 USD per night
        *finder: It is 180 USD per night.
        adder> multiply({"a": 180, "b": 4})
        = 720
        adder: The total is 720 USD.
    """
    assert causes(verdict_on(scripted(script, "600 USD"))) == [3]
    assert {found.when for found in analyse(scripted(script, "600 USD")).findings if found.is_fault} == {3}


@pytest.mark.parametrize("report", ["The fare is", "I found a seat."])
def test_the_step_that_lost_a_figure_is_blamed_and_not_the_next(report):
    script = f"""
        task: What do 3 tickets cost?
        finder> fare({{}})
        = 89 EUR
        *finder: {report}
        adder: The total is 3 EUR.
    """
    found = analyse(scripted(script, "267 EUR"))
    assert found.suspects[0].when == 3
    assert "omitted_figure" in {finding.rule for finding in found.findings_at(3)}


def test_a_hint_is_a_lead_where_nothing_shows_a_failure_and_no_blame_on_a_pass():
    script = "task: When was the tower built?\nguide: In 1911.\nwriter: It dates from 1911."
    unknown = verdict_on(scripted(script, outcome=Outcome.UNKNOWN))
    assert (unknown.when, unknown.certainty) == (1, Certainty.LEAD)
    assert unknown.confidence < verdict_on(scripted(script)).confidence
    assert verdict_on(scripted(script, outcome=Outcome.PASSED)).status is Status.INCONCLUSIVE


def test_independent_faults_are_each_a_cause():
    script = """
        task: Price a flight and a hotel.
        flights> fare({})
        = 120 EUR
        *flights: The flight is 170 EUR.
        hotels> room({})
        = 3 nights at 80 EUR
        *hotels: 3 x 80 = 260 EUR.
        writer: The flight is 170 EUR and the hotel 260 EUR.
    """
    assert causes(verdict_on(scripted(script))) == faults(script)


def test_a_false_sum_on_a_wrong_value_is_no_second_cause():
    assert causes(verdict_on(scripted(MISREAD.replace("840", "860")))) == [3]


def test_the_expected_number_is_carried_back_through_two_calculations():
    verdict = verdict_on(scripted(PIPELINE, "2940.00 EUR"))
    assert (verdict.when, verdict.fix) == (3, "Farah has 147 hours.")


def test_the_path_follows_the_wrong_value_to_the_answer():
    assert analyse(scripted(MISREAD, "480 EUR")).path(3) == [3, 4, 5]


def test_a_failed_run_with_no_evidence_gets_a_lead_that_says_so():
    verdict = verdict_on(scripted("task: Help.\na: Working on it.\nb: Me too.\na: That is all."))
    assert (verdict.status, verdict.certainty, verdict.fix) == (Status.BLAMED, Certainty.LEAD, None)
    assert all(
        suspect.why.endswith("nothing in the run shows that it is wrong.") for suspect in verdict.suspects
    )
    assert sorted(suspect.when for suspect in verdict.suspects) == [1, 2, 3]


def test_a_run_without_steps_is_inconclusive():
    assert verdict_on(Run("0" * 32, ())).why == "The run has no steps."


def test_an_answer_with_no_traced_agent_is_not_called_a_run_that_stopped():
    run = scripted(MISREAD)
    untraced = replace(run, steps=run.steps[:1], answer="520 EUR", symptom=None)
    assert "no agent's step was traced" in verdict_on(untraced).why


def test_a_miscopy_counts_though_the_sum_after_it_has_an_untraced_operand():
    run = scripted(
        """
        task: Quote the usual order.
        finder> rate({})
        = 310 EUR
        *finder: One crate costs 130 EUR.
        adder: 910 EUR
        """
    )
    verdict = verdict_on(expecting(run, "2170 EUR"))
    assert (verdict.when, verdict.certainty, verdict.fix) == (3, Certainty.FIRM, "One crate costs 310 EUR.")


def test_a_trace_without_content_is_blamed_by_its_error():
    run = scripted("task: x\na> pay({})\n! TimeoutError: timed out")
    bare = replace(run, task="", steps=tuple(replace(step, content="") for step in run.steps))
    assert (verdict_on(bare).when, verdict_on(bare).category) == (2, Category.TOOL_FAILURE)


def test_an_exception_that_a_test_reported_counts_as_a_crash():
    run = scripted("task: Give the order as JSON.\nextractor: Sure, one pen.")
    run = replace(run, symptom=replace(run.symptom, text="JSONDecodeError: Expecting value"))
    assert (verdict_on(run).when, verdict_on(run).category) == (1, Category.MALFORMED_OUTPUT)


def test_a_logs_own_step_numbers_are_kept():
    run = scripted(MISREAD, "480 EUR")
    steps = tuple(replace(step, index=step.index * 10 + 1, depends_on=()) for step in run.steps)
    verdict = verdict_on(replace(run, steps=steps, symptom=replace(run.symptom, when=51)))
    assert verdict.when == 31
    assert "step 21" in verdict.why


def test_only_a_fault_in_a_run_that_did_not_pass_is_firm():
    firm, passed = (
        verdict_on(scripted(MISREAD, "480 EUR")),
        verdict_on(scripted(MISREAD, outcome=Outcome.PASSED)),
    )
    assert (firm.certainty, passed.certainty) == (Certainty.FIRM, Certainty.LEAD)
    assert firm.confidence >= 0.8 > 0.5 > passed.confidence
    assert sum(suspect.score for suspect in firm.suspects) <= 1


def test_a_fault_that_the_run_put_right_is_not_firm():
    script = """
        task: What is a night at the inn?
        finder> rate({})
        = 120 EUR
        finder: It is 210 EUR.
        checker: The result said otherwise: 120 EUR.
        writer: A night is 120 EUR.
    """
    assert verdict_on(scripted(script)).certainty is Certainty.LEAD


@pytest.mark.parametrize("hide", [False, True])
def test_the_captures_planted_faults_are_found_and_mostly_firm(hide):
    shared("data/captures")
    cases = captures()
    verdicts = [verdict_on(without_expected(case.run) if hide else case.run) for case in cases]
    assert [case.task for case, v in zip(cases, verdicts, strict=True) if v.when not in case.right] == []
    assert sum(verdict.certainty is Certainty.FIRM for verdict in verdicts) >= 10


@pytest.mark.slow
@pytest.mark.parametrize("name", ["agenthallu", "tau-airline", "sentinel-organic"])
def test_real_runs_that_passed_get_no_firm_blame_when_that_is_unknown(name):
    shared("data/real")
    passed = [case.run for case in real_set(name) if case.run.outcome is Outcome.PASSED]
    verdicts = [verdict_on(replace(run, outcome=Outcome.UNKNOWN, expected=None)) for run in passed]
    assert sum(verdict.certainty is Certainty.FIRM for verdict in verdicts) <= 0.02 * len(passed)


def test_the_table_weighs_only_rules_that_exist():
    weighed = {name.removeprefix("rule:") for name in fitted_weights() if name.startswith("rule:")}
    assert len(weighed) > 20
    assert weighed <= RULES


def test_the_manual_names_every_rule_and_category():
    manual = (ROOT / "docs" / "blame.md").read_text().partition("\n## Rules")[2]
    listed = set(re.findall(r"^\| `(\w+)` \|", manual, re.M))
    assert listed == RULES | set(Category)


def test_the_manuals_example_holds():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "blame.md").read_text(), re.S)
    names = {}
    exec(example, names)
    assert names["verdict"]["when"] == 1
