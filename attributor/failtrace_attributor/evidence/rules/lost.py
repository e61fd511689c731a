"""The run had the expected answer in hand, and went on without it."""

from collections.abc import Iterator

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, place, replaced, short
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.values import Value, whole_name
from failtrace_attributor.evidence.wording import STOP_WORDS

LOST_ANSWER = Rule("lost_answer", Category.MISREAD_RESULT)


def check(case: Case) -> Iterator[Finding]:
    marks = {value.key for value in case.expected.values} or case.expected.keys - STOP_WORDS
    if not case.expected.values and len(marks - case.task.keys - case.answer.keys) < len(marks):
        return  # One word of a phrase is not the answer.
    marks = marks - case.task.keys - case.answer.keys
    if not case.failed or not marks or not all(case.origin(key) for key in marks):
        return
    holders = [node for node in case.nodes if marks <= node.keys and node.role is not Role.GIVEN]
    if not holders:
        return
    holder = holders[-1]
    right = next((value for value in holder.values if value.key in marks), None)
    if right and len(holders) > 1 and holder.authored and _rival(case, holder, right, fresh=True):
        holder, loser = holders[-2], holder  # It named the right value, and made the wrong one of it.
    elif right and _concludes_otherwise(case, holder, right):
        holder, loser = holders[-2:][0], holder
    elif later := [node for node in case.after(holder) if node.authored and node.text and _saw(node, holder)]:
        loser = next((node for node in later if holder in node.heard), later[0])
    else:
        return
    instead = (_rival(case, loser, right, fresh=True) or _rival(case, loser, right)) if right else None
    quote = whole_name(holder.text, right) if right else str(min(marks, key=str))
    said = whole_name(loser.text, instead) if instead else ""
    why = f"had the expected {short(quote)} from {place(holder)}, and "
    why += f"wrote {short(said)} instead." if instead else "went on without it."
    # In a long document a small number or a common word turns up by chance.
    telling = holder.brief or len(marks) > 1 or len(quote) > 4
    weight = 0.2 if telling else 0.05
    if holder.brief and loser.brief:
        weight = 0.8 if instead else 0.6 if right or holder.role is Role.RESULT else 0.45
    yield LOST_ANSWER.at(
        loser,
        weight,
        why,
        quote=said,
        beside=[(holder, quote)],
        correction=replaced(loser, {said: quote}) if instead else None,
    )


def _concludes_otherwise(case: Case, node: Node, right: Value) -> bool:
    """The step mentions the right number in passing, and ends on the one that became the answer."""
    last = node.values[-1]
    ends_on_it = last.kind is right.kind and last.key in case.answer.keys - case.task.keys
    return node.role is Role.CLAIM and ends_on_it and "." in node.text[right.end : last.start]


def _saw(node: Node, holder: Node) -> bool:
    """A step in a parallel branch did not."""
    return max(node.step.depends_on, default=holder.step.index) >= holder.step.index


def _rival(case: Case, node: Node, right: Value, *, fresh: bool = False) -> Value | None:
    """What the step has in place of the right value. A `fresh` one began here and reached the answer."""
    allowed = node.fresh & case.answer.keys if fresh else node.keys
    rivals = (value for value in node.values if value.kind is right.kind and value.key in allowed)
    return next((v for v in rivals if v.key not in case.task.keys and v.key not in case.vouched), None)
