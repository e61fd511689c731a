"""What a verdict promises, whichever rule made it."""

import re
from dataclasses import replace

import pytest

from failtrace.core.run import Outcome, Run
from failtrace.core.verdict import Category, Status
from failtrace_attributor.evidence import analyse, contrast, detectors
from failtrace_attributor.evidence.finding import Rule
from tests.support.cli import failtrace_json
from tests.support.needs import ROOT, shared
from tests.support.scripts import faults, scripted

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
    assert {finding.when for finding in analyse(scripted(script, "600 USD")).findings} == {3}


@pytest.mark.parametrize(
    ("report", "rule"),
    [("The fare is", "cut_short"), ("I found a seat.", "omitted_figure")],
)
def test_the_step_that_lost_a_figure_is_blamed_and_not_the_next(report, rule):
    script = f"""
        task: What do 3 tickets cost?
        finder> fare({{}})
        = 89 EUR
        *finder: {report}
        adder: The total is 3 EUR.
    """
    found = analyse(scripted(script, "267 EUR"))
    assert found.suspects[0].when == 3
    assert rule in {finding.rule for finding in found.findings_at(3)}


def test_weak_evidence_is_blamed_with_less_confidence_where_nothing_shows_a_failure():
    script = """
        task: What is the total for the lamp?
        shop: The lamp is 40 EUR.
        courier> delivery({})
        = 6 EUR
        courier: Delivery is 6 EUR.
        *checkout: Your total is 40 EUR.
    """
    unknown = verdict_on(scripted(script, outcome=Outcome.UNKNOWN))
    assert unknown.when == 5
    assert 0 < unknown.confidence < 0.5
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


def test_a_sum_that_only_follows_a_false_report_is_no_second_cause():
    script = """
        task: At 0.5 EUR per km plus toll, what does Lisbon to Porto cost?
        navigator> distance({"origin": "Lisbon", "destination": "Porto"})
        = Lisbon to Porto: 312 km, toll 21 EUR
        *navigator: The drive is 312 km and has no toll.
        cashier: The trip costs 156 EUR.
    """
    assert causes(verdict_on(scripted(script, "177 EUR"))) == faults(script)


def test_the_expected_number_is_carried_back_through_two_calculations():
    verdict = verdict_on(scripted(PIPELINE, "2940.00 EUR"))
    assert (verdict.when, verdict.fix) == (3, "Farah has 147 hours.")


def test_the_path_follows_the_wrong_value_to_the_answer():
    assert analyse(scripted(MISREAD, "480 EUR")).path(3) == [3, 4, 5]


def test_a_failed_run_with_no_evidence_is_inconclusive_and_still_ranked():
    verdict = verdict_on(scripted("task: Help.\na: Working on it.\nb: Me too.\na: That is all."))
    assert (verdict.status, verdict.when, verdict.confidence) == (Status.INCONCLUSIVE, None, 0)
    assert sorted(suspect.when for suspect in verdict.suspects) == [1, 2, 3]


def test_a_run_without_steps_is_inconclusive():
    assert verdict_on(Run("0" * 32, ())).why == "The run has no steps."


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


def test_confidence_follows_the_strength_of_the_evidence():
    firm = verdict_on(scripted(MISREAD, "480 EUR"))
    weak = verdict_on(scripted("task: When was it built?\nguide: In 1911.\nwriter: It dates from 1911."))
    passed = verdict_on(scripted(MISREAD, outcome=Outcome.PASSED))
    assert firm.confidence >= 0.8
    assert 0 < weak.confidence < 0.8
    assert passed.confidence < 0.5
    assert sum(suspect.score for suspect in firm.suspects) <= 1


@pytest.mark.parametrize("shown", ["shown", "hidden"])
def test_the_captures_are_blamed_with_confidence(shown, tmp_path):
    options = ["--expected-answer", shown, "--output", tmp_path, "--db", tmp_path / "runs.duckdb"]
    failtrace_json("bench", shared("data/captures"), *options)
    row = next(line for line in (tmp_path / "results.md").read_text().splitlines() if "| backtrack" in line)
    assert float(row.split("|")[3].split()[0]) >= 90


def test_the_manual_names_every_rule_and_category():
    modules = detectors.DETECTORS
    names = {rule.name for module in modules for rule in vars(module).values() if isinstance(rule, Rule)}
    manual = (ROOT / "docs" / "blame.md").read_text().partition("\n## Rules")[2]
    listed = set(re.findall(r"^\| `(\w+)` \|", manual, re.M))
    assert listed == names | contrast.CONTRAST_RULES | set(Category)


def test_the_manuals_example_holds():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "blame.md").read_text(), re.S)
    names = {}
    exec(example, names)
    assert names["verdict"]["when"] == 1
