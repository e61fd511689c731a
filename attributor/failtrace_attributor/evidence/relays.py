"""Telling a step that only passes something on from one that makes a choice."""

from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.wording import share, words


def first_to_decide(case: Case, result: Node) -> Node | None:
    """After a lookup of just what it was told to look up, the first step that does not repeat the result."""
    call = result.author
    if call.role is not Role.CALL or any(value.key in call.fresh for value in call.values):
        return None
    told = {value.key for value in result.values} - case.task.keys
    said = result.stems - case.task.stems - call.stems
    for node in case.after(result):
        if node.role is Role.CALL and not node.changes_the_world:
            return None  # The run turned to another source.
        if node.authored and not (told <= node.keys and (not said or share(said, node.stems) >= 0.5)):
            return node
    return None


def chooser_for(case: Case, action: Node) -> Node | None:
    """The message that wrote what the call acts with, or picked it out of several in a result."""
    if any(word in action.fresh for item in action.arguments.values() for word in words(str(item))):
        return None  # The call brought in something of its own.
    used = action.marks - case.task.keys
    for node in reversed(case.before(action)):
        if node.role is not Role.CLAIM or node.step.agent == action.step.agent:
            continue
        if len(node.stems) > 1 and node.text in action.arguments.values():
            return node
        for result in node.heard:
            kinds = {value.kind for value in result.values if value.key in used and value.key in node.keys}
            if any(v.kind in kinds and v.key in result.fresh - node.keys for v in result.values):
                return node
    return None
