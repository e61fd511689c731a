"""Deleting runs: by name, by age, or to keep the database within a size."""

from collections.abc import Collection

from failtrace.core.store import Retention
from failtrace_collector.store import outbox
from failtrace_collector.store.engine import Engine, Lock, Session

TRACE_TABLES = (
    *("chunks", "pieces", "pending", "traces", "links", "runs", "verdicts", "jobs", "marks", "labels"),
    *("outbox", "forwarded", "refusals"),
)
"""Every table with rows of a trace."""

_TRACES_PER_COMMIT = 256


def delete(session: Session, trace_ids: Collection[str]) -> None:
    for table in TRACE_TABLES:
        session.execute(f"DELETE FROM {table} WHERE trace_id = ANY(?)", list(trace_ids))


def stored_bytes(session: Session) -> int:
    return int(session.execute("SELECT coalesce(sum(size), 0) FROM traces")[0][0])


def prune(engine: Engine, retention: Retention) -> int:
    """Delete the oldest runs until both limits hold, a few at a time. Returns the number of traces."""
    if retention.max_age_seconds is None and retention.max_bytes is None:
        return 0
    excess = 0 if retention.max_bytes is None else engine.read(stored_bytes) - retention.max_bytes
    cutoff = 0.0
    if retention.max_age_seconds is not None:
        cutoff = engine.read(lambda session: session.now()) - retention.max_age_seconds
        engine.write(lambda session: session.execute("DELETE FROM replies WHERE created_at < ?", cutoff))
    deleted, after = 0, (0.0, "")

    def next_portion(session: Session) -> tuple[dict[str, int], tuple[float, str] | None]:
        return _delete_oldest(session, after, cutoff, excess)

    while True:
        sizes, last = engine.write(next_portion, Lock.CHANGE_RUNS)
        deleted += len(sizes)
        excess -= sum(sizes.values())
        if last is None:
            return deleted
        after = last


def _delete_oldest(
    session: Session, after: tuple[float, str], cutoff: float, excess: int
) -> tuple[dict[str, int], tuple[float, str] | None]:
    """The sizes of the deleted traces, and where to go on from, if anywhere."""
    oldest = session.execute(
        "SELECT arrived_at, trace_id, run_id FROM traces WHERE arrived_at >= ? "
        f"AND (arrived_at > ? OR trace_id > ?) ORDER BY arrived_at, trace_id LIMIT {_TRACES_PER_COMMIT}",
        after[0],
        *after,
    )
    rows = session.execute(
        "SELECT trace_id, trace_ids, labelled FROM runs WHERE trace_id = ANY(?)",
        [run_id for _, _, run_id in oldest if run_id],
    )
    members = {run_id: trace_ids.split() for run_id, trace_ids, _ in rows}
    labelled = {run_id for run_id, _, is_labelled in rows if is_labelled}
    involved = list({key for _, key, _ in oldest}.union(*members.values()))
    facts = {
        key: (arrived_at, size)
        for key, arrived_at, size in session.execute(
            "SELECT trace_id, arrived_at, size FROM traces WHERE trace_id = ANY(?)", involved
        )
    }
    active = {
        key for (key,) in session.execute("SELECT trace_id FROM pending WHERE trace_id = ANY(?)", involved)
    }
    unsent = outbox.unsent(session, involved)
    doomed: dict[str, int] = {}
    last = oldest[-1][:2] if len(oldest) == _TRACES_PER_COMMIT else None
    for arrived_at, trace_id, run_id in oldest:
        if arrived_at >= cutoff and sum(doomed.values()) >= excess:
            last = None
            break
        run = members.get(run_id, [trace_id])
        # A run of several traces is as old as its newest.
        is_newest = all(facts[key][0] <= arrived_at for key in run)
        # Age waits for a back end that is down. Size does not, for a full disk would stop ingest.
        may_go = unsent.isdisjoint(run) or sum(doomed.values()) < excess
        if is_newest and may_go and run_id not in labelled and active.isdisjoint(run):
            doomed.update((key, facts[key][1]) for key in run)
    if doomed:
        delete(session, doomed)
    return doomed, last
