"""Opens a database: the store, with the assembler that its reads need."""

from failtrace_collector.store import open_database

__all__ = ["open_database"]
