"""Keeps a DuckDB file from filling its disk so far that nothing could be deleted.

Deleting writes to the log, and frees room only at a checkpoint, which writes too. So spans are refused
while there is still room, and the log stays short when room is scarce. In case another program fills
the disk, a nameless file holds a reserve.
"""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

_MIB = 2**20
_RESERVE_BYTES = 4 * _MIB
_LEAST_FREE_BYTES = _MIB
_CHECKPOINT_BYTES = 10 * _MIB
"""A checkpoint writes each table's last row group again, besides what is in the log."""
_INDEX_SHARE, _MOST_INDEX_BYTES = 0.05, 1024 * _MIB
"""It also writes the indexes again, and they grow with the file."""


class DiskRoom:
    """The file seldom shrinks, so the free blocks inside it, which `reusable_bytes` gives, count as room."""

    def __init__(self, path: Path, log: Path, reusable_bytes: Callable[[], int]) -> None:
        self._path, self._log, self._reusable_bytes = path, log, reusable_bytes
        self._reserve: IO[bytes] | None = None
        self._lock = threading.Lock()

    def admits_spans(self) -> bool:
        free = self._free_bytes()
        if free > _RESERVE_BYTES + _CHECKPOINT_BYTES:
            self._take_reserve()
        elif free < _LEAST_FREE_BYTES:
            self.release_reserve()
        return free >= _LEAST_FREE_BYTES and self._fits_checkpoint(free - _LEAST_FREE_BYTES)

    def wants_checkpoint(self) -> bool:
        """A checkpoint that does not fit would fail, and use up what room is left."""
        free = self._free_bytes()
        return 4 * file_size(self._log) > free and self._fits_checkpoint(free)

    def release_reserve(self) -> None:
        with self._lock:
            if self._reserve:
                self._reserve.close()
            self._reserve = None

    def _fits_checkpoint(self, free: float) -> bool:
        indexes = min(file_size(self._path) * _INDEX_SHARE, _MOST_INDEX_BYTES)
        needed = _CHECKPOINT_BYTES + indexes + file_size(self._log)
        return free >= needed or free + self._reusable_bytes() >= needed

    def _take_reserve(self) -> None:
        with self._lock, suppress(OSError):
            if not self._reserve and hasattr(os, "posix_fallocate"):
                self._reserve = tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115
                os.posix_fallocate(self._reserve.fileno(), 0, _RESERVE_BYTES)

    def _free_bytes(self) -> float:
        try:
            usage = shutil.disk_usage(self._path.parent)
        except OSError:
            return float("inf")
        return usage.free if usage.total else float("inf")  # Some network file systems report no size.


def file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
