import re

from failtrace.core.attributes import REPLAY_OF
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace_collector.metrics import exposition
from failtrace_collector.store import gauges
from tests.store.conftest import database, location, postgres  # noqa: F401
from tests.support.stored import blame, origin, settle, team, top, trace_id, turn, work_off


def scrape(store):
    lines = exposition(store, []).split("\n")
    samples = [line.removeprefix("failtrace_").rpartition(" ") for line in lines if line.startswith("fail")]
    assert len({name for name, _, _ in samples}) == len(samples)
    return {name: float(value) for name, _, value in samples}


def test_the_counts_follow_the_store(database):  # noqa: F811
    assert scrape(database)['queue_depth{queue="attribution"}'] == 0
    for number, outcome in enumerate(("failed", "failed", "passed", None), 1):
        settle(database, team(number, outcome))
    settle(database, team(5, source=origin(**{REPLAY_OF: trace_id(1)})))
    database.spend("2020-01-01", 40)
    waiting = scrape(database)
    assert waiting['queue_depth{queue="attribution"}'] == 2
    assert waiting['queue_lag_seconds{queue="attribution"}'] > 0

    work_off(database)
    database.mark(trace_id(2), Mark(Outcome.PASSED))

    assert (
        scrape(database).items()
        >= {
            'runs{service="shop",outcome="failed"}': 1,
            'runs{service="shop",outcome="passed"}': 2,
            'runs{service="shop",outcome="unknown"}': 1,
            'recent_runs{service="shop",outcome="passed"}': 0,
            'failed_runs{service="shop"}': 1,
            'blamed_runs{service="shop",agent="accountant",category="wrong_calculation"}': 1,
            'verdicts{status="blamed"}': 1,
            'verdicts{status="error"}': 0,
            'queue_depth{queue="attribution"}': 0,
            "judge_tokens": 40,
            "judge_tokens_today": 0,
        }.items()
    )


def test_label_sets_are_bounded_and_still_add_up(database, monkeypatch):  # noqa: F811
    monkeypatch.setattr(gauges, "MOST_SERVICES", 2)
    monkeypatch.setattr(gauges, "MOST_AGENTS", 3)
    for number in range(1, 11):
        source, agent = origin(f"service{min(number, 7)}"), f"agent{min(number, 7)}"
        spans = [top(number, "failed", source=source), turn(number, 1, agent, "580", source=source)]
        database.save_verdict(blame(database.run(settle(database, Batch(spans))), agent))

    blamed = {name: count for name, count in scrape(database).items() if name.startswith("blamed_runs")}

    assert {re.search('service="(.*?)",agent="(.*?)"', name).groups(): n for name, n in blamed.items()} == {
        ("service7", "agent7"): 4,
        ("service1", "agent1"): 1,
        ("(other)", "agent2"): 1,
        ("(other)", "(other)"): 4,
    }
