"""What the adapters of the three AutoGen APIs have in common. It imports none of them."""

from typing import Any


def first_argument(args: tuple[Any, ...], kwargs: dict[str, Any], name: str) -> Any:
    """A wrapper passes arguments on as they came, since a subclass may have its own signature."""
    return args[0] if args else kwargs.get(name)
