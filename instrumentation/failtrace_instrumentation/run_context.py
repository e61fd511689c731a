"""Which run the calling code belongs to, and that run's conversation and metadata."""

import json
from collections.abc import Mapping

from failtrace.core.attributes import CONVERSATION, METADATA
from failtrace.core.history import to_json
from failtrace_instrumentation.content import plain
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.spans import OpenSpan, current, last_root


def current_trace_id() -> str | None:
    if span := current():
        return span.data.trace_id
    return next((root.trace_id for root in last_root.get() or ()), None)


def expect_run() -> None:
    """Call before a framework begins a run in another task, so that this task can learn its id."""
    last_root.set([])


@guarded
def label_run(span: OpenSpan, conversation: object, metadata: Mapping[str, object] | None) -> None:
    """Write both on the outermost span of the run. What that span has been given already stays."""
    while span.parent and not span.parent.ended:
        span = span.parent
    if CONVERSATION not in span.attributes:
        span.set_conversation(conversation)
        if span.tracer and conversation is not None:
            span.sample_as(span.tracer.sampled_before(conversation))
    if metadata and span.records and span.tracer:
        values = span.tracer.masker.value(plain(dict(metadata)))
        texts = {key: _text(value) for key, value in values.items() if value is not None}
        span.attributes[METADATA] = to_json(texts | json.loads(span.attributes.get(METADATA, "{}")))


def _text(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ",".join(value)
    return value if isinstance(value, str) else to_json(value)
