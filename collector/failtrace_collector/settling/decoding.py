"""Decodes stored chunks for assembly and the search index, each distinct attribute only once.

Most attributes repeat: the settings of a service, and the history that an agent sends with each call.
"""

from collections.abc import Callable, Iterable
from functools import cache
from operator import itemgetter
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from failtrace.core.span import Attributes, Batch
from failtrace_collector.otlp.decode import Decoder, decode_value
from failtrace_collector.otlp.shallow import ShallowLogs, ShallowTraces
from failtrace_collector.store.chunks import Chunk
from failtrace_collector.store.terms import Term, attribute_term

Pair = tuple[str, Any]
_PAIR, _TERM = itemgetter(0), itemgetter(1)


class _DecodedAttributes(dict[bytes, tuple[Pair, Term]]):
    """By their encoding."""

    def __missing__(self, encoded: bytes) -> tuple[Pair, Term]:
        self[encoded] = decoded = decode_attribute(encoded)
        return decoded


class ChunkDecoder(Decoder):
    """Not thread-safe. The spans that it gives share their values, so nobody may change those."""

    def __init__(self) -> None:
        self._decoded = _DecodedAttributes()
        self._decode_body: Callable[[bytes], Any] = cache(decode_encoded_value)
        self._terms: dict[bytes, int] = {}

    def read(self, chunks: Iterable[Chunk]) -> tuple[Batch, dict[bytes, int]]:
        """Also the search terms of all their attributes."""
        batch, self._terms = Batch(), {}
        for chunk in chunks:
            if chunk.is_logs:
                batch.logs += self.logs(ShallowLogs.FromString(self._unpack(chunk)))
            else:
                batch.spans += self.spans(ShallowTraces.FromString(self._unpack(chunk)))
        return batch, self._terms

    def attributes(self, pairs: Any) -> Attributes:
        if not pairs:
            return {}
        decoded = list(map(self._decoded.__getitem__, pairs[:]))
        self._terms.update(map(_TERM, decoded))
        return dict(map(_PAIR, decoded))

    def body(self, value: bytes) -> Any:
        return self._decode_body(value)

    def _unpack(self, chunk: Chunk) -> bytes:
        return chunk.body


def decode_attribute(encoded: bytes) -> tuple[Pair, Term]:
    attribute = KeyValue.FromString(encoded)
    key, value = pair = attribute.key, decode_value(attribute.value)
    return pair, attribute_term(key, value)


def decode_encoded_value(encoded: bytes) -> Any:
    return decode_value(AnyValue.FromString(encoded))
