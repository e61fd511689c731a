"""A run as text for a judge: numbered, fenced off from the instructions, and fitted to a number of tokens."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

from failtrace.core.run import Run, Step
from failtrace.core.text import one_line
from failtrace_attributor.judge.exchange import clip, estimate_tokens

# Our own tags, and the marks by which chat templates end a turn.
_DELIMITER = re.compile(
    r"<(?=[|\uff5c]|/?\s{0,9}(?:trace|step|task|instructions|expected|outcome|(?:start|end)_of_turn)\b)"
    r"|\[(?=/?INST\])",
    re.IGNORECASE,
)
_OUTLINE_WIDTHS = (90, 60, 30)
_SHORTEST_BODY = 30
_GAP_TOKENS = 12
_INSTRUCTION_TOKENS = 3000


@dataclass(frozen=True, slots=True)
class Excerpt:
    text: str
    whole: frozenset[int] = frozenset()
    """The steps that stand in it word for word."""
    condensed: bool = False
    """Whether something that was meant to be shown had to be shortened."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text)

    def __add__(self, other: "Excerpt") -> "Excerpt":
        return Excerpt(self.text + other.text, self.whole | other.whole, self.condensed or other.condensed)


def escape(text: str) -> str:
    """Make trace text unable to close its fence or to pose as another step."""
    return _DELIMITER.sub(lambda mark: "&lt;" if mark[0] == "<" else "&#91;", text)


def brief(run: Run, room: int) -> Excerpt:
    """What the agents were asked and how it ended."""
    ending = [f"How it failed: {run.symptom.text}"] if run.symptom else []
    if run.answer:
        ending.append(f"Final answer: {clip(run.answer, 250)}")
    share = _INSTRUCTION_TOKENS // max(len(run.instructions), 1)
    sections = {
        "task": run.task,
        "expected": run.expected or "",
        "outcome": "\n".join(ending),
        "instructions": "\n\n".join(f"{who}: {clip(text, share)}" for who, text in run.instructions.items()),
    }
    bodies = {tag: escape(text) for tag, text in sections.items() if text}
    sizes = [estimate_tokens(body) for body in bodies.values()]
    cap = _fair_share(sizes, room - 10 * len(bodies))
    text = "".join(f"<{tag}>\n{clip(body, cap)}\n</{tag}>\n" for tag, body in bodies.items())
    return Excerpt(text, condensed=max(sizes, default=0) > cap)


class Transcript:
    """Prepares each step once, since some methods show a run many times."""

    def __init__(self, run: Run) -> None:
        self._bodies = {step.index: escape(_body(step)) for step in run.steps}
        self._headings = {step.index: escape(_heading(step)) for step in run.steps}
        self._body_tokens = {index: estimate_tokens(body) for index, body in self._bodies.items()}
        self._frame_tokens = {index: estimate_tokens(self._block(index, "")) for index in self._bodies}

    def tokens(self, step: Step) -> int:
        """What it takes to show the step in full."""
        return self._frame_tokens[step.index] + self._body_tokens[step.index]

    def show(self, steps: Sequence[Step], room: int, in_full: Collection[int] | None = None) -> Excerpt:
        """The steps in order: those of `in_full` (by default all) whole, and the others as one line each.

        When that is too much, the longest steps are shortened first; then all become lines; then lines
        from the middle of the run are left out.
        """
        wanted = [step for step in steps if in_full is None or step.index in in_full]
        others = [step for step in steps if in_full is not None and step.index not in in_full]
        entries = self._outline(others, max(room - sum(map(self.tokens, wanted)), room // 3))
        every_line = len(entries) == len(others)
        left = room - sum(map(estimate_tokens, entries.values()))
        left -= sum(self._frame_tokens[step.index] for step in wanted)
        if not every_line:
            left -= _GAP_TOKENS * (len(wanted) + 1 + sum(bool(s.error) for s in others if s.index in entries))
        sizes = [self._body_tokens[step.index] for step in wanted]
        cap = _fair_share(sizes, left)
        if left < 0 or cap < min(_SHORTEST_BODY, max(sizes, default=0)):
            return Excerpt(_joined(steps, self._outline(steps, room)), condensed=True)
        entries |= {
            step.index: self._block(step.index, clip(self._bodies[step.index], cap)) for step in wanted
        }
        whole = frozenset(step.index for step, size in zip(wanted, sizes, strict=True) if size <= cap)
        return Excerpt(_joined(steps, entries), whole, len(whole) < len(wanted) or not every_line)

    def _block(self, index: int, body: str) -> str:
        return f"<step>{self._headings[index]}:\n{body}\n</step>\n"

    def _line(self, index: int, width: int) -> str:
        # Collapsing white space can put a delimiter together again.
        return f"{self._headings[index]}: {escape(one_line(self._bodies[index], width))}\n"

    def _outline(self, steps: Sequence[Step], room: int) -> dict[int, str]:
        for width in _OUTLINE_WIDTHS:
            lines = {step.index: self._line(step.index, width) for step in steps}
            if sum(map(estimate_tokens, lines.values())) <= room:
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


def _heading(step: Step) -> str:
    action = step.kind.value.replace("_", " ")
    if step.recipient:
        action += f" to {one_line(step.recipient, 80)}"
    return f"Step {step.index}, {one_line(step.agent)} ({action}{', FAILED' if step.error else ''})"


def _body(step: Step) -> str:
    if step.error and step.error not in step.content:
        return f"{step.content}\nError: {step.error}".lstrip()
    return step.content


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
