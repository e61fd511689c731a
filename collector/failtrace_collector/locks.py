"""File locks as signs of life: the system drops them when their process dies, however it dies."""

import fcntl
import os
from pathlib import Path
from typing import BinaryIO


def try_lock(file: BinaryIO, *, shared: bool = False) -> bool:
    """Lock the file until it is closed, unless someone else has."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def create_locked(path: Path, content: bytes = b"") -> BinaryIO:
    """Put a private file at `path` that nobody ever sees unlocked or half written."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.new")
    draft.unlink(missing_ok=True)
    file = open(draft, "x+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(content)
        draft.replace(path)
    except OSError:
        file.close()
        draft.unlink(missing_ok=True)
        raise
    return file
