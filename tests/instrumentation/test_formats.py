"""The compact history, typed values and the wire format."""

import dataclasses
import datetime
import decimal
import json
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from pydantic import BaseModel

import failtrace
from failtrace.core.history import whole_inputs
from failtrace.core.span import Event, Link, Origin, Span
from failtrace_collector.otlp.decode import decode_spans
from failtrace_instrumentation.calls import ModelCall
from failtrace_instrumentation.export.wire import encode_request, encode_span
from failtrace_instrumentation.messages import Reply, message
from failtrace_instrumentation.typed import Unrecorded, pack, rebuild_error, unpack
from tests.support.tracing import tracing

TOKEN = "Ab1" * 12


def chats(histories, **options):
    with tracing(**options) as traced, failtrace.run():
        for history in histories:
            ModelCall("m", [message("user", text) for text in history]).finish(Reply("ok"))
    return traced.spans("chat")


def texts(rebuilt):
    return [item["parts"][0]["content"] for item in rebuilt.messages]


@given(st.lists(st.lists(st.sampled_from(["a", "é\n", '"c"']), max_size=5), max_size=8))
def test_any_sequence_of_histories_can_be_rebuilt(histories):
    spans = chats(histories)
    inputs = whole_inputs(reversed(spans))

    assert [texts(inputs[span.span_id]) for span in spans] == histories
    assert all(rebuilt.complete for rebuilt in inputs.values())


def test_a_trimmed_history_and_the_full_mode_record_whole_inputs():
    compact, full = (chats(["ab", "abc", "bcd"], content=mode) for mode in ("compact", "full"))

    assert ["gen_ai.input.messages" in span.attributes for span in compact] == [True, False, True]
    assert ["gen_ai.input.messages" in span.attributes for span in full] == [True, True, True]


def test_a_missing_base_or_cut_text_is_a_gap():
    first, second, third = chats(["a", "ab", "abc"])
    rebuilt = whole_inputs([first, third])[third.span_id]
    assert (texts(rebuilt), rebuilt.complete) == (["c"], False)

    second.attributes["failtrace.input"] = second.attributes["failtrace.input"][:60]
    assert [item.complete for item in whole_inputs([first, second, third]).values()] == [True, False, False]


def test_the_input_hash_tells_secrets_apart_and_is_the_same_in_every_process():
    histories = [[f"sk-{TOKEN}"], [f"sk-{TOKEN}2"]]
    first, second = ([span.attributes["failtrace.input.hash"] for span in chats(histories)] for _ in range(2))

    assert first == second
    assert first[0] != first[1]


class Line(BaseModel):
    price: decimal.Decimal


class Size(NamedTuple):
    width: int


@dataclasses.dataclass(frozen=True)
class Order:
    lines: list
    due: datetime.date


@pytest.mark.parametrize(
    "value",
    [
        Order([Line(price="1.10"), Size(2)], datetime.date(2030, 1, 2)),
        {1: (2, {3}), "$type": b"\xff"},
        [float("inf"), None],
    ],
)
def test_typed_values_come_back_as_they_were(value):
    assert repr(unpack(json.loads(json.dumps(pack(value), allow_nan=False)))) == repr(value)


@pytest.mark.parametrize("name", ["subprocess:Popen", "this:s", "builtins:print"])
def test_a_trace_cannot_make_replay_build_or_import_anything_else(name):
    with pytest.raises(Unrecorded):
        unpack({"$type": name, "value": {"args": "true"}})


@pytest.mark.parametrize("error", [KeyError("lamp"), FileNotFoundError(2, "No such file", "a.txt")])
def test_a_rebuilt_error_is_caught_and_reads_like_the_first(error):
    rebuilt = rebuild_error(type(error).__name__, str(error), pack(list(error.args)))

    assert isinstance(rebuilt, type(error))
    assert str(rebuilt) == str(error)


scalars = (
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.binary()
)
values = st.recursive(
    scalars | st.text(max_size=300), lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=4
)


@given(st.dictionaries(st.text(), values, max_size=4), st.text(), st.sampled_from(["", "ab" * 8]))
def test_protobuf_reads_back_what_we_encode(attributes, text, parent):
    origin = Origin(attributes, text, "1")
    span = Span("12" * 16, "34" * 8, parent, text * 40, 1, 2**63, attributes, origin, 3, 2, text)
    span.events, span.links = (Event(text, 5, attributes),), (Link("56" * 16, "78" * 8, attributes),)
    span.dropped_attributes, span.flags = 300, 0x301

    request = ExportTraceServiceRequest.FromString(encode_request([(origin, encode_span(span))] * 2))
    assert decode_spans(request) == [span, span]
