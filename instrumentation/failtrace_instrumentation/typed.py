"""JSON that keeps Python types, so that replay can hand a program the value that it first got.

A trace is untrusted, so reading it imports nothing and calls no constructor that it names: only
dataclasses, pydantic models, named tuples, enums and exceptions that are already loaded are filled in.
"""

import base64
import dataclasses
import datetime
import decimal
import enum
import math
import pathlib
import sys
import uuid
from collections.abc import Callable
from typing import Any, cast

from failtrace_instrumentation.content import MAX_DEPTH, MAX_VALUES, fields_of, plain

_TAG = "$type"
_MAX_BYTES = 65_536
_COLLECTIONS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "builtins:float": float,
    "builtins:bytes": base64.b64decode,
    "datetime:date": datetime.date.fromisoformat,
    "datetime:datetime": datetime.datetime.fromisoformat,
    "datetime:time": datetime.time.fromisoformat,
    "decimal:Decimal": decimal.Decimal,
    "uuid:UUID": uuid.UUID,
    f"{type(pathlib.Path()).__module__}:{type(pathlib.Path()).__name__}": pathlib.Path,
}
_SLOTTED = {"langgraph.types:Send"}


class Unrecorded(Exception):
    """The trace does not hold enough to rebuild a value. The message names the value's type."""


def pack(value: object) -> Any:
    return _pack(value, (), [MAX_VALUES])


def unpack(packed: Any) -> Any:
    if isinstance(packed, list):
        return [unpack(item) for item in packed]
    if not isinstance(packed, dict):
        return packed
    if _TAG not in packed:
        return {key: unpack(item) for key, item in packed.items()}
    name = packed[_TAG]
    if "value" not in packed:
        raise Unrecorded(name)
    value = unpack(packed["value"])
    try:
        if convert := _COLLECTIONS.get(name) or _FROM_TEXT.get(name):
            return convert(value)
        return rebuild(_loaded_class(*name.split(":")), value)
    except Exception as error:
        raise Unrecorded(name) from error


def rebuild(kind: Any, value: Any) -> Any:
    if issubclass(kind, enum.Enum):
        return kind(value)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__(kind, value)
    if hasattr(kind, "__pydantic_validator__") and hasattr(kind, "model_construct"):
        return kind.model_construct(**value)
    if not (dataclasses.is_dataclass(kind) or _name(kind) in _SLOTTED):
        raise TypeError(kind)
    instance = object.__new__(kind)
    for field, item in value.items():
        object.__setattr__(instance, field, item)
    return instance


def rebuild_error(qualified_name: str, text: str, arguments: Any) -> Exception:
    """An exception that the program's `except` clauses catch, and that reads as the recorded one did."""
    module, _, name = qualified_name.rpartition(".")
    kind = _loaded_class(module or "builtins", name)
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        kind = Exception
    try:
        rebuilt: Exception = kind.__new__(kind)
        rebuilt.args = tuple(unpack(arguments))
        if kind.__name__ == name and str(rebuilt) == text:
            return rebuilt
    except Exception:
        pass  # Its text comes from fields that its constructor sets, so a subclass must supply it.
    members = {"__str__": lambda _: text, "__module__": module or "builtins"}
    try:
        stand_in: Any = type(name, (kind,), members)
        error = stand_in.__new__(stand_in)
    except TypeError:
        error = type(name, (ValueError if issubclass(kind, ValueError) else Exception,), members)()
    error.args = (text,)
    return cast(Exception, error)


def _pack(value: Any, path: tuple[int, ...], budget: list[int]) -> Any:
    kind = type(value)
    if value is None or kind in (str, bool, int) or (kind is float and math.isfinite(value)):
        return plain(value)
    name = _name(kind)
    budget[0] -= 1
    if id(value) in path or len(path) >= MAX_DEPTH or budget[0] < 0:
        return {_TAG: name}
    path = (*path, id(value))
    if kind is list:
        return [_pack(item, path, budget) for item in value]
    if kind is dict and _TAG not in value and all(type(key) is str for key in value):
        return {plain(key): _pack(item, path, budget) for key, item in value.items()}
    if kind is bytes:
        return (
            {_TAG: name, "value": base64.b64encode(value).decode()}
            if len(value) < _MAX_BYTES
            else {_TAG: name}
        )
    if name in _FROM_TEXT:
        return {_TAG: name, "value": str(value)}
    inner: Any
    if isinstance(value, enum.Enum):
        inner = value.value
    elif isinstance(value, dict):
        name, inner = "dict", [list(pair) for pair in value.items()]
    elif kind in (tuple, set, frozenset):
        name, inner = kind.__name__, list(value)
    elif isinstance(value, tuple):
        inner = list(value)
    elif name in _SLOTTED:
        inner = {slot: getattr(value, slot) for slot in kind.__slots__}
    elif (inner := fields_of(value)) is None:
        return {_TAG: name}
    return {_TAG: name, "value": _pack(inner, path, budget)}


def _name(kind: Any) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _loaded_class(module: str, qualified_name: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found
