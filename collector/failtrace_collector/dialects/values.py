"""Attribute values may have any type and may be cut short. These read them without raising."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from itertools import takewhile
from operator import eq
from typing import Any, cast

from failtrace_collector.dialects.compact import CompactAttributes

_WITHHELD = ("__REDACTED__", "[REDACTED]")
"""What instrumentors write in place of content that they were told to hide."""
_NUMBERED = re.compile(r"(\d{1,6})\.(.+)", re.DOTALL)
_DATA_URI = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,[\w+/=-]{64,}")


def name_of(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


@lru_cache(1024)
def agent_name(name: str) -> str:
    """One spelling, whatever the spaces around it and however its accents are encoded."""
    return unicodedata.normalize("NFC", name.strip())


def count_of(value: Any) -> int:
    if value is None:
        return 0
    if isinstance(value, (int, float)):
        return int(value) if 0 < value < 10**12 else 0
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 13 else 0


def is_true(value: Any) -> bool:
    """Some back ends turn every value into text."""
    return value is True or value == "true" or value == "True"


def parsed(value: Any) -> Any:
    """The JSON object or array in a text; any other value as it is."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return json.loads(value, strict=False)
        except (ValueError, RecursionError):
            pass
    return value


def mapping(value: Any) -> dict[str, Any]:
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    value = parsed(value)
    return value if isinstance(value, list) else []


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return "" if value in _WITHHELD else value
    if value is None:
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (ValueError, RecursionError):
        return "[unreadable]"


def is_withheld(value: Any) -> bool:
    return value in _WITHHELD


def without_media(text: str) -> str:
    return _DATA_URI.sub(r"[\1]", text) if ";base64," in text else text


def numbered(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Flattened keys `<prefix>N.<field>` as one dict for each N, in order. Numbers may be missing."""
    # The first test spares most spans the second, which is slow for a `Mapping`.
    if type(attributes) is not dict and isinstance(attributes, CompactAttributes):
        return cast(list[dict[str, Any]], attributes.numbered(prefix))
    if prefix not in "".join(attributes):  # Far quicker than a test of each key.
        return []
    groups: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, number, field in filter(None, map(_key_splitter(prefix), attributes)):
        groups[number][field] = attributes[key]
    return [groups[number] for number in sorted(groups)]


@cache
def _key_splitter(prefix: str) -> Callable[[str], tuple[str, int, str] | None]:
    @lru_cache(2**14)  # Each call of a chat repeats the keys of the one before.
    def split(key: str) -> tuple[str, int, str] | None:
        match = _NUMBERED.match(key, len(prefix)) if key.startswith(prefix) else None
        return (key, int(match[1]), match[2]) if match else None

    return split


def prefixed(attributes: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The attributes whose keys begin with `prefix`, by the rest of the key."""
    return {key[len(prefix) :]: attributes[key] for key in attributes if key.startswith(prefix)}


def shared_length(first: Iterable[Any], second: Iterable[Any]) -> int:
    """How many items the two begin with alike."""
    return sum(takewhile(bool, map(eq, first, second)))


def texts_in(documents: Any) -> str:
    """The passages of a list of retrieved documents, or nothing if it holds only their ids."""
    passages = []
    for document in sequence(documents):
        fields = mapping(mapping(document).get("kwargs") or document)
        passage = fields.get("page_content") or fields.get("content") or fields.get("text")
        passages.append(text_of(passage if fields else document))
    return "\n\n".join(filter(None, passages))


def decoded(value: Any) -> Any:
    """As `parsed`, for conventions that write text as JSON too, in quotes."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return json.loads(value, strict=False)
    return parsed(text_of(value) if isinstance(value, bytes) else value)
