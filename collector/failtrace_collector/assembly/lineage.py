"""Which earlier steps a step had as input, kept to the nearest ones so that a run stays linear in size."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from failtrace.core.run import Step, StepKind
from failtrace_collector.dialects.base import Base
from failtrace_collector.dialects.messages import SYSTEM, Message

Sources = tuple[int, ...]

_MOST_SOURCES = 32
_ANCESTRY_MASK = (1 << 512) - 1
_QUOTES_SEARCHED = 32
_SHORTEST_QUOTE = 6


class _Input(NamedTuple):
    """A model call's input, as the sources of each of its prefixes."""

    base: "_Input | None"
    keep: int
    prefixes: list[Sources]
    """For lengths `keep + 1` and up."""


class Lineage:
    def __init__(self) -> None:
        self._ancestry: list[int] = []
        """For each step, bit N is set if it follows from the step N places before it."""
        self._by_text: dict[str, Sources] = {}
        self._by_call: dict[tuple[StepKind, str], int] = {}
        self._recent: deque[Step] = deque(maxlen=_QUOTES_SEARCHED)
        self._inputs: dict[str, _Input] = {}
        self.lost_bases = 0

    def add(self, step: Step) -> None:
        ancestry = 0
        for source in step.depends_on:
            if (distance := step.index - source) < 512:
                ancestry |= (self._ancestry[source] | 1) << distance
        self._ancestry.append(ancestry & _ANCESTRY_MASK)
        self.note_text(step)

    def note_call(self, call_id: str, step: Step) -> None:
        self._by_call[step.kind, call_id] = step.index

    def note_text(self, step: Step) -> None:
        if text := step.content.strip():
            self._by_text[text] = (step.index,)
            if len(text) >= _SHORTEST_QUOTE:
                self._recent.append(step)

    def is_known(self, text: str) -> bool:
        return text.strip() in self._by_text

    def is_new(self, text: str) -> bool:
        """No step said it, and it quotes none."""
        return not self.is_known(text) and not self._quoted_in(text)

    def nearest(self, sources: Iterable[int]) -> Sources:
        """Without those that follow from another."""
        ordered = sorted(set(sources), reverse=True)
        if len(ordered) < 2:
            return tuple(ordered)
        newest, covered, kept = ordered[0], 0, []
        for source in ordered:
            distance = newest - source
            if not covered >> distance & 1:
                kept.append(source)
                if distance < 512:
                    covered |= self._ancestry[source] << distance
        return tuple(reversed(kept[:_MOST_SOURCES]))

    def _follows(self, later: int, earlier: int) -> bool:
        return later > earlier and bool(self._ancestry[later] >> (later - earlier) & 1)

    def _quoted_in(self, text: str) -> list[Step]:
        return [step for step in self._recent if step.content.strip() in text]

    def of_input(self, span_id: str, base: Base | None, messages: list[Message], before: Sources) -> Sources:
        """The sources of a model's input. `before` stands in for a message whose origin is unknown."""
        owner, sources = self._kept(base, before)
        prefixes = []
        for message in messages:
            if found := self._of_message(message, before):
                # In a chat, each message follows from the one before it.
                follows = len(found) == len(sources) == 1 and self._follows(found[0], sources[0])
                sources = found if follows or not sources else self.nearest((*sources, *found))
            prefixes.append(sources)
        self._inputs[span_id] = _Input(owner, base.keep if base else 0, prefixes)
        return sources or before

    def _kept(self, base: Base | None, before: Sources) -> tuple[_Input | None, Sources]:
        if base is None:
            return None, ()
        owner = self._inputs.get(base.span_id)
        if owner is None:
            self.lost_bases += 1
        while owner is not None and base.keep <= owner.keep:
            owner = owner.base
        if owner is None or base.keep - owner.keep > len(owner.prefixes):
            return None, before
        return owner, owner.prefixes[base.keep - owner.keep - 1]

    def _of_message(self, message: Message, before: Sources) -> Sources:
        found: list[int] = []
        for call in message.calls:
            if (index := self._by_call.get((StepKind.TOOL_CALL, call.id or ""))) is not None:
                found.append(index)
        for result in message.results:
            index = self._by_call.get((StepKind.TOOL_RESULT, result.call_id or ""))
            if index is None:
                index = self._by_call.get((StepKind.TOOL_CALL, result.call_id or ""))
            found += before if index is None else (index,)
        if text := message.text.strip():
            sources = self._by_text.get(text)
            if sources is None:
                sources = self._of_prompt(text, () if message.role == SYSTEM else before)
            if not found:
                return sources
            found += sources
        return self.nearest(found)

    def _of_prompt(self, text: str, before: Sources) -> Sources:
        """A text that no step said. A program wrote it, most often around what some steps said."""
        quoted = self._quoted_in(text)
        sources = [step.index for step in quoted]
        if all(step.kind is StepKind.TASK for step in quoted):
            sources += before
        return self.nearest(sources)
