"""What a trace can be found by: its services, operations and attribute values, each as a hash.

An inverted index would cost a row for every attribute. Instead each trace has a Bloom filter in a
few integer columns, which a search scans, and its exact hashes, which weed out the false matches.
"""

import struct
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from failtrace.core.span import STATUS_ERROR, Span

FILTER_COLUMNS = tuple(f"filter{word}" for word in range(32))
_WORDS = struct.Struct(f"<{len(FILTER_COLUMNS)}q")
_HASH_BYTES = 8
_HASH_AND_PLACES = struct.Struct(f"<{_HASH_BYTES}s6H")
_FILTER_BITS = 8 * _WORDS.size
_LAST, _ONE = _FILTER_BITS - 1, ord("1")
# Longer values are prompts and replies, which nobody types into a search box.
_LONGEST_VALUE = 256
_KINDS = {1: "internal", 2: "server", 3: "client", 4: "producer", 5: "consumer"}

Term = tuple[str, str]


def service_term(service: str) -> Term:
    return "service.name", service


def operation_term(name: str) -> Term:
    return "\0operation", name


def terms_of(spans: Iterable[Span]) -> set[Term]:
    terms: set[Term] = set()
    sources, origin = [], None
    for span in spans:
        terms.add(operation_term(span.name))
        terms.add(("span.kind", _KINDS.get(span.kind, "")))
        if span.status == STATUS_ERROR:
            terms.update((("error", "true"), ("otel.status_code", "ERROR")))
        sources.append(span.attributes)
        if span.events:
            sources += (event.attributes for event in span.events)
        if span.origin is not origin:
            origin = span.origin
            sources.append(origin.resource)
    for attributes in sources:
        for pair in attributes.items():
            kind = type(value := pair[1])
            if kind is str:
                if len(value) <= _LONGEST_VALUE:
                    terms.add(pair)
            elif kind is int or kind is float:
                terms.add((pair[0], str(value)))
            elif kind is bool:
                terms.add((pair[0], "true" if value else "false"))
    return terms


def index(terms: Iterable[Term]) -> tuple[bytes, tuple[int, ...]]:
    """The terms' hashes end to end, and the words of their filter."""
    hashed = list(map(_hashed, terms))
    digits = bytearray(b"0" * _FILTER_BITS)  # Far quicker to set than the bits of a long integer.
    for _, a, b, c, d, e, f in hashed:
        digits[a & _LAST] = digits[b & _LAST] = digits[c & _LAST] = _ONE
        digits[d & _LAST] = digits[e & _LAST] = digits[f & _LAST] = _ONE
    bits = int(digits[::-1], 2).to_bytes(_WORDS.size, "little")
    return b"".join([one[0] for one in hashed]), _WORDS.unpack(bits)


def holds_all(stored: bytes, wanted: bytes) -> bool:
    return all(wanted[at : at + _HASH_BYTES] in stored for at in range(0, len(wanted), _HASH_BYTES))


@lru_cache(maxsize=8192)
def _hashed(term: Term) -> tuple[Any, ...]:
    return _HASH_AND_PLACES.unpack_from(blake2b("\0".join(term).encode(errors="replace")).digest())
