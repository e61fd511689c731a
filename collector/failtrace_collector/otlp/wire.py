"""Untrusted bytes to messages, in memory that stays in proportion to the bytes."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from failtrace.core.errors import BadInput
from failtrace.core.text import one_line, well_formed

_Message = TypeVar("_Message", bound=Message)

MAX_PARTS = 2_000_000
"""Spans, attributes and values in one request. An empty one is two bytes to send and a hundred to hold."""
MAX_DEPTH = 100
"""Messages within messages. This is the limit of protobuf's own parsers."""

_TOO_MANY_PARTS = f"the request has over {MAX_PARTS:,} spans, attributes and values; send smaller batches"
TOO_DEEP = f"the request is nested more than {MAX_DEPTH} levels deep"
# A repeated message of OTLP starts with one of these bytes, whether its tag is written short or padded.
_PART_TAGS = bytes(number << 3 | 2 | padded for number in (1, 2, 3, 4, 6, 9, 11, 13) for padded in (0, 128))
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
VARINT, DELIMITED = 0, 2
FIXED_BYTES = {1: 8, 5: 4}
"""By wire type."""


class TooLarge(BadInput):
    """The same content may be accepted in smaller pieces."""


def parse_protobuf(body: bytes, kind: type[_Message]) -> _Message:
    try:
        if len(body) > 2 * MAX_PARTS and len(body) - len(body.translate(None, _PART_TAGS)) > MAX_PARTS:
            for _ in _texts(body, kind):
                pass
        try:
            return kind.FromString(body)
        except DecodeError:
            return kind.FromString(_with_valid_text(body, kind))
    except (DecodeError, IndexError):
        raise BadInput(f"the body is not a protobuf {kind.DESCRIPTOR.name}") from None


def parse_json(body: bytes) -> Any:
    if _json_parts(body) > 2 * MAX_PARTS and _json_parts_outside_strings(body) > 2 * MAX_PARTS:
        raise TooLarge(_TOO_MANY_PARTS)
    try:
        # As text, NaN and Infinity are what protobuf's JSON calls them, and no number where one is due.
        return json.loads(_decoded(body), strict=False, parse_constant=str)
    except RecursionError:
        raise BadInput(TOO_DEEP) from None
    except ValueError as error:
        raise BadInput(f"the body is not JSON: {one_line(str(error))}") from None


def _decoded(body: bytes) -> str:
    try:
        return body.decode("utf-8-sig", "surrogatepass")
    except UnicodeDecodeError:
        return body.decode("utf-8-sig", "replace")


def _json_parts(body: bytes, start: int = 0, end: int | None = None) -> int:
    return body.count(b"{", start, end) + body.count(b"[", start, end) + body.count(b",", start, end)


def _json_parts_outside_strings(body: bytes) -> int:
    """Counts only as far as the limit."""
    parts = position = 0
    for string in _JSON_STRING.finditer(body):
        # Every string but the first follows a colon or a counted sign; this also stops a row of bare ones.
        parts += _json_parts(body, position, string.start()) or position == string.start()
        position = string.end()
        if parts > 2 * MAX_PARTS:
            return parts
    return parts + _json_parts(body, position)


def _with_valid_text(body: bytes, kind: type[Message]) -> bytes:
    """Replace what is not UTF-8, such as half an emoji, with as many bytes that are."""
    mended = bytearray(body)
    for start, end in _texts(body, kind):
        text = body[start:end]
        if not text.isascii():
            try:
                mended[start:end] = well_formed(text.decode(errors="surrogatepass")).encode()
            except UnicodeDecodeError:
                mended[start:end] = text.decode(errors="surrogateescape").encode(errors="replace")
    return bytes(mended)


def _texts(body: bytes, kind: type[Message]) -> Iterator[tuple[int, int]]:
    """Where each string lies. It enforces the limits on its way and builds nothing."""
    position, parts = 0, 0.0
    stack: list[tuple[Any, int]] = [(kind.DESCRIPTOR.fields_by_number, len(body))]
    while stack:
        fields, end = stack[-1]
        if position >= end:
            stack.pop()
            continue
        parts += 0.25
        if parts > MAX_PARTS:
            raise TooLarge(_TOO_MANY_PARTS)
        tag, position = read_varint(body, position)
        wire_type = tag & 7
        if wire_type == VARINT:
            _, position = read_varint(body, position)
        elif wire_type in FIXED_BYTES:
            position += FIXED_BYTES[wire_type]
        elif wire_type == DELIMITED:
            length, position = read_varint(body, position)
            if position + length > end or tag >> 32:
                raise DecodeError
            field = fields.get(tag >> 3)
            if field and field.message_type:
                if len(stack) > MAX_DEPTH:
                    raise BadInput(TOO_DEEP)
                stack.append((field.message_type.fields_by_number, position + length))
                parts += 0.75
                continue
            if field and field.type == field.TYPE_STRING:
                yield position, position + length
            position += length
        else:
            raise DecodeError


def read_varint(body: bytes, position: int) -> tuple[int, int]:
    value = body[position]
    if value < 128:
        return value, position + 1
    value = 0
    for offset, byte in enumerate(body[position : position + 10]):
        value |= (byte & 127) << 7 * offset
        if byte < 128:
            return value, position + offset + 1
    raise DecodeError
