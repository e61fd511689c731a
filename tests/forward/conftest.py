"""The sender's own tests run in this process, on both engines."""

import itertools

import pytest

from failtrace.core.span import Batch, Span
from failtrace_collector.forward.destination import parse_destinations
from failtrace_collector.forward.hold import Hold
from failtrace_collector.forward.sender import Sender
from tests.store.conftest import database, location, postgres  # noqa: F401
from tests.support.receivers import HttpReceiver

FOR_EVER = 10_000.0


@pytest.fixture
def receiver():
    with HttpReceiver() as started:
        yield started


@pytest.fixture
def forward(database):  # noqa: F811
    """Starts a sender to a URL."""
    started = []

    def start(url, for_verdict=FOR_EVER, for_outcome=FOR_EVER, rate=100_000, headers=()):
        (destination,) = parse_destinations([url], headers)
        started.append(Sender(database, destination, Hold(for_verdict, for_outcome), rate))
        started[-1].start()
        return started[-1]

    yield start
    for sender in started:
        sender.stop()


@pytest.fixture
def drain(database):  # noqa: F811
    """Sends a marker, so that a test knows that all which was due before has gone. Returns the rest."""
    numbers = itertools.count(1)

    def until_marker(receiver):
        trace_id = f"ffff{next(numbers):028x}"
        database.add(Batch([Span(trace_id, "1" * 16, name="marker")]))
        database.assemble((trace_id,))
        receiver.await_spans(1, trace_id)
        return [span for span in receiver.spans() if span.name != "marker"]

    return until_marker
