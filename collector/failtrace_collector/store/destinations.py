"""Where spans are forwarded to. One collector at a time holds a destination, by a lease with a token.

A destination goes by its URL without credentials. What is on its way there is kept with it, so that
whoever holds the lease next sends the same bytes.
"""

import json
import secrets
from dataclasses import dataclass

from failtrace.core.errors import TryLater
from failtrace_collector.store.engine import Session

LEASE_SECONDS = 30.0
KEPT_SECONDS = 7 * 86_400
"""For so long after a collector last named a destination, its traces are still queued."""

Done = dict[str, int]
"""For each trace of a shipment, how many of its records the destination has answered for."""


class LeaseLost(TryLater):
    """Another collector has taken the destination over."""


@dataclass(frozen=True, slots=True)
class Lease:
    destination: str
    token: int


def register(session: Session, names: list[str]) -> None:
    """Queue for these from now on, and forget those that nobody has named for long."""
    now = session.now()
    for name in names:
        session.execute(
            "INSERT INTO destinations VALUES (?, ?, NULL, 0, NULL, NULL, NULL, FALSE, 0, 0, 0) "
            "ON CONFLICT (name) DO UPDATE SET kept_until = excluded.kept_until",
            name,
            now + KEPT_SECONDS,
        )
    for (name,) in session.execute("DELETE FROM destinations WHERE kept_until < ? RETURNING name", now):
        for table in ("outbox", "forwarded"):
            session.execute(f"DELETE FROM {table} WHERE destination = ?", name)


def acquire(session: Session, name: str, *, alone: bool) -> Lease | None:
    """`alone` says that no other process can be using the database, so an earlier holder is dead."""
    lease, now = Lease(name, secrets.randbits(53)), session.now()
    taken = session.execute(
        "UPDATE destinations SET token = ?, leased_until = ? WHERE name = ? AND (? OR leased_until <= ?) "
        "RETURNING 1",
        lease.token,
        now + LEASE_SECONDS,
        name,
        alone,
        now,
    )
    return lease if taken else None


def renew(session: Session, lease: Lease) -> None:
    _update(session, lease)


def release(session: Session, lease: Lease) -> None:
    session.execute(
        "UPDATE destinations SET leased_until = 0 WHERE name = ? AND token = ?",
        lease.destination,
        lease.token,
    )


def shipment(session: Session, lease: Lease) -> tuple[bytes, Done] | None:
    query = "SELECT shipment, done FROM destinations WHERE name = ? AND shipment IS NOT NULL"
    rows = session.execute(query, lease.destination)
    return (rows[0][0], json.loads(rows[0][1])) if rows else None


def begin(session: Session, lease: Lease, document: bytes | None) -> None:
    _update(session, lease, "shipment = ?, done = '{}', shipped_at = ?,", document, session.now())


def advance(session: Session, lease: Lease, done: Done | None, sent: int, rejected: int) -> None:
    """The destination has answered for so many more spans. With no `done`, that ends the shipment."""
    changes = "done = ?, failing = FALSE, sent = sent + ?, rejected = rejected + ?,"
    ending = " shipment = NULL," if done is None else ""
    _update(session, lease, changes + ending, json.dumps(done), sent, rejected)


def note_failure(session: Session, lease: Lease) -> None:
    _update(session, lease, "failing = TRUE, retries = retries + 1,")


def _update(session: Session, lease: Lease, changes: str = "", *values: object) -> None:
    """Every change renews the lease, and fails if it is lost."""
    now = session.now()
    if not session.execute(
        f"UPDATE destinations SET {changes} leased_until = ?, kept_until = ? WHERE name = ? AND token = ? "
        "RETURNING 1",
        *values,
        now + LEASE_SECONDS,
        now + KEPT_SECONDS,
        lease.destination,
        lease.token,
    ):
        raise LeaseLost(f"another collector now forwards to {lease.destination}")
