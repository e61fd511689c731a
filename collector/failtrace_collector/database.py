"""Opens a database: the store, with the assembler that its reads need."""

from failtrace_collector.settling.assembler import Assembler
from failtrace_collector.store.database import Database
from failtrace_collector.store.opening import open_engine
from failtrace_collector.store.spans import MAX_SPANS_PER_RUN


def open_database(location: str, *, max_spans_per_run: int = MAX_SPANS_PER_RUN) -> Database:
    """Open or create a database. A file that is open elsewhere raises `TryLater`."""
    return Database(open_engine(location), Assembler, max_spans_per_run)
