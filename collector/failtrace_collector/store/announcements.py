"""Which patterns the webhook has told of, and when it may speak next. All collectors share both."""

from dataclasses import dataclass

from failtrace_collector.store.engine import Session

_NAME = "patterns"


@dataclass(frozen=True, slots=True)
class News:
    """A pattern, by its first run."""

    id: str
    who: str
    tool: str | None
    category: str | None
    why: str | None
    trace_id: str
    when: int | None
    service: str
    version: str


def begin(session: Session) -> None:
    """What a database held before it first had a webhook is no news."""
    if session.execute("INSERT INTO webhooks VALUES (?, 0) ON CONFLICT DO NOTHING RETURNING name", _NAME):
        session.execute("UPDATE patterns SET announced = TRUE")


def is_due(session: Session) -> bool:
    sql = "SELECT 1 FROM patterns, webhooks WHERE NOT announced AND not_before <= ? LIMIT 1"
    return bool(session.execute(sql, session.now()))


def claim(session: Session, lease_seconds: float) -> list[News]:
    """The new patterns, oldest first, which nobody else may announce during the lease."""
    now = session.now()
    if not session.execute(f"SELECT 1 FROM webhooks WHERE not_before <= ? {session.for_update}", now):
        return []
    keys = [key for (key,) in session.execute("SELECT id FROM patterns WHERE NOT announced")]
    rows = session.execute(
        "SELECT * FROM (SELECT DISTINCT ON (pattern) at_ns, pattern, who, tool, category, why, trace_id, "
        "step, service, version FROM runs WHERE pattern = ANY(?) ORDER BY pattern, at_ns) AS firsts "
        "ORDER BY 1, 2",
        keys,
    )
    news = [News(*row[1:]) for row in rows]
    # Their runs were deleted, or got another verdict, before anyone was told. They may yet be news.
    session.execute("DELETE FROM patterns WHERE id = ANY(?)", list(set(keys) - {item.id for item in news}))
    if news:
        release(session, [], lease_seconds)
    return news


def release(session: Session, told: list[News], pause_seconds: float) -> None:
    if told:
        session.execute("UPDATE patterns SET announced = TRUE WHERE id = ANY(?)", [item.id for item in told])
    session.execute("UPDATE webhooks SET not_before = ?", session.now() + pause_seconds)
