"""Which traces must be assembled together: those where one offers a key that the other seeks."""

from collections.abc import Collection, Iterable

from failtrace_collector.store import spans
from failtrace_collector.store.engine import Session
from failtrace_collector.store.summaries import TraceSummary

Link = tuple[str, str, bool]
"""A trace id, a key, and whether the trace seeks the key or offers it."""

MAX_GROUP = 2000
"""Past this, traces are assembled alone; an endless chain of links would else be re-read for ever."""


def save(session: Session, traces: Collection[TraceSummary]) -> None:
    links = {(trace.trace_id, key, False) for trace in traces for key in trace.offers}
    links |= {(trace.trace_id, key, True) for trace in traces for key in trace.seeks}
    links -= _links(session, "trace_id", {trace_id for trace_id, _, _ in links})
    session.insert("links", ("trace_id", "key", "seeks"), sorted(links))


def groups(session: Session, traces: Collection[str]) -> dict[str, frozenset[str]]:
    """For each of these traces, itself and all that it is joined to, however indirectly."""
    group = {trace_id: {trace_id} for trace_id in traces}
    visited: set[str] = set()
    frontier = set(traces)
    while frontier:
        visited |= frontier
        for pair in _pairs(session, frontier):
            smaller, larger = sorted((group.setdefault(key, {key}) for key in pair), key=len)
            if smaller is not larger:
                larger |= smaller
                group.update(dict.fromkeys(smaller, larger))
        frontier = {key for key, members in group.items() if len(members) <= MAX_GROUP} - visited
    found: dict[str, frozenset[str]] = {}
    for key in traces:
        if key not in found:
            members = frozenset(group[key] if len(group[key]) <= MAX_GROUP else [key])
            found.update(dict.fromkeys(members, members))
    return found


def _pairs(session: Session, frontier: set[str]) -> Iterable[tuple[str, str]]:
    keys = frontier | {key for _, key, _ in _links(session, "trace_id", frontier)}
    seekers: dict[str, set[str]] = {}
    offerers: dict[str, set[str]] = {}
    for trace_id, key, seeks in _links(session, "key", keys):
        (seekers if seeks else offerers).setdefault(key, set()).add(trace_id)
    if not seekers:
        return
    for key in spans.sizes(session, seekers):  # A stored trace offers its own id.
        offerers.setdefault(key, set()).add(key)
    for key in seekers.keys() & offerers.keys():
        first, *rest = sorted(seekers[key] | offerers[key])
        yield from ((first, other) for other in rest)


def _links(session: Session, column: str, values: Collection[str]) -> set[Link]:
    if not values:
        return set()
    return set(
        session.execute(f"SELECT trace_id, key, seeks FROM links WHERE {column} = ANY(?)", list(values))
    )
