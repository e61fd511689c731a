"""What a trace can be found by: its services, operations and attribute values, each as a hash.

An inverted index would cost a row for every attribute. Instead each trace has a Bloom filter in a
few integer columns, which a search scans, and its exact hashes, which weed out the false matches.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, reduce
from hashlib import blake2b
from operator import or_
from typing import Any

from failtrace.core.span import STATUS_ERROR, Span

FILTER_COLUMNS = tuple(f"filter{word}" for word in range(32))
_WORDS = struct.Struct(f"<{len(FILTER_COLUMNS)}q")
_HASH_BYTES = 8
_HASH_AND_PLACES = struct.Struct(f"<{_HASH_BYTES}s6H")
_LAST_BIT = 8 * _WORDS.size - 1
_BITS = tuple(1 << place for place in range(_LAST_BIT + 1))
# Longer values are prompts and replies, which nobody types into a search box.
_LONGEST_VALUE = 256
_KINDS = {1: "internal", 2: "server", 3: "client", 4: "producer", 5: "consumer"}

Term = tuple[bytes, int]
"""Its hash, and the bits that it sets in a filter."""
NO_TERM: Term = (b"", 0)


def service_term(service: str) -> Term:
    return _cached_term("service.name", service)


def operation_term(name: str) -> Term:
    return _cached_term("\0operation", name)


def tag_term(key: str, text: str) -> Term:
    digest = blake2b(f"{key}\0{text}".encode(errors="replace")).digest()
    hashed, a, b, c, d, e, f = _HASH_AND_PLACES.unpack_from(digest)
    bits, last = _BITS, _LAST_BIT
    return hashed, (
        bits[a & last] | bits[b & last] | bits[c & last] | bits[d & last] | bits[e & last] | bits[f & last]
    )


_cached_term = lru_cache(maxsize=1024)(tag_term)


def attribute_term(key: str, value: Any) -> Term:
    kind = type(value)
    if kind is str:
        return tag_term(key, value) if len(value) <= _LONGEST_VALUE else NO_TERM
    if kind is bool:
        return tag_term(key, "true" if value else "false")
    return tag_term(key, str(value)) if kind is int or kind is float else NO_TERM


def span_terms(spans: Iterable[Span]) -> Iterator[Term]:
    """Those that are not attributes."""
    for name, kind, status in {(span.name, span.kind, span.status) for span in spans}:
        yield operation_term(name)
        yield _cached_term("span.kind", _KINDS.get(kind, ""))
        if status == STATUS_ERROR:
            yield _cached_term("error", "true")
            yield _cached_term("otel.status_code", "ERROR")


def index(terms: Mapping[bytes, int]) -> tuple[bytes, tuple[int, ...]]:
    """The terms' hashes end to end, and the words of their filter."""
    return b"".join(terms), _WORDS.unpack(reduce(or_, terms.values(), 0).to_bytes(_WORDS.size, "little"))


def holds_all(stored: bytes, wanted: bytes) -> bool:
    return all(wanted[at : at + _HASH_BYTES] in stored for at in range(0, len(wanted), _HASH_BYTES))
