"""Folders for files that are not finished yet. One that a killed process left is removed later."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".failtrace-draft-"


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A private folder that lasts as long as the block. Its lock shows that its maker is alive."""
    remove_abandoned_drafts(parent)
    while True:
        folder = Path(tempfile.mkdtemp(dir=parent, prefix=_PREFIX))
        with suppress(_Taken), _locked(folder):
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
            return


def remove_abandoned_drafts(parent: Path) -> None:
    with suppress(OSError):
        for folder in list(parent.glob(_PREFIX + "*")):
            with suppress(_Taken, OSError), _locked(folder):
                shutil.rmtree(folder)


class _Taken(Exception):
    """Another process has locked the folder, or has removed it."""


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        raise _Taken from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _Taken from None
        if not folder.exists():
            raise _Taken
        yield
    finally:
        os.close(descriptor)
