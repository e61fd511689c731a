"""When spans go, and what is said on them."""

from dataclasses import replace

from failtrace.core.blame import BLAMED, OUTCOME, PREFIX, REVISION, VERDICT_SPAN
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import STATUS_ERROR, Batch, Event, Link, LogRecord, Origin, Span
from failtrace.core.store import Retention
from failtrace.core.verdict import Verdict
from failtrace_collector.assembly import assemble
from failtrace_collector.forward import hold
from failtrace_collector.store import outbox
from tests.support.cli import eventually
from tests.support.receivers import HttpReceiver
from tests.support.stored import blame, settle, span_id, team, top, trace_id, turn, work_off

ROOT, PLANNER, ACCOUNTANT = span_id(1), span_id(110), span_id(120)


def by_id(spans):
    assert len({(span.trace_id, span.span_id) for span in spans}) == len(spans), "a span was sent twice"
    return {span.span_id: span for span in spans}


def verdict_spans(spans):
    return [span for span in spans if span.name == VERDICT_SPAN]


def test_a_failed_run_waits_for_its_verdict_and_goes_once_with_it(database, forward, receiver, drain):
    forward(receiver.url)
    batch = team(1)
    settle(database, batch)
    assert drain(receiver) == []

    work_off(database)
    spans, before = by_id(drain(receiver)), by_id(batch.spans)

    assert spans.keys() == before.keys()
    assert spans[PLANNER] == before[PLANNER]
    place = {PREFIX + "agent": "accountant", PREFIX + "step": 2}
    assert spans[ROOT].attributes == {
        **before[ROOT].attributes,
        **place,
        OUTCOME: "failed",
        PREFIX + "span_id": ACCOUNTANT,
    }
    guilty = spans[ACCOUNTANT]
    assert guilty.attributes == {
        **before[ACCOUNTANT].attributes,
        **place,
        BLAMED: True,
        PREFIX + "reason": "The sum is wrong.",
        PREFIX + "category": "wrong_calculation",
        PREFIX + "confidence": 0.7,
        PREFIX + "certainty": "lead",
        PREFIX + "method": "test",
        PREFIX + "verified": False,
    }
    (event,) = guilty.events
    assert event.name == "gen_ai.evaluation.result"
    assert event.attributes["gen_ai.evaluation.explanation"] == "The sum is wrong."
    assert replace(guilty, attributes={}, events=()) == replace(before[ACCOUNTANT], attributes={})


def test_a_verdict_past_the_deadline_follows_as_a_child_of_the_guilty_span(
    database, forward, receiver, drain
):
    forward(receiver.url, for_verdict=0.2)
    settle(database, team(1))
    assert not any(BLAMED in span.attributes for span in receiver.await_spans(4))

    work_off(database)
    spans = drain(receiver)

    (late,), guilty = verdict_spans(spans), by_id(spans)[ACCOUNTANT]
    assert len(spans) == 5
    assert (late.parent_id, late.start_ns, late.end_ns) == (ACCOUNTANT, guilty.start_ns, guilty.end_ns)
    assert late.origin.resource == guilty.origin.resource
    said = {BLAMED: True, REVISION: 1, PREFIX + "span_id": ACCOUNTANT, PREFIX + "agent": "accountant"}
    assert late.attributes.items() >= said.items()
    assert [event.name for event in late.events] == ["gen_ai.evaluation.result"]


def test_only_a_change_makes_a_new_revision_and_one_can_withdraw(database, forward, receiver, drain):
    forward(receiver.url)
    run = database.run(settle(database, team(1)))
    for change in (
        lambda: work_off(database),
        lambda: database.save_verdict(blame(run)),
        lambda: database.save_verdict(blame(run, "planner")),
        lambda: database.save_verdict(blame(run)),
        lambda: database.mark(run.trace_id, Mark(Outcome.PASSED)),
    ):
        change()
        spans = drain(receiver)

    assert len(by_id(spans)) == 7
    assert [
        (
            span.attributes[REVISION],
            span.attributes[BLAMED],
            span.attributes[OUTCOME],
            span.parent_id,
            span.status,
        )
        for span in verdict_spans(spans)
    ] == [
        (3, True, "failed", PLANNER, STATUS_ERROR),
        (4, True, "failed", ACCOUNTANT, STATUS_ERROR),
        (5, False, "passed", ACCOUNTANT, 0),
    ]


