"""What the store asks of `settling/`, which is built on it."""

from collections.abc import Collection
from typing import Protocol

from failtrace.core.run import Run


class Assembler(Protocol):
    """Turns stored spans into runs. Reads need it, because steps are not stored."""

    def settle(self, trace_ids: Collection[str]) -> None:
        """Save these traces' runs as final, and queue those that failed."""

    def preview(self, trace_ids: Collection[str], *, only_complete: bool = False) -> None:
        """Save the runs as they stand. The traces stay pending, and no job is queued.

        `only_complete` skips traces that lack their top span, which would read as programs that died.
        """

    def runs_of(self, members: frozenset[str]) -> list[Run]:
        """The runs that these traces make together, with their marks applied. Nothing is saved."""
