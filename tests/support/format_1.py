"""The database that release 1 wrote, as a DuckDB file or moved into PostgreSQL, not yet upgraded."""

import gzip
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from failtrace_collector.store import schema
from failtrace_collector.store.duck import DuckEngine
from failtrace_collector.store.opening import open_engine
from tests.support.needs import ROOT


def format_1_file(folder):
    path = Path(folder, "format-1.duckdb")
    path.write_bytes(gzip.decompress((ROOT / "tests/project/formats/1.duckdb.gz").read_bytes()))
    return str(path)


def format_1_tables(folder):
    """Each table's columns and rows."""

    def read(session):
        names = set(schema.tables(session)) - {"failtrace_migrations"}
        columns = {name: [row[0] for row in session.execute(f"DESCRIBE {name}")] for name in names}
        return {name: (columns[name], session.execute(f"SELECT * FROM {name}")) for name in names}

    with closing(DuckEngine(Path(format_1_file(folder)))) as engine:
        return engine.read(read)


def format_1_postgres(url, tables):
    first = patch.object(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
    with first, patch.object(schema.verdicts, "refresh_all"), closing(open_engine(url)) as engine:
        engine.write(lambda session: [session.insert(name, *table) for name, table in tables.items()])
    return url
