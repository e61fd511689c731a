"""Numbers with their labels: the JSON key above each, or the words beside it."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from failtrace.core.values import Kind, Value, find_values
from failtrace_attributor.evidence.units import UNITS, Unit, unit_of
from failtrace_attributor.evidence.wording import STOP_WORDS, stems, words

_MOST_FIELDS = 300
_BOUNDARY = re.compile(r"[,;.!?()\n\d]|\b(?:and|but|so|or|with|from|to|than|while|which)\b", re.I)
# In "120 a night" and "480 for the stay", what follows is not what the number counts.
_OTHER_THING = re.compile(r"/|\b(?:a|an|per|each|every|for|in|on|at|by|after|before)\b", re.I)


@dataclass(frozen=True, slots=True)
class Field:
    label: frozenset[str]
    """Stems, without units."""
    name: str
    number: float
    text: str
    unit: Unit | None


def parse(text: str) -> Any:
    """A JSON or Python object or list; None for anything else."""
    text = text.strip()
    if not text.startswith(("{", "[")) or not text.endswith(("}", "]")):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if len(text) > 5000:
            return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _containers(data: Any) -> Iterator[tuple[str, Any]]:
    """Everything inside `data` under its nearest key, breadth first."""
    found = [("", data)]
    for name, item in found:
        yield name, item
        if len(found) < 10 * _MOST_FIELDS:
            if isinstance(item, dict):
                found += ((str(key), inner) for key, inner in islice(item.items(), _MOST_FIELDS))
            elif isinstance(item, list | tuple):
                found += ((name, inner) for inner in item[:_MOST_FIELDS])


def leaves(data: Any) -> list[tuple[str, Any]]:
    scalars = (pair for pair in _containers(data) if isinstance(pair[1], str | int | float))
    return list(islice(scalars, _MOST_FIELDS))


def totals(data: Any) -> set[float]:
    """The counts, sums and means that a reader may fairly take from the data."""
    found = {float(len(item)) for _, item in _containers(data) if isinstance(item, list | dict)}
    columns: dict[str, list[float]] = {}
    for name, item in leaves(data):
        if isinstance(item, bool) or is_number(item):
            columns.setdefault(name, []).append(float(item))
        else:
            columns.setdefault(f"{name}={item}", []).append(1.0)
    for column in columns.values():
        if len(column) > 1:
            found |= {sum(column), sum(column) / len(column), float(column.count(0.0))}
    return found


def is_number(item: object) -> bool:
    return isinstance(item, int | float) and not isinstance(item, bool) and abs(item) < 1e18


def unit_named(name: str) -> Unit | None:
    """The unit in a key such as `weight_kg`."""
    parts = words(name)
    named = parts[: parts.index("per")] if "per" in parts else parts
    # An argument that is only called `c` or `m` is a variable.
    return next((UNITS[word] for word in reversed(named) if word in UNITS and len(name) > 1), None)


def fields_in(text: str, values: Sequence[Value], data: Any) -> list[Field]:
    if data is None:
        return [_from_prose(text, value) for value in values if value.kind is Kind.NUMBER]
    found = []
    for name, item in leaves(data):
        if is_number(item):
            found.append(Field(_label(name), name, float(item), str(item), unit_named(name)))
        elif isinstance(item, str) and len(item) <= 200 and not item.isalpha():
            for field in fields_in(item, find_values(item), None):
                label, unit = field.label or _label(name), field.unit or unit_named(name)
                found.append(Field(label, field.name or name, field.number, field.text, unit))
    return found


def _from_prose(text: str, value: Value) -> Field:
    before = _BOUNDARY.split(text[max(0, value.start - 40) : value.start])[-1]
    after = _OTHER_THING.split(_BOUNDARY.split(text[value.end : value.end + 40])[0])[0]
    near = words(" ".join([*before.split()[-4:], *after.split()[:3]]))
    name = " ".join(word for word in near if word not in STOP_WORDS)
    return Field(_label(name), name, value.number, value.text, unit_of(value))


def _label(name: str) -> frozenset[str]:
    return stems(" ".join(word for word in words(name) if word not in UNITS))
