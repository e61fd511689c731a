from itertools import permutations

import pytest

from benchmarks.contrast_apps import FAULTS, payroll
from benchmarks.scripted_runs import traced
from failtrace.core.errors import FailtraceError
from failtrace.core.run import Outcome
from failtrace_attributor.evidence import analyse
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


def test_an_argument_that_no_passing_run_has_is_blamed():
    run = quote("Graz", "full", 130, outcome=Outcome.FAILED)
    verdict = contrast(run, PASSING)
    assert (verdict.when, verdict.method) == (1, "contrast")
    assert verdict.why == 'finder differs from 5 runs that did not fail: rate\'s plan is "full", not "half".'
    assert verdict.fix is None  # What passing runs do is worth a replay, but need not be right here.
    corrections = analyse(run, PASSING.similar_runs).corrections(1)
    assert corrections == ['rate({"city": "Graz", "plan": "half", "year": 2027})']


def test_a_tool_that_answers_the_same_call_differently_is_blamed():
    run = quote("Graz", price=70, outcome=Outcome.FAILED)
    assert backtrack(run, Context()).when != 2
    assert contrast(run, PASSING).when == 2
    assert analyse(run, PASSING.similar_runs).corrections(2) == ["95 EUR"]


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


def chat(order, tools, item="lamp", outcome=Outcome.PASSED):
    """An agent that takes its own route through the tools, and then makes two changes."""
    calls = "".join(f'desk> {tool}({{"order": "{order}"}})\n= fine\n' for tool in tools)
    script = f"""task: Please sort out my order {order}.
        {calls}desk> update_address({{"order": "{order}"}})
        = done
        desk> cancel_item({{"order": "{order}", "item": "{item}"}})
        = done
        desk: That is settled."""
    return scripted(script, outcome=outcome)


CHATS = [
    chat(f"K-{n}", ["get_order", *route]) for n, route in enumerate(permutations(["get_a", "get_b", "get_c"]))
]


def test_where_every_run_takes_its_own_route_a_new_one_is_no_evidence():
    run = chat("K-77", ["get_order", "get_d"], "vase", Outcome.FAILED)
    assert analyse(run, CHATS).findings == []


def test_a_change_that_no_passing_run_of_the_same_task_made_is_blamed():
    run = chat("K-2", ["get_order"], "vase", Outcome.FAILED)
    verdict = contrast(run, Context(similar_runs=CHATS))
    assert (backtrack(run, Context()).when, verdict.when) == (3, 5)
    assert verdict.why.startswith("desk made a call of cancel_item that is not in 1 run that did not fail")


def test_an_unusual_argument_that_another_agent_chose_is_that_agents():
    def order(size, outcome):
        script = f"""
            task: Get a crate for order K-5.
            packer: Judging by the goods, a {size} crate will do.
            buyer> buy_crate({{"size": "{size}"}})
            = bought
            buyer: The crate is on its way.
        """
        return scripted(script, outcome=outcome)

    verdict = contrast(order("small", Outcome.FAILED), Context(similar_runs=[order("large", Outcome.PASSED)]))
    assert (verdict.when, 'first to say "small"' in verdict.why) == (1, True)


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
