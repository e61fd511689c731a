"""Stored spans and log records. They are only ever added, or deleted with their run."""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import itemgetter

from failtrace_collector.store import pending
from failtrace_collector.store.chunks import KEY_BYTES, Chunk, Delivery, Records, write_body
from failtrace_collector.store.engine import Row, Session, T
from failtrace_collector.store.packing import Packed, Packer, Unpacker

_log = logging.getLogger("failtrace.collector")

MAX_SPANS_PER_RUN = 100_000
MAX_BYTES_PER_TRACE = 256 * 2**20
"""Of distinct text, because that is what assembly holds in memory."""
STORED_SIZE = "coalesce(stored_size, size)"
"""For the table `chunks`. Format 1 stored bodies as they came."""

_INLINE_BYTES = 1000
"""Data up to this size goes in the chunk's own row, and the rest into `pieces`."""
_CHUNK_BYTES = 2 * 2**20
_PORTION_KEYS = 512
_COLUMNS = (
    *("trace_id", "seq", "is_logs", "arrived_at", "size", "keys"),
    *("distinct_size", "stored_size", "hashes", "inline"),
)


@dataclass(frozen=True, slots=True)
class Receipt:
    """A record that was already stored is neither new nor rejected."""

    new: int
    rejected: int = 0
    reason: str = ""
    leased: Mapping[str, Chunk] = field(default_factory=dict)
    """The traces that came whole, if the caller asked to read them itself."""


@dataclass(slots=True)
class _Stored:
    """What must be known of a trace to add to it."""

    chunks: int = 0
    distinct_size: int = 0
    keys: bytearray = field(default_factory=bytearray)
    hashes: bytearray = field(default_factory=bytearray)

    def note(self, distinct_size: int, keys: bytes, hashes: bytes | None) -> None:
        self.chunks += 1
        self.distinct_size += distinct_size
        self.keys += keys
        self.hashes += hashes or b""


def add(session: Session, delivery: Delivery, limit: int, lease_seconds: float = 0) -> Receipt:
    """Two collectors that add to one trace at once choose the same `seq`, so one of them starts again."""
    stored, now, packer = _stored(session, delivery), session.now(), Packer()
    rows: list[Row] = []
    pieces: list[Row] = []
    waiting, refused, leased = [], [], {}
    new, rejected = 0, delivery.rejected
    for raw_id, records in sorted(delivery.traces.items()):
        trace_id, root = raw_id.hex(), delivery.roots.get(raw_id)
        before = stored.get(trace_id) or _Stored()
        unseen = _unseen(records, before)
        refused_before = rejected
        for part in _parts(unseen):
            is_whole = not before.chunks and root in part and len(part) == len(unseen)
            kept, body, packed = _within_limits(packer, raw_id, part, root, before, limit, is_whole)
            new, rejected = new + len(kept), rejected + len(part) - len(kept)
            if not kept:
                continue
            seq, keys, data, step = before.chunks, b"".join(kept), packed.data, session.piece_bytes
            size, inline = len(body), data if len(data) <= _INLINE_BYTES else None
            stored_as = (packed.distinct_size, len(data), packed.hashes, inline)
            rows.append((trace_id, seq, delivery.is_logs, now, size, keys, *stored_as))
            if not inline:
                pieces += ((trace_id, seq, at, data[at : at + step]) for at in range(0, len(data), step))
            if lease_seconds and is_whole:
                leased[trace_id] = Chunk(False, now, size, len(data), Unpacker([body]), 0)
            not_before = now + lease_seconds if trace_id in leased else 0.0
            waiting.append(pending.NewChunk(trace_id, seq, size, root in kept, not_before))
            before.note(packed.distinct_size, keys, packed.hashes)
        if rejected > refused_before:
            refused.append(trace_id)
    session.insert("chunks", _COLUMNS, rows)
    session.insert("pieces", ("trace_id", "seq", "start", "body"), pieces)
    pending.add(session, waiting, now)
    if not refused:
        return Receipt(new, rejected, delivery.reason, leased)
    over = f"over the limit of {limit:,} spans or {MAX_BYTES_PER_TRACE >> 20} MiB of distinct text"
    _note_refusals(session, stored.keys() | {row[0] for row in rows}, refused, over)
    return Receipt(new, rejected, delivery.reason or f"trace {refused[0]} is {over}", leased)


