"""Finds the recorded call that a replayed program is making again, or says how the two differ."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import pairwise, takewhile, zip_longest

from failtrace.core.history import to_json
from failtrace.core.replay import TOOLS_SETTING, CallKind, RecordedCall
from failtrace.core.text import one_line
from failtrace.core.volatile import Volatile, generated_ids
from failtrace_instrumentation.content import parsed
from failtrace_instrumentation.messages import without_ids


class Recording:
    def __init__(self, calls: Iterable[RecordedCall], volatile: Volatile) -> None:
        self.calls = [call for call in calls if call.kind is not CallKind.TURN]
        self.used: set[str] = set()
        self.stable_text = cache(volatile.removed_from)
        self._sources: dict[str, str] = {}
        """For each trace of the replay, the recorded trace that it last drew on."""
        self._by_hash: dict[str, list[RecordedCall]] = defaultdict(list)
        for call in self.calls:
            self._by_hash[call.input_hash].append(call)
        self._is_parallel = any(
            second.start_ns < first.end_ns and first.span_id not in second.inside
            for first, second in pairwise(self.calls)
        )

    def use(self, call: RecordedCall, made: RecordedCall) -> None:
        self.used.add(call.span_id)
        self._sources[made.trace_id] = call.trace_id

    def identical(self, made: RecordedCall) -> list[RecordedCall]:
        """Recorded calls with the very same input, used or not. Best first."""
        return self._best_first(self._by_hash.get(made.input_hash, []), made)

    def matches(self, made: RecordedCall) -> list[RecordedCall]:
        """Unused calls that this one repeats. Best first."""
        found = [call for call in self._by_hash.get(made.input_hash, []) if call.span_id not in self.used]
        found = found or [call for call in self._alike(made) if self._stable(call) == self._stable(made)]
        if not found and self._is_parallel:
            # Branches that are answered at once may end in another order than they did.
            lines = self._in_any_order(made)
            found = [call for call in self._alike(made) if self._in_any_order(call) == lines]
        return self._best_first(found, made)

    def same_tool_call(self, made: RecordedCall) -> RecordedCall | None:
        """After the change another date or id is a real difference, unless the id was just generated."""
        if identical := self.identical(made):
            return identical[0]
        new_ids = [each for each in generated_ids(made.input[0]) if each not in self._known_ids]
        for call in self._best_first(self._of_tool(made) if new_ids else [], made):
            old_ids = [each for each in generated_ids(call.input[0]) if each not in made.input[0]]
            arguments = made.input[0]
            for new, old in zip(new_ids, old_ids, strict=False):
                arguments = arguments.replace(new, old)
            if arguments == call.input[0]:
                return call
        return None

    def stub_for(self, made: RecordedCall) -> RecordedCall | None:
        """The tool's most similar call, from the replayed run if that has one."""
        calls = self._best_first(self._of_tool(made), made)
        return min(calls, key=lambda call: (call.other_run, _distance(call, made)), default=None)

    def nearest(self, made: RecordedCall) -> RecordedCall | None:
        """The call whose place this one takes: the same agent's or tool's next one."""
        candidates = self._alike(made)
        if source := self._sources.get(made.trace_id):
            candidates = [call for call in candidates if call.trace_id == source] or candidates
        ours = self._stable(made)

        def rank(call: RecordedCall) -> tuple[object, ...]:
            theirs = self._stable(call)
            return self._is_other_task(call, made), len(set(ours) ^ set(theirs)), call.other_run

        return min(candidates, key=rank, default=None)

    def difference(self, made: RecordedCall, nearest: RecordedCall | None) -> str:
        if nearest is None:
            waiting = (call for call in self.calls if call.span_id not in self.used and not call.other_run)
            due = next(waiting, None)
            return f"the recording has {describe(due)} next" if due else "the recording has no further call"
        pairs = zip_longest(self._stable(nearest), self._stable(made), fillvalue="")
        for number, (old, new) in enumerate(pairs, 1):
            if old != new:
                where = "its arguments read" if made.kind is CallKind.TOOL else f"message {number} reads"
                start = max(0, _shared(old, new) - 40)
                return f"{where} {_excerpt(new, start)} where the recording has {_excerpt(old, start)}"
        return changed_setting(nearest, made) or "it differs from the recording in a date, a time or an id"

    @cached_property
    def _known_ids(self) -> set[str]:
        texts = {text for call in self.calls for text in (*call.input, call.output or "")}
        return {each for text in texts for each in generated_ids(text)}

    def _best_first(self, calls: list[RecordedCall], made: RecordedCall) -> list[RecordedCall]:
        """Of equal runs, such as a loop's repeats, the first that the program makes is the replayed one."""
        source = self._sources.get(made.trace_id)
        return sorted(
            calls,
            key=lambda call: (
                call.span_id in self.used,
                call.name != made.name,
                self._is_other_task(call, made),
                call.task != made.task,
                call.input_hash != made.input_hash and _distance(call, made),
                call.trace_id != source,
                call.other_run,
            ),
        )

    def _is_other_task(self, call: RecordedCall, made: RecordedCall) -> bool:
        return self.stable_text(call.task) != self.stable_text(made.task)

    def _of_tool(self, made: RecordedCall) -> list[RecordedCall]:
        return [call for call in self.calls if call.kind is made.kind and call.name == made.name]

    def _alike(self, made: RecordedCall) -> list[RecordedCall]:
        return [call for call in self._of_tool(made) if call.span_id not in self.used]

    def _stable(self, call: RecordedCall) -> list[str]:
        return [self.stable_text(text) for text in _readable(call)]

    def _in_any_order(self, call: RecordedCall) -> list[str]:
        return sorted(
            line for text in self._stable(call) for line in text.replace(": ", "\n", 1).splitlines()
        )


