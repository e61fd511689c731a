"""Turns a program's values into text that is safe to export, without touching the values."""

import dataclasses
import enum
import json
import math
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from failtrace.core.history import digest, to_json
from failtrace.core.masking import Masker
from failtrace.core.text import well_formed

MAX_CHARACTERS = 4_000_000
MAX_DEPTH = 32
MAX_VALUES = 200_000
_MAX_REPR = 2_000

_DATA_URI = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[\w=.-]+)*;base64,[A-Za-z0-9+/=_-]{16,}")
_BASE64_STARTS = {
    "iVBORw0KGgo": "image/png",
    "/9j/": "image/jpeg",
    "R0lGOD": "image/gif",
    "UklGR": "image/webp",
    "JVBERi0": "application/pdf",
}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def omitted(what: str, data: str = "") -> str:
    """The placeholder for an image or a file. Different data gets different placeholders."""
    if not data:
        return f"[omitted: {what}]"
    return f"[omitted: {what}, {len(data) * 3 // 4} bytes, {digest(data).hex()[:8]}]"


def plain_text(text: str) -> str:
    if ";base64," in text:
        text = _DATA_URI.sub(lambda match: omitted(match[1], match[0]), text)
    if len(text) > 1_000:
        for start, media_type in _BASE64_STARTS.items():
            if text.startswith(start) and " " not in text:
                return omitted(media_type, text)
        if len(text) > MAX_CHARACTERS:
            text = text[:MAX_CHARACTERS] + omitted(f"{len(text) - MAX_CHARACTERS} more characters")
    return well_formed(text)


def plain(value: object) -> Any:
    """A copy in strict JSON types. No iterator is advanced; cycles and broken objects become placeholders."""
    return _plain(value, [], [MAX_VALUES])


def as_text(value: object, masker: Masker) -> str:
    """Text as it is and anything else as JSON, masked."""
    copy = plain(value)
    return masker.text(copy) if isinstance(copy, str) else masked_json(copy, to_json(copy), masker)


def conversation_id(value: object, masker: Masker) -> str | None:
    return None if value is None else masker.text(plain_text(str(value))) or None


def masked_json(copy: Any, unmasked: str, masker: Masker) -> str:
    return to_json(masker.value(copy)) if masker.may_change(unmasked) else unmasked


def parsed(text: Any) -> Any:
    """The value that JSON text holds, or else the text."""
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return text


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass or a pydantic model."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    if hasattr(kind, "__pydantic_validator__"):
        return {**vars(value), **(getattr(value, "__pydantic_extra__", None) or {})}
    return None


def _plain(value: Any, path: list[int], budget: list[int]) -> Any:
    kind = type(value)
    if kind is str:
        return plain_text(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if value.bit_length() < 4_000 else omitted("a very long integer")
    if kind is float:
        return value if math.isfinite(value) else json.dumps(value)
    if id(value) in path:
        return omitted("a cycle")
    if len(path) >= MAX_DEPTH or budget[0] <= 0:
        return omitted("too much data")
    path.append(id(value))
    try:
        return _composite(value, path, budget)
    except Exception:
        return f"<{kind.__name__}>"
    finally:
        path.pop()


def _composite(value: Any, path: list[int], budget: list[int]) -> Any:
    if isinstance(value, dict):
        budget[0] -= len(value) + 1
        return {
            plain_text(key) if type(key) is str else str(_plain(key, path, budget)): _plain(
                item, path, budget
            )
            for key, item in list(value.items())
        }
    if isinstance(value, list | tuple):
        budget[0] -= len(value) + 1
        items = [_plain(item, path, budget) for item in islice(value, MAX_VALUES)]
        return items if len(value) <= MAX_VALUES else [*items, omitted("too much data")]
    if isinstance(value, set | frozenset):
        return sorted(_composite(list(value), path, budget), key=to_json)
    if isinstance(value, enum.Enum):
        return _plain(value.value, path, budget)
    if isinstance(value, bytes | bytearray | memoryview):
        return omitted(f"{len(value)} bytes")
    for scalar in (float, int):
        if isinstance(value, scalar):
            return _plain(scalar(value), path, budget)
    if isinstance(value, str) or type(value).__module__ in {"datetime", "decimal", "pathlib", "uuid"}:
        return plain_text(str(value))
    if (fields := fields_of(value)) is not None:
        return _composite(fields, path, budget)
    # Another mapping may load or compute its values when it is read, so it is only described.
    text = f"<{type(value).__name__}>" if isinstance(value, Mapping) else repr(value)
    return plain_text(_ADDRESS.sub("", text))[:_MAX_REPR]
