import pytest

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.verdict import Category, Status, Suspect, Verdict
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.settings import JudgeSettings
from failtrace_attributor.learning import Example, Trainer
from failtrace_attributor.method import Context
from failtrace_attributor.methods import ensemble
from tests.support.judges import blame, error
from tests.support.labelled import example, log
from tests.support.model_server import ModelServer, Reply

RUN = example(log(0)).run


def naming(when, confidence=0.6, run=RUN):
    if when is None:
        return Verdict.inconclusive(run, (), method="voter", why="Unsure.")
    suspects = [Suspect.at(run.step(when), confidence, cause=True)]
    return Verdict.blaming(run, suspects, method="voter", why=f"Step {when} erred.", category=Category.LOOP)


def poll(run=RUN, model=None, **votes):
    return ensemble.attribute(run, Context(voters=tuple(votes), votes=votes, model=model))


def test_the_majority_wins_and_the_dissent_is_shown():
    verdict = poll(a=naming(1), b=naming(1), c=naming(3, 0.99), d=naming(None))
    assert (verdict.method, verdict.when, verdict.category) == ("ensemble", 1, Category.LOOP)
    assert verdict.why == (
        "Step 1 erred. The voters disagree: step 1 (editor) by a, b; step 3 (writer) by c; none by d."
    )
    shown = {suspect.when: [item.rule for item in suspect.evidence] for suspect in verdict.suspects}
    assert shown == {1: ["vote:a", "vote:b"], 3: ["vote:c"]}
    assert [suspect.cause for suspect in verdict.suspects] == [True, False]


def test_dissent_lowers_the_confidence_and_the_surer_voter_breaks_a_tie():
    agreed, split = poll(a=naming(1), b=naming(1)), poll(a=naming(1, 0.5), b=naming(2))
    assert (agreed.confidence, "disagree" in agreed.why) == (0.6, False)
    assert (split.when, split.confidence) == (2, 0.3)


def test_when_all_abstain_so_does_the_vote():
    assert poll(a=naming(None), b=naming(None)).status is Status.INCONCLUSIVE


def test_a_voter_that_cannot_run_is_named():
    verdict = ensemble.attribute(RUN, Context(voters=("first-agent", "contrast")))
    assert (verdict.when, "contrast could not vote" in verdict.warnings[0]) == (0, True)
    with pytest.raises(FailtraceError, match="failtrace train"):
        ensemble.attribute(RUN, Context(voters=("embedding",)))


def test_a_judge_votes_beside_the_evidence_and_its_cost_is_counted():
    with ModelServer(lambda request: Reply(blame(agent="writer", step=3), usage=(500, 20))) as server:
        judge = Judge(JudgeSettings("scripted", server.url), None)
        verdict = ensemble.attribute(RUN, Context(judge))
    assert (verdict.when, verdict.model, verdict.usage.calls, len(verdict.exchanges)) == (3, "scripted", 3, 3)
    assert "by focus, a2p, all-at-once" in verdict.why


def test_a_judge_that_is_out_of_credit_is_waited_for():
    with ModelServer(lambda request: error(429, "No.", code="insufficient_quota")) as server:
        judge = Judge(JudgeSettings("scripted", server.url), None)
        with pytest.raises(TryLater):
            ensemble.attribute(RUN, Context(judge, voters=("backtrack", "all-at-once")))


def test_a_fitted_vote_learns_that_one_voter_is_late_and_that_the_majority_guesses():
    def case(number):
        known = example(log(number, guilty=number % 3))
        late, guess = naming(number % 3 + 1, run=known.run), naming(number * 7 % 4, run=known.run)
        return Example(known.run, known.label, votes={"late": late, "parrot": guess, "echo": guess})

    model = Trainer([case(number) for number in range(36)], voters=("late", "parrot", "echo")).fit()
    new = [case(number) for number in range(100, 112)]
    assert sum(poll(e.run, model, **e.votes).when in e.right for e in new) == 12
    assert sum(poll(e.run, None, **e.votes).when in e.right for e in new) == 3
