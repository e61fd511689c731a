"""The search alone, on curves that are known. Then the bisector, on LangGraph programs in this process."""

from random import Random

import pytest

from benchmarks.replay import sampled_programs as programs
from failtrace.core.run import Outcome
from failtrace.core.verdict import Certainty, Verdict
from failtrace_attributor.replay.bisection import TRIALS_WITHOUT_A_PASS, Bisection, FallTest
from failtrace_attributor.replay.bisector import Bisector


def searched(curve, seed=0, prior=None, budget=150, jobs=1):
    """`curve` has the chance of success when live from each call. The recording itself fails."""
    dice, search = Random(seed), Bisection(prior or [1] * len(curve))
    search.search(lambda positions: [dice.random() < [*curve, 0][at] for at in positions], budget, jobs)
    return search


@pytest.mark.parametrize("jobs", [1, 4])
@pytest.mark.parametrize(("size", "guilty"), [(1, 0), (12, 0), (12, 11), (40, 23)])
def test_a_fall_is_proven_wherever_it_is(size, guilty, jobs):
    assert searched([0.6] * (guilty + 1) + [0] * (size - guilty - 1), jobs=jobs).proven == guilty


def test_a_right_suspect_saves_replays_and_a_wrong_one_does_not_mislead():
    curve = [0.6] * 8 + [0] * 22

    def cost(suspect):
        prior = [30 if call == suspect else 1 for call in range(30)]
        searches = [searched(curve, seed, prior) for seed in range(6)]
        assert {search.proven for search in searches} == {7}
        return sum(sum(search.trials) for search in searches)

    assert cost(7) < cost(20)


def test_the_larger_fall_is_found_when_later_steps_sometimes_repair_the_run():
    proven = [searched([0.9] * 6 + [0.2] * 10, seed).proven for seed in range(8)]
    assert proven.count(5) >= 6
    assert set(proven) <= {5, 15, None}


def test_a_run_that_never_passes_is_given_up_early():
    search = searched([0] * 30)
    assert (search.never_passes, sum(search.trials)) == (True, TRIALS_WITHOUT_A_PASS)
    assert search.trials[0] >= 5


@pytest.mark.parametrize("jobs", [1, 3, 8])
def test_the_budget_holds(jobs):
    assert sum(searched([0.3] * 20 + [0.2] * 20, budget=25, jobs=jobs).trials) == 25


@pytest.mark.parametrize(("chance", "bet"), [(0.1, (0.2, 0.005)), (0.25, (0.5, 0.005)), (0.5, (0.7, 0.3))])
def test_with_no_fall_the_test_keeps_its_error_rate_however_long_it_runs(chance, bet):
    dice, false_proofs = Random(0), 0
    for _ in range(600):
        test = FallTest(0.05)
        while test.pairs < 60 and not test.is_significant:
            test.add(dice.random() < chance, dice.random() < chance, *bet)
        false_proofs += test.is_significant
    assert 0 < false_proofs <= 0.05 * 600


def failure(name, slip_rate, monkeypatch, **rules):
    monkeypatch.setattr(programs, "OTHER_SLIPS", 0)
    script = programs.Model(Random(3), 1)
    program = programs.build(programs.PROGRAMS[name](10), script)
    original = program.record()
    assert original.run.outcome is Outcome.FAILED
    guilty = next(step for step in original.run.steps if (step.agent, step.content) in script.slips)
    script.slip_rate = slip_rate
    replayer = program.replayer(original, **rules)
    bisector = Bisector(replayer, Verdict.inconclusive(original.run, [], method="test", why="No idea."))
    bisector.search()
    return guilty, bisector.verdict(), replayer


@pytest.mark.parametrize("name", ["research", "branches"])
def test_a_fault_in_prose_is_proven_with_a_passing_sample_as_its_fix(name, monkeypatch):
    guilty, verdict, _ = failure(name, 0, monkeypatch)

    assert (verdict.who, verdict.when, verdict.certainty) == (guilty.agent, guilty.index, Certainty.PROVEN)
    assert programs.is_cleared(verdict.fix)
    assert not programs.is_cleared(guilty.content)
    assert {point.passed for point in verdict.verification.curve if point.when > guilty.index} == {0}


def test_a_search_that_ends_short_of_a_proof_gives_a_lead(monkeypatch):
    guilty, verdict, _ = failure("relay", 0, monkeypatch, max_replays=9)

    assert (verdict.when, verdict.certainty) == (guilty.index, Certainty.LEAD)
    assert "No step is proven after 9 replays" in verdict.warnings[0]


def test_a_systematic_fault_is_handed_to_verify(monkeypatch):
    _, verdict, replayer = failure("relay", 1, monkeypatch)

    assert not verdict.verified
    assert replayer.replays == 1 + TRIALS_WITHOUT_A_PASS
    assert "systematic" in verdict.warnings[0]
    assert "--verify" in verdict.warnings[0]
