"""Reads protobuf fields from a body that stays in its blocks, so that what is skipped costs nothing."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from failtrace_collector.otlp.wire import DELIMITED, FIXED_BYTES, VARINT, read_varint

_LONGEST_HEADER = 20


class BlockReader:
    def __init__(self, blocks: list[bytes]) -> None:
        self.blocks = blocks
        self.starts = [0, *accumulate(map(len, blocks))]
        """Of each block, and then the body's end."""

    def block_at(self, position: int) -> int:
        return bisect_right(self.starts, position) - 1

    def pieces(self, start: int, end: int) -> list[bytes]:
        first, last = self.block_at(start), bisect_left(self.starts, min(end, self.starts[-1])) - 1
        if last < first:
            return []
        head = self.blocks[first][start - self.starts[first] : end - self.starts[first]]
        if last == first:
            return [head]
        return [head, *self.blocks[first + 1 : last], self.blocks[last][: end - self.starts[last]]]

    def read(self, start: int, end: int) -> bytes:
        return b"".join(self.pieces(start, end))

    def field(self, position: int) -> tuple[int, int, int]:
        """The tag of the field that starts there, and where its value starts and ends."""
        header = self.read(position, position + _LONGEST_HEADER)
        tag, start = read_varint(header, 0)
        if tag & 7 == DELIMITED:
            length, start = read_varint(header, start)
        elif tag & 7 == VARINT:
            length = read_varint(header, start)[1] - start
        else:
            length = FIXED_BYTES.get(tag & 7, 0)
        return tag, position + start, position + start + length
