"""The tables, as named migrations. A database's format version is the number that it has applied.

A released migration never changes. Keys lead with the trace id, so that Citus can shard by it.
"""

import logging
from dataclasses import dataclass

from failtrace.core.errors import FailtraceError, TryLater
from failtrace_collector.store import run_schema, verdicts
from failtrace_collector.store.engine import Engine, Lock, Session

_log = logging.getLogger("failtrace.collector")


@dataclass(frozen=True, slots=True)
class Migration:
    """Statements end in semicolons. `{id}` and `{bytes}` stand for the engine's column types."""

    name: str
    common: str
    duckdb: str = ""
    postgres: str = ""


_FILTER = ", ".join(f"filter{word} BIGINT NOT NULL" for word in range(32))

MIGRATIONS = (
    Migration(
        "spans_runs_and_verdicts",
        common="""
        CREATE TABLE chunks (
            trace_id {id} NOT NULL, seq INTEGER NOT NULL, is_logs BOOLEAN NOT NULL,
            arrived_at FLOAT8 NOT NULL, size BIGINT NOT NULL, keys {bytes});
        CREATE TABLE pieces (
            trace_id {id} NOT NULL, seq INTEGER NOT NULL, start INTEGER NOT NULL, body {bytes});
        CREATE TABLE pending (
            trace_id {id} NOT NULL, seq INTEGER NOT NULL, arrived_at FLOAT8 NOT NULL,
            not_before FLOAT8 NOT NULL);
        CREATE TABLE traces (
            trace_id {id} PRIMARY KEY, run_id {id}, chunks INTEGER NOT NULL, spans INTEGER NOT NULL,
            size BIGINT NOT NULL, arrived_at FLOAT8 NOT NULL, settled_at FLOAT8, error TEXT,
            start_ns BIGINT NOT NULL, duration_ns BIGINT NOT NULL, terms {bytes}, """
        + _FILTER
        + """);
        CREATE TABLE links (trace_id {id} NOT NULL, key {id} NOT NULL, seeks BOOLEAN NOT NULL);
        CREATE INDEX links_by_key ON links (key);
        CREATE INDEX links_by_trace ON links (trace_id);
        CREATE TABLE operations (service TEXT NOT NULL, name TEXT NOT NULL);
        CREATE TABLE runs (
            trace_id {id} PRIMARY KEY, trace_ids TEXT NOT NULL, at_ns BIGINT NOT NULL,
            outcome TEXT NOT NULL, symptom TEXT, name TEXT NOT NULL, service TEXT NOT NULL,
            version TEXT NOT NULL, task TEXT NOT NULL, agents TEXT NOT NULL, spans INTEGER NOT NULL,
            steps INTEGER NOT NULL, start_ns BIGINT, end_ns BIGINT, tokens BIGINT NOT NULL,
            replay_of TEXT, words TEXT NOT NULL, digest TEXT NOT NULL, outline {bytes},
            handoffs TEXT NOT NULL, root_span_id TEXT,
            handled TEXT, queued BOOLEAN NOT NULL, labelled BOOLEAN NOT NULL, revision INTEGER NOT NULL,
            status TEXT, who TEXT, step BIGINT, why TEXT, span_id TEXT, category TEXT, confidence FLOAT8,
            method TEXT, verified BOOLEAN NOT NULL, tool TEXT, handoff TEXT, pattern TEXT);
        CREATE TABLE patterns (
            family TEXT NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL, gist TEXT NOT NULL,
            announced BOOLEAN NOT NULL);
        CREATE TABLE webhooks (name TEXT PRIMARY KEY, not_before FLOAT8 NOT NULL);
        CREATE TABLE verdicts (
            trace_id {id} NOT NULL, revision INTEGER NOT NULL, created_at FLOAT8 NOT NULL,
            digest TEXT NOT NULL, outline {bytes}, document {bytes});
        CREATE TABLE jobs (
            trace_id {id} NOT NULL, queued_at FLOAT8 NOT NULL, not_before FLOAT8 NOT NULL,
            token BIGINT, attempts INTEGER NOT NULL, reason TEXT);
        CREATE TABLE marks (trace_id {id} PRIMARY KEY, created_at FLOAT8 NOT NULL, document {bytes});
        CREATE TABLE labels (
            trace_id {id} PRIMARY KEY, created_at FLOAT8 NOT NULL, outline {bytes}, document {bytes});
        CREATE TABLE models (service TEXT PRIMARY KEY, created_at FLOAT8 NOT NULL, document {bytes});
        CREATE TABLE replies (key TEXT PRIMARY KEY, created_at FLOAT8 NOT NULL, document {bytes});
        CREATE TABLE spending (day TEXT PRIMARY KEY, tokens BIGINT NOT NULL);
        CREATE TABLE heartbeats (name TEXT PRIMARY KEY, alive_until FLOAT8 NOT NULL);
        CREATE TABLE destinations (
            name TEXT PRIMARY KEY, kept_until FLOAT8 NOT NULL, token BIGINT,
            leased_until FLOAT8 NOT NULL, shipment {bytes}, done TEXT, shipped_at FLOAT8,
            failing BOOLEAN NOT NULL, sent BIGINT NOT NULL, rejected BIGINT NOT NULL,
            retries BIGINT NOT NULL);
        CREATE TABLE outbox (
            trace_id {id} NOT NULL, destination TEXT NOT NULL, notice BIGINT NOT NULL,
            not_before FLOAT8 NOT NULL);
        CREATE TABLE forwarded (
            trace_id {id} NOT NULL, destination TEXT NOT NULL, chunks INTEGER NOT NULL,
            revision INTEGER NOT NULL, told TEXT NOT NULL, blamed_span TEXT);
        CREATE INDEX forwarded_by_trace ON forwarded (trace_id);
        """,
        # Its writers take turns, so it needs no keys to settle races. The queues are short, and scanned.
        duckdb="""
        CREATE INDEX chunks_by_trace ON chunks (trace_id);
        CREATE INDEX pieces_by_trace ON pieces (trace_id);
        CREATE INDEX verdicts_by_trace ON verdicts (trace_id);
        """,
        postgres="""
        ALTER TABLE chunks ADD PRIMARY KEY (trace_id, seq);
        ALTER TABLE pieces ADD PRIMARY KEY (trace_id, seq, start);
        ALTER TABLE pending ADD PRIMARY KEY (trace_id, seq);
        ALTER TABLE verdicts ADD PRIMARY KEY (trace_id, revision);
        ALTER TABLE jobs ADD PRIMARY KEY (trace_id);
        ALTER TABLE patterns ADD PRIMARY KEY (family, seq);
        CREATE INDEX jobs_by_turn ON jobs (not_before);
        CREATE INDEX outbox_by_turn ON outbox (destination, not_before);
        CREATE INDEX outbox_by_trace ON outbox (trace_id);
        CREATE INDEX traces_by_start ON traces (start_ns);
        CREATE INDEX traces_by_arrival ON traces (arrived_at);
        CREATE INDEX traces_set_aside ON traces (trace_id) WHERE error IS NOT NULL;
        CREATE INDEX runs_by_time ON runs (at_ns);
        CREATE INDEX runs_by_outcome ON runs (outcome, at_ns);
        """,
    ),
    # Format 1's chunks stay as they are, with nulls in the new columns, so this needs next to no room.
    Migration(
        "packed_chunks_conversations_and_feedback",
        common="""
        ALTER TABLE chunks ADD COLUMN distinct_size BIGINT;
        ALTER TABLE chunks ADD COLUMN stored_size BIGINT;
        ALTER TABLE chunks ADD COLUMN hashes {bytes};
        ALTER TABLE chunks ADD COLUMN inline {bytes};
        ALTER TABLE pending ADD COLUMN size BIGINT;
        ALTER TABLE pending ADD COLUMN has_root BOOLEAN;
        CREATE TABLE refusals (trace_id {id} PRIMARY KEY, reason TEXT NOT NULL);
        CREATE TABLE dropped_runs (
            at_ns BIGINT NOT NULL, service TEXT NOT NULL, name TEXT NOT NULL, version TEXT NOT NULL,
            outcome TEXT NOT NULL, agents TEXT NOT NULL, handoffs TEXT NOT NULL,
            runs BIGINT NOT NULL, tokens BIGINT NOT NULL);
        """
        + run_schema.COMMON,
        duckdb=run_schema.DUCKDB,
        postgres=run_schema.POSTGRES,
    ),
)


