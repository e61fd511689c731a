"""Whatever the bytes, a decoder gives a request that can be stored and read back, or says what is wrong."""

import gzip
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.errors import BadInput
from failtrace.core.span import Event, Link, Span
from failtrace_collector.otlp import wire
from failtrace_collector.otlp.decode import decode_logs, decode_spans
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.otlp.json_form import message_from_json, message_to_json
from failtrace_collector.otlp.wire import TooLarge, parse_json, parse_protobuf
from failtrace_collector.server.body import inflate
from tests.support.collector import failed_run, protobuf

SAMPLE = [
    *failed_run(1),
    Span(
        "ab" * 16,
        "cd" * 8,
        attributes={"list": [1, 2.5, True, b"\x00", None], "map": {"key": "é"}},
        events=(Event("exception", 1, {"type": "E"}),),
        links=(Link("ef" * 16, "01" * 8, {"why": "resume"}),),
    ),
]
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | st.just(10**400),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def from_json(body):
    return message_from_json(parse_json(body), ExportTraceServiceRequest())


def survives_storage(request):
    again = ExportTraceServiceRequest.FromString(encode_spans(decode_spans(request)).SerializeToString())
    json.dumps(message_to_json(again), allow_nan=False)
    return len(decode_spans(again)) == len(decode_spans(request))


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = [value]
    return [Span("ab" * 16, "cd" * 8, attributes={"deep": value})]


def delimited(number, payload):
    length, size = b"", len(payload)
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


@given(st.dictionaries(st.text(), values, max_size=4))
def test_any_attribute_survives_both_encodings(attributes):
    spans = [Span("ab" * 16, "cd" * 8, attributes=attributes)]
    assert decode_spans(parse_protobuf(protobuf(spans), ExportTraceServiceRequest)) == spans
    assert decode_spans(from_json(json.dumps(message_to_json(encode_spans(spans))).encode())) == spans


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, 2000), st.binary(max_size=3), st.integers(0, 3)), max_size=4))
def test_damaged_protobuf_is_read_or_refused(edits):
    body = bytearray(protobuf(SAMPLE))
    for position, new, removed in edits:
        body[position : position + removed] = new
    try:
        assert survives_storage(parse_protobuf(bytes(body), ExportTraceServiceRequest))
        decode_logs(parse_protobuf(bytes(body), ExportLogsServiceRequest))
    except BadInput:
        pass


@settings(max_examples=500)
@given(st.data(), json_values)
def test_json_with_any_value_in_any_place_is_read_or_refused(data, value):
    document = message_to_json(encode_spans(SAMPLE[-1:]))
    found = list(places(document))
    holder, key = found[data.draw(st.integers(0, len(found) - 1))]
    holder[key] = value
    try:
        request = from_json(json.dumps(document).encode())
    except BadInput:
        return
    assert survives_storage(request)


@given(st.binary(max_size=2000), st.integers(0, 2), st.integers(1, 50))
def test_gzip_is_inflated_wherever_it_is_cut_into_pieces(content, repeats, size):
    packed = gzip.compress(content * 400) * repeats
    pieces = [packed[start : start + size] for start in range(0, len(packed), size)]
    assert b"".join(inflate(pieces)) == content * 400 * repeats


@given(st.lists(st.dictionaries(st.text(min_size=1), values, max_size=5), max_size=3))
def test_the_fast_reader_of_stored_spans_agrees_with_the_plain_one(attributes):
    assert survives_storage(encode_spans([replace(SAMPLE[0], attributes=each) for each in attributes]))


def test_a_pair_with_no_key_and_one_with_no_value_do_not_shift_the_rest():
    request = encode_spans(SAMPLE[:1])
    pairs = request.resource_spans[0].scope_spans[0].spans[0].attributes
    pairs[0].ClearField("key")
    pairs[-1].ClearField("value")
    assert survives_storage(request)


def test_bytes_that_are_not_text_cost_only_themselves():
    body = protobuf(failed_run(1, said="costs @@ USD")).replace(b"@@", b"\xff\xc3")
    assert decode_spans(parse_protobuf(body, ExportTraceServiceRequest)) == failed_run(1, said="costs ?? USD")


def test_nesting_is_accepted_up_to_the_limit_and_refused_by_name_beyond_it():
    assert decode_spans(parse_protobuf(protobuf(nested(45)), ExportTraceServiceRequest)) == nested(45)
    value, document = delimited(1, b"core"), {"stringValue": "core"}
    for _ in range(60):
        value, document = delimited(5, delimited(1, value)), {"arrayValue": {"values": [document]}}
    with pytest.raises(BadInput, match="nested"):
        parse_protobuf(
            delimited(1, delimited(1, delimited(1, delimited(2, value)))), ExportTraceServiceRequest
        )
    with pytest.raises(BadInput, match="nested"):
        from_json(
            json.dumps({"resourceSpans": [{"resource": {"attributes": [{"value": document}]}}]}).encode()
        )


def test_a_value_too_deep_for_protobuf_is_encoded_as_text_from_there_on():
    (span,) = decode_spans(ExportTraceServiceRequest.FromString(protobuf(nested(200))))
    assert "core" in str(span.attributes["deep"])


def test_text_that_looks_like_many_parts_is_not_counted_as_such(monkeypatch):
    monkeypatch.setattr(wire, "MAX_PARTS", 500)
    spans = failed_run(1, said='{"j": [1, 2]},\n' * 5000)
    assert decode_spans(parse_protobuf(protobuf(spans), ExportTraceServiceRequest)) == spans
    assert decode_spans(from_json(json.dumps(message_to_json(encode_spans(spans))).encode())) == spans
    with pytest.raises(TooLarge):
        parse_protobuf(protobuf(failed_run(1) * 100), ExportTraceServiceRequest)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on address space")
@pytest.mark.parametrize(
    "attempt",
    [
        r"parse_protobuf(b'\n\0' * 2**25, Request)",
        r"parse_protobuf(b'\x8a\0\0' * 2**24, Request)",
        "parse_json(b'[' + b'{},' * 2**24 + b'{}]')",
        "parse_json(b'[' * 2**26)",
    ],
)
def test_millions_of_empty_parts_are_refused_under_a_memory_cap(attempt):
    program = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest as Request
from failtrace_collector.otlp.wire import *
try:
    {attempt}
except TooLarge as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "send smaller batches" in result.stdout, result.stderr
