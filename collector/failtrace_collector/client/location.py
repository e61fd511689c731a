"""What `--db` names: a file, a PostgreSQL database or a running collector."""

import os
import sys
from pathlib import Path

from failtrace.core.errors import BadInput


def data_directory() -> Path:
    if os.path.isabs(chosen := os.environ.get("XDG_DATA_HOME", "")):
        return Path(chosen, "failtrace")
    return (
        Path.home()
        / ("Library/Application Support" if sys.platform == "darwin" else ".local/share")
        / "failtrace"
    )


def default_location() -> str:
    return str(data_directory() / "failtrace.duckdb")


def is_collector(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def database_file(location: str) -> Path | None:
    """The one name of the file, however it was reached; None for a URL."""
    if is_collector(location) or location.startswith(("postgresql://", "postgres://")):
        return None
    if "://" in location or not location:
        raise BadInput("--db must be a file, a postgresql:// URL or a collector's http:// URL")
    return Path(os.path.realpath(os.path.expanduser(location)))


def without_secrets(location: str) -> str:
    """The location as it may be shown: a URL loses its user, password and parameters."""
    scheme, separator, rest = location.partition("://")
    if not separator:
        return location
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
