"""A run as text for a judge: numbered, fenced off from the instructions, and fitted to a number of tokens."""

import re
from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from failtrace.core.run import Run, Step, StepKind
from failtrace.core.text import one_line
from failtrace_attributor.judge.exchange import clip, estimate_tokens
from failtrace_attributor.judge.folding import Folded, Folder

# Our own tags, and the marks by which chat templates end a turn.
_DELIMITER = re.compile(
    r"<(?=[|\uff5c]|/?\s{0,9}"
    r"(?:trace|step|task|instructions|expected|outcome|earlier|notes|(?:start|end)_of_turn)\b)"
    r"|\[(?=/?INST\])",
    re.IGNORECASE,
)
# In tokens: the least of a step that is worth showing, and the note that steps were left out.
_SHORTEST_LINE = 12
_SHORTEST_BODY = 30
_GAP_TOKENS = 12


@dataclass(frozen=True, slots=True)
class Excerpt:
    text: str
    whole: frozenset[int] = frozenset()
    """The steps that it shows in full."""
    condensed: bool = False
    """Whether something was shortened for lack of room."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text)

    def __add__(self, other: "Excerpt") -> "Excerpt":
        return Excerpt(self.text + other.text, self.whole | other.whole, self.condensed or other.condensed)


def escape(text: str) -> str:
    """Make trace text unable to close its fence or to pose as another step."""
    return _DELIMITER.sub(lambda mark: "&lt;" if mark[0] == "<" else "&#91;", text)


def heading(step: Step) -> str:
    action = step.kind.value.replace("_", " ")
    if step.recipient:
        action += f" to {one_line(step.recipient, 80)}"
    return escape(f"Step {step.index}, {one_line(step.agent)} ({action}{', FAILED' if step.error else ''})")


def body(step: Step) -> str:
    """The step's content with its error, not yet escaped."""
    if step.error and step.error not in step.content:
        return f"{step.content}\nError: {step.error}".lstrip()
    return step.content


