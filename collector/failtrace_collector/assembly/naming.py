"""A name for the agent of a model call that no span names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from failtrace_collector.assembly.timeline import Boundary
from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.langgraph import UNNAMED_GRAPH
from failtrace_collector.dialects.messages import SYSTEM, Message

_INTRODUCTION = re.compile(
    r"\s*You are (?:an? |the )?([\w-]{1,40}(?: [\w-]{1,40}){0,2}?)"
    r"(?:[.,:;!\n]|$| (?:who|that|for|in|at|of|with) )",
    re.IGNORECASE,
)
_NAMED = re.compile(r"agent named '([^'\n]+)'")
_OPERATION = re.compile(r"^invoke_\w+ |^invoke_agent$|\.(?:workflow|run|run_stream)$")
ANONYMOUS = "agent"


def span_name(node: SpanReader | None) -> str:
    return (_OPERATION.sub("", node.span.name) if node else "") or ANONYMOUS


def name_the_unnamed(timeline: Sequence[Boundary]) -> list[str]:
    """Use the nearest named span. Where several agents share that, use what the messages call them."""
    by_label = defaultdict(list)
    for _, _, opens, frame in timeline:
        if opens and frame.agent is None and frame.node.role is Role.MODEL and not frame.node.is_duplicate:
            by_label[frame.label].append(frame)
    if not by_label:
        return []
    called = _called([frame.node for frames in by_label.values() for frame in frames])
    names = []
    for label, frames in by_label.items():
        fallback = span_name(label)
        is_shared = len({called[frame.node] for frame in frames}) > 1 or fallback in (
            ANONYMOUS,
            UNNAMED_GRAPH,
        )
        for frame in frames:
            frame.agent = (called[frame.node] if is_shared else None) or fallback
            names.append(frame.agent)
    return list(dict.fromkeys(names))


def _called(calls: list[SpanReader]) -> dict[SpanReader, str | None]:
    """A reply may come back signed in a later input. The name then holds for all calls with that prompt."""
    openings: dict[SpanReader, list[Message]] = {}
    by_id = {node.span.span_id: node for node in calls}
    signed: dict[str, str] = {}
    for node in sorted(calls, key=lambda node: node.span.start_ns):
        given = node.inputs()
        base = by_id.get(node.base.span_id) if node.base else None
        kept = openings.get(base, [])[: node.base.keep] if base and node.base else []
        openings[node] = (kept + given[:2])[:2]
        signed.update({said.text: said.name for said in given[-3:] if said.name and said.text})
    prompts = {node: given[0].text for node, given in openings.items() if given and given[0].role == SYSTEM}
    names: dict[SpanReader | str, str] = {}
    for node in calls if signed else ():
        if name := next((signed[said.text] for said in node.outputs() if said.text in signed), None):
            names[node] = name
            names.setdefault(prompts.get(node, node), name)
    return {
        node: names.get(node) or names.get(prompts.get(node, node)) or _introduced_as(openings[node])
        for node in calls
    }


def _introduced_as(opening: list[Message]) -> str | None:
    matches = [_NAMED.search(message.text, 0, 200) for message in opening]
    matches += [_INTRODUCTION.match(message.text) for message in opening if message.role == SYSTEM]
    return next((match[1] for match in matches if match), None)
