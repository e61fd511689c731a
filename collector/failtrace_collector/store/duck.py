"""The DuckDB engine: one file, which one process holds at a time."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.text import one_line
from failtrace_collector.drafts import draft_folder, remove_abandoned_drafts
from failtrace_collector.store.disk_room import DiskRoom, file_size
from failtrace_collector.store.engine import Lock, Row, Session, T

_MEMORY_BYTES = 384 * 10**6  # The default is 80% of the machine.
_BYTES_PER_INDEX_ENTRY = 64
_RESIZE_SECONDS = 60.0
_SETTINGS: dict[str, Any] = {
    "memory_limit": f"{_MEMORY_BYTES}B",
    "threads": 1,  # Our queries are small, and handing them to other threads costs more than it saves.
    "checkpoint_threshold": "48MB",  # Each checkpoint writes the indexes again, whatever has changed.
    "index_scan_max_count": 2**20,  # By default, a lookup that finds over 2,048 rows scans the table.
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
# With the default of 122,880 rows, one checkpoint can stall ingest for many seconds.
_ROW_GROUP_SIZE = 2048
_ANY = "= ANY(?)"
_TRANSIENT = (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.TransactionException)

# The operating system's lock keeps out other processes, but not a second opening by this one.
_open_files: set[Path] = set()
_open_files_lock = threading.Lock()


class DuckSession:
    for_update = skip_locked = ""
    # A checkpoint writes a table's last row group again, so its rows must be small.
    piece_bytes = 4000

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self._parsed = lru_cache(maxsize=128)(lambda sql: connection.extract_statements(sql)[0])
        self._resize_at = 0.0

    def execute(self, sql: str, *parameters: Any) -> list[Row]:
        if _ANY in sql:
            sql, parameters = _without_lists_of_one(sql, parameters)
        return self.connection.execute(self._parsed(sql), parameters).fetchall()

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        if rows:
            self._make_room_for_indexes()
            with self.connection.appender(table, columns=list(columns)) as appender:
                appender.append_rows(rows)

    def upsert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        if rows:
            with self.connection.appender(table, columns=list(columns), action="upsert") as appender:
                appender.append_rows(rows)

    def now(self) -> float:
        return time.time()

    def _make_room_for_indexes(self) -> None:
        """A changed index stays in memory until the next checkpoint, so any fixed limit would be outgrown."""
        if time.monotonic() >= self._resize_at:
            self._resize_at = time.monotonic() + _RESIZE_SECONDS
            ((entries,),) = self.execute("SELECT sum(estimated_size * index_count) FROM duckdb_tables()")
            self.execute(f"SET memory_limit = '{_MEMORY_BYTES + entries * _BYTES_PER_INDEX_ENTRY}B'")


class DuckEngine:
    shared = False

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        # DuckDB's own compression of long values makes reading one of them fifty times slower.
        self.column_types = {"bytes": "BLOB USING COMPRESSION uncompressed", "id": "TEXT"}
        self._path = path.expanduser().resolve()
        self._log = Path(f"{self._path}.wal")
        self._room = DiskRoom(self._path, self._log, lambda: self.read(_reusable_bytes))
        self._writer = threading.Lock()
        self._state = threading.Condition()
        self._idle: list[DuckSession] = []
        self._busy = 0
        self._closed = self._broken = False
        with _open_files_lock:
            if self._path in _open_files:
                raise TryLater(f"{self.name} is in use", retry_after=0.05)
            self._root = self._open()
            _open_files.add(self._path)
        remove_abandoned_drafts(self._path.parent)

    def read(self, work: Callable[[Session], T]) -> T:
        with self._session() as session:
            return work(session)

    def snapshot(self, work: Callable[[Session], T]) -> T:
        with self._session() as session:
            session.connection.begin()
            try:
                result = work(session)
                session.connection.commit()
            except BaseException:
                with suppress(duckdb.Error):
                    session.connection.rollback()
                raise
            return result

    def write(self, work: Callable[[Session], T], lock: Lock = Lock.NONE) -> T:
        with self._writer:
            result = self.snapshot(work)
            # DuckDB makes a new log after each checkpoint, with the process's umask.
            with suppress(OSError):
                self._log.chmod(0o600)
            with suppress(TryLater):
                if self._room.wants_checkpoint():
                    self.read(_checkpoint)
            return result

    def check_room(self) -> None:
        if not self._room.admits_spans():
            raise TryLater(
                f"the disk that holds {self.name} is full; free some room, or delete runs with "
                "`failtrace db prune --max-size SIZE`"
            )

    def reclaim(self) -> None:
        with self._writer:
            self._room.release_reserve()
            self.read(_checkpoint)

    def disk_bytes(self) -> int:
        return file_size(self._path) + file_size(self._log)

    def close(self, *, tidy: bool = True) -> None:
        with self._state:
            if self._closed:
                return
            self._closed = True
            if not tidy:
                with suppress(duckdb.Error):
                    self._root.execute("PRAGMA disable_checkpoint_on_shutdown")
            self._room.release_reserve()
            self._disconnect()
        with _open_files_lock:
            _open_files.discard(self._path)

    @contextmanager
    def _session(self) -> Iterator[DuckSession]:
        try:
            session = self._borrow()
            try:
                yield session
            finally:
                with self._state:
                    self._idle.append(session)
                    self._busy -= 1
                    self._state.notify_all()
        except (duckdb.FatalException, *_TRANSIENT) as error:
            # A checkpoint that meets a full disk invalidates the instance; the file and its log are intact.
            if isinstance(error, duckdb.FatalException | duckdb.IOException):
                self._broken = True
            self._room.release_reserve()
            raise TryLater(f"{self.name} cannot be used now: {one_line(str(error))}") from None

    def _borrow(self) -> DuckSession:
        with self._state:
            if self._broken:
                self._state.wait_for(lambda: not self._busy or not self._broken)
            if self._closed:
                raise TryLater(f"{self.name} is closed")
            if self._broken:
                self._disconnect()
                self._root = self._open()
                self._broken = False
                self._state.notify_all()
            session = (
                self._idle.pop() if self._idle else DuckSession(self._root.cursor().execute("USE store"))
            )
            self._busy += 1
            return session

    def _disconnect(self) -> None:
        self._state.wait_for(lambda: not self._busy)
        while self._idle:
            self._idle.pop().connection.close()
        self._root.close()

    def _open(self, attempts: int = 3) -> duckdb.DuckDBPyConnection:
        try:
            if not self._path.exists() or (self._path.is_file() and not self._path.stat().st_size):
                _create(self._path)
            with self._path.open("rb") as file:
                if file.read(12)[8:] != b"DUCK":
                    raise FailtraceError(f"{self.name} is not a failtrace database; give --db another path")
            return _attach(self._path)
        except OSError as error:
            raise FailtraceError(
                f"cannot open the database {self.name}: {error.strerror}; give --db another path"
            ) from None
        except duckdb.Error as error:
            # A taken lock has no error class of its own, and its holder may have left just now.
            if _is_locked(self._path):
                raise TryLater(f"{self.name} is in use by another process", retry_after=0.05) from None
            if attempts > 1:
                return self._open(attempts - 1)
            kind = TryLater if self._broken else FailtraceError
            raise kind(f"cannot open the database {self.name}: {one_line(str(error))}") from None


def _is_locked(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False


def _checkpoint(session: Session) -> None:
    session.execute("CHECKPOINT")


def _reusable_bytes(session: Session) -> int:
    query = "SELECT free_blocks * block_size FROM pragma_database_size() WHERE database_name = 'store'"
    return int(session.execute(query)[0][0])


def _without_lists_of_one(sql: str, parameters: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """`= ANY` is planned as a join, which takes twice as long as a comparison."""
    head, _, tail = sql.partition(_ANY)
    position = head.count("?")
    if len(keys := parameters[position]) != 1:
        return sql, parameters
    return f"{head}= ?{tail}", (*parameters[:position], keys[0], *parameters[position + 1 :])


def _attach(path: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config=_SETTINGS)
    try:
        quoted = str(path).replace("'", "''")
        connection.execute("SET temp_directory = ?", [f"{path}.tmp"])
        connection.execute(f"ATTACH '{quoted}' AS store (TYPE duckdb, ROW_GROUP_SIZE {_ROW_GROUP_SIZE})")
    except BaseException:
        connection.close()
        raise
    return connection


def _create(path: Path) -> None:
    """The file appears whole and private, or not at all."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with draft_folder(path.parent) as folder:
        draft = folder / "draft.duckdb"
        _attach(draft).close()
        draft.chmod(0o600)
        try:
            os.link(draft, path)
        except OSError:
            # Another process was quicker, the file is there but empty, or the file system has no links.
            if not path.exists() or not path.stat().st_size:
                draft.replace(path)
