"""Finds the `serve` process that holds a DuckDB file, which only one process can open.

That process writes its address to `<file>.owner` and keeps a lock on it. An unlocked owner file, left by a
crash or copied with the database, is ignored.
"""

import json
import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.records import from_json, to_json
from failtrace_collector.locks import create_locked, try_lock

if TYPE_CHECKING:
    from failtrace_collector.store import Database

log = logging.getLogger("failtrace.collector")

_NOTICE_SECONDS = 5
_TIMEOUT_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Owner:
    url: str
    pid: int
    key: str = field(repr=False)
    """Stands in for a token: whoever can read this file can read the database too."""
    certificate: str | None = None
    """With TLS, the one certificate to expect, since it seldom names a loopback address."""


@contextmanager
def announce(database: Path, owner: Owner) -> Iterator[None]:
    path = _owner_file(database)
    try:
        file = create_locked(path, json.dumps(to_json(owner)).encode())
    except OSError as error:
        raise FailtraceError(f"cannot write {path}: {error.strerror}; choose another --db") from None
    with file:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def owner_of(database: Path) -> Owner | None:
    path = _owner_file(database)
    try:
        with path.open("rb") as file:
            return None if try_lock(file, shared=True) else from_json(Owner, json.load(file))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise FailtraceError(f"cannot read {path}: {error.strerror}; choose another --db") from None


def open_or_find_owner(database: Path) -> "Database | Owner":
    """The file's owner if it has one; otherwise the open database, once no other command holds it."""
    started, noticed = time.monotonic(), False
    while not (owner := owner_of(database)):
        # Not at the top: a command that goes through the owner never loads DuckDB.
        from failtrace_collector.database import open_database

        try:
            return open_database(str(database))
        except TryLater as busy:
            waited = time.monotonic() - started
            if waited > _TIMEOUT_SECONDS:
                raise
            if waited > _NOTICE_SECONDS and not noticed:
                log.warning("waiting for the database: %s", busy)
                noticed = True
        time.sleep(random.SystemRandom().uniform(0.02, 0.08))
    return owner


def _owner_file(database: Path) -> Path:
    return Path(f"{database}.owner")
