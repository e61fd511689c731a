"""A history that is sent again with every call is stored once, and comes back as it was sent."""

import json
import random

import pytest

from failtrace.core.run import GapKind, Outcome
from failtrace.core.span import Batch
from failtrace_collector.database import open_database
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.store import spans as stored_spans
from failtrace_collector.store.packing import Packer, Unpacker
from tests.support.stored import settle, team, top, trace_id, turn

CALLS, PAGE_BYTES = 30, 20_000


def reading(as_one_string):
    """Model calls whose input grows by a page of text that does not compress."""
    rng, history = random.Random(1), []
    for call in range(CALLS):
        history.append({"role": "user", "content": f"é{rng.randbytes(PAGE_BYTES // 2).hex()}\n"})
        flattened = {
            f"gen_ai.prompt.{at}.{key}": text for at, said in enumerate(history) for key, text in said.items()
        }
        given = {"gen_ai.input.messages": json.dumps(history)} if as_one_string else flattened
        yield turn(1, call + 1, "reader", f"Page {call} is read.", **given)


@pytest.mark.parametrize("as_one_string", [True, False])
def test_disk_follows_the_distinct_text_and_every_span_comes_back(database, as_one_string):
    sent = [*reading(as_one_string), top(1)]
    for start in range(0, len(sent), 4):
        database.add(Batch(sent[start : start + 4]))

    assert database.stats().span_bytes < 1.5 * CALLS * PAGE_BYTES
    assert database.batch(trace_id(1)).spans == sent


@pytest.mark.parametrize("seed", range(5))
def test_any_bodies_come_back_as_they_were(seed):
    rng = random.Random(seed)
    parts = [rng.randbytes(rng.choice((1, 300, 9000))) * rng.choice((1, 1, 40)) for _ in range(8)]
    bodies = [b"\n" + b"".join(rng.choices(parts, k=rng.randrange(6))) for _ in range(12)]
    packer, known, stored = Packer(), b"", []
    for body in bodies:
        packed = packer.pack(body, b"salt", known, is_whole=False)
        known += packed.hashes or b""
        stored.append(packed.data)
    assert list(map(Unpacker(stored).body, range(len(bodies)))) == bodies


def test_the_size_limit_counts_distinct_text(database, monkeypatch):
    monkeypatch.setattr(stored_spans, "MAX_BYTES_PER_TRACE", 2 * CALLS * PAGE_BYTES)
    assert not any(database.add_traces(encode_spans([span])).rejected for span in reading(True))


@pytest.mark.parametrize("limit", ["spans", "bytes"])
def test_past_a_limit_the_root_gets_in_and_the_run_says_what_it_lacks(location, limit, monkeypatch, caplog):
    if limit == "bytes":
        monkeypatch.setattr(stored_spans, "MAX_BYTES_PER_TRACE", 10 * PAGE_BYTES)
    with open_database(location, max_spans_per_run=5 if limit == "spans" else 1000) as database:
        rejected = sum(database.add_traces(encode_spans([span])).rejected for span in reading(True))
        assert 0 < rejected < CALLS
        assert caplog.text.count(f"trace {trace_id(1)} is over the limit") == 1
        assert database.run(trace_id(1)).outcome is Outcome.UNKNOWN  # And not "its process died".

        assert database.add_traces(encode_spans([top(1, "passed")])).new == 1
        run = database.run(trace_id(1))
        assert (run.outcome, run.gaps[0].kind) == (Outcome.PASSED, GapKind.REFUSED)
        assert not database.run(settle(database, team(2))).gaps
        assert database.stats().refused_traces == 1
