"""The half of a database that holds spans: ingest, search, retention, backups and the job queue."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.errors import NotFound, TryLater
from failtrace.core.span import Batch
from failtrace.core.store import Job, Retention, Stats
from failtrace_collector.otlp.encode import encode_logs, encode_spans
from failtrace_collector.store import (
    jobs,
    marks,
    runs,
    search,
    spans,
    traces,
    transfer,
)
from failtrace_collector.store.chunks import Chunk, Delivery, read_batch, split_logs, split_spans
from failtrace_collector.store.engine import Engine, Lock, Session, T, storable
from failtrace_collector.store.reader import Reader
from failtrace_collector.store.retention import delete, prune
from failtrace_collector.store.runs import RunRow
from failtrace_collector.store.settlement import Assembler, Settlement
from failtrace_collector.store.spans import Receipt
from failtrace_collector.store.stats import gather

_log = logging.getLogger("failtrace.collector")

_UNHEALTHY_SECONDS = 10.0
"""How long a failed ingest counts against health. A load balancer may send nothing that could clear it."""


class Follower(Protocol):
    """The settler of this process. It takes traces that arrive whole, which saves loading them again."""

    def lease_seconds(self) -> float:
        """How long other settlers should leave such traces to it. Zero while it has no room for more."""

    def follow(self, traces: Mapping[str, Chunk]) -> None:
        """Called after each OTLP request's spans are committed. The sender waits until it returns."""


