"""Deleting runs: by name, by age, by sampling those that did not fail, or to fit a size."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from failtrace.core.store import Retention
from failtrace_collector.store import outbox, pending, runs, spans, traces
from failtrace_collector.store.engine import MAX_INTEGER, Engine, Lock, Session

TRACE_TABLES = (
    *("chunks", "pieces", "pending", "traces", "links", "runs", "verdicts", "jobs", "marks", "labels"),
    *("outbox", "forwarded", "refusals"),
)
"""Every table with rows of a trace."""

FEEDBACK_GRACE_SECONDS = 24 * 3600
"""How long a run that is not in the kept share stays, in case it is marked."""

_TRACES_PER_COMMIT = 512
_ENDLESS_CHUNKS = 32
_MINUTE_NS = 60 * 10**9
_COUNTED_BY = "service, name, version, outcome, agents, handoffs"


def _of_runs(condition: str) -> str:
    return f"run_id IN (SELECT trace_id FROM runs WHERE NOT labelled AND {condition})"


# Conditions on `traces`.
_NO_AGENT_WORK = "run_id IS NULL AND error IS NULL"
_PASSED, _FAILED = _of_runs("outcome = 'passed'"), _of_runs("outcome = 'failed'")
_UNKNOWN = f"""(run_id IS NULL AND error IS NOT NULL) OR {_of_runs("outcome = 'unknown'")}"""


def delete(session: Session, trace_ids: Collection[str]) -> None:
    for table in TRACE_TABLES:
        session.execute(f"DELETE FROM {table} WHERE trace_id = ANY(?)", list(trace_ids))


def prune(engine: Engine, retention: Retention, holds_run: Callable[[str], bool]) -> int:
    """Delete until every limit holds, a few traces at a time. Returns the number of traces."""
    pruning = _Pruning(engine)
    if retention.max_age_seconds is not None:
        pruning.by_age(retention.max_age_seconds)
    if retention.keep_passing is not None:
        pruning.by_share(retention.keep_passing)
    if retention.max_bytes is not None:
        pruning.by_size(retention.max_bytes, holds_run)
    if pruning.deleted:
        engine.reclaim()
    return pruning.deleted


@dataclass
class _Pruning:
    engine: Engine
    deleted: int = 0
    excess: int | None = None
    """The bytes that still have to go, while pruning by size."""

    def by_age(self, seconds: float) -> None:
        cutoff = self._now() - seconds

        def delete_leftovers(session: Session) -> None:
            session.execute("DELETE FROM replies WHERE created_at < ?", cutoff)
            session.execute("DELETE FROM dropped_runs WHERE at_ns < ?", cutoff * 1e9)
            session.execute(
                "DELETE FROM marks WHERE created_at < ? "
                "AND NOT EXISTS (SELECT 1 FROM chunks WHERE chunks.trace_id = marks.trace_id)",
                cutoff,
            )

        self._delete_oldest(f"arrived_at < {cutoff}")
        self.engine.write(delete_leftovers)

    def by_share(self, share: float) -> None:
        """A conversation stays or goes whole, so that blame and late feedback find its earlier turns."""
        cutoff, threshold = self._now() - FEEDBACK_GRACE_SECONDS, int(share * 16**8)
        is_wanted = "(outcome = 'failed' OR labelled OR queued OR trace_id IN (SELECT trace_id FROM marks))"
        is_recent = f"trace_id IN (SELECT run_id FROM traces WHERE arrived_at >= {cutoff})"
        unsampled = _of_runs(
            f"replay_of IS NULL AND md5(coalesce(conversation, trace_id)) >= '{threshold:08x}' "
            f"AND NOT {is_wanted} AND NOT EXISTS (SELECT 1 FROM runs AS turn WHERE "
            f"turn.conversation = runs.conversation AND turn.service = runs.service "
            f"AND ({is_wanted} OR {is_recent}))"
        )
        if share < 1:
            self._delete_oldest(f"arrived_at < {cutoff} AND {unsampled}", counted=True)

    def by_size(self, most_bytes: int, holds_run: Callable[[str], bool]) -> None:
        self.excess = self.engine.read(spans.stored_bytes) - most_bytes
        self._delete_oldest(_NO_AGENT_WORK)
        endless = self.engine.read(lambda session: pending.busy(session, _ENDLESS_CHUNKS))
        for trace_id in endless:
            if self._has_excess() and not holds_run(trace_id):
                self._delete([trace_id], unsettled=True)
        self._delete_oldest(_PASSED, counted=True)
        self._delete_oldest(_UNKNOWN, counted=True)
        self._delete_oldest(_FAILED)
        unsettled = self.engine.read(pending.everything)
        for start in range(0, len(unsettled), _TRACES_PER_COMMIT):
            self._delete(unsettled[start : start + _TRACES_PER_COMMIT], unsettled=True)

    def _delete_oldest(self, condition: str, *, counted: bool = False) -> None:
        after = (0.0, "")
        while self._has_excess() and (page := self.engine.read(partial(_oldest, condition, after))):
            self._delete([trace_id for _, trace_id in page], condition, counted=counted)
            after = page[-1]

    def _delete(
        self, trace_ids: list[str], condition: str = "", *, counted: bool = False, unsettled: bool = False
    ) -> None:
        """`counted` leaves counts of the runs for reports. `unsettled` also takes what is still arriving."""

        def commit(session: Session) -> dict[str, int]:
            chosen = trace_ids
            if condition:  # Again, for a mark may have come since they were chosen.
                query = f"SELECT trace_id FROM traces WHERE trace_id = ANY(?) AND ({condition})"
                still = {trace_id for (trace_id,) in session.execute(query, trace_ids)}
                chosen = [trace_id for trace_id in trace_ids if trace_id in still]
            if sizes := _deletable(session, chosen, self.excess, unsettled):
                if counted:
                    _count_dropped(session, list(sizes))
                elif condition == _FAILED:
                    _forget_counts(session, list(sizes))
                delete(session, sizes)
            return sizes

        if self._has_excess():
            sizes = self.engine.write(commit, Lock.CHANGE_RUNS)
            self.deleted += len(sizes)
            if self.excess is not None:
                self.excess -= sum(sizes.values())

    def _has_excess(self) -> bool:
        return self.excess is None or self.excess > 0

    def _now(self) -> float:
        return self.engine.read(lambda session: session.now())


def _oldest(condition: str, after: tuple[float, str], session: Session) -> list[tuple[float, str]]:
    return session.execute(
        f"SELECT arrived_at, trace_id FROM traces WHERE ({condition}) AND arrived_at >= ? "
        f"AND (arrived_at > ? OR trace_id > ?) ORDER BY arrived_at, trace_id LIMIT {_TRACES_PER_COMMIT}",
        after[0],
        *after,
    )


def _deletable(session: Session, trace_ids: list[str], excess: int | None, unsettled: bool) -> dict[str, int]:
    """The first of these traces that may go, with the rest of their runs, and the size of each."""
    run_ids = {state.run_id for state in traces.states(session, trace_ids).values() if state.run_id}
    run_of = {key: run for run in runs.get(session, run_ids).values() for key in run.members}
    involved = list({*trace_ids, *run_of})
    arrivals, sizes = {}, {}
    for key, arrived_at, size in session.execute(
        f"SELECT trace_id, max(arrived_at), sum({spans.STORED_SIZE}) FROM chunks "
        "WHERE trace_id = ANY(?) GROUP BY trace_id",
        involved,
    ):
        arrivals[key], sizes[key] = arrived_at, int(size)
    spared = set() if unsettled else set(pending.among(session, involved))
    if excess is None:  # Size does not wait for a back end that is down, for a full disk would stop ingest.
        spared |= outbox.unsent(session, involved)
    doomed: dict[str, int] = {}
    freed = 0
    for trace_id in filter(sizes.__contains__, trace_ids):
        run = run_of.get(trace_id)
        members = run.members if run else [trace_id]
        # A run of several traces is as old as its newest.
        is_newest = all(arrivals.get(key, 0) <= arrivals[trace_id] for key in members)
        if is_newest and trace_id not in doomed and spared.isdisjoint(members) and not (run and run.labelled):
            doomed.update((key, sizes.get(key, 0)) for key in members)
            freed += sum(doomed[key] for key in members)
        if excess is not None and freed >= excess:
            break
    return doomed


def _count_dropped(session: Session, trace_ids: list[str]) -> None:
    """Failed runs outlast the others, so without these counts a report's failure rates would rise."""
    session.execute(
        f"INSERT INTO dropped_runs ({_COUNTED_BY}, at_ns, runs, tokens) "
        f"SELECT {_COUNTED_BY}, min(at_ns), count(*), least(sum(tokens), {MAX_INTEGER}) FROM runs "
        f"WHERE trace_id = ANY(?) AND replay_of IS NULL GROUP BY {_COUNTED_BY}, at_ns - at_ns % {_MINUTE_NS}",
        trace_ids,
    )


def _forget_counts(session: Session, failed_ids: list[str]) -> None:
    """Once the failures of a period are gone, the counts of its other runs would make it look flawless."""
    session.execute(
        "DELETE FROM dropped_runs WHERE at_ns <= (SELECT max(at_ns) FROM runs WHERE trace_id = ANY(?))",
        failed_ids,
    )
