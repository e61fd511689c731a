"""Sound values are left alone however they are written, false ones are caught, and a fix is true."""

from dataclasses import replace

import pytest

from failtrace.core.run import Outcome, SymptomKind
from failtrace.core.verdict import Category, Certainty
from failtrace_attributor.evidence import analyse
from tests.support.scripts import scripted


def reply_to(task, reply, **options):
    return analyse(scripted(f"task: {task}\nsolver: {reply}\nwriter: Done, as above.", **options))


@pytest.mark.parametrize(
    ("task", "reply"),
    [
        ("What are 4 tickets at 7,25 EUR?", "4 x 7,25 = 29,00 EUR"),
        ("What are 3 pianos at 1.250,50 EUR?", "3 x 1.250,50 = 3.751,50 EUR"),
        ("Take 9 from 4.", "4 - 9 = -5"),
        ("It is -6 degrees and falls by 7.", "-6 - 7 = -13 degrees"),
        ("Add 15% to 80.", "80 + 15% = 92"),
        ("Share 100 among 3.", "100 / 3 = 33.33"),
        ("Spell out 05/06/2031.", "That is June 5, 2031."),
        ("Spell out 05/06/2031.", "That is May 6, 2031."),
        ("What is 2031-03-20 plus 2 months?", "2031-05-20"),
        ("What is 2031-01-31 plus 1 month?", "2031-02-28"),
        ("What is 2032-02-25 plus 7 days?", "2032-03-03"),
        ("What is 2031-12-28 plus 2 weeks?", "2032-01-11"),
        ("What is a year of rent at 735 EUR a month?", "The yearly rent is 8,820 EUR."),
    ],
)
def test_a_sound_value_is_no_finding(task, reply):
    run = scripted(f"task: {task}\nsolver: {reply}", outcome=Outcome.UNKNOWN)
    assert [finding.why for finding in analyse(run).findings] == []


@pytest.mark.parametrize(
    ("task", "reply", "fix"),
    [
        ("Take 9 from 4.", "4 - 9 = 5", "4 - 9 = -5"),
        ("What are 4 tickets at 7,25 EUR?", "4 x 7,25 = 28,00 EUR", "4 x 7,25 = 29,00 EUR"),
        (
            "What are 13 crates of 12?",
            r"**Total:** \(13 \times 12 = 146\)",
            r"**Total:** \(13 \times 12 = 156\)",
        ),
        ("What is 2032-02-25 plus 7 days?", "2032-03-04", None),
        ("What is 2031-03-20 plus 2 months?", "2031-06-20", None),
    ],
)
def test_a_false_value_is_firmly_blamed(task, reply, fix):
    verdict = reply_to(task, reply).verdict("backtrack")
    assert (verdict.when, verdict.certainty, verdict.fix) == (1, Certainty.FIRM, fix)
    assert verdict.category is Category.WRONG_CALCULATION


def test_an_operand_with_many_decimals_may_have_been_rounded():
    assert not reply_to("What is 3 times 0.0250?", r"\(0.0250 \times 3 = 0.0751\)").is_firm


@pytest.mark.parametrize("before", [0, 3_000, 150_000])
def test_a_value_anywhere_in_a_long_result_is_a_source(before):
    filler = "The tide was low and the nets were dry. "
    text = f"{filler * (before // len(filler))}The catch was worth $4.6 million. {filler * 200}"
    script = (
        f"task: What was the catch worth?\nscout> search({{}})\n= {text}\nscout: It was worth $4.6 million."
    )
    assert analyse(scripted(script, outcome=Outcome.UNKNOWN)).findings == []
    invented = scripted(script.replace("It was worth $4.6", "It was worth $5.9"), outcome=Outcome.UNKNOWN)
    assert analyse(invented).verdict("backtrack").when == 3


@pytest.mark.parametrize("verb", ["Compare", "Summarise", "Look"])
def test_a_verb_that_opens_a_brief_is_no_name(verb):
    script = f"""
        task: Which is nearer, Ghent or Turin?
        boss> task({{"description": "{verb} the distance to Ghent. Return it in km."}})
        = far
        boss: Turin is nearer.
    """
    assert analyse(scripted(script, outcome=Outcome.UNKNOWN)).findings == []


