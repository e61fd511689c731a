"""What a run's spans say about its setting: its conversation, its metadata and the models that it used."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from failtrace.core.attributes import METADATA
from failtrace.core.text import one_line, well_formed
from failtrace_collector.assembly.trace import Trace
from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.values import mapping, parsed, text_of

_FRAMEWORK_KEY = re.compile(
    r"ls_|lc_|langgraph_|checkpoint_|is_langchain|LANGSMITH_|LANGCHAIN_|revision_id|_"
)
_FRAMEWORK_TAG = re.compile(r"(?:graph|seq|map):(?:step|key):|langsmith:")
_MOST_KEYS, _LONGEST_VALUE = 64, 1000


def conversation_of(trace: Trace) -> str | None:
    found = next(filter(None, (node.conversation() for node in _outermost(trace))), None)
    return found and well_formed(found)


def metadata_of(trace: Trace) -> dict[str, str]:
    """What the program attached, without the frameworks' own keys. Outer spans come first."""
    found: dict[str, str] = {}
    for node in _outermost(trace):
        if node.role is Role.MODEL and node.parent is not None:
            continue  # Frameworks add the model's settings there.
        for key, value in (mapping(node.attributes.get(METADATA)) | node.all_metadata()).items():
            text = _tags(value) if key == "tags" else text_of(value)
            if text and len(found) < _MOST_KEYS and (node.own or not _FRAMEWORK_KEY.match(key)):
                found.setdefault(well_formed(key), well_formed(text[:_LONGEST_VALUE]))
    return found


def models_of(nodes: Sequence[SpanReader]) -> tuple[tuple[str, str], ...]:
    used = Counter(node.model() for node in nodes if node.role is Role.MODEL)
    return tuple((one_line(model[0]), one_line(model[1])) for model, _ in used.most_common() if model)


def _outermost(trace: Trace) -> list[SpanReader]:
    return list(dict.fromkeys([trace.tops[0], *trace.opening]))


def _tags(value: Any) -> str:
    value = parsed(value)
    tags = map(text_of, value) if isinstance(value, list | tuple) else text_of(value).split(",")
    return ",".join(tag.strip() for tag in tags if not _FRAMEWORK_TAG.match(tag.strip()))
