"""The PostgreSQL engine: any number of processes, each with a small pool of connections."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.text import one_line
from failtrace_collector.store.engine import Lock, Row, Session, T

_RUNS_LOCK = int.from_bytes(b"failtrce")
_LOCKS = {Lock.KEEP_RUNS: "pg_advisory_xact_lock_shared", Lock.CHANGE_RUNS: "pg_advisory_xact_lock"}
_LOST_RACE = (errors.UniqueViolation, errors.DeadlockDetected, errors.SerializationFailure)
_ATTEMPTS = 8
_POOL_SIZE = 8
# Shorter than an exporter's 10 s, so that it hears "try later" and does not time out.
_TIMEOUT_SECONDS = 3


class PostgresSession:
    for_update = "FOR UPDATE"
    skip_locked = "FOR UPDATE SKIP LOCKED"
    piece_bytes = 2**20

    def __init__(self, connection: psycopg.Connection[Row]) -> None:
        self.connection = connection

    def execute(self, sql: str, *parameters: Any) -> list[Row]:
        cursor = self.connection.execute(sql.replace("%", "%%").replace("?", "%s"), parameters, binary=True)
        return cursor.fetchall() if cursor.description else []

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        self._insert(table, columns, rows, "")

    def upsert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        changes = ", ".join(f"{column} = excluded.{column}" for column in columns[1:])
        self._insert(table, columns, rows, f"ON CONFLICT ({columns[0]}) DO UPDATE SET {changes}")

    def now(self) -> float:
        return float(self.execute("SELECT date_part('epoch', clock_timestamp())")[0][0])

    def _insert(self, table: str, columns: Sequence[str], rows: Sequence[Row], ending: str) -> None:
        if rows:
            values = ", ".join(["%s"] * len(columns))
            statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values}) {ending}"
            self.connection.cursor().executemany(statement, rows)


class PostgresEngine:
    shared = True

    def __init__(self, url: str) -> None:
        # Byte order lets an index find an id by its prefix.
        self.column_types = {"bytes": "BYTEA", "id": 'TEXT COLLATE "C"'}
        try:
            parts = conninfo_to_dict(url)
        except psycopg.Error:
            # The driver's message would repeat the URL, password and all.
            raise FailtraceError(
                "not a valid URL: expected postgresql://USER:PASSWORD@HOST/DATABASE"
            ) from None
        port = f":{parts['port']}" if "port" in parts else ""
        self.name = f"postgresql://{parts.get('host', '')}{port}/{parts.get('dbname', '')}"
        options: dict[str, Any] = {
            "connect_timeout": 5,
            # A server that vanishes without a word, as in a failover, would else be waited for for hours.
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            "application_name": "failtrace",
            **parts,
            "autocommit": True,
            "client_encoding": "utf8",
            "prepare_threshold": None,  # A plan made while the tables were empty would scan them for ever.
        }
        try:
            psycopg.connect(**options).close()  # A pool would hide the reason behind a timeout.
        except psycopg.Error as error:
            raise FailtraceError(
                f"cannot connect to {self.name}: {one_line(str(error))}; check --db and the server"
            ) from None
        self._pool: ConnectionPool[psycopg.Connection[Row]] = ConnectionPool(
            kwargs=options,
            min_size=1,
            max_size=_POOL_SIZE,
            timeout=_TIMEOUT_SECONDS,
            reconnect_timeout=_TIMEOUT_SECONDS,  # Else its pauses grow to minutes during an outage.
            open=True,
        )

    def read(self, work: Callable[[Session], T]) -> T:
        with self._session() as session:
            return work(session)

    def snapshot(self, work: Callable[[Session], T]) -> T:
        with self._session() as session, session.connection.transaction():
            session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            return work(session)

    def write(self, work: Callable[[Session], T], lock: Lock = Lock.NONE) -> T:
        for attempt in range(_ATTEMPTS):
            with self._session() as session:
                try:
                    with session.connection.transaction():
                        # A frozen process must not hold its locks for ever.
                        session.execute("SET LOCAL idle_in_transaction_session_timeout = '30s'")
                        if lock is not Lock.NONE:
                            session.execute(f"SELECT {_LOCKS[lock]}({_RUNS_LOCK})")
                        return work(session)
                except _LOST_RACE:
                    pass
            time.sleep(random.SystemRandom().uniform(0, 0.005 * 2**attempt))
        raise TryLater(f"{self.name} is busy")

    def check_room(self) -> None:
        """The server's disk cannot be seen from here."""

    def reclaim(self) -> None:
        """Autovacuum does it."""

    def disk_bytes(self) -> int:
        query = "SELECT pg_database_size(current_database())"
        return int(self.read(lambda session: session.execute(query))[0][0])

    def close(self, *, tidy: bool = True) -> None:
        self._pool.close()

    @contextmanager
    def _session(self) -> Iterator[PostgresSession]:
        connection = None
        try:
            with self._pool.connection() as connection:
                yield PostgresSession(connection)
        except (
            psycopg.OperationalError,
            errors.ReadOnlySqlTransaction,
            errors.IdleInTransactionSessionTimeout,
        ) as error:
            if connection is not None and connection.broken:
                self._pool.check()  # After a restart the pool's other connections are dead too.
            raise TryLater(f"{self.name} cannot be used now: {one_line(str(error))}") from None
        except errors.InsufficientPrivilege as error:
            raise FailtraceError(
                f"{self.name}: {error.diag.message_primary}; connect as the database's owner"
            ) from None
