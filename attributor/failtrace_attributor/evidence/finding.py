"""A finding: one rule's case against one step."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from failtrace.core.text import one_line
from failtrace.core.verdict import Category, Evidence
from failtrace_attributor.evidence.graph import GIVEN, Node, Role
from failtrace_attributor.evidence.values import Key

_QUOTE_MARGIN = 45
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    category: Category
    when: int
    weight: float
    """From 0 to 1: how strongly this alone points at the step."""
    why: str
    evidence: tuple[Evidence, ...]
    wrong: Key | None = None
    right: Key | None = None
    correction: str | None = None
    """The step's whole content as it should have been."""


Citation = tuple[Node, str]
"""A step, and the part of it to quote; its beginning if that is empty or absent."""


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    category: Category

    def at(
        self,
        node: Node,
        weight: float,
        why: str,
        *,
        quote: str = "",
        beside: Iterable[Citation] = (),
        wrong: Key | None = None,
        right: Key | None = None,
        correction: str | None = None,
        category: Category | None = None,
    ) -> Finding:
        """`why` goes on from the agent's name: "passed 0 as denominator"."""
        cited = [(other, part) for other, part in [(node, quote), *beside] if other.position != GIVEN]
        return Finding(
            self.name,
            category or self.category,
            node.step.index,
            weight,
            f"{short(node.step.agent)} {why}",
            tuple(Evidence(self.name, other.step.index, excerpt(other, part)) for other, part in cited),
            wrong,
            right,
            correction if correction != node.step.content else None,
        )


def excerpt(node: Node, part: str = "") -> str:
    """The part with a few whole words of its sentence on either side, word for word."""
    error = node.step.error or ""
    text = error if not node.text.strip() or (part and part in error and part not in node.text) else node.text
    start = _find(text, part[:200]) if part else len(text) - len(text.lstrip())
    end = start + min(len(part), 200)
    before = _SENTENCE_END.split(text[max(0, start - _QUOTE_MARGIN) : start])[-1]
    room = _QUOTE_MARGIN * (1 if part else 3)
    after = _SENTENCE_END.split(text[end : end + room])[0]
    if len(before) == _QUOTE_MARGIN < start and " " in before:
        before = before.partition(" ")[2]
    if len(after) == room < len(text) - end and " " in after:
        after = after.rpartition(" ")[0]
    return (before + text[start:end] + after).strip()


def _find(text: str, part: str) -> int:
    """Where the part stands by itself, or else where it first stands, or else 0."""
    if part not in text and len(lowered := text.lower()) == len(text):
        text, part = lowered, part.lower()
    first = start = text.find(part)
    for _ in range(20):
        if start < 0 or not (text[start - 1 : start].isalnum() or text[start + len(part) :][:1].isalnum()):
            break
        start = text.find(part, start + 1)
    return start if start >= 0 else max(first, 0)


def _whole(*parts: str) -> re.Pattern[str]:
    """Matches 40 but not the 40 in 340 or 40.5."""
    choices = "|".join(map(re.escape, parts))
    return re.compile(rf"(?<![^\W_])(?<!\d[.,])(?:{choices})(?![.,]?\d)(?!(?<=[^\W\d])[^\W_])", re.I)


def replaced(node: Node, changes: dict[str, str]) -> str:
    """The step's content with all the changes made at once, so that two values can trade places."""
    lowered = {old.lower(): new for old, new in changes.items() if old}
    if not lowered:
        return node.step.content
    return _whole(*lowered).sub(lambda match: lowered.get(match[0].lower(), match[0]), node.step.content)


def short(text: object, limit: int = 60) -> str:
    return one_line(str(text), limit)


def place(node: Node) -> str:
    """How a reason refers to another step."""
    if node.position == GIVEN or node.step.kind == "task":
        return "the task"
    if node.role is Role.RESULT:
        return f"the {short(node.tool)} result at step {node.step.index}"
    return f"{short(node.step.agent)}'s step {node.step.index}"


def quoted(text: str, limit: int = 90) -> str:
    return f'"{short(text, limit).rstrip(".")}"'


def did(node: Node) -> str:
    """How a reason says that the step used a value."""
    return f"called {short(node.tool)} with" if node.role is Role.CALL else "wrote"
