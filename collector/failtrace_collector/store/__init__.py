"""Spans, runs and verdicts in a DuckDB file or in PostgreSQL.

One body of SQL serves both. `engine` says what an engine must do; `duck` and `postgres` do it. A
repository is a module of functions that take a session (`spans`, `runs`, `jobs` and so on), with
its tables in `schema`. `Database` puts them together into transactions.
"""

from failtrace_collector.store.database import Database
from failtrace_collector.store.spans import Receipt

__all__ = ["Database", "Receipt"]
