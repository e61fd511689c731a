import math
from random import Random

import pytest

from failtrace_attributor.learning.ranker import (
    Candidates,
    Dataset,
    Ranker,
    RankingExample,
    likeliest,
    softmax,
)
from failtrace_attributor.learning.selection import assign_folds, select


def drawn(random, truth, steps=5, prior=None):
    """A example whose right step is drawn from the probabilities that `truth` gives."""
    rows = [{name: random.gauss(0, 1) for name in ("a", "b", "noise")} for _ in range(steps)]
    candidates = Candidates(rows, prior or [0.0] * steps)
    return RankingExample(
        candidates, frozenset(random.choices(range(steps), truth.probabilities(candidates)))
    )


def test_it_recovers_the_weights_that_made_the_labels():
    random, truth = Random(0), Ranker({"a": 2.0, "b": -1.0})
    fitted = Dataset([drawn(random, truth) for _ in range(600)]).fit(0.1)
    assert fitted.weights == pytest.approx({"a": 2, "b": -1, "noise": 0}, abs=0.25)


def test_one_guilty_step_among_hundreds_is_still_learnt():
    def example(guilty):
        rows = [{"tell": 1.0} if position == guilty else {} for position in range(400)]
        return RankingExample(Candidates(rows, [0.0] * 400), frozenset([guilty]))

    ranker, _ = select([example(guilty) for guilty in range(0, 400, 40)], list("abcdefghij"))
    assert ranker.probabilities(example(7).candidates)[7] > 0.5


def test_any_of_several_causes_may_take_the_blame():
    rows = [{"first": 1.0}, {"second": 1.0}, {"innocent": 1.0}]
    probabilities = (
        Dataset([RankingExample(Candidates(rows, [0.0] * 3), frozenset([0, 1]))] * 10).fit(0.5).probabilities
    )
    first, second, innocent = probabilities(Candidates(rows, [0.0] * 3))
    assert first == pytest.approx(second)
    assert innocent < 0.1


def test_labels_with_nothing_to_teach_leave_a_good_prior_alone():
    random, prior = Random(1), [math.log(chance) for chance in (0.7, 0.1, 0.1, 0.1)]
    examples = [drawn(random, Ranker(), 4, prior) for _ in range(108)]
    ranker, _ = select(examples[:8], list("abcdefgh"))
    assert {likeliest(ranker.probabilities(example.candidates)) for example in examples[8:]} == {0}


def test_an_overconfident_prior_is_brought_down_to_its_accuracy():
    random = Random(2)
    candidates = Candidates([{}, {}, {}], [4.0, 0.0, 0.0])
    examples = [
        RankingExample(candidates, frozenset(random.choices(range(3), (2, 1, 1)))) for _ in range(300)
    ]
    ranker, _ = select(examples, [str(number) for number in range(300)])
    probabilities = ranker.probabilities(candidates)
    assert softmax(candidates.prior)[0] > 0.95
    assert probabilities[0] == pytest.approx(0.5, abs=0.06)
    assert sum(probabilities) == pytest.approx(1)


def test_folds_keep_groups_whole_whatever_their_order():
    groups = [f"q{number % 17}" for number in range(60)]
    folds = assign_folds(groups, 5)
    assert len(set(zip(groups, folds, strict=True))) == 17
    assert all(9 <= folds.count(fold) <= 15 for fold in range(5))
    assert assign_folds(groups[::-1], 5) == folds[::-1]
