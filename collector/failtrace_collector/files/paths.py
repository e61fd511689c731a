"""Which files a user means."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_DOCUMENTATION = re.compile(r"(?:readme|licen[cs]e|notice)(?:\.txt)?|.*\.(?:md|rst)", re.IGNORECASE)
_SUFFIXES = re.compile(r"(\.[^.]+(?:\.gz)?)$")
_DATA_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".pb", ".binpb", ".otlp", ".gz"})


def find_files(paths: Iterable[Path | str]) -> list[Path]:
    """The files named, and all below the folders named except hidden ones and documentation."""
    found: list[Path] = []
    for path in map(Path, paths):
        found += sorted(_walk(path), key=_natural_order) if os.path.isdir(path) else [path]
    return list(dict.fromkeys(found))


def log_records_beside(path: Path) -> Path | None:
    """`NAME.logs.jsonl` holds the log records of the spans in `NAME.jsonl`."""
    name = _SUFFIXES.sub(r".logs\1", path.name)
    candidates = (path.with_name(n) for n in (name, name.removesuffix(".gz"), f"{name}.gz") if n != path.name)
    return next(filter(os.path.isfile, candidates), None)


def is_named_as_data(path: Path) -> bool:
    return path.suffix.lower() in _DATA_SUFFIXES


def _walk(folder: Path) -> list[Path]:
    found: list[Path] = []
    errors: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        paths = (Path(parent, n) for n in names if not n.startswith(".") and not _DOCUMENTATION.fullmatch(n))
        found += filter(os.path.isfile, paths)
    # A folder that cannot be listed is passed on, so that reading it reports why.
    return found + [Path(error.filename) for error in errors]


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(path))
