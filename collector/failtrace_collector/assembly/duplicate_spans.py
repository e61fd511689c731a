"""Two instrumentors at once record each call twice. One span of each pair becomes a step."""

from collections import deque
from collections.abc import Sequence

from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.messages import Message

_PAIRED_ROLES = (Role.MODEL, Role.TOOL, Role.TURN)
_OVERLAPS_CHECKED = 64


def mark_duplicates(nodes: Sequence[SpanReader]) -> None:
    # Children first, so that content passes up through any number of wrappers.
    for node in reversed(nodes):
        if node.children and node.role in (Role.MODEL, Role.TOOL):
            _pair_nested(node)
    if len({_source(node) for node in nodes}) > 1:
        for role in _PAIRED_ROLES:
            _pair_overlapping([node for node in nodes if node.role is role and not node.is_duplicate])


def _source(node: SpanReader) -> str:
    """Which instrumentor wrote it. Not every back end keeps the scope."""
    return node.span.origin.scope or type(node).__name__


def _pair_nested(outer: SpanReader) -> None:
    """A client that wraps another, whose span lies inside its own. Several inner spans are its retries."""
    inner = [
        node
        for node in _calls_inside(outer)
        if node.role is outer.role and (node.tool == outer.tool or _is_mcp_hop(node))
    ]
    if not inner:
        return
    if _source(inner[-1]) == _source(outer) and not _is_mcp_hop(inner[-1]):
        if outer.role is Role.TOOL:
            is_same = outer.call_id is not None and outer.call_id == inner[-1].call_id
        else:
            is_same = len(inner) == 1 and not _differ(outer, inner[0])
        if not is_same:
            return
    for retry in inner[:-1]:
        retry.is_duplicate = True
    _pair(outer, inner[-1])


def _calls_inside(outer: SpanReader) -> list[SpanReader]:
    """The nearest spans below it that are not mere wrappers, such as those of an HTTP client."""
    found, stack = [], list(reversed(outer.children))
    while stack:
        node = stack.pop()
        if node.role is Role.OTHER:
            stack += reversed(node.children)
        else:
            found.append(node)
    return found


def _is_mcp_hop(node: SpanReader) -> bool:
    """An MCP client and its server each record the call that the tool around them passes on."""
    return "mcp.method.name" in node.attributes


def _pair_overlapping(nodes: list[SpanReader]) -> None:
    """Instrumentors that follow callbacks leave no context behind, so their spans lie side by side."""
    unfinished: deque[SpanReader] = deque(maxlen=_OVERLAPS_CHECKED)
    met: set[tuple[SpanReader, str]] = set()
    for node in sorted(nodes, key=lambda node: node.span.start_ns):
        scope = _source(node)
        while unfinished and unfinished[0].span.end_ns <= node.span.start_ns:
            unfinished.popleft()
        for other in unfinished:
            if (other, scope) not in met and _is_same_call(other, node):
                met.add((other, scope))
                if _pair(other, node) is node:
                    unfinished.remove(other)
                    unfinished.append(node)
                break
        else:
            unfinished.append(node)


def _is_same_call(first: SpanReader, second: SpanReader) -> bool:
    if _source(first) == _source(second) or first.span.end_ns <= second.span.start_ns:
        return False
    if first.role is Role.TURN:
        return first.agent == second.agent
    if first.role is Role.TOOL:
        if first.call_id and second.call_id:
            return first.call_id == second.call_id and first.tool == second.tool
        return first.tool == second.tool
    ids = [node.attributes.get("gen_ai.response.id") for node in (first, second)]
    return (all(ids) and ids[0] == ids[1]) or not _differ(first, second)


def _differ(first: SpanReader, second: SpanReader) -> bool:
    said = [_reply_parts(node.outputs()) for node in (first, second)]
    return all(said) and said[0] != said[1]


def _reply_parts(messages: list[Message]) -> list[str]:
    parts = (
        part for message in messages for part in (message.text.strip(), *(c.tool for c in message.calls))
    )
    return list(filter(None, parts))


def _pair(first: SpanReader, second: SpanReader) -> SpanReader:
    """Keep our own span, which replay needs, or else the outer one, which knows its agent."""
    kept, dropped = (second, first) if second.own and not first.own else (first, second)
    dropped.is_duplicate = True
    has_content = dropped.duplicate is None or dropped.outputs() or dropped.result()
    kept.duplicate = kept.duplicate or (dropped if has_content else dropped.duplicate)
    kept.call_id = kept.call_id or dropped.call_id
    return kept
