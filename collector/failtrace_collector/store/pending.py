"""Chunks whose trace has not settled since they arrived. This is all the state that a settler has."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from failtrace_collector.store.engine import Session

TOP_SPAN_PERIODS = 8
"""A trace that lacks its top span may be in a long call, so it gets this many quiet periods."""
_LARGE_BYTES = 2**20


class NewChunk(NamedTuple):
    trace_id: str
    seq: int
    size: int = 0
    has_root: bool = False
    not_before: float = 0.0


def add(session: Session, chunks: Iterable[NewChunk], now: float) -> None:
    session.insert("pending", (*NewChunk._fields, "arrived_at"), [(*chunk, now) for chunk in chunks])


def touch(session: Session, trace_id: str, at: float = 0.0) -> None:
    """Have the trace assembled again although no chunk is new. Its quiet period counts from `at`."""
    session.execute("DELETE FROM pending WHERE trace_id = ? AND seq = -1", trace_id)
    add(session, [NewChunk(trace_id, -1)], at)


def readable(session: Session, quiet_seconds: float, limit: int, *, early: bool) -> dict[str, int]:
    """The quiet traces that nobody has leased, oldest first, with the size of their pending chunks.

    `early` adds those whose root has just arrived. A new chunk ends a lease or a postponement.
    """
    now = session.now()
    rows = session.execute(
        "SELECT trace_id, coalesce(sum(size), 0)::BIGINT FROM pending GROUP BY trace_id "
        "HAVING min(not_before) <= ? AND ((? AND bool_or(has_root AND not_before = 0)) "
        # Else a long run would be read in vain at each of its pauses.
        f"OR max(arrived_at) <= CASE WHEN sum(size) > {_LARGE_BYTES} AND NOT bool_or(has_root) "
        "THEN ? ELSE ? END) ORDER BY max(arrived_at) LIMIT ?",
        *(now, early, now - quiet_seconds * TOP_SPAN_PERIODS, now - quiet_seconds, limit),
    )
    return dict(rows)


def busy(session: Session, chunks: int) -> list[str]:
    """Traces that have gained more than so many chunks without settling, the largest first."""
    query = "SELECT trace_id FROM pending GROUP BY trace_id HAVING count(*) > ? ORDER BY count(*) DESC"
    return [trace_id for (trace_id,) in session.execute(query, chunks)]


def lease(session: Session, trace_ids: Collection[str], seconds: float) -> list[str]:
    """Keep settlers off these traces for a while. It only saves work: settling twice does no harm."""
    now = session.now()
    free = "trace_id = ANY(?) AND not_before <= ?"
    if session.skip_locked:
        free = f"(trace_id, seq) IN (SELECT trace_id, seq FROM pending WHERE {free} {session.skip_locked})"
    rows = session.execute(
        f"UPDATE pending SET not_before = ? WHERE {free} RETURNING trace_id",
        now + seconds,
        list(trace_ids),
        now,
    )
    return list(dict.fromkeys(trace_id for (trace_id,) in rows))


def release_leases(session: Session) -> None:
    session.execute("UPDATE pending SET not_before = 0 WHERE not_before > 0")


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
