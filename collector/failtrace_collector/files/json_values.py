"""Reading JSON that another program wrote, in which any value may be missing or of another type."""

import re
from typing import Any

from failtrace_collector.dialects.values import sequence

Json = dict[str, Any]


def objects(value: Any) -> list[Json]:
    """The objects in a list."""
    return [item for item in sequence(value) if isinstance(item, dict)]


def pick(record: Json, *keys: str) -> Any:
    """The first of these that has a value. Each is given in snake case, and also found in camel case."""
    for key in keys:
        for spelling in (key, re.sub("_(.)", lambda letter: letter[1].upper(), key)):
            if (value := record.get(spelling)) not in (None, ""):
                return value
    return None