def test_a_provider_that_fails_before_any_agent_speaks_is_not_the_users_fault():
    verdict = analyse(scripted("task: Sum the orders.\nselector! APIConnectionError: refused")).verdict("")
    assert (verdict.who, verdict.category) == ("selector", Category.TOOL_FAILURE)


TWO_PRICES = """
    task: What do a tent and a stove cost?
    clerk> price({"item": "tent"})
    = 83 EUR
    clerk> price({"item": "stove"})
    = 26 EUR
    clerk: The tent costs 88 EUR.
    adder: 88 + 26 = 114 EUR.
"""


def test_of_two_values_that_may_have_been_meant_the_fix_takes_the_one_that_is_confirmed():
    assert analyse(scripted(TWO_PRICES, "109 EUR")).verdict("").fix == "The tent costs 83 EUR."
    assert analyse(scripted(TWO_PRICES)).verdict("").fix is None


@pytest.mark.parametrize(
    ("result", "reply", "expected", "fix"),
    [
        ("soup 6 EUR, fish 21 EUR, cake 45 EUR", "The bill is 82 EUR.", "72 EUR", None),
        ("Sent: 2 May 2031. Due: 16 May 2031.", "Pay by 2 May 2031.", "16 May", "Pay by 16 May 2031."),
        ("TR-11 costs 70 EUR, TR-52 costs 40 EUR", "Take TR-11 at 70 EUR.", "TR-52", None),
    ],
)
def test_a_fix_leaves_nothing_false_in_the_step(result, reply, expected, fix):
    script = f"task: Look it up.\nclerk> look({{}})\n= {result}\nclerk: {reply}"
    assert analyse(scripted(script, expected)).fix(3) == fix


def test_no_fix_merely_writes_the_expected_answer_into_a_false_sentence():
    script = """
        task: What do 3 days with the bike cost? It is 20 USD a day.
        clerk: The daily price for 3 days is 60 USD.
        accountant: 3 days at 60 USD = 180 USD.
    """
    found = analyse(scripted(script, "60 USD"))
    assert [found.fix(1), found.fix(2)] == [None, None]


@pytest.mark.parametrize(
    ("expected", "complaint"),
    [("2031-06-05", "failed"), (None, "I meant 5 June, not 6 May"), (None, "Why on earth May 6?")],
)
def test_a_disputed_date_is_traced_to_the_step_that_first_read_it_that_way(expected, complaint):
    script = """
        task: I sail on 05/06/2031. Keep that in mind and get me a berth.
        agent> save_plan({"day": "2031-05-06"})
        = saved
        agent> book_berth({"deck": "upper"})
        = {"ticket": "FT-8812", "day": "2031-05-06", "fare": 96}
        agent: Ticket FT-8812 is yours for 2031-05-06, at 96 EUR.
    """
    run = scripted(script, expected, SymptomKind.REPORTED)
    verdict = analyse(replace(run, symptom=replace(run.symptom, text=complaint))).verdict("")
    assert (verdict.when, "first to give 2031-05-06" in verdict.why) == (1, True)


def test_masked_personal_data_is_followed_like_any_identifier():
    script = """
        task: Mail the invoice to the customer.
        clerk> find_customer({})
        = [email:abcdefghijkl]
        clerk> send({"to": "[email:ponmlkjihgfe]"})
        = sent
    """
    assert [found.when for found in analyse(scripted(script)).findings if found.wrong] == [3]
    assert analyse(scripted(script.replace("ponmlkjihgfe", "abcdefghijkl"))).findings == []


@pytest.mark.parametrize("expected", ["78 EUR", None])
@pytest.mark.parametrize(("item", "rule"), [("garden rake", "changed_name"), ("GR-7", "answer_origin")])
def test_a_sound_product_of_a_wrong_look_up_is_the_look_ups_fault(item, rule, expected):
    script = f"""
        task: What do 6 garden spades cost?
        buyer> price({{"item": "{item}"}})
        = 31 EUR
        buyer: One costs 31 EUR.
        clerk: The total is 186 EUR.
    """
    found = analyse(scripted(script, expected))
    assert found.suspects[0].when == 1
    assert rule in {finding.rule for finding in found.findings_at(1)}
    assert not found.findings_at(4)
