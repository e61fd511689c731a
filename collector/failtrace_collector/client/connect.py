"""Reaches the store that `--db` names, whoever else is using it."""

import os
from functools import partial
from typing import Any, Protocol, Self, cast

from failtrace.core.store import Store
from failtrace_collector.client.local import LocalFile
from failtrace_collector.client.location import database_file, default_location, is_collector
from failtrace_collector.client.remote import Remote
from failtrace_collector.client.spool_file import merge_abandoned

__all__ = ["Connection", "connect", "default_location"]


class Connection(Store, Protocol):
    """A store that closes at the end of a `with` block. Threads may share it."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...


class _Route(Protocol):
    def call(self, name: str, *arguments: Any, **keywords: Any) -> Any: ...

    def close(self) -> None: ...


class _Postgres:
    """Any number of processes may hold it open."""

    def __init__(self, url: str) -> None:
        from failtrace_collector.database import open_database

        self._database = open_database(url)

    def call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._database, name)(*arguments, **keywords)

    def close(self) -> None:
        self._database.close()


class _Connection:
    """Every method of `Store`, sent down one route."""

    def __init__(self, route: _Route) -> None:
        self._route = route

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Store, name):
            raise AttributeError(name)
        return partial(self._route.call, name)

    def close(self) -> None:
        self._route.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(location: str) -> Connection:
    """`location` is a file, a PostgreSQL URL or a collector's URL. Spools that crashes left are merged."""
    route: _Route
    if path := database_file(location):
        route = LocalFile.at(path)
    elif is_collector(location):
        route = Remote(location, os.environ.get("FAILTRACE_TOKEN", "").strip())
    else:
        route = _Postgres(location)
    connection = cast(Connection, _Connection(route))
    merge_abandoned(location, connection)
    return connection
