"""Dataclasses to and from JSON values, for the database and the HTTP API.

Reading ignores unknown keys and lets defaults fill missing ones, so a field with a default can be
added without a migration. pydantic would do the same, but every command would pay for importing it.
"""

import dataclasses
import math
from collections.abc import Callable
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from failtrace.core.errors import BadInput
from failtrace.core.text import well_formed

T = TypeVar("T")
_Reader = Callable[[Any], Any]


def to_json(value: Any) -> Any:
    """A value that a strict JSON writer accepts."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {to_json(key): to_json(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


def from_json(kind: type[T], value: Any) -> T:
    try:
        return cast(T, _reader(cast(Any, kind))(value))
    except (TypeError, ValueError) as error:
        raise BadInput(f"not a valid {getattr(kind, '__name__', kind)}: {error}") from None


@cache
def _reader(kind: Any) -> _Reader:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return lambda value: value
    if origin in (UnionType, Union):
        (present,) = (_reader(argument) for argument in arguments if argument is not NoneType)
        return lambda value: None if value is None else present(value)
    if origin in (list, tuple):
        item = _reader(arguments[0])
        return lambda value: origin(map(item, _expect(list, value)))
    if origin is dict:
        entry = _reader(arguments[1])
        return lambda value: {well_formed(key): entry(item) for key, item in _expect(dict, value).items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        readers = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
        return lambda value: kind(
            **{name: readers[name](item) for name, item in _expect(dict, value).items() if name in readers}
        )
    if issubclass(kind, Enum):
        return cast(_Reader, kind)
    if kind is float:
        return lambda value: float(_expect(int | float, value))
    if kind is str:
        return lambda value: well_formed(_expect(str, value))
    return lambda value: _expect(kind, value)


def _expect(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {getattr(kind, '__name__', 'a number')}, got {type(value).__name__}")
    return value
