"""What the sender for one destination reads and writes. Each change is fenced by the sender's lease."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from failtrace.core.blame import Blame
from failtrace_collector.store import destinations, outbox, pending, runs, spans, traces, verdicts
from failtrace_collector.store.chunks import Chunk
from failtrace_collector.store.database import Database
from failtrace_collector.store.destinations import Done, Lease
from failtrace_collector.store.engine import Session
from failtrace_collector.store.outbox import ChunkFacts, Progress
from failtrace_collector.store.runs import RunRow


@dataclass(frozen=True, slots=True)
class DueTrace:
    id: str
    chunks: list[ChunkFacts]
    progress: Progress
    settled_at: float | None
    """None while more spans are expected."""
    run: RunRow | None
    blame: Blame


@dataclass(frozen=True, slots=True)
class Due:
    """The traces whose notices are due, as of one moment."""

    now: float
    traces: list[DueTrace] = field(default_factory=list)
    notices: list[int] = field(default_factory=list)


class ForwardingQueue:
    def __init__(self, database: Database, destination: str) -> None:
        self._engine, self._name = database.engine, destination
        self._lease = Lease(destination, -1)  # No real token is negative.
        self.is_shared = self._engine.shared
        """Whether other collectors may compete for the lease."""

    def register(self) -> float:
        """Start queueing for the destination. Returns the database's time."""
        self._engine.write(lambda session: destinations.register(session, [self._name]))
        return self._engine.read(lambda session: session.now())

    def acquire(self) -> bool:
        lease = self._engine.write(
            lambda session: destinations.acquire(session, self._name, alone=not self.is_shared)
        )
        self._lease = lease or self._lease
        return lease is not None

    def renew(self) -> None:
        self._engine.write(lambda session: destinations.renew(session, self._lease))

    def release(self) -> None:
        self._engine.write(lambda session: destinations.release(session, self._lease))

    def unfinished_shipment(self) -> tuple[bytes, Done] | None:
        return self._engine.read(lambda session: destinations.shipment(session, self._lease))

    def queue_unsettled(self, older_than: float) -> None:
        """Queue the traces that have kept receiving spans for so many seconds."""
        if found := self._engine.read(lambda session: outbox.unsettled(session, self._name, older_than)):
            self._engine.write(lambda session: outbox.notify_one(session, self._name, found))

    def due(self, limit: int) -> Due:
        return self._engine.snapshot(lambda session: _due(session, self._name, limit))

    def begin(
        self,
        shipment: bytes | None,
        due: Due,
        examined: list[str],
        held_until: Mapping[str, float],
        progress: Mapping[str, Progress],
    ) -> None:
        """The progress counts as made from here on, so the shipment is stored in the same commit."""

        def commit(session: Session) -> None:
            destinations.begin(session, self._lease, shipment)
            outbox.dismiss(session, self._name, examined, due.notices)
            outbox.postpone(session, self._name, held_until)
            known = [
                trace.id for trace in due.traces if trace.id in progress and trace.progress != Progress()
            ]
            outbox.save_progress(session, self._name, progress, known)

        self._engine.write(commit)

    def chunks(self, trace_ids: list[str]) -> Mapping[str, list[Chunk]]:
        return self._engine.read(lambda session: spans.load(session, trace_ids))

    def advance(self, done: Done | None, sent: int, rejected: int) -> None:
        self._engine.write(lambda session: destinations.advance(session, self._lease, done, sent, rejected))

    def note_failure(self) -> None:
        self._engine.write(lambda session: destinations.note_failure(session, self._lease))


def current_blame(database: Database, trace_id: str) -> Blame | None:
    """None for a trace that holds no run."""
    run = database.reader.find(trace_id)
    return database.engine.read(lambda session: _blames(session, [run])[run.trace_id]) if run else None


def _blames(session: Session, rows: list[RunRow]) -> dict[str, Blame]:
    later = verdicts.from_later_turns(session, [row.trace_id for row in rows if row.conversation])
    return {
        row.trace_id: verdicts.blame_of(row).with_later_turns(later.get(row.trace_id, ())) for row in rows
    }


def _due(session: Session, destination: str, limit: int) -> Due:
    if not (ids := outbox.due(session, destination, limit)):
        return Due(0.0)
    notices, progress = outbox.notices(session, destination, ids), outbox.progress(session, destination, ids)
    chunks, states, unsettled = (
        outbox.chunk_facts(session, ids),
        traces.states(session, ids),
        pending.among(session, ids),
    )
    rows = runs.get(session, {state.run_id for state in states.values() if state.run_id})
    blames = _blames(session, list(rows.values()))
    found = []
    for trace_id in ids:
        state = states.get(trace_id)
        run_id = (state.run_id if state else None) or ""
        settled_at = state.settled_at if state and trace_id not in unsettled else None
        sent = progress.get(trace_id, Progress())
        found.append(
            DueTrace(
                trace_id,
                chunks.get(trace_id, []),
                sent,
                settled_at,
                rows.get(run_id),
                blames.get(run_id, Blame()),
            )
        )
    return Due(session.now(), found, notices)
