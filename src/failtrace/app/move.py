"""Moves a DuckDB file into PostgreSQL."""

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.store import Stats
from failtrace_collector.client.connect import connect
from failtrace_collector.client.location import database_file, is_collector
from failtrace_collector.client.owner import Owner, open_or_find_owner
from failtrace_collector.database import open_database


def move_to_postgres(location: str, url: str) -> Stats:
    if is_collector(url) or database_file(url):
        raise BadInput("the target must be a postgresql:// URL; `failtrace db backup` copies to a file")
    if not (path := database_file(location)) or not path.exists():
        raise BadInput("--db must name the database file to move")
    connect(location).close()  # Merges any spool that a crash left beside the file.
    source = open_or_find_owner(path)
    if isinstance(source, Owner):
        raise FailtraceError(
            f"`failtrace serve` (process {source.pid}) is using {path}; stop it, then move the file"
        )
    with source, open_database(url) as target:
        source.move_into(target)
        return target.stats()