def load(session: Session, trace_ids: Collection[str]) -> dict[str, list[Chunk]]:
    """Each stored trace's chunks, in order of arrival."""
    rows = session.execute(
        f"SELECT trace_id, seq, inline, is_logs, arrived_at, size, {STORED_SIZE} FROM chunks "
        "WHERE trace_id = ANY(?)",
        list(trace_ids),
    )
    pieces: dict[tuple[str, int], list[bytes]] = {}
    if in_pieces := list({row[0] for row in rows if not row[2]}):
        query = "SELECT trace_id, seq, start, body FROM pieces WHERE trace_id = ANY(?)"
        for trace_id, seq, _, piece in sorted(session.execute(query, in_pieces)):
            pieces.setdefault((trace_id, seq), []).append(piece)
    chunks: dict[str, list[Chunk]] = {}
    for trace_id, group in groupby(sorted(rows), itemgetter(0)):
        found = list(group)
        data = [inline or b"".join(pieces.pop((trace_id, seq), ())) for _, seq, inline, *_ in found]
        if all(data):  # Else it was deleted between the two reads.
            trace = Unpacker(data)
            chunks[trace_id] = [Chunk._make((*row[3:], trace, place)) for place, row in enumerate(found)]
    return chunks


def refusals(session: Session, trace_ids: Collection[str]) -> dict[str, str]:
    """Those of these traces that lost spans to a limit, each with the limit in words."""
    query = "SELECT trace_id, reason FROM refusals WHERE trace_id = ANY(?)"
    return dict(session.execute(query, list(trace_ids)))


def sizes(session: Session, trace_ids: Collection[str]) -> dict[str, list[int]]:
    """The size of each chunk of each stored trace."""
    found: dict[str, list[int]] = {}
    for trace_id, size in session.execute(
        "SELECT trace_id, size FROM chunks WHERE trace_id = ANY(?)", list(trace_ids)
    ):
        found.setdefault(trace_id, []).append(size)
    return found


def stored_bytes(session: Session) -> int:
    return int(session.execute(f"SELECT coalesce(sum({STORED_SIZE}), 0) FROM chunks")[0][0])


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
    for trace_id, _, is_logs, distinct_size, keys, hashes in sorted(
        session.execute(
            "SELECT trace_id, seq, is_logs, coalesce(distinct_size, size), keys, hashes FROM chunks "
            "WHERE trace_id = ANY(?)",
            [trace_id.hex() for trace_id in delivery.traces],
        )
    ):
        trace = stored.setdefault(trace_id, _Stored())
        trace.note(distinct_size, keys if is_logs == delivery.is_logs else b"", hashes)
    return stored


def _unseen(records: Records, before: _Stored) -> Records:
    if not before.keys:
        return records
    # As integers, a long trace's keys are checked without an object being kept for each.
    numbers = dict(zip(memoryview(b"".join(records)).cast("Q"), records, strict=True))
    seen = numbers.keys() & memoryview(bytes(before.keys)).cast("Q")
    return {key: records[key] for number, key in numbers.items() if number not in seen}


def _parts(records: Records) -> Iterator[Records]:
    """A large request becomes several chunks, because each is unpacked and decoded in one go."""
    part: Records = {}
    size = 0
    for key, record in records.items():
        part[key] = record
        if (size := size + len(record[1])) > _CHUNK_BYTES:
            yield part
            part, size = {}, 0
    if part:
        yield part


def _within_limits(
    packer: Packer,
    trace_id: bytes,
    records: Records,
    root: bytes | None,
    before: _Stored,
    limit: int,
    is_whole: bool,
) -> tuple[Records, bytes, Packed]:
    """The records that the trace has room for, their body, and what is stored for them.

    A root gets in up to twice the limits. Without it, the run would look like a program that died.
    """
    room = limit - len(before.keys) // KEY_BYTES
    only_root = {root: records[root]} if root in records and room > -limit else {}
    fitting = records if len(records) <= room else dict(islice(records.items(), max(0, room))) | only_root
    for kept, most_bytes in ((fitting, MAX_BYTES_PER_TRACE), (only_root, 2 * MAX_BYTES_PER_TRACE)):
        body = write_body(kept.values())
        packed = packer.pack(body, trace_id, bytes(before.hashes), is_whole=is_whole)
        if before.distinct_size + packed.distinct_size <= most_bytes:
            return kept, body, packed
    return {}, b"", Packed(b"", 0)


def _note_refusals(session: Session, stored: set[str], refused: list[str], reason: str) -> None:
    first = sorted(stored.intersection(refused) - refusals(session, refused).keys())
    session.insert("refusals", ("trace_id", "reason"), [(trace_id, reason) for trace_id in first])
    for trace_id in first:
        pending.touch(session, trace_id, session.now())
        _log.warning("trace %s is %s; the rest of it is refused, but for its root", trace_id, reason)
