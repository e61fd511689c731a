"""Which traces are one run.

Keys bring candidates together, and `group` then decides by time. So a thread that pauses every day, or
a pipeline that gives the same answer twice, is still one run for each time.
"""

import hashlib
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from failtrace.collector.assembly.trace import Trace, request_in
from failtrace.collector.dialects import autogen
from failtrace.collector.dialects.reading import PAUSE, Role
from failtrace.core.attributes import REPLAY_OF

_THREAD, _TEAM, _RELAY = "thread:", "team:", "relay:"
_RELAY_WITHIN_NS = 30 * 10**9
_SHORTEST_RELAY = 12
_LABEL = re.compile(r"[^:\n]{1,80}:\s+")


class Joins(NamedTuple):
    offers: frozenset[str]
    seeks: frozenset[str]
    """Keys that other traces offer, or their ids."""


def joins_of(trace: Trace) -> Joins:
    offers: set[str] = set()
    seeks = {link.trace_id for node in trace.nodes for link in node.span.links} - {trace.id}
    _by_team(trace, offers, seeks)
    if trace.opening and trace.opening[0].role is not Role.MODEL:
        _by_thread(trace, offers, seeks)
        _by_relay(trace, offers, seeks)
    return Joins(frozenset(offers), frozenset(seeks))


def group(traces: Sequence[Trace]) -> list[list[Trace]]:
    """The traces of each run, oldest first."""
    traces = sorted(traces, key=lambda trace: (trace.start_ns, trace.id))
    if len(traces) == 1:
        return [traces]
    keys = [joins_of(trace) for trace in traces]
    offered: dict[str, list[int]] = defaultdict(list)
    for position, found in enumerate(keys):
        for key in found.offers:
            offered[key].append(position)
    positions = {trace.id: position for position, trace in enumerate(traces)}
    leaders = list(range(len(traces)))

    def leader(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
            position = leaders[position]
        return position

    for position, found in enumerate(keys):
        for key in found.seeks:
            other = positions.get(key)
            if other is None and (before := bisect_left(offered.get(key, ()), position)):
                other = offered[key][before - 1]
            if other is not None and _may_join(key, traces[other], traces[position]):
                leaders[leader(position)] = leader(other)
    groups: dict[int, list[Trace]] = defaultdict(list)
    for position, trace in enumerate(traces):
        groups[leader(position)].append(trace)
    return list(groups.values())


def _may_join(key: str, earlier: Trace, later: Trace) -> bool:
    if key.startswith(_RELAY):
        return 0 <= later.start_ns - earlier.end_ns <= _RELAY_WITHIN_NS
    if key.startswith(_THREAD) and later.resumption is None:
        return is_paused(earlier)
    return True


def is_paused(trace: Trace) -> bool:
    return any(node.ended_by == PAUSE for node in trace.nodes)


def _by_team(trace: Trace, offers: set[str], seeks: set[str]) -> None:
    """AutoGen links its traces. The team's id serves where the links were lost on the way."""
    spans = [top.span for top in trace.tops if isinstance(top, autogen.Delivery)]
    teams = {_TEAM + team for span in spans if (team := autogen.team_of(span))}
    offers |= teams
    if not seeks and not any(map(autogen.starts_team, spans)):
        seeks |= teams


def _by_thread(trace: Trace, offers: set[str], seeks: set[str]) -> None:
    """A resume continues the last trace of its thread. So does a call with no input, after a pause."""
    graphs = [node for node in trace.opening if node.role is not Role.MODEL]
    thread = next(filter(None, (node.conversation() for node in graphs)), None)
    if thread is None:
        return
    key = _key(_THREAD, trace.origin.service, trace.origin.resource.get(REPLAY_OF), thread)
    offers.add(key)
    outermost = [node for node in graphs if node.role is graphs[0].role]
    is_asked = any(node.own or node.task() or request_in(node.inputs()) for node in outermost)
    if trace.resumption is not None or not is_asked:
        seeks.add(key)


def _by_relay(trace: Trace, offers: set[str], seeks: set[str]) -> None:
    """With no span around them, agents that a program calls in a row are a trace each.

    One that is given another's very answer, moments later and in the same process, continues its run.
    """
    top, resource = trace.tops[0], trace.origin.resource
    process = resource.get("service.instance.id") or resource.get("process.pid")
    if top.own or top.span.parent_id or top is not trace.opening[0] or process is None:
        return
    models = [node for node in trace.nodes if node.role is Role.MODEL]
    if not models:
        return
    said = top.outputs() or models[-1].outputs()
    if said and len(answer := said[-1].text.strip()) >= _SHORTEST_RELAY:
        offers.add(_key(_RELAY, process, answer))
    request = request_in(top.inputs()) or top.task() or request_in(models[0].inputs())
    seeks.update(_key(_RELAY, process, text) for text in _quotable(request or ""))


def _quotable(request: str) -> Iterator[str]:
    """The parts of a prompt that may be another agent's answer: all, a line, or what follows a label."""
    lines = request.strip().split("\n")
    for text in {request, *lines[:4], *lines[-4:], request.partition("\n")[2]}:
        label = _LABEL.match(text)
        for part in (text, text[label.end() :]) if label else (text,):
            if len(part := part.strip()) >= _SHORTEST_RELAY:
                yield part


def _key(kind: str, *parts: object) -> str:
    return kind + hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=12).hexdigest()
