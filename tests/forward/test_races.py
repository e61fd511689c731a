"""Spans, marks and verdicts in any order, while senders work, restart and are refused."""

import random
import time

import pytest

from failtrace.core.blame import BLAMED, PREFIX, REVISION, VERDICT_SPAN
from failtrace.core.errors import NotFound
from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from tests.support.cli import eventually
from tests.support.receivers import HttpReceiver
from tests.support.stored import blame, team, trace_id, work_off

pytestmark = pytest.mark.slow

RUNS = range(1, 7)


def blamed_in(spans):
    """As a reader of the back end finds it: by the highest revision, or else on the span itself."""
    if late := [span for span in spans if span.name == VERDICT_SPAN]:
        latest = max(late, key=lambda span: span.attributes[REVISION]).attributes
        return [latest[PREFIX + "span_id"]] if latest[BLAMED] else []
    return [span.span_id for span in spans if BLAMED in span.attributes]


def test_the_back_end_ends_with_each_span_once_and_the_current_blame(database, forward):
    chance, refusals = random.Random(6), random.Random(7)
    spans = [span for number in RUNS for span in team(number, outcome=None).spans]
    with HttpReceiver(lambda export: 503 if refusals.random() < 0.2 else None) as receiver:
        sender = forward(receiver.url, for_verdict=0.1, for_outcome=0.1)
        for span in chance.sample(spans, len(spans)) + chance.sample(spans, 12):
            database.add(Batch([span]))
            database.assemble((span.trace_id,))
            try:
                run = database.run(span.trace_id)
            except NotFound:
                continue
            action = chance.choice(("mark", "blame", "blame", "wait", "restart"))
            if action == "mark":
                database.mark(run.trace_id, Mark(chance.choice((Outcome.FAILED, Outcome.PASSED))))
            elif action == "blame" and run.agents:
                database.save_verdict(blame(run, chance.choice(run.agents)))
            elif action == "restart":
                sender.stop(timeout=120)
                sender = forward(receiver.url, for_verdict=0.1, for_outcome=0.1)
            else:
                time.sleep(0.4)
        work_off(database)

        verdicts = {trace_id(number): database.verdict(trace_id(number)) for number in RUNS}
        current = {key: [one.span_id] if one and one.span_id else [] for key, one in verdicts.items()}
        eventually(lambda: {key: blamed_in(receiver.spans(key)) for key in current} == current)
        eventually(lambda: sum(span.name != VERDICT_SPAN for span in receiver.spans()) >= len(spans))

    received = [(span.trace_id, span.span_id) for span in receiver.spans()]
    assert len(set(received)) == len(received)
    assert set(received) >= {(span.trace_id, span.span_id) for span in spans}
    assert any(current.values())
