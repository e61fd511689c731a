"""`failtrace.mark()` on the wire: a span in a trace of its own, under a scope of its own.

It travels like any span, so it shares the exporter's buffer and retries and needs only the ingest token.
The collector keeps it as a mark, not as a trace.
"""

from dataclasses import dataclass
from typing import Self

from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Attributes, Span

FEEDBACK_SCOPE = "failtrace.feedback"
FEEDBACK_SPAN = "failtrace.mark"
_PREFIX = "failtrace.mark."


@dataclass(frozen=True, slots=True)
class Feedback:
    """Names a run by one of its traces, or else the latest turn that a conversation had at `time_ns`."""

    mark: Mark
    trace_id: str | None = None
    conversation: str | None = None
    service: str = ""
    time_ns: int = 0

    def attributes(self) -> Attributes:
        fields = {
            "trace_id": self.trace_id,
            "conversation": self.conversation,
            "outcome": self.mark.outcome.value,
            "expected": self.mark.expected,
            "reason": self.mark.reason,
        }
        return {_PREFIX + name: value for name, value in fields.items() if value is not None}

    @classmethod
    def from_span(cls, span: Span) -> Self | None:
        """None if the span names no run or no outcome."""

        def text(name: str) -> str | None:
            value = span.attributes.get(_PREFIX + name)
            return value if isinstance(value, str) and value else None

        trace_id, conversation, outcome = text("trace_id"), text("conversation"), text("outcome")
        if not (trace_id or conversation) or outcome is None or outcome not in tuple(Outcome):
            return None
        mark = Mark(Outcome(outcome), text("expected"), text("reason"))
        return cls(mark, trace_id, conversation, span.origin.service, span.start_ns)
