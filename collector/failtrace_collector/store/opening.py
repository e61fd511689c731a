"""Picks the engine for a location, and brings its tables up to the current format."""

from failtrace.core.errors import FailtraceError
from failtrace_collector.client.location import database_file
from failtrace_collector.store.engine import Engine
from failtrace_collector.store.schema import migrate


def open_engine(location: str) -> Engine:
    engine = _engine(location)
    try:
        migrate(engine)
    except BaseException:
        engine.close(tidy=False)
        raise
    return engine


def _engine(location: str) -> Engine:
    if path := database_file(location):
        from failtrace_collector.store.duck import DuckEngine

        return DuckEngine(path)
    try:
        from failtrace_collector.store.postgres import PostgresEngine
    except ImportError:
        raise FailtraceError("PostgreSQL needs its driver: pip install 'psycopg[binary,pool]'") from None
    return PostgresEngine(location)
