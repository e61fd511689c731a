"""Finds the fields of a plain log that hold work, but that its reader has no name for."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from failtrace.core.run import Run, StepKind
from failtrace_collector.dialects.values import parsed
from failtrace_collector.files import fields
from failtrace_collector.files.fields import Record
from failtrace_collector.files.left_out import holds_messages

_OF_AN_ENTRY = frozenset({"refusal", "reasoningcontent", "failtrace"}).union(
    *(fields.AGENT, fields.NAME, fields.ROLE, fields.CONTENT, fields.ACTION, fields.STEP, fields.TIME),
    *(fields.DEPENDENCIES, fields.ERROR, fields.STATUS, fields.TOOL, fields.RECIPIENT, fields.ENTRY_TASK),
    *(fields.EXPECTED, fields.OUTCOME, fields.CALLS),
)
_NAMES_WORK = re.compile(r"(?:tool|input|observation|result|output|thought|reasoning|action|call)s?$")
_WORDS_IN_A_SENTENCE = 8


def unread_fields(header: Record, records: Sequence[Record], run: Run) -> Counter[str]:
    """Each such field, with the number of entries in which it holds something that is in no step."""
    known = {run.task, run.answer, *run.instructions.values(), *(step.content for step in run.steps)}
    has_calls = any(step.kind is StepKind.TOOL_CALL for step in run.steps)
    found: Counter[str] = Counter()
    for record in records:
        has_arguments = record.has((*fields.TOOL, *fields.ACTION))
        for name, value in record.values.items():
            if name in _OF_AN_ENTRY or (has_arguments and name in fields.ARGUMENTS):
                continue
            repeats_calls = has_calls and name == "additionalkwargs"
            new = [text for text in _texts(value) if text not in known and not repeats_calls]
            is_work = _NAMES_WORK.search(name) and any(re.search(r"[^\W\d]", text) for text in new)
            if is_work or (new and holds_messages(parsed(value))) or any(map(_is_sentence, new)):
                found[f"the field {name!r}"] += 1
    for name, value in header.values.items():
        # Beside the entries, text is description. Only further messages count.
        is_new = name not in (*fields.ENTRIES, "tools", "functions") and not _holds(value, records[0])
        if is_new and holds_messages(value) and any(map(_is_sentence, set(_texts(value)) - known)):
            found[f"the messages in {name!r}"] += 1
    return found


def _holds(value: Any, entry: Record) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and Record.of("", item).values == entry.values for item in value[:2]
    )


def _is_sentence(text: str) -> bool:
    return len(text[:1000].split()) >= _WORDS_IN_A_SENTENCE


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
