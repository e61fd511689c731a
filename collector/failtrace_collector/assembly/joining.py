"""Which traces are one run.

Keys bring candidates together, and `group` then decides by time. So a thread that pauses every day, or
a pipeline that gives the same answer twice, is still one run for each time.
"""

import hashlib
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from failtrace.core.attributes import EXPECTED, REPLAY_OF, REPORTED_OUTCOME
from failtrace.core.span import LogRecord
from failtrace_collector.assembly.trace import Trace, request_in
from failtrace_collector.dialects import autogen
from failtrace_collector.dialects.base import PAUSE, Role
from failtrace_collector.otlp.replies import RESPONSE_ID, made_up_ids, trace_id_of_reply

_THREAD, _TEAM, _RELAY, _CALL = "thread:", "team:", "relay:", "call:"
_JUDGED = frozenset({EXPECTED, REPORTED_OUTCOME})
_RELAY_WITHIN_NS = 30 * 10**9
_RELAYS_TRIED = 32
_ENDING_LENGTHS = (8, 48)
_CLOSING = ".!?\"')]}` \t\r\n"
_STOP = re.compile(rf"[{re.escape(_CLOSING)}]{{2,}}|\n|[{re.escape(_CLOSING)}]?\Z")


class Joins(NamedTuple):
    offers: frozenset[str]
    seeks: frozenset[str]
    """Keys that other traces offer, or their ids."""


def joins_of(trace: Trace) -> Joins:
    offers: set[str] = set()
    seeks = _linked(trace)
    _by_team(trace, offers, seeks)
    if trace.opening:
        if trace.opening[0].role is not Role.MODEL:
            _by_thread(trace, offers, seeks)
        _by_relay(trace, offers, seeks)
    return Joins(frozenset(offers | _last_reply(trace)), frozenset(seeks))


def joins_of_evaluations(logs: Sequence[LogRecord]) -> dict[str, Joins]:
    """An evaluation that is stored under a reply's id seeks the trace that offers that reply."""
    return {trace_id: Joins(frozenset(), frozenset({trace_id})) for trace_id in made_up_ids(logs)}


def group(traces: Sequence[Trace], known: Mapping[str, Joins]) -> list[list[Trace]]:
    """The traces of each run, oldest first."""
    traces = sorted(traces, key=lambda trace: (trace.start_ns, trace.id))
    if len(traces) == 1:
        return [traces]
    keys = [known.get(trace.id) or joins_of(trace) for trace in traces]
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

    taken: set[tuple[int, str]] = set()
    for position, (trace, found) in enumerate(zip(traces, keys, strict=True)):
        name = trace.tops[0].span.name
        for key in sorted(found.seeks):
            if key in positions:
                if _may_link(traces[positions[key]], trace):
                    leaders[leader(position)] = leader(positions[key])
                continue
            before = bisect_left(offered[key], position)
            tried = offered[key][max(0, before - (_RELAYS_TRIED if key.startswith(_RELAY) else 1)) : before]
            if fitting := [other for other in reversed(tried) if _may_join(key, traces[other], trace)]:
                # Runs side by side may give the same answer. Each is continued once.
                other = next((other for other in fitting if (other, name) not in taken), fitting[0])
                taken.add((other, name))
                leaders[leader(position)] = leader(other)
    groups: dict[int, list[Trace]] = defaultdict(list)
    for position, trace in enumerate(traces):
        groups[leader(position)].append(trace)
    return list(groups.values())


def _linked(trace: Trace) -> set[str]:
    """The traces that this one continues, by its span links.

    Our tracer and AutoGen link only the parts of one run. Others also link a batch to each of its
    items, so from them a link counts only if it is the only one, and agents worked on both sides.
    """
    trusted: set[str] = set()
    others: set[str] = set()
    for node in trace.nodes:
        for link in node.span.links:
            (trusted if node.own or isinstance(node, autogen.Delivery) else others).add(link.trace_id)
    others.discard(trace.id)
    return (trusted | (others if len(others) == 1 and trace.has_agent_work else set())) - {trace.id}


def _last_reply(trace: Trace) -> set[str]:
    """Where an evaluation of the last reply would be stored. A key for every reply would slow ingest."""
    ids = (node.attributes.get(RESPONSE_ID) for node in reversed(trace.nodes) if node.role is Role.MODEL)
    last = next(filter(None, ids), None)
    return {trace_id_of_reply(str(last))} if last else set()


def _may_link(earlier: Trace, later: Trace) -> bool:
    """Two traces that were each given an outcome or an expected answer are two runs, unless one resumes."""
    are_both_runs = all(not _JUDGED.isdisjoint(trace.tops[0].attributes) for trace in (earlier, later))
    return earlier.has_agent_work and (later.resumption is not None or not are_both_runs)


def _may_join(key: str, earlier: Trace, later: Trace) -> bool:
    if key.startswith(_RELAY):
        is_soon = 0 <= later.start_ns - earlier.end_ns <= _RELAY_WITHIN_NS
        return is_soon and _own_words(earlier) in later.exchange[0]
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
    if process is None or top.own or top.span.parent_id or top is not trace.opening[0]:
        return
    request = trace.exchange[0]
    offers.update(_key(_RELAY, process, ending) for ending in _endings(_own_words(trace))[-1:])
    stops = [match.start() for match in _STOP.finditer(request)]
    for stop in {*stops[:4], *stops[-8:]}:
        before = request[max(0, stop - _ENDING_LENGTHS[-1]) : stop]
        seeks.update(_key(_RELAY, process, ending) for ending in _endings(before))
    if top.role is Role.MODEL:
        # So is each model call of a hand-written tool loop.
        made = [call.id for said in top.outputs() for call in said.calls]
        answered = [result.call_id for said in top.inputs()[-1:] for result in said.results]
        for keys, call_ids in ((offers, made), (seeks, answered)):
            keys.update(_key(_CALL, process, request, call_id) for call_id in call_ids if call_id)


def _own_words(trace: Trace) -> str:
    """The trace's answer, or nothing if it only echoes the request: a retry of the task would hold it too."""
    request, answer = trace.exchange
    words = answer.rstrip(_CLOSING)
    return "" if words in request else words


def _endings(text: str) -> list[str]:
    """Keys for an answer: its last characters. A prompt that quotes it has punctuation right after them."""
    if len(text) < _ENDING_LENGTHS[0]:
        return [text] if any(map(str.isdigit, text)) else []
    return [text[-length:] for length in _ENDING_LENGTHS if len(text) >= length]


def _key(kind: str, *parts: object) -> str:
    return kind + hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=12).hexdigest()
