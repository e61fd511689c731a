"""Reaches the store that `--db` names, whoever else is using it."""

import os
from typing import Protocol, Self

from failtrace.core.store import Store
from failtrace_collector.client.local import LocalFile
from failtrace_collector.client.location import database_file, default_location, is_collector
from failtrace_collector.client.remote import Remote
from failtrace_collector.client.spool_file import merge_abandoned
from failtrace_collector.client.store_client import StoreClient

__all__ = ["Connection", "connect", "default_location"]


class Connection(Store, Protocol):
    """A store that closes at the end of a `with` block. Threads may share it."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...


def connect(location: str) -> Connection:
    """`location` is a file, a PostgreSQL URL or a collector's URL. Spools that crashes left are merged."""
    connection: Connection
    if path := database_file(location):
        connection = StoreClient(LocalFile.at(path))
    elif is_collector(location):
        connection = StoreClient(Remote(location, os.environ.get("FAILTRACE_TOKEN", "").strip()))
    else:
        from failtrace_collector.database import open_database

        connection = open_database(location)
    merge_abandoned(location, connection)
    return connection
