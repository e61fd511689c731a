"""Chunks whose trace has not settled since they arrived. This is all the state that a settler has."""

from collections.abc import Collection, Iterable, Mapping

from failtrace_collector.store.engine import Session

_LEASE_SECONDS = 15.0


def add(session: Session, chunks: Iterable[tuple[str, int]], now: float) -> None:
    rows = [(trace_id, seq, now, 0.0) for trace_id, seq in chunks]
    session.insert("pending", ("trace_id", "seq", "arrived_at", "not_before"), rows)


def touch(session: Session, trace_id: str) -> None:
    """Have the trace assembled again although no chunk is new."""
    session.execute("DELETE FROM pending WHERE trace_id = ? AND seq = -1", trace_id)
    add(session, [(trace_id, -1)], 0.0)


def quiet(session: Session, seconds: float, limit: int) -> list[str]:
    """Traces to which nothing was added for so long, oldest first. A new chunk ends a postponement."""
    now = session.now()
    rows = session.execute(
        "SELECT trace_id FROM pending GROUP BY trace_id HAVING max(arrived_at) <= ? AND min(not_before) <= ? "
        "ORDER BY max(arrived_at) LIMIT ?",
        now - seconds,
        now,
        limit,
    )
    return [trace_id for (trace_id,) in rows]


def lease(session: Session, trace_ids: Collection[str]) -> list[str]:
    """Keep other settlers off these traces. It only saves work: settling twice does no harm."""
    now = session.now()
    rows = session.execute(
        "UPDATE pending SET not_before = ? WHERE (trace_id, seq) IN (SELECT trace_id, seq FROM pending "
        f"WHERE trace_id = ANY(?) AND not_before <= ? {session.skip_locked}) RETURNING trace_id",
        now + _LEASE_SECONDS,
        list(trace_ids),
        now,
    )
    return list(dict.fromkeys(trace_id for (trace_id,) in rows))


def postpone(session: Session, chunks: Mapping[str, int], until: float) -> None:
    for count, trace_ids in _by_count(chunks).items():
        session.execute(
            "UPDATE pending SET not_before = ? WHERE trace_id = ANY(?) AND seq < ?", until, trace_ids, count
        )


def clear(session: Session, chunks: Mapping[str, int]) -> None:
    """Forget each trace's first so many chunks. Any that arrived since stay pending."""
    for count, trace_ids in _by_count(chunks).items():
        session.execute("DELETE FROM pending WHERE trace_id = ANY(?) AND seq < ?", trace_ids, count)


def among(session: Session, trace_ids: Collection[str]) -> dict[str, int]:
    """Those of these traces that are pending, with how many chunks each has."""
    rows = session.execute("SELECT trace_id, seq FROM pending WHERE trace_id = ANY(?)", list(trace_ids))
    return {trace_id: seq + 1 for trace_id, seq in sorted(rows)}


def everything(session: Session) -> list[str]:
    rows = session.execute("SELECT trace_id FROM pending GROUP BY trace_id ORDER BY min(arrived_at)")
    return [trace_id for (trace_id,) in rows]


def latest(session: Session, limit: int) -> list[str]:
    query = "SELECT trace_id FROM pending GROUP BY trace_id ORDER BY max(arrived_at) DESC LIMIT ?"
    return [trace_id for (trace_id,) in session.execute(query, limit)]


def count(session: Session) -> int:
    return int(session.execute("SELECT count(DISTINCT trace_id) FROM pending")[0][0])


def chunk_counts(session: Session, limit: int) -> dict[str, int]:
    """How many chunks the pending traces have, for those that have waited longest."""
    query = "SELECT trace_id, max(seq) + 1 FROM pending GROUP BY trace_id ORDER BY min(arrived_at) LIMIT ?"
    return dict(session.execute(query, limit))


def announce_settler(session: Session, name: str, seconds: float) -> None:
    """Tell other processes that for so long somebody will see to pending traces."""
    now = session.now()
    session.upsert("heartbeats", ("name", "alive_until"), [(name, now + seconds)])
    session.execute("DELETE FROM heartbeats WHERE alive_until <= ?", now)


def has_settler(session: Session) -> bool:
    return bool(session.execute("SELECT 1 FROM heartbeats WHERE alive_until > ? LIMIT 1", session.now()))


def _by_count(chunks: Mapping[str, int]) -> dict[int, list[str]]:
    groups: dict[int, list[str]] = {}
    for trace_id, count in chunks.items():
        groups.setdefault(count, []).append(trace_id)
    return groups
