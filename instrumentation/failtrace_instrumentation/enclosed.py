"""A tool that is answered from the recording does not run, nor do the agents inside it.

Their spans are copied, so that a replay has the same steps, under the same numbers, as its original.
"""

import json
import os
import time

from failtrace.core.attributes import INPUT
from failtrace.core.history import to_json
from failtrace.core.replay import RecordedCall
from failtrace.core.span import Event, Span
from failtrace_instrumentation.spans import OpenSpan


def copy_enclosed(call: RecordedCall, tool: OpenSpan) -> list[Span]:
    """What happened inside `call`, under `tool` and in the same order, but now."""
    originals = json.loads(call.enclosed)
    ids = {original["span_id"]: os.urandom(8).hex() for original in originals}
    moments = sorted({original[edge] for original in originals for edge in ("start_ns", "end_ns")})
    first = time.time_ns()
    now = {moment: first + place for place, moment in enumerate(moments)}
    copies = []
    for original in originals:
        attributes, end_ns = original["attributes"], now[original["end_ns"]]
        if INPUT in attributes:
            form = json.loads(attributes[INPUT])
            attributes[INPUT] = to_json(form | {"base": ids[form["base"]]})
        new = {
            "trace_id": tool.data.trace_id,
            "span_id": ids[original["span_id"]],
            "parent_id": ids.get(original["parent_id"], tool.data.span_id),
            "start_ns": now[original["start_ns"]],
            "end_ns": end_ns,
            "events": tuple(Event("exception", end_ns, details) for details in original["events"]),
        }
        copies.append(Span(**original | new))
    return copies
