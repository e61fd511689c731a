"""A name for the agent of a model call that no span names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from failtrace.collector.assembly.timeline import Moment
from failtrace.collector.dialects.langgraph import UNNAMED_GRAPH
from failtrace.collector.dialects.messages import SYSTEM
from failtrace.collector.dialects.reading import Reading, Role

_INTRODUCTION = re.compile(
    r"\s*You are (?:an? |the )?([\w-]{1,40}(?: [\w-]{1,40}){0,2}?)"
    r"(?:[.,:;!\n]|$| (?:who|that|for|in|at|of|with) )",
    re.IGNORECASE,
)
_NAMED = re.compile(r"agent named '([^'\n]+)'")
_OPERATION = re.compile(r"^invoke_\w+ |\.(?:workflow|run|run_stream)$")
ANONYMOUS = "agent"


def span_name(node: Reading | None) -> str:
    return (_OPERATION.sub("", node.span.name) if node else "") or ANONYMOUS


def name_the_unnamed(timeline: Sequence[Moment]) -> list[str]:
    """Use the nearest named span. Where several agents share that, use what their prompts call them."""
    by_label = defaultdict(list)
    for _, _, opens, frame in timeline:
        if opens and frame.agent is None and frame.node.role is Role.MODEL and not frame.node.is_double:
            by_label[frame.label].append((frame, _introduced_as(frame.node)))
    names = []
    for label, calls in by_label.items():
        fallback = span_name(label)
        is_shared = len({name for _, name in calls}) > 1 or fallback in (ANONYMOUS, UNNAMED_GRAPH)
        for frame, name in calls:
            frame.agent = name if name and is_shared else fallback
            names.append(frame.agent)
    return list(dict.fromkeys(names))


def _introduced_as(node: Reading) -> str | None:
    opening = node.inputs()[:2]
    matches = [_NAMED.search(message.text, 0, 200) for message in opening]
    matches += [_INTRODUCTION.match(message.text) for message in opening if message.role == SYSTEM]
    return next((match[1] for match in matches if match), None)
