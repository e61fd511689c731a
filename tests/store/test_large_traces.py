"""A large trace reads as any other does, with work that follows its distinct text."""

import json
import random
from collections import Counter

import pytest

from failtrace.core.span import Batch, Event, Link, LogRecord
from failtrace_collector.assembly import assemble
from failtrace_collector.dialects import genai, histories
from failtrace_collector.dialects.histories import Histories
from failtrace_collector.dialects.messages import USER, read_messages
from failtrace_collector.dialects.values import numbered
from failtrace_collector.settling import large_traces, summarise
from failtrace_collector.settling.decoding import ChunkDecoder
from failtrace_collector.settling.large_traces import LargeTraceDecoder
from failtrace_collector.store.chunks import read_batch
from tests.support.captures import FAULTY, capture
from tests.support.stored import origin, span_id, top, trace_id, turn


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(summarise, "_LARGE_TRACE_BYTES", 0)


def chunks_of(database, number=1):
    (group,) = database.settlement.load([frozenset([trace_id(number)])])
    return group.chunks[trace_id(number)]


def flattened(numbered_messages):
    return {f"gen_ai.prompt.{at}.{key}": v for at, said in numbered_messages for key, v in said.items()}


SHAPES = {
    "flattened": lambda history: flattened(enumerate(history)),
    "newest first": lambda history: flattened(reversed(list(enumerate(history)))),
    "one string": lambda history: {"gen_ai.input.messages": json.dumps(history)},
    "indented": lambda history: {"gen_ai.input.messages": json.dumps(history, indent=2, ensure_ascii=False)},
}
UNTIDY_SHAPES = {
    "trimmed": lambda history: flattened(enumerate(history[-4:])),
    "sorted": lambda history: dict(
        sorted(flattened(enumerate(history)).items(), key=lambda one: one[0][::-1])
    ),
    "structured": lambda history: {"gen_ai.input.messages": list(history)},
}


def page(rng, size):
    return {"role": "user", "content": f"é{rng.randbytes(size // 2).hex()}\n"}


@pytest.mark.parametrize("seed", range(6))
def test_every_attribute_is_decoded_as_it_was_sent(database, seed):
    rng, history, batch = random.Random(seed), [], Batch()
    shapes = rng.sample([*SHAPES.values(), *UNTIDY_SHAPES.values()], 3)
    for call in range(25):
        history.append(page(rng, rng.choice((0, 40, 900, 5000, 20_000))))
        if rng.random() < 0.2:
            history[rng.randrange(len(history))] = {
                "role": "system",
                "content": f"It is {call} o'clock.",
                "n": 1,
            }
        given = rng.choice(shapes)(history) | {
            "odd": rng.choice((True, 1, 1.0, "", [1, "a"], b"\0" * 20_000))
        }
        span = turn(1, call + 1, "reader", f"Page {call} is read.", **given)
        if rng.random() < 0.3:
            span.events, span.links = (Event("seen", call, given),), (Link(trace_id(2), span_id(3), given),)
        batch.spans.append(span)
        if rng.random() < 0.3:
            batch.logs.append(
                LogRecord(trace_id(1), span.span_id, "said", call, history[-1], given, origin())
            )
        if rng.random() < 0.4 or call == 24:
            database.add(batch)
            batch = Batch()

    sent = read_batch(chunks := chunks_of(database))
    (small, terms), (large, large_terms) = ChunkDecoder().read(chunks), LargeTraceDecoder().read(chunks)
    assert len(sent.spans) == 25
    assert repr(small) == repr(sent)
    assert large_terms == terms
    for got, wanted in zip([*large.spans, *large.logs], [*sent.spans, *sent.logs], strict=True):
        assert repr(got) == repr(wanted)
        assert list(map(dict, numbered(got.attributes, "gen_ai.prompt."))) == numbered(
            wanted.attributes, "gen_ai.prompt."
        )


@pytest.mark.parametrize("name", FAULTY)
def test_real_instrumentors_give_the_same_runs_on_this_path(database, name, all_large, monkeypatch):
    monkeypatch.setattr(large_traces, "_WORTH_WALKING", 0)
    monkeypatch.setattr(large_traces, "_LONG_BYTES", 400)
    database.add(batch := capture(name))
    assert database.assembler.runs_of(frozenset(span.trace_id for span in batch.spans)) == assemble(batch)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_repeated_message_is_neither_decoded_nor_read_again(database, shape, all_large, monkeypatch):
    rng, history, calls, sent = random.Random(1), [], 120, [top(1)]
    for call in range(calls):
        history.append(page(rng, 3000))
        sent.append(turn(1, call + 1, "reader", f"Page {call} is read.", **SHAPES[shape](history)))
    database.add(Batch(sent))
    wanted, work = assemble(Batch(sent)), Counter()

    def count(owner, name, measure):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: work.update(measure(*given)) or real(*given))

    count(LargeTraceDecoder, "_decode", lambda _, encoded: {"bytes": len(encoded)})
    count(histories, "parsed", lambda text: {"bytes": len(text)})
    count(histories, "read_messages", lambda items, _: {"messages": len(items)})
    count(genai, "_unflatten", lambda *_: {"messages": 1})
    assert database.assembler.runs_of(frozenset([trace_id(1)])) == wanted
    # Each was sent 60 times on average. Those at the edges of a repeated stretch are read again.
    assert calls <= work["messages"] < 6 * calls
    assert calls * 3000 <= work["bytes"] < 8 * calls * 3000


@pytest.mark.parametrize(
    "later",
    [
        '["a", "b", "c"]',
        '["a", "b"]',
        '["a"]',
        '["a", "bc"]',
        '["a", "b",]',
        '["a", "b", "c',
        '["a", "b"], 1]',
    ],
)
def test_a_list_that_only_looks_as_if_it_had_grown_is_read_for_what_it_is(later):
    known = Histories()
    assert known.listed({"key": '["a", "b"]'}, "key") == read_messages(["a", "b"], USER)
    assert known.listed({"key": later}, "key") == Histories().listed({"key": later}, "key")
