"""The one way in which a tool call is written as a step's content."""

import json
from typing import Any


def write_call(tool: str, arguments: object) -> str:
    """`arguments` is a JSON value, or text that may hold one."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            return f"{tool}({arguments})"
    return f"{tool}({'' if arguments is None else json.dumps(arguments, ensure_ascii=False, default=str)})"


def read_arguments(content: str) -> dict[str, Any] | None:
    """The named arguments of a call that `write_call` wrote, or None if it has none that parse."""
    try:
        arguments = json.loads(content[content.index("(") + 1 : content.rindex(")")])
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None
