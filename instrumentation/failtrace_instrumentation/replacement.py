"""From an agent function's result to the text of its step, and from a changed text back to a result."""

import copy
import json
from dataclasses import dataclass
from typing import Any

from failtrace_instrumentation.content import fields_of, parsed
from failtrace_instrumentation.guard import guarded


@dataclass
class Spoken:
    """A tool's result that says `text` and does more, such as a hand-off. A change keeps the rest."""

    text: str
    value: Any
    is_changed: bool = False


def spoken(value: Any) -> Any:
    """Of a message, or a model's whole response, the text; any other value as it is."""
    return _content(value) or value


def in_place_of(original: Any, text: str) -> Any:
    """A user's text as a value of the type that the program expects there."""
    if isinstance(original, str):
        return text
    if isinstance(original, Spoken):
        return Spoken(text, original.value, is_changed=True)
    if _content(original):
        changed = copy.deepcopy(original)
        holder = _message(changed)
        (holder if isinstance(holder, dict) else vars(holder))["content"] = text
        return changed
    if not text:
        return type(original)() if type(original) in (list, tuple, dict, set, int, float) else None
    value = parsed(text)
    if isinstance(value, dict) and isinstance(original, dict):
        return original | value if value.keys() <= original.keys() else value
    if isinstance(value, dict) and (fields := fields_of(original)) is not None:
        changed = copy.copy(original)
        for name in value.keys() & fields.keys():
            object.__setattr__(changed, name, shaped_like(fields[name], value[name]))
        return changed
    if isinstance(value, list) and type(original) in (tuple, set, frozenset):
        return type(original)(value)
    if type(original).__name__ == "Decimal" and isinstance(value, int | float):
        return type(original)(text)
    return value


@guarded
def _content(value: Any) -> str | None:
    item = _message(value)
    fields = item if isinstance(item, dict) else fields_of(item) or {}
    is_message = "role" in fields or type(item).__name__.endswith("Message")
    return fields["content"] if is_message and isinstance(fields.get("content"), str) else None


def _message(value: Any) -> Any:
    return value.choices[0].message if type(value).__name__ == "ChatCompletion" and value.choices else value


def shaped_like(original: Any, value: Any) -> Any:
    return value if isinstance(value, str) else in_place_of(original, json.dumps(value))