def test_a_withdrawal_waits_for_the_outcome_that_caused_it(database, forward, receiver, drain, monkeypatch):
    forward(receiver.url)
    run_id = settle(database, team(1))
    work_off(database)
    drain(receiver)
    with monkeypatch.context() as between_commits:
        between_commits.setattr(database.assembler, "settle", lambda *arguments: None)
        database.mark(run_id, Mark(Outcome.PASSED))
    assert verdict_spans(drain(receiver)) == []

    database.assemble((run_id,))

    assert [span.attributes[OUTCOME] for span in verdict_spans(drain(receiver))] == ["passed"]


def test_an_unknown_run_waits_for_a_mark_and_a_passed_one_does_not(database, forward, receiver, drain):
    forward(receiver.url)
    unknown, passed = settle(database, team(1, outcome=None)), settle(database, team(2, outcome="passed"))
    assert {span.trace_id for span in drain(receiver)} == {passed}
    assert by_id(receiver.spans(passed))[ROOT].attributes[OUTCOME] == "passed"

    database.mark(unknown, Mark(Outcome.FAILED))
    work_off(database)
    drain(receiver)

    spans = by_id(receiver.spans(unknown))
    assert len(spans) == 4
    assert spans[ACCOUNTANT].attributes[BLAMED] is True


def test_an_unknown_run_goes_after_its_wait_and_may_be_judged_later(database, forward, receiver, drain):
    forward(receiver.url, for_outcome=0.2)
    run_id = settle(database, team(1, outcome=None))
    assert by_id(receiver.await_spans(4))[ROOT].attributes[OUTCOME] == "unknown"

    database.mark(run_id, Mark(Outcome.FAILED))
    database.save_verdict(Verdict.inconclusive(database.run(run_id), [], method="test", why="No evidence."))

    (late,) = verdict_spans(drain(receiver))
    assert (late.parent_id, late.attributes) == (ROOT, {BLAMED: False, OUTCOME: "failed", REVISION: 1})


def test_other_traces_and_log_records_go_exactly_as_they_came(database, forward, receiver, drain):
    forward(receiver.url)
    source = Origin({"service.name": "db", "pid": 7}, "driver", "1.0", {"a": b"\0"}, "r-schema", "s-schema")
    values = {"nested": {"list": [1, 2.5, None]}, "nul": "\0", BLAMED: "theirs"}
    span = Span(trace_id(1), ROOT, "", "SELECT", 1, 2, values, source, 3, events=(Event("e", 1, {"k": 1}),))
    record = LogRecord(trace_id(1), ROOT, "slow", 5, {"ms": 900}, {"table": "t"}, source, 13)
    settle_all(database, Batch([span], [record]))

    assert drain(receiver) == [span]
    assert eventually(lambda: [one for export in receiver.taken for one in export.logs]) == [record]


def settle_all(database, batch):
    database.add(batch)
    database.assemble(tuple(batch.trace_ids))


def test_late_and_repeated_spans_go_once(database, forward, receiver, drain):
    forward(receiver.url)
    batch = team(1)
    settle(database, batch)
    work_off(database)
    drain(receiver)

    late = Span(trace_id(1), span_id(7), ROOT, "GET /health", *(batch.spans[0].start_ns,) * 2)
    settle(database, Batch([*batch.spans, late]))

    assert by_id(drain(receiver)).keys() == {span.span_id for span in (*batch.spans, late)}


def test_a_late_span_that_takes_the_blame_outranks_the_first_verdict(database, forward, receiver, drain):
    forward(receiver.url)
    run_id = settle(database, team(1))
    work_off(database)
    drain(receiver)

    settle(database, Batch([turn(1, 15, "auditor", "Three nights.")]))
    assert len(drain(receiver)) == 4
    database.save_verdict(blame(database.run(run_id), "auditor"))

    spans = drain(receiver)
    assert BLAMED not in by_id(spans)[span_id(115)].attributes
    (late,) = verdict_spans(spans)
    assert late.parent_id == span_id(115)
    assert late.attributes[REVISION] > 1


def test_a_trace_that_never_settles_goes_at_its_deadline(database, forward, receiver, drain):
    forward(receiver.url, for_verdict=0.05)
    root, *turns = team(1).spans
    database.add(Batch(turns))
    assert receiver.await_spans(3) == turns

    settle(database, Batch([root]))
    work_off(database)

    spans = drain(receiver)
    assert len(by_id(spans)) == 5
    assert [span.parent_id for span in verdict_spans(spans)] == [ACCOUNTANT]


