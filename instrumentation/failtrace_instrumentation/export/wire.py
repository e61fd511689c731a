"""Writes spans in OTLP's protobuf format.

Written by hand because the SDK's encoder costs more than all the rest of tracing, and because the
traced program then needs no particular version of protobuf. The tests read it back with the real one.
Field numbers: https://github.com/open-telemetry/opentelemetry-proto/blob/main/opentelemetry/proto/trace/v1/trace.proto
"""

import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from failtrace.core.span import Attributes, Event, Link, Origin, Span
from failtrace.core.text import well_formed

_ONE_BYTE = [bytes([number]) for number in range(128)]
_KIND_AND_TIMES = struct.Struct("<BBBQBQ").pack
_FLAGS = struct.Struct("<2sI").pack
_SHORT_TEXT = 64


def encode_span(span: Span) -> bytes:
    """As one entry of `ScopeSpans.spans`."""
    parts = [
        bytes.fromhex(f"0a10{span.trace_id}1208{span.span_id}{span.parent_id and '2208'}{span.parent_id}"),
        _field(b"\x2a", _utf8(span.name)),
        _KIND_AND_TIMES(0x30, span.kind, 0x39, span.start_ns, 0x41, span.end_ns),
        _attributes(b"\x4a", span.attributes),
    ]
    if span.flags:
        parts.append(_FLAGS(b"\x85\x01", span.flags))
    if span.events or span.links:
        parts += [_field(b"\x5a", _event(event)) for event in span.events]
        parts += [_field(b"\x6a", _link(link)) for link in span.links]
    if span.status:
        parts.append(
            _field(b"\x7a", _field(b"\x12", _utf8(span.status_message)) + b"\x18" + _varint(span.status))
        )
    if span.dropped_attributes or span.dropped_events:
        parts.append(b"\x50" + _varint(span.dropped_attributes) + b"\x60" + _varint(span.dropped_events))
    return _field(b"\x12", b"".join(parts))


def encode_request(spans: Iterable[tuple[Origin, bytes]]) -> bytes:
    """An `ExportTraceServiceRequest` of encoded spans."""
    groups: dict[int, tuple[Origin, list[bytes]]] = {}
    for origin, span in spans:
        groups.setdefault(id(origin), (origin, []))[1].append(span)
    request = []
    for origin, members in groups.values():
        scope = _field(b"\x0a", _utf8(origin.scope)) + _field(b"\x12", _utf8(origin.scope_version))
        scope_spans = _field(b"\x12", _field(b"\x0a", scope) + b"".join(members))
        request.append(_field(b"\x0a", _field(b"\x0a", _attributes(b"\x0a", origin.resource)) + scope_spans))
    return b"".join(request)


def _event(event: Event) -> bytes:
    name = _field(b"\x12", _utf8(event.name))
    return struct.pack("<BQ", 0x09, event.time_ns) + name + _attributes(b"\x1a", event.attributes)


def _link(link: Link) -> bytes:
    return bytes.fromhex(f"0a10{link.trace_id}1208{link.span_id}") + _attributes(b"\x22", link.attributes)


def _attributes(tag: bytes, attributes: Attributes) -> bytes:
    return b"".join(
        [
            _repeated_pair(tag, key, value)
            if type(value) is str and len(value) < _SHORT_TEXT
            else _pair(tag, key, value)
            for key, value in attributes.items()
        ]
    )


def _pair(tag: bytes, key: str, value: Any) -> bytes:
    return _field(tag, _field(b"\x0a", _utf8(key)) + _field(b"\x12", _value(value)))


_repeated_pair = lru_cache(maxsize=1024)(_pair)


def _value(value: Any) -> bytes:
    if isinstance(value, str):
        return _field(b"\x0a", _utf8(value))
    if isinstance(value, bool):
        return b"\x10" + _varint(value)
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return b"\x18" + _varint(value % 2**64)
    if isinstance(value, float):
        return struct.pack("<Bd", 0x21, value)
    if isinstance(value, bytes):
        return _field(b"\x3a", value)
    if isinstance(value, list | tuple):
        return _field(b"\x2a", b"".join(_field(b"\x0a", _value(item)) for item in value))
    if isinstance(value, Mapping):
        return _field(b"\x32", _attributes(b"\x0a", dict(value)))
    return b"" if value is None else _value(str(value))


def _field(tag: bytes, payload: bytes) -> bytes:
    size = len(payload)
    return tag + (_ONE_BYTE[size] if size < 128 else _varint(size)) + payload


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        return well_formed(text).encode()
