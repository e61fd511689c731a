"""Real replays of the benchmark's `restock` program, with a scripted model that errs where it is told to.

Its steps: 1 planner; 2 to 4 stockist (call, result, message); 5 to 9 buyer (two calls, then a message);
10 writer.
"""

import itertools
import os
from contextlib import closing
from random import Random
from unittest import mock

import pytest

from benchmarks.replay.harness import program, record, replayer_for
from benchmarks.replay.models import View, reply_to
from failtrace.app.replay.proving import new_verifier, save
from failtrace.core.errors import FailtraceError
from failtrace.core.replay import Action
from failtrace.core.run import Outcome
from failtrace.core.verdict import Category, Status, Suspect, Verdict
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.database import open_database
from tests.support.model_server import Call, ModelServer, Raw

pytestmark = pytest.mark.slow

TASK = "We must ship 419 units of SKU-2998. What does it cost to buy those that we lack?"
EXPECTED = "6384 USD"
MISCOUNT = {("stockist", 1): "We lack 340 units of SKU-2998."}


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    with (
        mock.patch.dict(os.environ),
        program("programs", "restock", tmp_path_factory.mktemp("restock")) as started,
    ):
        yield started[0]


class Team:
    def __init__(self, command, store):
        self.command, self.store, self.faults, self.asked = command, store, {}, []

    def script(self, request):
        view = View.of(request)
        self.asked.append((view.agent, len(view.results)))
        fault = self.faults.get(self.asked[-1])
        return (fault(view) if callable(fault) else fault) or reply_to(view)

    def record(self, faults, task=TASK, expected=EXPECTED):
        self.faults = faults
        self.run = record(self.command, self.store, TASK=task, EXPECTED=expected)
        self.asked.clear()
        return self

    def judged(self, when, fix, *others):
        suspects = [
            Suspect.at(self.run.step(step), 0.9 / rank) for rank, step in enumerate((when, *others), 1)
        ]
        details = {"why": "It looks wrong.", "category": Category.OTHER, "fix": fix, "model": "scripted"}
        self.store.save_verdict(Verdict.blaming(self.run, suspects, method="focus", **details))
        return self

    def replayer(self, **rules):
        return replayer_for(self.command, self.store, self.run.trace_id, **rules)

    def verify(self, trials=1, judge=None, **rules):
        replayer, settings = self.replayer(**rules), AttributionSettings(judge=judge)
        verifier = new_verifier(self.store, replayer, settings, trials, lambda trial: None)
        verifier.search()
        return save(self.store, replayer, verifier)


@pytest.fixture
def team(command, tmp_path, monkeypatch):
    with closing(open_database(str(tmp_path / "runs.duckdb"))) as store:
        made = Team(command, store)
        with ModelServer(made.script) as server:
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            yield made


def proof_of(verdict):
    assert verdict.verified, "\n".join(map(str, verdict.verification.tried))
    return next(trial for trial in verdict.verification.tried if trial.when == verdict.when and trial.flipped)


def test_no_model_call_is_made_before_the_chosen_step(team):
    replayer = team.record(MISCOUNT).replayer()
    replay = replayer.replay(
        replayer.original.change(team.run.step(4), Action.REPLACE, "Order 304 units of SKU-2998.")
    )

    assert replay.run.outcome is Outcome.PASSED
    assert team.asked == [("buyer", 0), ("buyer", 1), ("buyer", 2), ("writer", 0)]
    assert (replay.result.replayed_calls, replay.result.live_calls) == (4, 6)


def test_a_judges_fix_is_tried_beside_a_control(team):
    verdict = team.record(MISCOUNT).judged(4, "Order 304 units of SKU-2998.").verify(trials=2)
    proof = proof_of(verdict)
    assert (proof.when, proof.source, proof.flipped, proof.control_trials, proof.control_flipped) == (
        4,
        "judge",
        2,
        2,
        0,
    )


@pytest.mark.parametrize(
    ("when", "fix"),
    [
        (7, 'multiply({"a": 304, "b": 21})'),
        (8, "6384"),
        (9, "The total is 6384 USD."),
        (10, "The amount is 6384 USD."),
    ],
)
def test_a_later_step_that_is_handed_the_right_value_is_not_verified(team, when, fix):
    verdict = team.record(MISCOUNT).judged(when, fix).verify()
    first = verdict.verification.tried[0]

    assert (first.when, bool(first.note)) == (when, True)
    assert (proof_of(verdict).when, verdict.who, verdict.span_id) == (4, "stockist", team.run.step(4).span_id)
    assert [suspect.when for suspect in verdict.suspects] == [4, when]