class Transcript:
    """Prepares each step once, since some methods show a run many times.

    With `fold`, repeated text is always replaced by a reference; without, only when room is short.
    """

    def __init__(self, run: Run, *, fold: bool = False) -> None:
        self._run, self._fold = run, fold
        self._headings = {step.index: heading(step) for step in run.steps}
        self._bodies = {step.index: escape(body(step)) for step in run.steps}
        self._tokens = {
            index: estimate_tokens(self._block(index, text)) for index, text in self._bodies.items()
        }

    def tokens(self, step: Step) -> int:
        """What it takes to show the step word for word."""
        return self._tokens[step.index]

    @cached_property
    def total_tokens(self) -> int:
        """What it takes to show every step in full."""
        if self._fold:
            return sum(estimate_tokens(self._block(i, folded.text)) for i, folded in self._folded.items())
        return sum(self._tokens.values())

    def header(self, room: int) -> Excerpt:
        """What the agents were asked and told, and how the run ended."""
        bodies = {tag: escape(text) for tag, text in self._sections().items() if text}
        sizes = [estimate_tokens(text) for text in bodies.values()]
        cap = _fair_share(sizes, room - 10 * len(bodies))
        text = "".join(f"<{tag}>\n{clip(text, cap)}\n</{tag}>\n" for tag, text in bodies.items())
        return Excerpt(text, condensed=max(sizes, default=0) > cap)

    def show(self, steps: Sequence[Step], room: int, priority: Collection[int] = ()) -> Excerpt:
        """All the steps in full if they fit. If not, those of `priority` are the last to be shortened."""
        if not self._fold and sum(map(self.tokens, steps)) <= room:
            blocks = {step.index: self._block(step.index, self._bodies[step.index]) for step in steps}
        else:
            blocks = {step.index: self._block(step.index, self._folded[step.index].text) for step in steps}
        if sum(map(estimate_tokens, blocks.values())) <= room:
            return Excerpt("".join(blocks.values()), frozenset(blocks))
        shown = self.outline(steps, room, room, priority)
        return Excerpt(shown.text, shown.whole, condensed=True)

    def outline(
        self, steps: Sequence[Step], room: int, outline_room: int, opened: Collection[int] = ()
    ) -> Excerpt:
        """The `opened` steps word for word, among shortened ones that take `outline_room` at most."""
        wanted = [step.index for step in steps if step.index in opened]
        others = [step for step in steps if step.index not in opened]
        needed = sum(self._tokens[index] + 1 for index in wanted)
        entries = self._lines(others, min(outline_room, max(room - needed, room // 3)))
        left = room - sum(map(estimate_tokens, entries.values()))
        left -= sum(estimate_tokens(self._block(index, "")) for index in wanted)
        if len(entries) < len(others):
            left -= _GAP_TOKENS * (len(wanted) + 1 + sum(bool(s.error) for s in others if s.index in entries))
        sizes = [estimate_tokens(self._bodies[index]) for index in wanted]
        cap = _fair_share(sizes, left)
        if wanted and (left < 0 or cap < min(_SHORTEST_BODY, max(sizes))):
            return Excerpt(_joined(steps, self._lines(steps, room)), condensed=True)
        # A folded step may refer to text that the outline leaves out, so it does not count as whole.
        whole = {
            index for index, entry in entries.items() if entry == self._block(index, self._bodies[index])
        }
        whole |= {index for index, size in zip(wanted, sizes, strict=True) if size <= cap}
        entries |= {index: self._block(index, clip(self._bodies[index], cap)) for index in wanted}
        return Excerpt(
            _joined(steps, entries), frozenset(whole), outline_room > room or not whole >= set(wanted)
        )

    def _sections(self) -> dict[str, str]:
        run = self._run
        ending = [f"How it failed: {run.symptom.text}"] if run.symptom else []
        if run.answer:
            ending.append(f"Final answer: {run.answer}")
        return {
            "task": run.task,
            "expected": run.expected or "",
            "outcome": "\n".join(ending),
            "instructions": "\n\n".join(f"{who}:\n{text}" for who, text in run.instructions.items()),
            "earlier": "\n\n".join(run.inherited),
        }

    @cached_property
    def _folded(self) -> dict[int, Folded]:
        folder, sections = Folder(), self._sections()
        for tag in ("task", "instructions"):
            folder.fold(f"the {tag}", escape(sections[tag]))
        folded = {index: folder.fold(f"step {index}", text) for index, text in self._bodies.items()}
        # Joining sentences and collapsing white space can put a delimiter together again.
        return {index: Folded(escape(one.text), escape(one.gist)) for index, one in folded.items()}

    def _block(self, index: int, text: str) -> str:
        return f"<step>{self._headings[index]}:\n{text}\n</step>\n"

    def _line(self, step: Step, width: int) -> str:
        # What an agent chose matters more than what a tool gave back.
        if step.kind is StepKind.TOOL_RESULT:
            width = max(width // 2, _SHORTEST_LINE)
        if self.tokens(step) <= width:
            return self._block(step.index, self._bodies[step.index])
        gist, size = self._folded[step.index].gist, len(self._bodies[step.index])
        return f"{self._headings[step.index]}, {size} chars: {clip(gist, width)}\n"

    def _lines(self, steps: Sequence[Step], room: int) -> dict[int, str]:
        """A line for each step, as wide as fits. If the narrowest do not, the middle ones are left out."""
        widths = range(_SHORTEST_LINE, max(room, _SHORTEST_LINE) + 1)
        fitting = bisect_right(
            widths, room, key=lambda width: sum(estimate_tokens(self._line(step, width)) for step in steps)
        )
        lines = {step.index: self._line(step, widths[max(fitting - 1, 0)]) for step in steps}
        if fitting:
            return lines
        # Errors first, up to a point, and then inwards from both ends.
        errors = [step for step in steps if step.error][: room // 100]
        inwards = [step for pair in zip(steps, reversed(steps), strict=True) for step in pair]
        kept: dict[int, str] = {}
        room -= _GAP_TOKENS * (len(errors) + 1)
        for index in dict.fromkeys(step.index for step in (*errors, *inwards)):
            room -= estimate_tokens(lines[index])
            if room < 0:
                break
            kept[index] = lines[index]
        return kept


def _joined(steps: Sequence[Step], entries: dict[int, str]) -> str:
    parts = []
    for present, group in groupby((step.index for step in steps), entries.__contains__):
        indexes = list(group)
        parts += (
            [entries[i] for i in indexes]
            if present
            else [f"[steps {indexes[0]} to {indexes[-1]} left out]\n"]
        )
    return "".join(parts)


def _fair_share(sizes: Sequence[int], room: int) -> int:
    """The highest cap on each size at which all of them fit the room."""
    for fitted, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - fitted) > room:
            return max(room // (len(sizes) - fitted), 0)
        room -= size
    return max(sizes, default=0)
