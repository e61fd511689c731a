"""Finds the run that a span continues, in a program that has put no span around its work.

A hand-written tool loop is held together by its call ids. Agents that are called in a row are held
together by the answer that one passes to the next.
"""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from failtrace.core.history import to_json
from failtrace.core.span import Link, Span

if TYPE_CHECKING:
    from failtrace_instrumentation.spans import OpenSpan

_RELAY_WITHIN_NS = 30 * 10**9
_SHORTEST_RELAY = 12
"""A shorter answer, such as "yes" or a number, occurs in other requests by chance."""
_REMEMBERED_ANSWERS = 16
_REMEMBERED_LOOPS = 64


class _Answer(NamedTuple):
    spellings: tuple[str, str]
    """As it is, and as it reads inside JSON."""
    link: Link
    end_ns: int
    sampled: bool


class Sequels:
    """Its lists are read through copies and take no lock, since spans end in any thread or finalizer."""

    def __init__(self) -> None:
        self._answers: deque[_Answer] = deque(maxlen=_REMEMBERED_ANSWERS)
        self._loops: deque[tuple[set[str | None], OpenSpan]] = deque(maxlen=_REMEMBERED_LOOPS)

    def note_requests(self, asker: "OpenSpan", call_ids: set[str | None]) -> None:
        self._loops.appendleft((call_ids, asker))

    def askers(self, call_id: str | None) -> "list[OpenSpan]":
        """The outermost model calls that asked for this tool call, or for any; the latest first."""
        return [span for ids, span in self._loops.copy() if call_id is None or call_id in ids]

    def answers_in(self, request: str, start_ns: int) -> list[_Answer]:
        # Of equal answers only the latest counts, or a program that repeats itself would be one run.
        given = {
            earlier.spellings: earlier
            for earlier in self._answers.copy()
            if 0 <= start_ns - earlier.end_ns <= _RELAY_WITHIN_NS
            and any(text in request for text in earlier.spellings)
        }
        return list(given.values())

    def relay(self, span: Span, request: str, answer: str, sampled: bool) -> None:
        """Link an outermost span, as it ends, to those whose answers it was given."""
        links = (earlier.link for earlier in self.answers_in(request, span.start_ns))
        span.links += tuple(link for link in links if link.trace_id != span.trace_id)
        answer = answer.strip()
        spellings = answer, to_json(answer)[1:-1]
        # An answer that only echoes its request would join two attempts at the same task.
        if len(answer) >= _SHORTEST_RELAY and not any(text in request for text in spellings):
            self._answers.append(_Answer(spellings, Link(span.trace_id, span.span_id), span.end_ns, sampled))
