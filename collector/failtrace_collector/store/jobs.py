"""The queue of runs that await a verdict. Each claim gets a new token, and only that token counts."""

import secrets
from collections.abc import Collection

from failtrace.core.store import Job
from failtrace_collector.store.engine import Session, bounded
from failtrace_collector.store.runs import short

_HELD = "trace_id = ? AND token = ?"


def add(session: Session, run_ids: Collection[str]) -> None:
    if run_ids:
        now = session.now()
        rows = [(run_id, now, now, 0) for run_id in run_ids]
        session.insert("jobs", ("trace_id", "queued_at", "not_before", "attempts"), rows)


def cancel(session: Session, run_ids: Collection[str]) -> None:
    """Whoever is working on one of these can no longer finish it."""
    if run_ids:
        session.execute("DELETE FROM jobs WHERE trace_id = ANY(?)", list(run_ids))


def claim(
    session: Session, lease_seconds: float, most: int, among: tuple[str, ...] | None = None
) -> list[Job]:
    restriction, parameters = ("", []) if among is None else ("AND trace_id = ANY(?)", [list(among)])
    due = session.execute(
        f"SELECT trace_id, attempts FROM jobs WHERE not_before <= ? {restriction} "
        f"ORDER BY not_before LIMIT {max(0, bounded(most))} {session.skip_locked}",
        session.now(),
        *parameters,
    )
    token = secrets.randbits(53)  # 53 bits survive any JSON reader.
    if due:
        session.execute(
            "UPDATE jobs SET token = ?, attempts = attempts + 1, not_before = ? WHERE trace_id = ANY(?)",
            token,
            session.now() + lease_seconds,
            [run_id for run_id, _ in due],
        )
    return [Job(run_id, token, attempts + 1) for run_id, attempts in due]


def renew(session: Session, job: Job, lease_seconds: float) -> bool:
    statement = f"UPDATE jobs SET not_before = ? WHERE {_HELD} RETURNING 1"
    return bool(session.execute(statement, session.now() + lease_seconds, job.trace_id, job.token))


def defer(session: Session, job: Job, seconds: float, reason: str) -> None:
    session.execute(
        f"UPDATE jobs SET token = NULL, attempts = attempts - 1, not_before = ?, reason = ? WHERE {_HELD}",
        session.now() + seconds,
        short(reason),
        job.trace_id,
        job.token,
    )


def end(session: Session, job: Job) -> bool:
    return bool(session.execute(f"DELETE FROM jobs WHERE {_HELD} RETURNING 1", job.trace_id, job.token))
