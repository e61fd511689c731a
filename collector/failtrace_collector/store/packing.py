"""How a chunk's bytes are stored: compressed, and with the text that its trace repeats kept once.

A large body is cut into blocks at places that its content decides, so the same text gives the same
blocks wherever it stands. A trace numbers its distinct blocks in order of arrival. A chunk stores the
blocks that are new, and the numbers that spell its body. To add a chunk, only the hashes of the
earlier blocks are read.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import accumulate, count, pairwise
from operator import sub
from typing import NamedTuple

import zstandard

# The first byte of the stored data. Any other is OTLP as it came, which starts with 0x0A.
_COMPRESSED, _BLOCKS = b"Z", b"B"
_COUNTS = struct.Struct("<II")
"""New blocks, and blocks in the body. Lengths, steps between numbers and the new blocks follow."""
_HASH_BYTES = 8

_SHORTEST_BLOCK, _AVERAGE_BLOCK, _LONGEST_BLOCK = 256, 2048, 16_384
_MIXER = 0x9E3779B97F4A7C15
_SCAN_BYTES = 2**15

_WORTH_COMPRESSING = 512
_WORTH_CUTTING = 2 * _AVERAGE_BLOCK
_WINDOW_BYTES = 2**19
"""How far back zstd looks at level 1."""


class Packed(NamedTuple):
    data: bytes
    distinct_size: int
    """Without what the trace already held, and before compression: about what reading it takes in memory."""
    hashes: bytes | None = None
    """Of its new blocks."""


class Packer:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._compress = zstandard.ZstdCompressor(level=1).compress

    def pack(self, body: bytes, salt: bytes, known: bytes, *, is_whole: bool) -> Packed:
        """`known` is the hashes of the trace's earlier chunks. `is_whole` says that this is all of it."""
        if len(body) < _WORTH_COMPRESSING:
            return Packed(body, len(body))
        if len(body) < (_WINDOW_BYTES if is_whole else _WORTH_CUTTING):
            return Packed(_COMPRESSED + self._compress(body), len(body))
        numbers = dict(zip(memoryview(known).cast("Q"), count()))
        new, hashes, order = [], [], []
        for block in _split_blocks(body):
            # Salted, so that nobody can prepare a text that would stand in for another.
            digest = sha256(salt + block).digest()[:_HASH_BYTES]
            (key,) = struct.unpack("Q", digest)
            if key not in numbers:
                numbers[key] = len(numbers)
                new.append(block)
                hashes.append(digest)
            order.append(numbers[key])
        # Repeated text has rising numbers, so the steps between them compress to almost nothing.
        table = struct.pack(f"<{len(new)}H{len(order)}i", *map(len, new), *map(sub, order, [0, *order]))
        plain = b"".join([_COUNTS.pack(len(new), len(order)), table, *new])
        return Packed(_BLOCKS + self._compress(plain), len(plain), b"".join(hashes))


class Unpacker:
    """Gives the bodies of one trace's chunks. It holds each distinct block once."""

    def __init__(self, stored: Sequence[bytes]) -> None:
        self._stored = stored

    def body(self, position: int) -> bytes:
        return b"".join(self.blocks(position))

    def blocks(self, position: int) -> list[bytes]:
        data = self._stored[position]
        if data.startswith(_COMPRESSED):
            return [_decompressed(data)]
        if data.startswith(_BLOCKS):
            blocks, steps = self._index
            numbers = accumulate(struct.unpack(f"<{len(steps[position]) // 4}i", steps[position]))
            return list(map(blocks.__getitem__, numbers))
        return [data]

    @cached_property
    def _index(self) -> tuple[list[bytes], dict[int, bytes]]:
        """The trace's blocks, and for each chunk the steps between its blocks' numbers."""
        blocks, steps = [], {}
        for position, data in enumerate(self._stored):
            if data.startswith(_BLOCKS):
                plain = zstandard.decompress(data[1:])
                new, used = _COUNTS.unpack_from(plain)
                start = _COUNTS.size + 2 * new
                steps[position] = plain[start : start + 4 * used]
                ends = accumulate(
                    struct.unpack_from(f"<{new}H", plain, _COUNTS.size), initial=start + 4 * used
                )
                blocks += [plain[begin:end] for begin, end in pairwise(ends)]
        return blocks, steps


@lru_cache(maxsize=1)
def _decompressed(data: bytes) -> bytes:
    """Cached, because a body is searched for signs of agents and then decoded."""
    return zstandard.decompress(data[1:])


def _split_blocks(data: bytes) -> Iterator[bytes]:
    """Content-defined chunking. A stretch with no cut in it, such as a repeated pattern, is cut evenly."""
    for start, end in pairwise((0, *_cuts(data), len(data))):
        for at in range(start, end, _LONGEST_BLOCK):
            yield data[at : min(end, at + _LONGEST_BLOCK)]


def _cuts(data: bytes) -> list[int]:
    """The places where the hash of the next eight bytes is small, unless another such is just before."""
    import numpy as np

    if len(data) < _AVERAGE_BLOCK:
        return []
    words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    mixer, threshold = np.uint64(_MIXER), np.uint64(2**64 // _AVERAGE_BLOCK)
    found, last = [], 0
    for start in range(0, len(words), _SCAN_BYTES):
        for place in (words[start : start + _SCAN_BYTES] * mixer < threshold).nonzero()[0].tolist():
            if start + place - last >= _SHORTEST_BLOCK:
                found.append(start + place)
            last = start + place
    return found
