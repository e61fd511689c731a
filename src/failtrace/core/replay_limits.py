"""What the user lets a replay do. Apart from `replay`, so that the command line can start without it."""

from collections.abc import Iterable

ALL_TOOLS = "*"
MAX_MODEL_CALLS = 100


def tool_names(given: Iterable[str]) -> tuple[str, ...]:
    """From lists as a user writes them: with commas or spaces between the names, or `all`."""
    names = (name for each in given for name in each.replace(",", " ").split())
    return tuple(ALL_TOOLS if name == "all" else name for name in names)