def describe(call: RecordedCall) -> str:
    if call.kind is CallKind.TOOL:
        return f"the tool call {call.name}({one_line(call.input[0], 120)})"
    if call.kind is CallKind.TURN:
        return f"the output of {call.name}"
    return f"a model call by {call.name}" if call.name else "a model call"


def changed_setting(recorded: RecordedCall, made: RecordedCall) -> str | None:
    old, new = recorded.settings, made.settings
    # Release 1 recorded the model's name alone.
    names = old.keys() | new.keys() if TOOLS_SETTING in old else old.keys()
    for name in sorted(names - {TOOLS_SETTING}):
        if old.get(name) != new.get(name):
            return f"its {name} is {new.get(name, 'unset')} where the recording has {old.get(name, 'none')}"
    if TOOLS_SETTING in names:
        before, after = (parsed(each.get(TOOLS_SETTING, "{}")) for each in (old, new))
        for name in sorted(before.keys() | after.keys()):
            if before.get(name) != after.get(name):
                what = "is new" if name not in before else "has changed" if name in after else "is gone"
                return f"the definition of {name} {what}"
    return None


def _readable(call: RecordedCall) -> Sequence[str]:
    return call.input[:1] if call.kind is CallKind.TOOL else list(map(_readable_message, call.input))


@cache
def _readable_message(text: str) -> str:
    item = without_ids(parsed(text))
    parts = [part["content"] if part.get("type") == "text" else to_json(part) for part in item["parts"]]
    return f"{item.get('name') or item['role']}: {' '.join(parts)}"


def _distance(one: RecordedCall, other: RecordedCall) -> int:
    """How many words only one of the two inputs has."""
    first, second = (set(" ".join(_readable(call)).replace(",", " ").split()) for call in (one, other))
    return len(first ^ second)


def _shared(first: str, second: str) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


def _excerpt(text: str, start: int) -> str:
    return f"`{'…' * bool(start)}{one_line(text[start:], 120)}`" if text else "nothing"
