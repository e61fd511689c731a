"""Decodes a large trace in time and memory that follow its distinct text.

The same text is stored as the same blocks. So where a span's attributes run through the blocks that an
earlier span's did, they are taken over unread. A long value stays in its blocks until it is asked for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import Any, cast

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from failtrace.core.span import Attributes
from failtrace_collector.dialects.compact import NUMBERED_KEY, CompactAttributes, Fields, LongValue, Part
from failtrace_collector.dialects.values import shared_length
from failtrace_collector.otlp.wire import DELIMITED
from failtrace_collector.settling.block_reader import BlockReader
from failtrace_collector.settling.decoding import ChunkDecoder, decode_attribute, decode_encoded_value
from failtrace_collector.store.chunks import Chunk, write_field

_WORTH_WALKING = 2**12
_LONG_BYTES = 2**14
_STAND_IN = b"\0"
"""Followed by a number, it stands for a list of attributes. No encoded attribute starts so."""
_KEY_TAG = _TEXT_TAG = 1 << 3 | DELIMITED
_VALUE_TAG = 2 << 3 | DELIMITED


@dataclass(slots=True)
class _Listing:
    """The attributes of one span, event or log record, and the encoded size of each part."""

    blocks: list[bytes]
    parts: list[Part] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)


class LargeTraceDecoder(ChunkDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._stood_for: list[list[Part]] = []
        self._texts: dict[str, str] = {}
        self._seen: dict[tuple[bytes, int], tuple[_Listing, int, int]] = {}
        """By block and offset: the last listing with a part there, that part's index, and the block's."""

    def attributes(self, pairs: Any) -> Attributes:
        if not pairs or not pairs[0].startswith(_STAND_IN):
            return dict(map(self._decode, pairs))
        parts = [part for pair in pairs for part in self._stood_for[int(pair[1:])]]
        return cast(Attributes, CompactAttributes(parts))

    def _unpack(self, chunk: Chunk) -> bytes:
        body, self._stood_for = BlockReader(chunk.blocks), []
        return self._thinned(body, 0, chunk.size, (LogsData if chunk.is_logs else TracesData).DESCRIPTOR)

    def _thinned(self, body: BlockReader, position: int, end: int, message: Any) -> bytes:
        """The message, with stand-ins for the attributes."""
        if end - position < _WORTH_WALKING:
            return body.read(position, end)
        fields = []
        while position < end:
            tag, start, stop = body.field(position)
            known = message.fields_by_number.get(tag >> 3) if tag & 7 == DELIMITED else None
            inner = known and known.message_type
            if inner is KeyValue.DESCRIPTOR:
                fields.append(write_field(tag >> 3, b"%b%d" % (_STAND_IN, len(self._stood_for))))
                listing = self._listing(body, position, end, tag)
                self._stood_for.append(listing.parts)
                stop = position + sum(listing.sizes)
            elif inner and inner is not AnyValue.DESCRIPTOR:
                fields.append(write_field(tag >> 3, self._thinned(body, start, stop, inner)))
            else:
                fields.append(body.read(position, stop))
            position = stop
        return b"".join(fields)

    def _listing(self, body: BlockReader, position: int, end: int, tag: int) -> _Listing:
        listing, label = _Listing(body.blocks), ""
        while position < end and (found := body.field(position))[0] == tag:
            _, start, stop = found
            key, value = self._attribute(body, start, stop)
            match = NUMBERED_KEY.match(key)
            if match and match[1] == label:
                listing.parts[-1].fields.held[match[4]] = value
                listing.sizes[-1] += stop - position
            elif repeated := self._take_repeats(listing, body, position, end):
                label, stop = "", position + repeated
            else:
                label, prefix, number, name = match.groups() if match else ("", "", "0", key)
                listing.parts.append(Part(label, prefix, int(number), Fields({name: value})))
                listing.sizes.append(stop - position)
            position = stop
        return listing

    def _take_repeats(self, listing: _Listing, body: BlockReader, position: int, end: int) -> int:
        """Add the parts that an earlier listing has from this place on, and return their size."""
        block = body.block_at(position)
        place = body.blocks[block], position - body.starts[block]
        found, self._seen[place] = self._seen.get(place), (listing, len(listing.parts), block)
        if found is None:
            return 0
        earlier, first, earlier_block = found
        shared = shared_length(_from(body.blocks, block), _from(earlier.blocks, earlier_block))
        room = min(body.starts[block + shared], end) - position
        ends = list(takewhile(room.__ge__, accumulate(_from(earlier.sizes, first))))
        listing.parts += earlier.parts[first : first + len(ends)]
        listing.sizes += earlier.sizes[first : first + len(ends)]
        return ends[-1] if ends else 0

    def _attribute(self, body: BlockReader, start: int, end: int) -> tuple[str, Any]:
        if end - start >= _LONG_BYTES:
            key_tag, key_start, key_end = body.field(start)
            tag, value_start, value_end = body.field(key_end) if key_end < end else (0, 0, 0)
            if (key_tag, tag, value_end) == (_KEY_TAG, _VALUE_TAG, end) and value_start < end:
                tag, text_start, text_end = body.field(value_start)
                if (tag, text_end) == (_TEXT_TAG, end):
                    value = LongValue(body.pieces(text_start, end), bytes.decode)
                else:
                    value = LongValue(body.pieces(value_start, end), decode_encoded_value)
                return body.read(key_start, key_end).decode(), value
        return self._decode(body.read(start, end))

    def _decode(self, encoded: bytes) -> tuple[str, Any]:
        (key, value), term = decode_attribute(encoded)
        self._terms.update([term])
        if type(value) is str:  # A history that is trimmed from the front repeats it under another key.
            value = self._texts.setdefault(value, value)
        return self._texts.setdefault(key, key), value


def _from(items: list[Any], start: int) -> Iterator[Any]:
    """A slice would copy them all, though only a few may be needed."""
    return map(items.__getitem__, range(start, len(items)))
