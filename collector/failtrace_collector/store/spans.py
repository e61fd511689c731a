"""Stored spans and log records. They are only ever added, or deleted with their run."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from failtrace_collector.store import pending
from failtrace_collector.store.chunks import KEY_BYTES, Chunk, Delivery, write_body
from failtrace_collector.store.engine import Row, Session, T

MAX_SPANS_PER_RUN = 100_000
MAX_BYTES_PER_TRACE = 256 * 2**20
"""A trace is assembled in memory."""

_PORTION_KEYS = 512
_COLUMNS = ("trace_id", "seq", "is_logs", "arrived_at", "size", "keys")


@dataclass(frozen=True, slots=True)
class Receipt:
    """A record that was already stored is neither new nor rejected."""

    new: int
    rejected: int = 0
    reason: str = ""


@dataclass(slots=True)
class _Stored:
    chunks: int = 0
    size: int = 0
    keys: set[bytes] = field(default_factory=set)


def add(session: Session, delivery: Delivery, limit: int) -> Receipt:
    """Two collectors that add to one trace at once choose the same `seq`, so one of them starts again."""
    stored = _stored(session, delivery)
    now = session.now()
    rows: list[Row] = []
    pieces: list[Row] = []
    waiting = []
    new, rejected, reason = 0, delivery.rejected, delivery.reason
    for raw_id, records in sorted(delivery.traces.items()):
        trace_id = raw_id.hex()
        before = stored.get(trace_id) or _Stored()
        unseen = [key for key in records if key not in before.keys]
        kept = list(islice(unseen, max(0, limit - len(before.keys))))
        body = write_body(records[key] for key in kept)
        if before.size + len(body) > MAX_BYTES_PER_TRACE:
            kept = []
        if len(kept) < len(unseen):
            rejected += len(unseen) - len(kept)
            reason = reason or (
                f"trace {trace_id} is over the limit of {limit:,} spans or {MAX_BYTES_PER_TRACE >> 20} MiB"
            )
        if kept:
            new += len(kept)
            rows.append((trace_id, before.chunks, delivery.is_logs, now, len(body), b"".join(kept)))
            step = session.piece_bytes
            pieces += (
                (trace_id, before.chunks, at, body[at : at + step]) for at in range(0, len(body), step)
            )
            waiting.append(pending.NewChunk(trace_id, before.chunks, len(body), raw_id in delivery.rooted))
    session.insert("chunks", _COLUMNS, rows)
    session.insert("pieces", ("trace_id", "seq", "start", "body"), pieces)
    pending.add(session, waiting, now)
    return Receipt(new, rejected, reason)


def load(session: Session, trace_ids: Collection[str]) -> dict[str, list[Chunk]]:
    """Each stored trace's chunks, in order of arrival."""
    keys = list(trace_ids)
    rows = session.execute(
        "SELECT trace_id, seq, is_logs, arrived_at FROM chunks WHERE trace_id = ANY(?)", keys
    )
    pieces: dict[tuple[str, int], list[bytes]] = {}
    for trace_id, seq, _, piece in sorted(
        session.execute("SELECT trace_id, seq, start, body FROM pieces WHERE trace_id = ANY(?)", keys)
    ):
        pieces.setdefault((trace_id, seq), []).append(piece)
    chunks: dict[str, list[Chunk]] = {}
    for trace_id, seq, is_logs, arrived_at in sorted(rows):
        if body := b"".join(pieces.pop((trace_id, seq), ())):  # Else it was deleted between the two reads.
            chunks.setdefault(trace_id, []).append(Chunk(is_logs, arrived_at, body))
    return chunks


def sizes(session: Session, trace_ids: Collection[str]) -> dict[str, list[int]]:
    """The size of each chunk of each stored trace."""
    found: dict[str, list[int]] = {}
    for trace_id, size in session.execute(
        "SELECT trace_id, size FROM chunks WHERE trace_id = ANY(?)", list(trace_ids)
    ):
        found.setdefault(trace_id, []).append(size)
    return found


def portions(sizes: Mapping[T, int], most_bytes: int) -> Iterator[list[T]]:
    """The keys, in lists that can be held in memory together."""
    portion: list[T] = []
    total = 0
    for key, size in sizes.items():
        portion.append(key)
        total += size
        if total > most_bytes or len(portion) == _PORTION_KEYS:
            yield portion
            portion, total = [], 0
    if portion:
        yield portion


def _stored(session: Session, delivery: Delivery) -> dict[str, _Stored]:
    stored: dict[str, _Stored] = {}
    for trace_id, is_logs, size, keys in session.execute(
        "SELECT trace_id, is_logs, size, keys FROM chunks WHERE trace_id = ANY(?)",
        [trace_id.hex() for trace_id in delivery.traces],
    ):
        trace = stored.setdefault(trace_id, _Stored())
        trace.chunks += 1
        trace.size += size
        if is_logs == delivery.is_logs:
            trace.keys.update(keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES))
    return stored
