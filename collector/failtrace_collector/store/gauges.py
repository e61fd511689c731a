"""Counts for Prometheus. Rare services and agents are counted together, to bound the series."""

from datetime import UTC, datetime
from typing import NamedTuple

from failtrace_collector.store.engine import Session

MOST_SERVICES, MOST_AGENTS = 20, 50
OTHERS = "(other)"
RECENT_SECONDS = 3600

_COUNTED = "FROM runs WHERE replay_of IS NULL"
_BLAMED = f"{_COUNTED} AND status = 'blamed'"
_SERVICE = f"CASE WHEN service = ANY(?) THEN service ELSE '{OTHERS}' END"
# An agent is chosen together with its service, or the two limits would multiply.
_PAIR = "service || chr(10) || who"


class Count(NamedTuple):
    labels: tuple[str, ...]
    stored: int
    recent: int


class Forwarding(NamedTuple):
    destination: str
    waiting: int
    lag_seconds: float
    failing: bool
    sent: int
    rejected: int
    retries: int


class Gauges(NamedTuple):
    services: list[str]
    outcomes: list[Count]
    statuses: list[Count]
    blame: list[Count]
    quiet_seconds: float
    judge_tokens: int
    judge_tokens_today: int
    forwarding: list[Forwarding]


def read(session: Session, destinations: list[str]) -> Gauges:
    services = _commonest(session, "service", _COUNTED, MOST_SERVICES)
    days: dict[str, int] = dict(session.execute("SELECT day, tokens FROM spending"))
    return Gauges(
        services,
        outcomes=_counts(session, [_SERVICE, "outcome"], _COUNTED, services),
        statuses=_counts(session, ["status"], f"{_COUNTED} AND status IS NOT NULL"),
        blame=_blame(session, services),
        quiet_seconds=_quiet_seconds(session),
        judge_tokens=sum(days.values()),
        judge_tokens_today=days.get(datetime.now(UTC).date().isoformat(), 0),
        forwarding=forwarding(session, destinations) if destinations else [],
    )


def _blame(session: Session, services: list[str]) -> list[Count]:
    """By service, agent and category."""
    pairs = _commonest(session, _PAIR, f"{_BLAMED} AND who IS NOT NULL", MOST_AGENTS)
    agent = f"CASE WHEN {_PAIR} = ANY(?) THEN who ELSE '{OTHERS}' END"
    return _counts(session, [_SERVICE, agent, "coalesce(category, 'other')"], _BLAMED, services, pairs)


def _quiet_seconds(session: Session) -> float:
    """How long the quietest of the traces that have not settled has been quiet."""
    ((arrived_at,),) = session.execute(
        "SELECT min(latest) FROM "
        "(SELECT max(arrived_at) AS latest FROM pending WHERE seq >= 0 GROUP BY trace_id) AS waiting"
    )
    return _since(session, arrived_at)


def forwarding(session: Session, names: list[str]) -> list[Forwarding]:
    found = []
    for name, shipped_at, *counters in session.execute(
        "SELECT name, CASE WHEN shipment IS NOT NULL THEN shipped_at END, failing, sent, rejected, retries "
        "FROM destinations WHERE name = ANY(?) ORDER BY name",
        names,
    ):
        ((waiting, due_at),) = session.execute(
            "SELECT count(DISTINCT trace_id), min(not_before) FROM outbox WHERE destination = ?", name
        )
        lag = max(_since(session, shipped_at), _since(session, due_at))
        found.append(Forwarding(name, waiting, lag, *counters))
    return found


def _commonest(session: Session, expression: str, source: str, limit: int) -> list[str]:
    query = f"SELECT {expression} {source} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {limit}"
    return [name for (name,) in session.execute(query)]


def _counts(session: Session, labels: list[str], source: str, *names: list[str]) -> list[Count]:
    places = ", ".join(str(place + 1) for place in range(len(labels)))
    rows = session.execute(
        f"SELECT {', '.join(labels)}, count(*), count(*) FILTER (WHERE at_ns >= ?) {source} "
        f"GROUP BY {places} ORDER BY {places}",
        *(chosen or [OTHERS] for chosen in names),  # An empty list has no type.
        int((session.now() - RECENT_SECONDS) * 1e9),
    )
    return [Count(tuple(values), stored, recent) for *values, stored, recent in rows]


def _since(session: Session, moment: float | None) -> float:
    return 0.0 if moment is None else max(0.0, session.now() - moment)
