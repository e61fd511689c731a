"""The queue of traces to forward, and how much of each a destination has received.

The outbox holds no spans, only notices that a trace has settled or has a new verdict. Notices are
written in the commit that causes them, so none is lost, and ingest itself writes none.
"""

import secrets
from collections.abc import Collection, Mapping
from typing import NamedTuple

from failtrace_collector.store.chunks import KEY_BYTES
from failtrace_collector.store.engine import Session

_NOTICE = ("trace_id", "destination", "notice", "not_before")


class Progress(NamedTuple):
    chunks: int = 0
    """How many of the trace's chunks have been sent."""
    revision: int = 0
    told: str = ""
    """The digest of the last blame that went with the trace."""
    blamed_span: str | None = None


class ChunkFacts(NamedTuple):
    arrived_at: float
    size: int
    span_keys: bytes

    @property
    def span_ids(self) -> list[str]:
        return self.span_keys.hex(" ", KEY_BYTES).split()


def notify(session: Session, trace_ids: Collection[str]) -> None:
    if trace_ids and (known := session.execute("SELECT name, kept_until FROM destinations")):
        now = session.now()
        _add(session, [name for name, kept_until in known if kept_until > now], trace_ids, now)


def notify_one(session: Session, destination: str, trace_ids: Collection[str]) -> None:
    _add(session, [destination], trace_ids, session.now())


def unsettled(session: Session, destination: str, seconds: float) -> list[str]:
    """Traces that have not settled in so long, and that the destination's sender does not know of."""
    query = "SELECT trace_id, max(seq) FROM pending WHERE seq >= 0 AND arrived_at <= ? GROUP BY trace_id"
    # As one join this would read all of `forwarded` each time, though there is seldom anything to find.
    if not (overdue := session.execute(query, session.now() - seconds)):
        return []
    trace_ids = [trace_id for trace_id, _ in overdue]
    gone = progress(session, destination, trace_ids)
    query = "SELECT trace_id FROM outbox WHERE destination = ? AND trace_id = ANY(?)"
    known = {trace_id for (trace_id,) in session.execute(query, destination, trace_ids)}
    return [key for key, seq in overdue if key not in known and gone.get(key, Progress()).chunks <= seq]


def due(session: Session, destination: str, limit: int) -> list[str]:
    rows = session.execute(
        "SELECT trace_id FROM outbox WHERE destination = ? AND not_before <= ? ORDER BY not_before LIMIT ?",
        destination,
        session.now(),
        limit,
    )
    return list(dict.fromkeys(trace_id for (trace_id,) in rows))


def notices(session: Session, destination: str, trace_ids: list[str]) -> list[int]:
    """Only these may be dismissed afterwards: a later one is about a change that was not seen."""
    query = "SELECT DISTINCT notice FROM outbox WHERE destination = ? AND trace_id = ANY(?)"
    return [notice for (notice,) in session.execute(query, destination, trace_ids)]


def dismiss(session: Session, destination: str, trace_ids: Collection[str], seen: list[int]) -> None:
    if trace_ids:
        session.execute(
            "DELETE FROM outbox WHERE destination = ? AND trace_id = ANY(?) AND notice = ANY(?)",
            destination,
            list(trace_ids),
            seen,
        )


def postpone(session: Session, destination: str, until: Mapping[str, float]) -> None:
    notice = secrets.randbits(53)
    session.insert("outbox", _NOTICE, [(key, destination, notice, at) for key, at in until.items()])


def chunk_facts(session: Session, trace_ids: list[str]) -> dict[str, list[ChunkFacts]]:
    rows = session.execute(
        "SELECT trace_id, seq, is_logs, arrived_at, size, keys FROM chunks WHERE trace_id = ANY(?)", trace_ids
    )
    facts: dict[str, list[ChunkFacts]] = {}
    for trace_id, _, is_logs, arrived_at, size, keys in sorted(rows, key=lambda row: row[1]):
        facts.setdefault(trace_id, []).append(ChunkFacts(arrived_at, size, b"" if is_logs else keys))
    return facts


def progress(session: Session, destination: str, trace_ids: list[str]) -> dict[str, Progress]:
    rows = session.execute(
        f"SELECT trace_id, destination, {', '.join(Progress._fields)} FROM forwarded WHERE trace_id = ANY(?)",
        trace_ids,
    )
    return {trace_id: Progress(*values) for trace_id, name, *values in rows if name == destination}


def save_progress(
    session: Session, destination: str, made: Mapping[str, Progress], replaced: Collection[str]
) -> None:
    if replaced:
        statement = "DELETE FROM forwarded WHERE trace_id = ANY(?) AND destination = ?"
        session.execute(statement, list(replaced), destination)
    rows = [(trace_id, destination, *values) for trace_id, values in made.items()]
    session.insert("forwarded", ("trace_id", "destination", *Progress._fields), rows)


def unsent(session: Session, trace_ids: list[str]) -> set[str]:
    """Those of the traces that some destination has not wholly received."""
    query = "SELECT name, shipment FROM destinations WHERE kept_until > ?"
    live: dict[str, bytes | None] = dict(session.execute(query, session.now()))
    if not live:
        return set()
    rows = session.execute("SELECT trace_id, destination FROM outbox WHERE trace_id = ANY(?)", trace_ids)
    shipments = b"".join(filter(None, live.values()))
    on_their_way = {trace_id for trace_id in trace_ids if trace_id.encode() in shipments}
    return on_their_way | {trace_id for trace_id, name in rows if name in live}


def _add(session: Session, names: list[str], trace_ids: Collection[str], now: float) -> None:
    notice = secrets.randbits(53)
    session.insert("outbox", _NOTICE, [(key, name, notice, now) for key in trace_ids for name in names])
