"""Feedback and `--keep-passing` on a real collector, over days."""

import time
from unittest.mock import patch

import pytest

from failtrace.core.feedback import Feedback
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery
from failtrace_collector.database import open_database
from failtrace_collector.store.duck import DuckSession
from tests.support.cli import eventually, failtrace_json
from tests.support.collector import Collector
from tests.support.stored import feedback_span, team, trace_id

pytestmark = pytest.mark.slow
TOKENS = {"FAILTRACE_TOKEN": "read-and-write-token", "FAILTRACE_INGEST_TOKEN": "only-for-ingest"}
AS_THE_APP = {"Authorization": f"Bearer {TOKENS['FAILTRACE_INGEST_TOKEN']}"}


def thumbs_down(number):
    mark = Mark(Outcome.FAILED, reason="thumbs down")
    return [feedback_span(Feedback(mark, trace_id(number), service="shop", time_ns=time.time_ns()))]


def test_early_and_late_feedback_keep_their_runs_and_rates_stay_true(db):
    days_ago = patch.object(DuckSession, "now", lambda _: time.time() - 3 * 86_400)
    with days_ago, open_database(db) as database:
        database.add(Batch([span for number in range(1, 19) for span in team(number, None).spans]))
        database.reader.catch_up()

    with Collector(db, env=TOKENS) as collector:
        collector.send(thumbs_down(1), AS_THE_APP)
        collector.send(thumbs_down(19), AS_THE_APP)
        collector.send(team(19, None).spans + team(20, None).spans, AS_THE_APP)
        for number in (1, 19):
            assert collector.await_verdict(trace_id(number)).status == "blamed"

    with Collector(db, "--keep-passing", 0) as collector, collector.store() as store:
        eventually(lambda: len(store.summaries(RunQuery())) == 3)
        assert {run.trace_id for run in store.summaries(RunQuery())} == set(map(trace_id, (1, 19, 20)))
        report = failtrace_json("report", "--db", db)
    assert (report["runs"], report["failed"]) == (20, 2)
