"""Back ends that are down, slow, small or fussy, and senders that die."""

import itertools

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from failtrace.core.blame import REVISION
from failtrace.core.span import Batch, LogRecord, Span
from failtrace_collector.database import open_database
from failtrace_collector.forward.destination import Destination
from failtrace_collector.forward.hold import Hold
from failtrace_collector.forward.sender import Sender
from failtrace_collector.store import destinations, gauges
from tests.support.cli import eventually, free_port
from tests.support.receivers import GrpcReceiver, HttpReceiver, Lost
from tests.support.stored import blame, settle, span_id, team, trace_id, work_off

Code = grpc.StatusCode
on_one_engine = pytest.mark.parametrize("location", ["duckdb"], indirect=True)


def store_plain(database, number, spans=3, size=0, logs=0):
    """A trace with no agent work, which is held for nothing."""
    batch = Batch(
        [
            Span(trace_id(number), span_id(n + 1), name=f"op{n}", attributes={"x": "x" * size})
            for n in range(spans)
        ],
        [LogRecord(trace_id(number), span_id(1), "note", n + 1) for n in range(logs)],
    )
    database.add(batch)
    database.assemble((trace_id(number),))
    return batch.spans


def in_turn(*answers):
    remaining = list(answers)
    return lambda export: remaining.pop(0) if remaining and export.body else None


def state(database, receiver):
    names = [Destination.parse(receiver.url).name]
    return database.engine.read(lambda session: gauges.forwarding(session, names))[0]


@on_one_engine
@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        *((HttpReceiver, status) for status in (401, 404, 429, 500, 503)),
        (HttpReceiver, (307, {"Location": "/elsewhere"}, b"")),
        (HttpReceiver, (200, {"Content-Type": "text/html"}, b"<html>Jaeger UI</html>")),
        *((GrpcReceiver, (code, "no")) for code in (Code.UNAVAILABLE, Code.UNAUTHENTICATED, Code.INTERNAL)),
        (GrpcReceiver, (Code.RESOURCE_EXHAUSTED, "RATE_LIMITED: ingestion rate limit exceeded")),
    ],
    ids=str,
)
def test_a_refusal_that_can_pass_loses_nothing(database, forward, kind, answer):
    with kind(in_turn(answer)) as receiver:
        forward(receiver.url)
        spans = store_plain(database, 1)

        assert receiver.await_spans(3) == spans
        eventually(lambda: state(database, receiver)[3:] == (False, 3, 0, 1))
        assert len({(export.path, export.body) for export in receiver.attempts}) == 1


@on_one_engine
@pytest.mark.parametrize(("kind", "scheme"), [(HttpReceiver, "http"), (GrpcReceiver, "grpc")])
def test_a_back_end_that_is_down_holds_up_no_other(database, forward, receiver, drain, kind, scheme):
    port = free_port()
    forward(f"{scheme}://127.0.0.1:{port}")
    forward(receiver.url)
    spans = [span for number in range(1, 4) for span in store_plain(database, number)]
    assert drain(receiver) == spans

    with kind(port=port) as recovered:
        assert drain(recovered) == spans
    assert drain(receiver) == spans


def test_a_retry_is_the_same_bytes_after_a_restart_and_a_new_verdict(database, forward, drain):
    with HttpReceiver(lambda export: Lost) as receiver:
        sender = forward(receiver.url)
        run = database.run(settle(database, team(1)))
        work_off(database)
        eventually(lambda: receiver.attempts)
        sender.stop()
        database.save_verdict(blame(run, "planner"))
        unanswered, receiver.refuse = len(receiver.attempts), lambda export: None

        forward(receiver.url)
        drain(receiver)

        assert len({export.body for export in receiver.attempts[: unanswered + 1]}) == 1
        rest = [span for export in receiver.attempts[unanswered + 1 :] for span in export.spans]
        assert [span.attributes[REVISION] for span in rest if span.trace_id == run.trace_id] == [2]


def test_a_restart_in_the_middle_of_a_large_trace_repeats_nothing(database, forward, drain):
    calls = itertools.count()
    with HttpReceiver(lambda export: 503 if next(calls) else None) as receiver:
        sender = forward(receiver.url)
        spans = store_plain(database, 1, spans=1200)
        eventually(lambda: len(receiver.attempts) > 1)
        sender.stop()
        assert state(database, receiver).failing
        receiver.refuse = lambda export: None

        forward(receiver.url)

        assert drain(receiver) == spans


def test_what_is_owed_survives_a_backup(database, forward, tmp_path):
    with HttpReceiver(lambda export: 503) as receiver:
        sender = forward(receiver.url)
        spans = store_plain(database, 1)
        eventually(lambda: receiver.attempts)
        sender.stop()
        spans += store_plain(database, 2)
        database.backup(tmp_path / "copy.duckdb")
        receiver.refuse = lambda export: None

        with open_database(str(tmp_path / "copy.duckdb")) as copy:
            restored = Sender(copy, Destination.parse(receiver.url), Hold(1, 1), 1000)
            restored.start()
            assert receiver.await_spans(6) == spans
            restored.stop()


def test_a_trace_that_is_deleted_on_its_way_takes_no_other_with_it(database, forward, drain):
    with HttpReceiver(lambda export: 503) as receiver:
        forward(receiver.url).stop()
        store_plain(database, 1)
        kept = store_plain(database, 2)
        sender = forward(receiver.url)
        eventually(lambda: receiver.attempts)
        sender.stop()
        database.delete(trace_id(1))
        receiver.refuse = lambda export: None

        forward(receiver.url)

        assert drain(receiver) == kept


