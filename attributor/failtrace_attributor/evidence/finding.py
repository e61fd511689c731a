"""A finding: a checkable fact about one step, with the quotes that show it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from failtrace.core.run import StepKind
from failtrace.core.text import one_line
from failtrace.core.values import Key
from failtrace.core.verdict import Category, Evidence
from failtrace_attributor.evidence.graph import GIVEN, Node, Role
from failtrace_attributor.evidence.wording import without_colour

_QUOTE_MARGIN = 45
_QUOTE_END = re.compile(r"(?<=[.!?])\s|\n|\x1b\[[0-9;?]{0,40}[A-Za-z]")
_LEADING_PADDING = re.compile(r"(?:\s|\x1b\[[0-9;?]{0,40}[A-Za-z])*+")


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    category: Category
    when: int
    why: str
    evidence: tuple[Evidence, ...]
    is_fault: bool
    """Whether the run itself shows that the step is wrong. Otherwise the finding is only a hint."""
    wrong: Key | None = None
    right: Key | None = None
    correction: str | None = None
    """The step's whole content as it may have been meant. It is worth a replay, but need not be true."""


Citation = tuple[Node, str]
"""A step, and the part of it to quote; its beginning if that is empty or absent."""


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    category: Category
    is_fault: bool = False

    def at(
        self,
        node: Node,
        why: str,
        *,
        quote: str = "",
        beside: Iterable[Citation] = (),
        wrong: Key | None = None,
        right: Key | None = None,
        changes: dict[str, str] | None = None,
        category: Category | None = None,
    ) -> Finding:
        """`why` follows the agent's name: "passed 0 as denominator". `changes` make the correction."""
        cited = [(other, part) for other, part in [(node, quote), *beside] if other.position != GIVEN]
        if category is None and node.role is Role.CALL and self.category in _OF_A_VALUE:
            category = Category.WRONG_TOOL_ARGUMENT
        return Finding(
            self.name,
            category or self.category,
            node.step.index,
            f"{short(node.step.agent)} {why}",
            tuple(Evidence(self.name, other.step.index, excerpt(other, part)) for other, part in cited),
            self.is_fault,
            wrong,
            right,
            _corrected(node, changes) if changes else None,
        )


_OF_A_VALUE = (Category.INVENTED_VALUE, Category.MISREAD_RESULT, Category.WRONG_CALCULATION)


def excerpt(node: Node, part: str = "") -> str:
    """The part with a few whole words of its sentence on either side, word for word."""
    in_error = not node.text or (part and part in node.error and part not in node.text)
    text = (node.step.error or "") if in_error else node.step.content
    part = part[:200]
    found = part and (_whole(part).search(text) or re.search(re.escape(part), text))
    padding = _LEADING_PADDING.match(text)
    start, end = found.span() if found else (padding.end() if padding else 0,) * 2
    before = _QUOTE_END.split(text[max(0, start - _QUOTE_MARGIN) : start])[-1]
    room = _QUOTE_MARGIN * (1 if found else 3)
    after = _QUOTE_END.split(text[end : end + room])[0]
    if len(before) == _QUOTE_MARGIN < start and " " in before:
        before = before.partition(" ")[2]
    if len(after) == room < len(text) - end and " " in after:
        after = after.rpartition(" ")[0]
    return (before + text[start:end] + after).strip()


def _whole(*parts: str) -> re.Pattern[str]:
    """Matches 40 but not the 40 in 340 or 40.5."""
    choices = "|".join(map(re.escape, parts))
    return re.compile(rf"(?<![^\W_])(?<!\d[.,])(?:{choices})(?![.,]?\d)(?!(?<=[^\W\d])[^\W_])", re.I)


def _corrected(node: Node, changes: dict[str, str]) -> str | None:
    """All changes are made at once, so that two values can trade places."""
    text = without_colour(node.step.content).strip()
    lowered = {old.lower(): new for old, new in changes.items() if old}
    changed = _whole(*lowered).sub(lambda match: lowered.get(match[0].lower(), match[0]), text)
    return changed if changed != text else None


def short(text: object, limit: int = 60) -> str:
    return one_line(str(text), limit)


def quoted(text: str, limit: int = 90) -> str:
    return f'"{short(text, limit).rstrip(".")}"'


def place(node: Node) -> str:
    """How a reason refers to another step."""
    if node.position == GIVEN or node.step.kind is StepKind.TASK:
        return "the task"
    if node.role is Role.RESULT:
        return f"the {short(node.tool)} result at step {node.step.index}"
    return f"{short(node.step.agent)}'s step {node.step.index}"


def used(node: Node) -> str:
    """How a reason says that the step used a value."""
    return f"called {short(node.tool)} with" if node.role is Role.CALL else "wrote"