class TraceStore:
    """Thread-safe. Whatever changes something has committed it by the time it returns."""

    def __init__(
        self, engine: Engine, assembler: Callable[[Settlement], Assembler], max_spans_per_run: int
    ) -> None:
        self.engine = engine
        self.settlement = Settlement(engine)
        self.assembler = assembler(self.settlement)
        self.reader = Reader(engine, self.assembler)
        self.follower: Follower | None = None
        self._max_spans_per_run = max_spans_per_run
        self._ingest_error: tuple[float, str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.close()

    def add_traces(self, request: ExportTraceServiceRequest) -> Receipt:
        follower = self.follower
        receipt = self._add(split_spans(request), follower.lease_seconds() if follower else 0)
        if follower:
            follower.follow(receipt.leased)
        return receipt

    def add_logs(self, request: ExportLogsServiceRequest) -> Receipt:
        return self._add(split_logs(request))

    def add(self, batch: Batch) -> int:
        self.add_logs(encode_logs(batch.logs))
        receipt = self._add(split_spans(encode_spans(batch.spans)))
        if receipt.rejected:
            _log.warning("%d spans were not stored: %s", receipt.rejected, receipt.reason)
        return receipt.new

    def add_otlp(self, traces: bytes, logs: bytes) -> None:
        """Commit serialized export requests as they are. Either may be empty."""
        self.add_logs(ExportLogsServiceRequest.FromString(logs))
        self._add(split_spans(ExportTraceServiceRequest.FromString(traces)))

    def check_health(self) -> None:
        """Raise `TryLater` unless spans could be stored now."""
        self.engine.read(lambda session: session.execute("SELECT 1"))
        self.engine.check_room()
        if self._ingest_error and time.monotonic() - self._ingest_error[0] < _UNHEALTHY_SECONDS:
            raise TryLater(self._ingest_error[1])

    def trace_batch(self, trace_id: str) -> Batch:
        """The spans and log records of this one trace, without those of its run's other traces."""
        return read_batch(self.engine.read(lambda session: spans.load(session, [trace_id])).get(trace_id, ()))

    def batch(self, trace_id: str) -> Batch:
        row = self.reader.find(trace_id)
        members = row.members if row else [trace_id]
        chunks = self.engine.read(lambda session: spans.load(session, members))
        return read_batch(chunk for member in members for chunk in chunks.get(member, ()))

    def services(self) -> list[str]:
        self.reader.catch_up()
        return self.engine.read(search.services)

    def operations(self, service: str) -> list[str]:
        self.reader.catch_up()
        return self.engine.read(lambda session: search.operations(session, service))

    def search_traces(
        self,
        service: str | None = None,
        operation: str | None = None,
        tags: Mapping[str, str] | None = None,
        min_duration_ns: int | None = None,
        max_duration_ns: int | None = None,
        start_ns: int | None = None,
        end_ns: int | None = None,
        limit: int = 20,
    ) -> list[str]:
        """Trace ids, newest first; see `search.TraceQuery`."""
        self.reader.catch_up()
        query = search.TraceQuery(
            service, operation, tags or {}, min_duration_ns, max_duration_ns, start_ns, end_ns, limit
        )
        return self.engine.read(lambda session: search.find(session, query))

    def assemble(self, trace_ids: tuple[str, ...]) -> list[str]:
        wanted = [storable(trace_id) for trace_id in trace_ids]
        self.assembler.settle(wanted)
        states = self.engine.read(lambda session: traces.states(session, wanted))
        return list(
            dict.fromkeys(run_id for key in wanted if key in states and (run_id := states[key].run_id))
        )

    def delete(self, trace_id: str) -> None:
        self.reader.find(trace_id)

        def remove(session: Session) -> None:
            row = runs.of_trace(session, trace_id)
            delete(session, row.members if row else [trace_id])

        self.engine.write(remove, Lock.CHANGE_RUNS)

    def prune(self, retention: Retention) -> int:
        with suppress(TryLater):  # On a full disk, deleting must come first.
            self.reader.catch_up()
        return prune(
            self.engine, retention, lambda trace_id: bool(self.assembler.runs_of(frozenset([trace_id])))
        )

    def backup(self, target: Path) -> None:
        transfer.backup(self.engine, target)

    def move_into(self, target: Self) -> None:
        """Copy everything into an empty database, in one transaction."""
        transfer.move(self.engine, target.engine)

    def stats(self) -> Stats:
        return gather(self.engine)

    def set_aside(self, limit: int) -> dict[str, str]:
        return self.engine.read(lambda session: traces.set_aside(session, limit))

    def on_job(self, listener: Callable[[], None]) -> None:
        """Call `listener` whenever this process has queued a job, so that a daemon need not poll hard."""
        self.settlement.job_listeners.append(listener)

    def enqueue(self, trace_id: str) -> None:
        def queue(session: Session, row: RunRow) -> None:
            if not row.queued:
                jobs.add(session, [row.trace_id])
                row.queued = True

        self._change(trace_id, queue)
        self.settlement.announce_job()

    def claim(self, lease_seconds: float, among: tuple[str, ...] | None = None) -> Job | None:
        if among is not None:
            states = self.engine.read(
                lambda session: traces.states(session, [storable(key) for key in among or ()])
            )
            among = tuple(state.run_id for state in states.values() if state.run_id)
        claimed = self.engine.write(lambda session: jobs.claim(session, lease_seconds, 1, among))
        return claimed[0] if claimed else None

    def claim_many(self, lease_seconds: float, most: int) -> list[Job]:
        return self.engine.write(lambda session: jobs.claim(session, lease_seconds, most))

    def renew(self, job: Job, lease_seconds: float) -> bool:
        return self.engine.write(lambda session: jobs.renew(session, job, lease_seconds))

    def defer(self, job: Job, seconds: float, reason: str) -> None:
        self.engine.write(lambda session: jobs.defer(session, job, seconds, reason))

    def _add(self, delivery: Delivery, lease_seconds: float = 0) -> Receipt:
        if not delivery.traces and not delivery.feedback:
            return Receipt(0, delivery.rejected, delivery.reason)

        def commit(session: Session) -> Receipt:
            receipt = spans.add(session, delivery, self._max_spans_per_run, lease_seconds)
            marks.add_feedback(session, delivery.feedback)
            return receipt

        self.engine.check_room()
        try:
            receipt = self.engine.write(commit, Lock.KEEP_RUNS if delivery.feedback else Lock.NONE)
        except TryLater as error:
            self._ingest_error = time.monotonic(), str(error)
            raise
        self._ingest_error = None
        return receipt

    def _change(self, trace_id: str, change: Callable[[Session, RunRow], T]) -> T:
        """Commit a change to a run's row, which nobody else touches meanwhile."""
        self.reader.row(trace_id)

        def commit(session: Session) -> T:
            if not (row := runs.of_trace(session, trace_id, lock=True)):
                raise NotFound(f"run {trace_id} was deleted just now")
            result = change(session, row)
            runs.update(session, row)
            return result

        return self.engine.write(commit, Lock.KEEP_RUNS)
