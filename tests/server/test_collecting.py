"""Duplicates, disorder, absent roots and absurd spans, from the port to the verdict."""

import itertools
from dataclasses import replace

from failtrace.core.run import GapKind, Outcome
from failtrace.core.store import RunQuery
from tests.support.cli import eventually


def history(run):
    return [(step.agent, step.kind, step.content, step.span_id) for step in run.steps]


def test_a_batch_that_is_sent_again_changes_nothing(collector, new_run):
    """https://github.com/census-instrumentation/opencensus-specs/issues/119"""
    spans = new_run()
    trace_id = collector.send([*spans, spans[2]])
    collector.send(spans)
    verdict = collector.await_verdict(trace_id)

    collector.send(spans)
    collector.await_verdict(collector.send(new_run()))  # The repeat has had its time to settle by now.

    store = collector.store()
    assert len(store.batch(trace_id).spans) == 5
    assert store.verdicts(trace_id) == [verdict]
    assert store.summary(trace_id).status == verdict.status


def test_every_order_of_arrival_gives_the_same_history(collector, new_run):
    """https://github.com/Arize-ai/phoenix/pull/2632"""
    runs = [[spans[i] for i in order] for order in itertools.permutations(range(5)) for spans in [new_run()]]
    for turn in range(5):
        collector.send([spans[turn] for spans in runs])
    store, trace_ids = collector.store(), [spans[0].trace_id for spans in runs]
    for trace_id in trace_ids:
        eventually(lambda trace_id=trace_id: collector.await_run(trace_id).span_count == 5)
    first, *others = (history(store.run(trace_id)) for trace_id in trace_ids)
    assert len(first) >= 4
    assert others == [first] * 119


def test_a_late_span_has_the_verdict_redone_and_blame_follows_its_span(collector, new_run):
    spans = new_run()
    late = spans.pop(2)
    trace_id = collector.send(spans)
    collector.await_verdict(trace_id)

    collector.send([late])

    store = collector.store()
    eventually(lambda: len(store.verdicts(trace_id)) == 2)
    run, verdict = store.run(trace_id), store.verdict(trace_id)
    assert run.span_count == 5
    assert run.step(verdict.when).span_id == verdict.span_id


def test_a_run_whose_root_never_arrives_is_marked_incomplete(collector, new_run):
    """https://github.com/mlflow/mlflow/issues/26046"""
    trace_id, store = collector.send(new_run()[2:4]), collector.store()
    # Asking for the run by name would assemble it at once; the list waits for the timeout.
    eventually(lambda: store.summaries(RunQuery(text=trace_id)))
    run = store.run(trace_id)
    assert GapKind.INCOMPLETE in [gap.kind for gap in run.gaps]


def test_a_run_under_a_remote_parent_is_whole(collector, new_run):
    spans = new_run()
    spans[0] = replace(spans[0], parent_id="ee" * 8, flags=0x301)
    run = collector.await_run(collector.send(spans))
    assert (run.outcome, run.agents) == (Outcome.FAILED, ("clerk", "cashier"))
    assert GapKind.INCOMPLETE not in [gap.kind for gap in run.gaps]


def test_parent_cycles_and_absurd_times_harm_nothing(collector, new_run):
    cycle, own_parent, timeless = new_run(), new_run(), new_run()
    cycle[0].parent_id = cycle[3].span_id
    own_parent[0].parent_id = own_parent[0].span_id
    for span, (start, end) in zip(timeless, itertools.cycle([(2**64 - 1, 0), (0, 2**64 - 1), (0, 0)])):
        span.start_ns, span.end_ns = start, end
    collector.send(cycle + own_parent + timeless)
    for spans in (cycle, own_parent, timeless):
        assert collector.await_run(spans[0].trace_id).span_count == 5
    assert collector.await_verdict(collector.send(new_run())).status == "blamed"
