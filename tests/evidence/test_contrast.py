import pytest

from benchmarks.contrast_apps import FAULTS, payroll
from benchmarks.scripted_runs import traced
from failtrace.core.errors import FailtraceError
from failtrace.core.run import Outcome
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method
from tests.support.scripts import scripted

backtrack, contrast = find_method("backtrack"), find_method("contrast")
CITIES = {"Graz": 95, "Ghent": 140, "Turin": 110, "Nantes": 105, "Malmo": 160}


def quote(city, board="half", price=None, said=None, outcome=Outcome.PASSED):
    price = price or CITIES[city]
    script = f"""
        task: What is a night in {city}?
        finder> rate({{"city": "{city}", "plan": "{board}", "year": 2027}})
        = {price} EUR
        finder: It is {said or price} EUR.
        writer: A night in {city} is {said or price} EUR.
    """
    return scripted(script, outcome=outcome)


PASSING = Context(similar_runs=[quote(city) for city in CITIES])


def test_an_argument_that_no_passing_run_has_is_blamed_and_corrected():
    verdict = contrast(quote("Graz", "full", 130, outcome=Outcome.FAILED), PASSING)
    assert (verdict.when, verdict.method) == (1, "contrast")
    assert verdict.why == 'finder differs from 5 passing runs: rate\'s plan is "full", not "half".'
    assert verdict.fix == 'rate({"city": "Graz", "plan": "half", "year": 2027})'


def test_a_tool_that_answers_the_same_call_differently_is_blamed():
    run = quote("Graz", price=70, outcome=Outcome.FAILED)
    assert backtrack(run, Context()).when != 2
    assert (contrast(run, PASSING).when, contrast(run, PASSING).fix) == (2, "95 EUR")


def test_a_plain_reason_is_preferred_to_a_difference():
    verdict = contrast(quote("Graz", said=59, outcome=Outcome.FAILED), PASSING)
    assert verdict.why == "finder wrote 59, which has no source; the rate result at step 2 gave 95."


def test_a_new_task_is_no_difference():
    assert contrast(quote("Oslo", price=130, outcome=Outcome.UNKNOWN), PASSING).when is None


def test_what_passing_runs_also_do_is_excused():
    def stamped(number, outcome):
        return scripted(
            f"task: File it.\nclerk> file({{}})\n= ok\nclerk: Filed as F-{number}.\nb: F-{number}.",
            outcome=outcome,
        )

    run, passing = stamped(9, Outcome.UNKNOWN), [stamped(number, Outcome.PASSED) for number in range(5)]
    assert backtrack(run, Context()).when == 3
    assert contrast(run, Context(similar_runs=passing)).when is None


def test_failed_runs_and_other_programs_teach_nothing():
    run = quote("Graz", "full", 130, outcome=Outcome.FAILED)
    others = [
        quote("Graz", outcome=Outcome.FAILED),
        scripted("task: Hi.\nbot: Hello.", outcome=Outcome.PASSED),
    ]
    assert contrast(run, Context(similar_runs=others)).suspects == backtrack(run, Context()).suspects


def test_without_other_runs_it_says_what_is_missing():
    with pytest.raises(FailtraceError, match="runs of the same program"):
        contrast(quote("Graz"), Context())


def test_it_gains_on_a_program_traced_for_real():
    cases = traced(payroll, FAULTS[payroll], passing=12)
    alone = sum(backtrack(case.run, Context()).when in case.right for case in cases)
    assert (
        sum(contrast(case.run, Context(similar_runs=case.similar)).when in case.right for case in cases)
        > alone
    )