def migrate(engine: Engine) -> None:
    """In one transaction, so a kill or a full disk leaves the database as it was."""
    if not (due := engine.read(lambda session: _missing(engine, session))):
        return
    version = len(MIGRATIONS) - len(due)

    def report(progress: str) -> None:
        if version:  # Else the database is new.
            _log.warning("upgrading %s to format %d: %s", engine.name, len(MIGRATIONS), progress)

    def apply(session: Session) -> None:
        missing = _missing(engine, session)  # Again, for another process may have been quicker.
        session.execute(
            "CREATE TABLE IF NOT EXISTS failtrace_migrations "
            "(version INTEGER NOT NULL, name TEXT NOT NULL, applied_at FLOAT8 NOT NULL)"
        )
        for migration in missing:
            report("changing the tables")
            script = migration.common + (migration.postgres if engine.shared else migration.duckdb)
            for statement in script.format(**engine.column_types).split(";")[:-1]:
                session.execute(statement)
            session.execute(
                "INSERT INTO failtrace_migrations VALUES (?, ?, ?)",
                MIGRATIONS.index(migration) + 1,
                migration.name,
                session.now(),
            )
        if missing:
            report("updating the runs")
            verdicts.refresh_all(session)

    try:
        engine.write(apply, Lock.CHANGE_RUNS)
    except TryLater as error:
        if not version:
            raise
        # Not `TryLater`, for a command would take that for a busy file and wait.
        raise FailtraceError(
            f"the upgrade failed; the database is still in format {version}: {error}"
        ) from None
    report("done")


def tables(session: Session) -> list[str]:
    return [
        name
        for (name,) in session.execute(
            "SELECT table_name::TEXT FROM information_schema.tables WHERE table_type = 'BASE TABLE' "
            "AND table_catalog = current_database() AND table_schema = current_schema() ORDER BY 1"
        )
    ]


def _missing(engine: Engine, session: Session) -> tuple[Migration, ...]:
    present = tables(session)
    if "failtrace_migrations" not in present:
        if present:
            raise FailtraceError(
                f"{engine.name} holds another program's tables; give --db an empty database or schema"
            )
        return MIGRATIONS
    ((version,),) = session.execute("SELECT coalesce(max(version), 0) FROM failtrace_migrations")
    if version > len(MIGRATIONS):
        raise FailtraceError(
            f"{engine.name} is from a newer failtrace (format {version}; this one reads up to "
            f"{len(MIGRATIONS)}) and was left as it is; upgrade failtrace"
        )
    return MIGRATIONS[version:]
