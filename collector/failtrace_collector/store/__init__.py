"""Spans, runs and verdicts in a DuckDB file or in PostgreSQL.

One body of SQL serves both. `engine` says what an engine must do; `duck` and `postgres` do it. A
repository is a module of functions that take a session (`spans`, `runs`, `jobs` and so on), with
its tables in `schema`. `Database` puts them together into transactions.
"""

from failtrace.core.errors import FailtraceError
from failtrace_collector.client.location import database_file
from failtrace_collector.store.database import Database
from failtrace_collector.store.engine import Engine
from failtrace_collector.store.schema import migrate
from failtrace_collector.store.spans import MAX_SPANS_PER_RUN, Receipt

__all__ = ["Database", "Receipt", "open_database"]


def open_database(location: str, *, max_spans_per_run: int = MAX_SPANS_PER_RUN) -> Database:
    """Open or create a database. A file that is open elsewhere raises `TryLater`."""
    engine = _engine(location)
    try:
        migrate(engine)
    except BaseException:
        engine.close(tidy=False)
        raise
    return Database(engine, max_spans_per_run)


def _engine(location: str) -> Engine:
    if path := database_file(location):
        from failtrace_collector.store.duck import DuckEngine

        return DuckEngine(path)
    try:
        from failtrace_collector.store.postgres import PostgresEngine
    except ImportError:
        raise FailtraceError("PostgreSQL needs its driver: pip install 'psycopg[binary,pool]'") from None
    return PostgresEngine(location)
