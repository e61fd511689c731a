"""Records which patterns the webhook has announced, and when it may post next. Collectors share both."""

from collections.abc import Sequence
from dataclasses import dataclass

from failtrace.core.verdict import BlameOrigin
from failtrace_collector.store import runs
from failtrace_collector.store.engine import Engine, Session
from failtrace_collector.store.patterns import blamed_step
from failtrace_collector.store.runs import RunRow

_WEBHOOK = "patterns"


@dataclass(frozen=True, slots=True)
class NewPattern:
    """A pattern that has not been announced, described by its first run."""

    id: str
    who: str
    tool: str | None
    category: str | None
    why: str | None
    trace_id: str
    when: int | None
    service: str
    version: str
    certainty: str | None = None
    origin: BlameOrigin | None = None


class Announcements:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def enable(self) -> None:
        """The first time, counts all existing patterns as announced, so that old ones are not posted."""

        def write(session: Session) -> None:
            sql = "INSERT INTO webhooks VALUES (?, 0) ON CONFLICT DO NOTHING RETURNING name"
            if session.execute(sql, _WEBHOOK):
                session.execute("UPDATE patterns SET announced = TRUE")

        self._engine.write(write)

    def claim(self, lease_seconds: float) -> list[NewPattern]:
        """The new patterns, oldest first. No other collector gets them until the lease ends."""
        sql = "SELECT 1 FROM patterns, webhooks WHERE NOT announced AND not_before <= ? LIMIT 1"
        if not self._engine.read(lambda session: session.execute(sql, session.now())):
            return []
        return self._engine.write(lambda session: _claim(session, lease_seconds))

    def release(self, announced: Sequence[NewPattern], pause_seconds: float) -> None:
        """Ends the lease, and allows the next post after the pause."""

        def write(session: Session) -> None:
            if ids := [pattern.id for pattern in announced]:
                session.execute("UPDATE patterns SET announced = TRUE WHERE id = ANY(?)", ids)
            _pause(session, pause_seconds)

        self._engine.write(write)


def _claim(session: Session, lease_seconds: float) -> list[NewPattern]:
    now = session.now()
    if not session.execute(f"SELECT 1 FROM webhooks WHERE not_before <= ? {session.for_update}", now):
        return []
    ids = [key for (key,) in session.execute("SELECT id FROM patterns WHERE NOT announced")]
    firsts = session.execute(
        "SELECT trace_id FROM (SELECT DISTINCT ON (pattern) at_ns, pattern, trace_id FROM runs "
        "WHERE pattern = ANY(?) ORDER BY pattern, at_ns) AS firsts ORDER BY at_ns, pattern",
        ids,
    )
    rows = runs.get(session, [trace_id for (trace_id,) in firsts])
    found = [_described(session, rows[key]) for (key,) in firsts if key in rows and rows[key].pattern in ids]
    # A pattern that lost all its runs before it was announced is forgotten, so that it can be new again.
    session.execute("DELETE FROM patterns WHERE id = ANY(?)", list(set(ids) - {item.id for item in found}))
    if found:
        _pause(session, lease_seconds)
    return found


def _described(session: Session, run: RunRow) -> NewPattern:
    step = blamed_step(session, run)
    example = run.why, run.trace_id, run.step, run.service, run.version, run.certainty, run.blame_origin
    return NewPattern(run.pattern or "", step.who, step.tool, step.category, *example)


def _pause(session: Session, seconds: float) -> None:
    session.execute("UPDATE webhooks SET not_before = ?", session.now() + seconds)