def test_each_trace_of_a_joined_run_gets_its_part(database, forward, receiver, drain):
    forward(receiver.url)
    first = [top(1), turn(1, 10, "planner", "Four nights at 120 EUR.")]
    second = [top(2, "failed", links=(Link(trace_id(1), ROOT),)), turn(2, 20, "accountant", "580 EUR.")]
    second[0].span_id = second[1].parent_id = span_id(2)
    assert settle(database, Batch(first + second)) == trace_id(1)
    work_off(database)

    spans = by_id(drain(receiver))
    assert len(spans) == 4
    assert spans[ROOT].attributes[PREFIX + "span_id"] == ACCOUNTANT
    assert [span.span_id for span in spans.values() if BLAMED in span.attributes] == [ACCOUNTANT]

    database.save_verdict(blame(database.run(trace_id(1)), "planner"))
    late = {
        span.trace_id: (span.parent_id, span.attributes[BLAMED]) for span in verdict_spans(drain(receiver))
    }
    assert late == {trace_id(1): (PLANNER, True), trace_id(2): (ACCOUNTANT, False)}


def test_our_own_output_coming_back_changes_nothing(database, forward, receiver, drain):
    """Case 17: each span once, with blame; our own output never triggers another judgement."""
    forward(receiver.url)
    run = database.run(settle(database, team(1)))
    work_off(database)
    drain(receiver)
    database.save_verdict(blame(run, "planner"))
    sent = drain(receiver)

    settle(database, Batch(sent))

    assert work_off(database) == []
    assert len(database.verdicts(run.trace_id)) == 2
    assert drain(receiver) == sent
    assert len(by_id(sent)) == 5


def test_our_evaluation_event_is_no_word_on_the_outcome(database, forward, receiver, drain):
    forward(receiver.url)
    batch = team(1, outcome=None)
    run = database.run(settle(database, batch))
    database.save_verdict(replace(blame(run), confidence=1.0))

    sent = drain(receiver)

    assert by_id(sent)[ACCOUNTANT].events
    assert assemble(Batch(sent)) == assemble(batch)


def test_blame_that_spans_came_with_gives_way_to_ours(database, forward, receiver, drain):
    forward(receiver.url)
    batch = team(1)
    batch.spans[1].attributes |= {BLAMED: True, PREFIX + "agent": "planner"}
    settle(database, batch)
    work_off(database)

    assert [span.span_id for span in drain(receiver) if BLAMED in span.attributes] == [ACCOUNTANT]


def test_nothing_is_queued_with_no_destination_and_a_new_one_gets_no_history(
    database, forward, receiver, drain
):
    settle(database, team(1))
    work_off(database)
    assert database.engine.read(lambda session: session.execute("SELECT * FROM outbox")) == []

    forward(receiver.url)

    assert drain(receiver) == []


def test_age_spares_what_is_unsent_and_deleting_leaves_no_row(database, forward, drain):
    with HttpReceiver(lambda export: 503) as receiver:
        forward(receiver.url)
        on_its_way = settle(database, team(1, outcome="passed"))
        eventually(lambda: receiver.attempts)
        waiting = settle(database, team(2, outcome="passed"))
        assert database.prune(Retention(max_age_seconds=0)) == 0

        receiver.refuse = lambda export: None
        assert {span.trace_id for span in drain(receiver)} == {on_its_way, waiting}
        eventually(lambda: not database.engine.read(lambda s: outbox.unsent(s, [on_its_way, waiting])))

    assert database.prune(Retention(max_age_seconds=0)) >= 2
    query = "SELECT * FROM forwarded WHERE trace_id = ANY(?)"
    assert database.engine.read(lambda session: session.execute(query, [on_its_way, waiting])) == []


def test_a_large_trace_goes_in_several_parcels_with_each_span_once(
    database, forward, receiver, drain, monkeypatch
):
    monkeypatch.setattr(hold, "_BYTES_PER_PARCEL", 1)
    forward(receiver.url)
    batch = team(1)
    for span in batch.spans:
        database.add(Batch([span]))
    database.assemble((trace_id(1),))
    database.save_verdict(blame(database.run(trace_id(1))))
    receiver.await_spans(len(batch.spans))
    sent = by_id([span for span in drain(receiver) if span.name != VERDICT_SPAN])
    assert sent.keys() == {span.span_id for span in batch.spans}
    assert [key for key, span in sent.items() if span.attributes.get(BLAMED)] == [
        database.verdict(trace_id(1)).span_id
    ]
