"""Copies a whole database into an empty one, of either engine. It knows no table but `chunks`."""

from contextlib import closing
from pathlib import Path

from failtrace.core.errors import BadInput, FailtraceError
from failtrace_collector.drafts import draft_folder
from failtrace_collector.store import spans
from failtrace_collector.store.engine import Engine, Lock, Session
from failtrace_collector.store.schema import migrate, tables

_PORTION_BYTES = 16 * 2**20
_NOT_COPIED = frozenset({"failtrace_migrations", "heartbeats"})


def backup(source: Engine, target: Path) -> None:
    """The file appears only once it is whole."""
    from failtrace_collector.store.duck import DuckEngine

    if target.exists():
        raise BadInput(f"{target} already exists; a backup needs a new file")
    try:
        with draft_folder(target.parent) as folder:
            draft = folder / "backup.duckdb"
            with closing(DuckEngine(draft)) as engine:
                migrate(engine)
                # With no transaction, each portion is committed alone and leaves memory.
                engine.read(lambda copy: source.snapshot(lambda session: _copy(session, copy)))
            draft.replace(target)
    except OSError as error:
        raise FailtraceError(f"cannot write {target}: {error.strerror}") from None


def move(source: Engine, target: Engine) -> None:
    """In one transaction, so the target gets everything or nothing."""

    def fill(session: Session) -> None:
        for table in tables(session):
            if table not in _NOT_COPIED and session.execute(f"SELECT 1 FROM {table} LIMIT 1"):
                raise BadInput(f"{target.name} already holds data; move into an empty database")
        source.snapshot(lambda origin: _copy(origin, session))

    target.write(fill, Lock.CHANGE_RUNS)


def _copy(source: Session, target: Session) -> None:
    columns = {table: _columns(source, table) for table in tables(source) if table not in _NOT_COPIED}
    by_trace = [table for table in columns if "trace_id" in columns[table]]

    def copy(table: str, condition: str = "TRUE", *parameters: object) -> None:
        rows = source.execute(
            f"SELECT {', '.join(columns[table])} FROM {table} WHERE {condition}", *parameters
        )
        target.insert(table, columns[table], rows)

    query = (
        f"SELECT trace_id, sum({spans.STORED_SIZE}) FROM chunks GROUP BY trace_id ORDER BY min(arrived_at)"
    )
    sizes: dict[str, int] = dict(source.execute(query))
    for table in by_trace:  # Feedback may come before its trace.
        query = f"SELECT DISTINCT trace_id FROM {table}"
        sizes |= {trace_id: 0 for (trace_id,) in source.execute(query) if trace_id not in sizes}
    for trace_ids in spans.portions(sizes, _PORTION_BYTES):
        for table in by_trace:
            copy(table, "trace_id = ANY(?)", trace_ids)
    for table in columns.keys() - by_trace:
        copy(table)


def _columns(session: Session, table: str) -> list[str]:
    rows = session.execute(
        "SELECT column_name::TEXT FROM information_schema.columns WHERE table_name = ? "
        "AND table_catalog = current_database() AND table_schema = current_schema() "
        "ORDER BY ordinal_position",
        table,
    )
    return [name for (name,) in rows]
