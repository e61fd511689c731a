import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from failtrace.core.errors import NotFound
from failtrace.core.records import to_json
from failtrace.core.span import Batch, Event, Link, LogRecord, Origin
from failtrace.core.store import RunQuery
from failtrace_collector.database import open_database
from failtrace_collector.otlp.encode import encode_logs, encode_spans
from failtrace_collector.store import Receipt
from tests.support.captures import FAULTY, capture
from tests.support.stored import blame, settle, span_id, team, top, trace_id, turn, work_off


def by_id(spans):
    return sorted(spans, key=lambda span: (span.trace_id, span.span_id))


def test_every_field_of_a_span_comes_back(database):
    source = Origin({"service.name": "shop", "cores": 2}, "scope", "1.0", {"a": True}, "urn:one", "urn:two")
    span = replace(
        turn(1, 10, "planner", "x" * 20_000, error="boom", source=source, nested={"a": [1, 2.5, b"\xff"]}),
        events=(Event("retry", 5, {"n": 1}, 2),),
        links=(Link(trace_id(9), span_id(9), {"why": "cause"}, "k=v", 1, 3),),
        flags=257,
        trace_state="a=b",
        dropped_attributes=1,
    )
    database.add(Batch([top(1), span]))
    assert by_id(database.batch(trace_id(1)).spans) == [top(1), span]


def test_real_captures_come_back_whole(database):
    for name in FAULTY:
        sent = capture(name)
        assert database.add(sent) == len(sent.spans)
        stored = [database.batch(key) for key in {database.resolve(key) for key in sent.trace_ids}]
        assert by_id(span for batch in stored for span in batch.spans) == by_id(sent.spans), name
        logs = [record for batch in stored for record in batch.logs]
        assert all(record in logs for record in sent.logs if record.trace_id in sent.trace_ids), name


def test_a_retry_adds_nothing_and_keeps_the_blame(database):
    """https://github.com/census-instrumentation/opencensus-specs/issues/119"""
    batch = team(1)
    assert database.add(Batch(batch.spans + batch.spans[:1])) == 4
    assert database.add(batch) == 0
    run_id = settle(database, batch)
    assert work_off(database) == [run_id]

    settle(database, batch)
    assert database.claim(60) is None
    assert database.verdict(run_id) == blame(database.run(run_id))
    assert len(database.batch(run_id).spans) == 4


def test_the_first_copy_of_a_span_stands(database):
    database.add(Batch([top(1), replace(top(1), name="second")]))
    database.add(Batch([replace(top(1), name="third")]))
    assert database.batch(trace_id(1)).spans == [top(1)]


def test_a_log_record_sent_twice_is_kept_once(database):
    one = LogRecord(trace_id(1), span_id(110), "gen_ai.choice", 5, {"content": "a"})
    other = replace(one, body={"content": "b"})
    assert database.add_logs(encode_logs([one, one, other])) == Receipt(2)
    assert database.add_logs(encode_logs([other, replace(one, trace_id="")])).rejected == 1
    database.add(team(1))
    assert database.batch(trace_id(1)).logs == [one, other]


@pytest.mark.parametrize(
    "damage", [{"trace_id": "00" * 16}, {"trace_id": "abcd"}, {"span_id": ""}, {"parent_id": "ab"}]
)
def test_a_span_with_a_bad_id_is_rejected_alone(database, damage):
    receipt = database.add_traces(encode_spans([replace(top(2), **damage), *team(1).spans]))
    assert (receipt.new, receipt.rejected) == (4, 1)
    assert "16 bytes" in receipt.reason
    assert [run.spans for run in database.summaries(RunQuery())] == [4]


def test_spans_past_the_limit_are_rejected_and_a_retry_of_the_rest_is_not(location):
    with open_database(location, max_spans_per_run=3) as database:
        receipt = database.add_traces(encode_spans([*team(1).spans, top(2)]))
        assert (receipt.new, receipt.rejected) == (4, 1)
        assert "limit of 3 spans" in receipt.reason
        assert database.add_traces(encode_spans(team(1).spans[:3])) == Receipt(0)


def test_nul_nan_and_half_an_emoji_harm_nothing(database):
    """https://github.com/Arize-ai/phoenix/pull/15496, https://github.com/mlflow/mlflow/issues/24123"""
    odd = "a\0b\ud83e"
    source = Origin({"service.name": odd})
    spans = [
        top(1, "failed", odd, odd, source),
        turn(1, 10, odd, odd, odd, source, nan=math.nan, inf=math.inf),
    ]
    run_id = settle(database, Batch(spans))
    run = database.run(run_id)
    database.save_verdict(replace(blame(run, run.agents[0], why=odd), confidence=0.5))
    database.cache_reply(odd, odd)

    values = by_id(database.batch(run_id).spans)[1].attributes
    assert values["gen_ai.agent.name"] == "a\0b\ufffd"
    assert math.isnan(values["nan"])
    assert values["inf"] == math.inf
    assert database.verdict(run_id).why == database.cached_reply(odd) == "a\0b\ufffd"
    (summary,) = database.summaries(RunQuery(text=odd, service=odd))
    assert json.loads(json.dumps(to_json(summary), allow_nan=False))["status"] == "blamed"
    assert database.search_traces(database.services()[0]) == [run_id]


@pytest.mark.parametrize("time_ns", [0, 2**63, 2**64 - 1])
def test_absurd_times_are_kept_and_do_not_pin_a_run_to_the_top(database, time_ns):
    for number in (1, 2):
        settle(database, Batch([replace(s, start_ns=time_ns, end_ns=time_ns) for s in team(number).spans]))
    assert {span.end_ns for span in database.batch(trace_id(1)).spans} == {time_ns}
    assert database.resolve("last") == trace_id(2)
    assert len(database.summaries(RunQuery(until_ns=2**70))) == 2


def test_writers_that_race_on_one_trace_store_each_span_once(database):
    spans = [top(1), *(turn(1, position, "planner", "hi") for position in range(30))]
    overlapping = [Batch(spans[start : start + 6]) for start in range(0, len(spans), 2)]
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(database.add, overlapping)) == len(spans)
    assert by_id(database.batch(trace_id(1)).spans) == by_id(spans)


def test_a_trace_with_no_agent_work_is_kept_but_is_no_run(database):
    plain = replace(top(1), name="GET /", attributes={"http.method": "GET"})
    database.add(Batch([plain]))
    assert database.assemble((trace_id(1),)) == []
    assert database.batch(database.resolve("0001")).spans == [plain]
    assert database.verdict(trace_id(1)) is None
    with pytest.raises(NotFound, match="no agent steps"):
        database.run(trace_id(1))


def test_a_span_that_takes_many_pieces_comes_back_whole(database):
    batch = Batch([turn(1, 10, "writer", " ".join(map(str, range(400_000))))])
    database.add(batch)
    assert database.batch(trace_id(1)).spans == batch.spans
