"""Decodes a large trace in memory that follows its distinct text.

An agent sends its whole history with each model call, as many attributes or as one growing string.
Here equal attributes become one object, and a long string is held as blocks that it shares with others.
"""

from collections import UserDict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, cast

from failtrace.core.span import Attributes, Batch
from failtrace_collector.store.chunks import Chunk, read_batch
from failtrace_collector.store.packing import split_blocks

_LONG_TEXT = 2**14


class _Blocks(tuple[bytes, ...]):
    """A long string's UTF-8."""

    __slots__ = ()


class _Pairs:
    """Hashed by identity, for the cache."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self.pairs = tuple(pairs)


@lru_cache(maxsize=4)
def _as_dict(pairs: _Pairs) -> Attributes:
    return dict(pairs.pairs)


class _SharedAttributes(UserDict[str, Any]):
    """Read-only. A long string is put together each time that it is asked for."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self._pairs = _Pairs(pairs.items() if isinstance(pairs, dict) else pairs)

    @property
    def data(self) -> Attributes:  # type: ignore[override]
        return _as_dict(self._pairs)

    def __getitem__(self, key: str) -> Any:
        value = self.data[key]
        return b"".join(value).decode() if type(value) is _Blocks else value


def read_large_batch(chunks: Iterable[Chunk]) -> Batch:
    """Equal to `read_batch`, but the attributes cannot be changed."""
    whole, sharer = Batch(), _Sharer()
    for chunk in chunks:
        batch = read_batch([chunk])
        for span in batch.spans:
            span.attributes = sharer.attributes(span.attributes)
            for event in span.events:
                event.attributes = sharer.attributes(event.attributes)
        for record in batch.logs:
            record.attributes, record.body = sharer.attributes(record.attributes), sharer.value(record.body)
        whole.spans += batch.spans
        whole.logs += batch.logs
    return whole


class _Sharer:
    def __init__(self) -> None:
        self._seen: dict[str, str] = {}
        self._pairs: dict[tuple[str, str], tuple[str, str]] = {}
        self._blocks: dict[bytes, bytes] = {}

    def attributes(self, attributes: Attributes) -> Attributes:
        return cast(Attributes, _SharedAttributes(map(self._pair, attributes.items())))

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._seen.setdefault(value, value)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        return value

    def _pair(self, pair: tuple[str, Any]) -> tuple[str, Any]:
        key, value = pair
        if type(value) is not str:
            return self.value(key), self.value(value)
        if len(value) < _LONG_TEXT:
            if not (shared := self._pairs.get(pair)):
                shared = self.value(key), self.value(value)
                self._pairs[shared] = shared
            return shared
        blocks = split_blocks(value.encode())
        return key, _Blocks(self._blocks.setdefault(block, block) for block in blocks)
