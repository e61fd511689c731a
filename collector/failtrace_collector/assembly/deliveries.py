"""Attaches each message that AutoGen's runtime delivered to the turn of the agent that wrote it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from failtrace_collector.dialects.autogen import Delivery, Spoken, created_ns
from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.values import text_of


def place_deliveries(nodes: Sequence[SpanReader]) -> None:
    deliveries = [node for node in nodes if isinstance(node, Delivery)]
    if not deliveries:
        return
    by_id = {node.span.span_id: node for node in nodes}
    turns = _Turns(nodes)
    seen: set[str] = set()
    added: dict[SpanReader, list[SpanReader]] = defaultdict(list)

    def sender(delivery: Delivery) -> SpanReader:
        """A delivery links to the span in which its message was sent."""
        links = delivery.span.links
        return by_id.get(links[0].span_id, delivery) if links else delivery

    for delivery in sorted(deliveries, key=lambda delivery: sender(delivery).span.start_ns):
        sent = sender(delivery).span.start_ns
        for message, is_request in delivery.payload():
            identity = text_of(message.get("id") or message)
            if identity in seen:
                continue
            seen.add(identity)
            turn = None if is_request else turns.latest(text_of(message["source"]), sent)
            # An agent that is called as a tool repeats its request in the user's name.
            is_relayed = turn is None and not is_request and message["source"] == "user"
            if is_relayed or turn in turns.with_model_calls:
                continue
            owner, created = turn or (delivery if is_request else sender(delivery)), created_ns(message)
            # A nested agent's messages are passed on late, but know when they were made.
            said = created if turn and created and turn.span.start_ns <= created <= sent else sent
            spoken = Spoken(replace(owner.span, start_ns=said, end_ns=said), message, is_request)
            spoken.parent = owner
            added[owner].append(spoken)
    for owner, spoken_there in added.items():
        owner.children = sorted([*spoken_there, *owner.children], key=lambda node: node.span.start_ns)


def _has_reply(node: SpanReader) -> bool:
    copies = (node, node.duplicate) if node.duplicate else (node,)
    return any(message.text or message.calls for copy in copies for message in copy.outputs())


class _Turns:
    def __init__(self, nodes: Sequence[SpanReader]) -> None:
        self._by_agent: dict[str | None, list[SpanReader]] = defaultdict(list)
        self.with_model_calls: set[SpanReader] = set()
        """Another instrumentor recorded these, with more detail than the messages have."""
        turn_of: dict[SpanReader | None, SpanReader | None] = {}
        for node in nodes:
            turn = turn_of.get(node.parent)
            if node.role is Role.TURN and (turn is None or turn.agent != node.agent):
                turn = node
                self._by_agent[node.agent].append(node)
            elif node.role is Role.MODEL and turn is not None and not node.is_duplicate:
                if node.own or _has_reply(node):
                    self.with_model_calls.add(turn)
                elif not node.fault:
                    node.is_duplicate = True
            elif node.own and node.role is Role.TURN and turn is not None:
                self.with_model_calls.add(turn)
            turn_of[node] = turn
        for turns in self._by_agent.values():
            turns.sort(key=lambda turn: turn.span.start_ns)

    def latest(self, agent: str, time_ns: int) -> SpanReader | None:
        turns = self._by_agent.get(agent, [])
        before = bisect_right(turns, time_ns, key=lambda turn: turn.span.start_ns)
        return turns[before - 1] if before else None
