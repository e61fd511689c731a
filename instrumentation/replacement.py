"""Turns the text that a user gives for a step into a value that the program can use."""

import copy
import json
from typing import Any

from failtrace.instrumentation.content import fields_of, parsed


def in_place_of(original: Any, text: str) -> Any:
    """A user's text as a value of the type that the program expects there."""
    if isinstance(original, str):
        return text
    if not text:
        return type(original)() if type(original) in (list, tuple, dict, set, int, float) else None
    value = parsed(text)
    if isinstance(value, dict) and isinstance(original, dict):
        return original | value if value.keys() <= original.keys() else value
    if isinstance(value, dict) and (fields := fields_of(original)) is not None:
        changed = copy.copy(original)
        for name in value.keys() & fields.keys():
            object.__setattr__(changed, name, _shaped_like(fields[name], value[name]))
        return changed
    if isinstance(value, list) and type(original) in (tuple, set, frozenset):
        return type(original)(value)
    if type(original).__name__ == "Decimal" and isinstance(value, int | float):
        return type(original)(text)
    return value


def _shaped_like(original: Any, value: Any) -> Any:
    return value if isinstance(value, str) else in_place_of(original, json.dumps(value))
