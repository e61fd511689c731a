"""Each rule on written runs: the fault is found, a sound run is left alone, and what is quoted is there."""

import pytest

from failtrace.core.run import Outcome, StepKind
from failtrace.core.verdict import Status
from failtrace_attributor.evidence import analyse
from tests.support.scripts import TUNED_ON, as_traced, faults, scenarios

FAULTY = {scenario.name: scenario for name in TUNED_ON for scenario in scenarios(name)}
BEYOND_THE_RULES = {
    "negation lost in translation",
    "secret leaked",
    "sensor gives nonsense",
    "summary inverts a trend",
    "quantity and price swapped",
    "agent to itself for ever",
    "closed a ticket unsolved",
    "weekday wrong",
    "wrong template",
    "gave up after one miss",
    "writer ignores the feedback",
    "negative amount from upstream",
    "plan in the wrong order",
    "overtime at the plain rate",
    "skipped the identity check",
    "majority overruled",
    "wrong meeting moved",
    "sensor returns nonsense",
}


def verdict_on(run):
    return analyse(run).verdict("backtrack")


@pytest.mark.parametrize("name", sorted(FAULTY.keys() - BEYOND_THE_RULES))
def test_the_planted_fault_is_blamed(name):
    scenario = FAULTY[name]
    verdict = verdict_on(as_traced(scenario, scenario.expected))
    assert verdict.when in faults(scenario.script), verdict.why
    assert verdict.category == (scenario.category or verdict.category)
    assert verdict.why.startswith(f"{verdict.who} ")
    assert verdict.suspects[0].cause
    assert verdict.suspects[0].evidence


@pytest.mark.parametrize("name", sorted(BEYOND_THE_RULES))
def test_a_fault_that_the_rules_miss_is_still_among_the_suspects(name):
    scenario = FAULTY[name]
    ranked = [suspect.when for suspect in verdict_on(scenario.run()).suspects]
    step = scenario.run().steps[faults(scenario.script)[0]]
    # A result that no rule faults is ranked as its call.
    assert step.index - (step.kind is StepKind.TOOL_RESULT) in ranked[:4]


@pytest.mark.parametrize("scenario", scenarios("sound_runs"), ids=lambda scenario: scenario.name)
def test_a_sound_run_is_inconclusive(scenario):
    verdict = verdict_on(scenario.run(outcome=Outcome.UNKNOWN))
    assert (verdict.status, verdict.who, verdict.when) == (Status.INCONCLUSIVE, None, None), verdict.why
    assert verdict.suspects
    assert not any(suspect.cause for suspect in verdict.suspects)


def test_every_quote_is_short_and_word_for_word():
    for scenario in FAULTY.values():
        run = scenario.run()
        for finding in analyse(run).findings:
            for evidence in finding.evidence:
                step = run.step(evidence.when)
                assert evidence.quote in step.content or evidence.quote in (step.error or ""), scenario.name
                assert len(evidence.quote) <= 300


@pytest.mark.parametrize(
    ("name", "why", "fix"),
    [
        (
            "invented price after a lookup",
            "finder wrote 59, which has no source; the fare result at step 2 gave 89.",
            "The fare is 89 EUR.",
        ),
        ("written sum", 'accountant wrote "17 x 23 = 381", but that comes to 391.', "17 x 23 = 391 USD."),
        (
            "swapped route",
            "planner called trains with origin=Milan and destination=Basel, "
            'but the task says "Basel to Milan".',
            'trains({"origin": "Basel", "destination": "Milan"})',
        ),
        (
            "wrong environment",
            'deployer called deploy with "production", but the task says "staging".',
            'deploy({"version": "2.4.1", "env": "staging"})',
        ),
        (
            "time zone the wrong way",
            "clock wrote 04:00 UTC, but 09:00 at UTC-5 is 14:00 UTC.",
            "09:00 in New York is 14:00 UTC.",
        ),
        (
            "sign lost",
            "bank wrote 250.00, but the balance result at step 2 has -250.00.",
            "Your balance is -250.00 EUR.",
        ),
    ],
)
def test_the_reason_and_the_fix_need_no_expected_answer(name, why, fix):
    verdict = verdict_on(as_traced(FAULTY[name], None))
    assert (verdict.why, verdict.fix) == (why, fix)
