"""Risk is learnt from outcomes alone, is used only if it works, and never changes an outcome."""

import json
import time
from random import Random

import numpy as np
import pytest
from click.testing import CliRunner

from failtrace.cli import main
from failtrace.core import attributes
from failtrace.core.run import Outcome
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery
from failtrace_attributor.risk.scorer import RiskScorer
from failtrace_attributor.risk.terms import terms_of
from failtrace_attributor.risk.training import stored_examples, train, validation_of
from failtrace_collector.database import open_database
from tests.support.genai import Tracer, raised
from tests.support.scripts import scripted

OPENINGS = ("Sure!", "Thanks for waiting.", "Here is the **result**:", "All done.")


class Shop:
    """A refund goes wrong when the clerk does not look the order up first."""

    def __init__(self, database):
        self.database, self.tracer, self.random = database, Tracer(), Random(0)
        self.tracer.clock = time.time_ns() + 3600 * 10**9

    def add(self, count, *, careless, outcome=None, **ending):
        tracer, known = self.tracer, len(self.tracer.spans)
        for _ in range(count):
            order = self.random.randrange(10**6)
            said = {attributes.REPORTED_OUTCOME: outcome} if outcome else {}
            with tracer.workflow(said, f"Refund order {order}.", **ending), tracer.agent("clerk"):
                if not careless:
                    tracer.uses("find_order", "delivered", order=order)
                tracer.uses("refund", "sent", order=order)
                tracer.chat(f"{self.random.choice(OPENINGS)} Order {order} is refunded.")
        batch = Batch(tracer.spans[known:])
        self.database.add(batch)
        return self.database.assemble(tuple(batch.trace_ids))

    def learn(self):
        self.add(12, careless=True, outcome="failed")
        self.add(12, careless=False, outcome="passed")


@pytest.fixture
def shop(tmp_path):
    with open_database(str(tmp_path / "runs.duckdb")) as database:
        yield Shop(database)


def test_train_ranks_the_unknown_runs_with_no_label(tmp_path):
    db = str(tmp_path / "runs.duckdb")
    with open_database(db) as database:
        shop = Shop(database)
        shop.learn()
        careless, careful = shop.add(2, careless=True), shop.add(3, careless=False)

    def printed(*arguments):
        return json.loads(CliRunner().invoke(main, [*arguments, "--db", db, "--json"]).stdout)

    (risk,) = printed("train")["risk"]
    assert (risk["service"], risk["auroc"], risk["used"]) == ("shop", 1.0, True)
    listed = [run for run in printed("list", "--by-risk") if run["risk"] is not None]
    assert [{run["trace_id"] for run in part} for part in (listed[:2], listed[2:])] == [
        set(careless),
        set(careful),
    ]
    assert {run["outcome"] for run in listed} == {"unknown"}


def test_a_model_that_stops_working_is_withdrawn(shop):
    shop.learn()
    (unknown,) = shop.add(1, careless=True)
    assert train(shop.database, "shop").is_useful
    assert shop.database.summary(unknown).risk > 0.5

    shop.add(12, careless=False, outcome="failed")
    shop.add(12, careless=True, outcome="passed")
    assert not train(shop.database, "shop").is_useful
    assert shop.database.summary(unknown).risk is None


def test_crashes_teach_nothing_about_silent_failures(shop):
    shop.add(12, careless=True, **raised("ValueError", "no such order"))
    shop.add(12, careless=False, outcome="passed")
    assert [example.failed for example in stored_examples(shop.database, "shop")] == [False] * 12
    assert train(shop.database, "shop") is None


def test_the_judge_gets_the_riskiest_share_of_new_runs(shop):
    shop.learn()
    train(shop.database, "shop")
    scorer = RiskScorer(shop.database, shop.database.services, check_share=0.2)
    careless = shop.add(2, careless=True)
    shop.add(8, careless=False)
    scorer.score()
    unknown = shop.database.summaries(RunQuery(Outcome.UNKNOWN))
    assert {run.trace_id for run in unknown if run.status == "pending"} == set(careless)
    assert (scorer.has_model("shop"), scorer.has_model("bank")) == (True, False)


def test_auroc_counts_a_tie_as_half():
    found = validation_of(np.array([0.9, 0.5, 0.5, 0.1]), np.array([True, True, False, False]))
    assert found.auroc == 0.875


def test_terms_hold_findings_but_nothing_of_how_the_run_was_judged():
    script = "task: What is the fare?\nclerk> fare({})\n= 89 EUR\nclerk: It is 59 EUR."
    unjudged = terms_of(scripted(script, outcome=Outcome.UNKNOWN))
    assert "found changed_value" in unjudged["findings"]
    assert terms_of(scripted(script, "89 EUR")) == unjudged
