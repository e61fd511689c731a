"""What the repositories need from a database engine."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, Protocol, TypeVar

from failtrace.core.text import well_formed

T = TypeVar("T")
Row = tuple[Any, ...]
MAX_INTEGER = 2**63 - 1


class Lock(Enum):
    """What a transaction keeps out. It matters on PostgreSQL; DuckDB's writers take turns anyway."""

    NONE = auto()
    KEEP_RUNS = auto()
    """Nobody assembles, merges or deletes runs meanwhile. Any number may hold this at once."""
    CHANGE_RUNS = auto()


class Session(Protocol):
    """Parameters are written `?`, and a list of keys is matched with `= ANY(?)`."""

    for_update: str
    """Ends a SELECT whose rows no other transaction may change."""
    skip_locked: str
    """The same, but passes over rows that another transaction holds."""
    piece_bytes: int
    """The longest value that suits the engine. A chunk's body is stored in pieces of this size."""

    def execute(self, sql: str, *parameters: Any) -> list[Row]: ...

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None: ...

    def upsert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        """Insert or replace. The first column is the table's key."""

    def now(self) -> float:
        """Seconds on the one clock that all users of the database share."""


class Engine(Protocol):
    """Thread-safe. A database that is busy, full or out of reach raises `TryLater`."""

    name: str
    """The location, without any password."""
    shared: bool
    """Whether other processes may be using the database now."""
    column_types: dict[str, str]

    def read(self, work: Callable[[Session], T]) -> T: ...

    def snapshot(self, work: Callable[[Session], T]) -> T:
        """Like `read`, but every statement sees the same moment."""

    def write(self, work: Callable[[Session], T], lock: Lock = Lock.NONE) -> T:
        """Commit `work` durably. It is called again if it loses a race for a key."""

    def check_room(self) -> None:
        """Raise `TryLater` if new spans would use up the room that deleting and other work need."""

    def reclaim(self) -> None:
        """Make the room of deleted rows usable again."""

    def disk_bytes(self) -> int: ...

    def close(self, *, tidy: bool = True) -> None:
        """Without `tidy`, a file's log is not folded into it, so that neither changes."""


def storable(text: str) -> str:
    """PostgreSQL's text cannot hold NUL. Only summaries pass through here; spans are kept as bytes."""
    return well_formed(text).replace("\0", "\ufffd")


def bounded(number: int) -> int:
    return max(0, min(number, MAX_INTEGER))
