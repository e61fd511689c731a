"""Finds the recorded call that a replayed program is making again, or says how the two differ."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise, takewhile, zip_longest

from failtrace.core.history import to_json
from failtrace.core.masking import PLACEHOLDER
from failtrace.core.replay import CallKind, RecordedCall
from failtrace.core.text import one_line
from failtrace_instrumentation.content import parsed
from failtrace_instrumentation.messages import without_ids

_VOLATILE = re.compile(
    r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b"
    r"|\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?"
    rf"|{PLACEHOLDER.pattern}"
)


class Recording:
    def __init__(self, calls: Iterable[RecordedCall]) -> None:
        self.calls = [call for call in calls if call.kind is not CallKind.TURN]
        self.used: set[str] = set()
        self._by_hash: dict[str, list[RecordedCall]] = defaultdict(list)
        for call in self.calls:
            self._by_hash[call.input_hash].append(call)
        self._is_parallel = any(
            second.start_ns < first.end_ns and first.span_id not in second.inside
            for first, second in pairwise(self.calls)
        )

    def matches(self, made: RecordedCall, loosely: bool) -> list[RecordedCall]:
        """Best first: unused before used, the same agent's before another's, then in recorded order."""
        found = self._by_hash.get(made.input_hash, [])
        if loosely and all(call.span_id in self.used for call in found):
            found = found + [call for call in self._alike(made) if _stable(call) == _stable(made)]
        if loosely and self._is_parallel and all(call.span_id in self.used for call in found):
            # Branches that are answered at once may end in another order than they did.
            lines = _in_any_order(made)
            found = found + [call for call in self._alike(made) if _in_any_order(call) == lines]
        return sorted(found, key=lambda call: (call.span_id in self.used, call.name != made.name))

    def difference(self, made: RecordedCall) -> str:
        candidates = self._alike(made)
        if not candidates:
            waiting = next((call for call in self.calls if call.span_id not in self.used), None)
            return (
                f"the recording has {describe(waiting)} next"
                if waiting
                else "the recording has no further call"
            )
        nearest = max(candidates, key=lambda call: _shared(_stable(call), _stable(made)))
        for number, (old, new) in enumerate(zip_longest(_stable(nearest), _stable(made), fillvalue=""), 1):
            if old != new:
                where = "its arguments read" if made.kind is CallKind.TOOL else f"message {number} reads"
                start = max(0, _shared(old, new) - 40)
                return f"{where} {_excerpt(new, start)} where the recording has {_excerpt(old, start)}"
        return "it differs from the recording in an id, a time or a masked value"

    def _alike(self, made: RecordedCall) -> list[RecordedCall]:
        unused = (call for call in self.calls if call.span_id not in self.used)
        return [call for call in unused if call.kind is made.kind and call.name == made.name]


def describe(call: RecordedCall) -> str:
    if call.kind is CallKind.TOOL:
        return f"the tool call {call.name}({one_line(call.input[0], 120)})"
    if call.kind is CallKind.TURN:
        return f"the output of {call.name}"
    return f"a model call by {call.name}" if call.name else "a model call"


def stable_text(text: str) -> str:
    """Without what differs from run to run even when the program does the same."""
    return _VOLATILE.sub("…", text)


def _stable(call: RecordedCall) -> Sequence[str]:
    return (
        [stable_text(call.input[0])] if call.kind is CallKind.TOOL else list(map(_stable_message, call.input))
    )


def _in_any_order(call: RecordedCall) -> list[str]:
    return sorted(line for text in _stable(call) for line in text.replace(": ", "\n", 1).splitlines())


@cache
def _stable_message(text: str) -> str:
    item = without_ids(parsed(text))
    parts = [part["content"] if part.get("type") == "text" else to_json(part) for part in item["parts"]]
    return stable_text(f"{item.get('name') or item['role']}: {' '.join(parts)}")


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


def _excerpt(text: str, start: int) -> str:
    return f"`{'…' * bool(start)}{one_line(text[start:], 120)}`" if text else "nothing"