def test_a_poor_fix_for_the_guilty_step_does_not_move_the_blame_to_a_later_one(team):
    team.record({("buyer", 2): "The total is 6834 USD."}).judged(9, "It should have checked again.", 10)
    assert proof_of(team.verify()).when == 9


def test_a_call_is_taken_out_of_a_judges_sentence(team):
    team.record({("buyer", 0): Call("expired_offers", {"sku": "SKU-2998"})})
    proof = proof_of(team.judged(5, 'It should have called offers({"sku": "SKU-2998"}) here.').verify())
    assert (proof.when, proof.source) == (5, "judge")


def test_a_message_that_left_something_out_is_tried_with_all_that_it_was_told(team):
    team.record({("planner", 0): "Check SKU-2998."})
    proof = proof_of(team.judged(1, None).verify())
    assert (proof.when, proof.correction) == (1, f"Check SKU-2998.\n{TASK}")


def test_a_refuted_suspect_drops_in_rank(team):
    verdict = team.record(MISCOUNT).judged(1, "Check SKU-2998, 419 units.", 4, 10).verify()
    assert verdict.verification.tried[0].flipped == 0
    assert [suspect.when for suspect in verdict.suspects] == [4, 10, 1]


def test_when_nothing_flips_the_verdict_says_so(team):
    team.record({("buyer", 0): Call("expired_offers", {"sku": "SKU-2998"})})
    verdict = team.judged(10, "The amount is 6384 USD.").verify()
    assert (verdict.verified, verdict.verification.when) == (False, None)

    verdict = team.judged(1, "Check SKU-2998, 419 units.", 5).verify()
    assert (verdict.status, verdict.when, verdict.verified) == (Status.INCONCLUSIVE, None, False)
    assert [suspect.when for suspect in verdict.suspects] == [5, 1]


def test_passing_runs_on_other_tasks_supply_the_correction(team):
    for task in ("We must ship 250 units of SKU-1717. Price it.", "A customer takes 388 units of SKU-4242."):
        team.record({}, task, "")
    proof = proof_of(team.record({("buyer", 0): Call("expired_offers", {"sku": "SKU-2998"})}).verify())
    assert (proof.when, proof.source, proof.correction) == (5, "passing run", 'offers({"sku": "SKU-2998"})')


def test_a_slip_that_does_not_come_again_is_proven_by_a_fresh_sample(team):
    slips = iter([Call("expired_offers", {"sku": "SKU-2998"})])
    team.record({("buyer", 0): lambda view: next(slips, None)})
    verdict = team.judged(1, "Check SKU-2998, 419 units.", 5).verify()
    first = verdict.verification.tried[0]

    assert (first.when, first.flipped, first.control_flipped) == (1, 1, 1)
    assert (proof_of(verdict).when, proof_of(verdict).source) == (5, "fresh sample")


def test_luck_at_a_later_step_proves_nothing_against_an_earlier_one(team):
    dice = Random(1)
    luck = iter([False, True, True, False, True, *(dice.random() < 0.5 for _ in range(1000))])
    team.record({("writer", 0): lambda view: None if next(luck) else "The amount is 6834 USD."})
    verdict = team.judged(9, "The best price is 21 USD. The total is 6384 USD in all.", 10).verify(trials=3)

    assert 0 < verdict.verification.tried[0].flipped < verdict.verification.tried[0].trials
    assert (proof_of(verdict).when, verdict.confidence) == (10, 0.99)


def test_a_model_that_is_down_refutes_nobody(team):
    before = team.record(MISCOUNT).judged(4, "Order 304 units of SKU-2998.").store.verdict(team.run.trace_id)
    down = Raw(401, {"error": {"message": "bad key"}})
    team.faults = dict.fromkeys(itertools.product(("planner", "stockist", "buyer", "writer"), range(3)), down)

    with pytest.raises(FailtraceError, match=r"a live model call failed.*bad key"):
        team.verify()
    assert team.store.verdict(team.run.trace_id) == before


def test_a_replay_stops_at_its_limit_of_model_calls(team):
    replayer = team.record(MISCOUNT).replayer(max_model_calls=2)
    replay = replayer.replay(replayer.original.change(team.run.step(1), Action.KEEP))
    assert (replay.run, len(team.asked)) == (None, 2)
    assert "--max-model-calls" in replay.problem