@on_one_engine
def test_retry_after_is_obeyed(database, forward):
    with HttpReceiver(in_turn((429, {"Retry-After": 2}, b""))) as receiver:
        forward(receiver.url)
        store_plain(database, 1)
        eventually(lambda: len(receiver.attempts) == 2)

    assert receiver.attempts[1].at - receiver.attempts[0].at >= 2


@on_one_engine
def test_a_backlog_is_paced(database, forward, receiver):
    forward(receiver.url).stop()
    store_plain(database, 1, spans=1500)

    forward(receiver.url, rate=1000)

    receiver.await_spans(1500)
    assert [len(export.spans) for export in receiver.taken] == [500] * 3
    # A lower bound, which a slow machine can only make truer. The margin is for a first request that is late.
    assert receiver.taken[-1].at - receiver.taken[0].at > 0.45


@on_one_engine
@pytest.mark.parametrize(
    "start",
    [
        lambda: HttpReceiver(lambda export: 413 if len(export.body) > 50_000 else None),
        lambda: GrpcReceiver(largest=50_000),
    ],
    ids=["http", "grpc"],
)
def test_a_request_that_is_too_large_is_split_and_only_a_giant_is_given_up(database, forward, drain, start):
    with start() as receiver:
        forward(receiver.url)
        spans = store_plain(database, 1, spans=20, size=10_000)
        store_plain(database, 2, spans=1, size=60_000)

        assert drain(receiver) == spans
        eventually(lambda: state(database, receiver).rejected == 1)


@on_one_engine
def test_one_bad_span_costs_no_other(database, forward, drain, caplog):
    with HttpReceiver(lambda export: (400, {}, b"bad name") if b"op5" in export.body else None) as receiver:
        forward(receiver.url)
        spans = store_plain(database, 1, spans=9)

        assert drain(receiver) == spans[:5] + spans[6:]
        assert "1 spans were refused: HTTP 400 bad name" in caplog.text


@on_one_engine
def test_a_server_that_finds_everything_bad_is_waited_for(database, forward, drain):
    with HttpReceiver(lambda export: 400) as receiver:
        forward(receiver.url)
        spans = store_plain(database, 1)
        eventually(lambda: state(database, receiver).retries > 1)

        receiver.refuse = lambda export: None

        assert drain(receiver) == spans


@on_one_engine
@pytest.mark.parametrize("kind", [HttpReceiver, GrpcReceiver])
def test_a_partial_success_is_counted_and_not_repeated(database, forward, drain, kind):
    reply = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "too old"})
    with kind(in_turn(reply)) as receiver:
        forward(receiver.url)
        spans = store_plain(database, 1)

        assert drain(receiver) == spans
        eventually(lambda: state(database, receiver).rejected == 2)


@on_one_engine
@pytest.mark.parametrize(
    "start",
    [
        lambda: HttpReceiver(lambda export: 404 if export.is_logs else None),
        lambda: GrpcReceiver(takes_logs=False),
    ],
    ids=["http", "grpc"],
)
def test_a_back_end_without_logs_still_gets_its_spans(database, forward, drain, start, caplog):
    with start() as receiver:
        forward(receiver.url)
        spans = store_plain(database, 1, logs=2)
        receiver.await_spans(3)
        spans += store_plain(database, 2)

        assert drain(receiver) == spans
        assert "2 log records were refused: it takes spans alone" in caplog.text


@pytest.mark.parametrize("location", ["postgres"], indirect=True)
def test_several_collectors_send_each_span_once_and_take_over(database, forward, receiver, drain):
    senders = [forward(receiver.url) for _ in range(3)]
    spans = []
    for number, sender in enumerate(senders):
        spans += [span for more in range(1, 6) for span in store_plain(database, 10 * number + more)]
        assert drain(receiver) == spans
        sender.stop()


def test_a_lease_keeps_others_out_and_an_old_token_changes_nothing(database):
    write = database.engine.write
    write(lambda session: destinations.register(session, ["d"]))
    with pytest.raises(destinations.LeaseLost):
        write(lambda session: destinations.renew(session, destinations.Lease("d", 0)))
    frozen = write(lambda session: destinations.acquire(session, "d", alone=False))
    assert write(lambda session: destinations.acquire(session, "d", alone=False)) is None

    write(lambda session: session.execute("UPDATE destinations SET leased_until = 0"))
    successor = write(lambda session: destinations.acquire(session, "d", alone=False))
    write(lambda session: destinations.begin(session, successor, b"plan"))

    for change in (
        lambda session: destinations.renew(session, frozen),
        lambda session: destinations.begin(session, frozen, b"other"),
        lambda session: destinations.advance(session, frozen, None, 1, 0),
    ):
        with pytest.raises(destinations.LeaseLost):
            write(change)
    assert write(lambda session: destinations.shipment(session, successor)) == (b"plan", {})


def test_a_destination_that_nobody_names_any_more_is_forgotten(database, forward, receiver):
    def rows(table):
        return len(database.engine.read(lambda session: session.execute(f"SELECT 1 FROM {table}")))

    database.engine.write(lambda session: destinations.register(session, ["retired"]))
    store_plain(database, 1)
    database.engine.write(lambda session: session.execute("UPDATE destinations SET kept_until = 0"))
    store_plain(database, 2)
    assert rows("outbox") == 1

    forward(receiver.url)

    assert (rows("outbox"), rows("destinations")) == (0, 1)
