"""Traits: what a step is like, in terms that hold across the tasks of one program."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from failtrace.core.values import Key, keys_in
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.fields import is_number, leaves
from failtrace_attributor.evidence.finding import Rule
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.units import unit_of
from failtrace_attributor.evidence.wording import shape

Slot = tuple[str, ...]
TURN = "a turn of"
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")


MOVE = Rule("unusual_move", Category.WRONG_TOOL)
ARGUMENT = Rule("unusual_argument", Category.WRONG_TOOL_ARGUMENT)
SOURCE = Rule("unusual_source", Category.MISREAD_RESULT)
CHANGED_RESULT = Rule("changed_result", Category.TOOL_FAILURE)
OUTPUT = Rule("unusual_output", Category.OTHER)


@dataclass(frozen=True, slots=True)
class Trait:
    """One question about a step, and this step's answer to it."""

    node: Node
    rule: Rule
    slot: Slot
    """The same in every run where the question arises. Its first item words the question."""
    value: str
    quote: str = ""


def traits_of(case: Case) -> Iterator[Trait]:
    previous: Node | None = None
    for node in case.nodes:
        if case.is_recovered(node):
            continue
        if node.authored:
            slot = f"{node.step.agent} begins with"
            if previous and previous.step.agent != node.step.agent:
                # Who acts next is up to the agent before; what the next one does first is its own affair.
                yield Trait(previous, MOVE, (_what_follows(previous),), f"{TURN} {node.step.agent}")
            elif previous:
                slot = _what_follows(previous)
            if not previous or _move(node) != _move(previous):
                yield Trait(node, MOVE, (slot,), _act(node))
            yield from _call(case, node) if node.role is Role.CALL else _message(case, node)
            previous = node
        elif node.caller and node.caller.role is Role.CALL and node.position not in case.failures:
            question = f"given the same arguments, {node.tool} returns"
            if node.caller.arguments:
                yield Trait(node, CHANGED_RESULT, (question, node.caller.text), node.text[:2000])
    if previous:
        yield Trait(previous, MOVE, (_what_follows(previous),), "the end of the run")


def _what_follows(node: Node) -> str:
    return f"{_move(node)} is followed by"


def _act(node: Node) -> str:
    if node.step.recipient:
        return f"a hand-off to {node.step.recipient}"
    return f"a call of {node.tool}" if node.step.tool else "a message"


def _move(node: Node) -> str:
    if node.step.recipient:
        return f"{node.step.agent}'s hand-off to {node.step.recipient}"
    return f"{node.step.agent}'s call of {node.tool}" if node.step.tool else f"{node.step.agent}'s message"


def _call(case: Case, call: Node) -> Iterator[Trait]:
    names = ", ".join(sorted(call.arguments))
    yield Trait(call, ARGUMENT, (f"the arguments of {call.tool} are",), names or "none")
    for name, item in list(call.arguments.items())[:20]:
        subject, text = f"{call.tool}'s {name}", json.dumps(item, ensure_ascii=False)[:200]
        quote = text.strip('"')
        held = keys_in(quote)
        # If a value that was handed to the step is odd, that began earlier.
        is_own = not held.isdisjoint(call.fresh) or not any(map(case.origin, held))
        if is_own:
            yield Trait(call, ARGUMENT, (f"{subject} is",), text, quote)
        yield Trait(call, ARGUMENT, (f"{subject} has the form",), _type(item), quote)
        if is_own and is_number(item):
            yield Trait(call, ARGUMENT, (f"{subject} is of the size",), _size(item), quote)
        keys = [value.key for value in call.values if value.text == quote]
        if keys:
            yield Trait(call, SOURCE, (f"{subject} comes from",), _source(case, call, keys[0]), quote)


def _message(case: Case, node: Node) -> Iterator[Trait]:
    if not node.text or (node.figures and not node.has_few_figures):
        return
    subject = _move(node)
    if node.data is not None or not node.values:
        yield Trait(node, OUTPUT, (f"{subject} has the form",), _form(node))
    numbers = node.numbers[: len(_ORDINALS)]
    if not node.heard and node.position <= 2:
        yield Trait(node, OUTPUT, (f"{subject} repeats",), f"{len(node.stems & case.task.stems)} task words")
    yield Trait(node, OUTPUT, (f"{subject} holds",), f"{len(numbers)} number{'s' * (len(numbers) != 1)}")
    for ordinal, value in zip(_ORDINALS, numbers, strict=False):
        which = f"the {ordinal} number" if len(numbers) > 1 else "the number"
        slot = (f"{which} in {subject} comes from", str(len(numbers)))
        yield Trait(node, SOURCE, slot, _source(case, node, value.key), value.text)
    # With the same inputs, the same output is due.
    given = [other for other in case.before(node, 3) if other.has_few_figures]
    stated = ", ".join(sorted({value.text for value in node.values if value.key in node.fresh}))
    inputs = sorted({str(value.key) for other in given for value in other.values})
    if stated and inputs:
        yield Trait(node, OUTPUT, (f"given the same values, {subject} brings in", *inputs), stated)


def _source(case: Case, node: Node, key: Key) -> str:
    if key in node.fresh:
        value = next(value for value in node.values if value.key == key)
        derivation = case.derive(value, node)
        if derivation and derivation.steps == 1:
            used = sorted(_source(case, node, n) for n in derivation.operands if n not in node.fresh)
            return (
                f"the calculation {derivation.template.format(*'abc')} on {' and '.join(used) or 'its own'}"
            )
        return "no simple source"
    source = case.origin(key)
    if source is None:
        stated = [value.key for value in case.task.numbers]
        return f"number {stated.index(key) + 1} of the task" if key in stated else "the task"
    if source.role is not Role.RESULT:
        return _move(source)
    names = [name for name, item in leaves(source.data) if name and (item == key or str(item).lower() == key)]
    return _field_of(source, names[0]) if names else f"the result of {source.tool}"


def _field_of(result: Node, name: str) -> str:
    return f"{result.tool}'s {name}"


def value_from(case: Case, node: Node, source: str) -> str | None:
    """What the step would have had from the source that passing runs use, if that is a field of a result."""
    offered = ((result, name, item) for result in case.before(node) for name, item in leaves(result.data))
    return next((str(item) for result, name, item in offered if _field_of(result, name) == source), None)


def _type(item: object) -> str:
    if is_number(item):
        return "number"
    if isinstance(item, str):
        return shape(item) if len(item) <= 30 and any(map(str.isdigit, item)) else "text"
    return type(item).__name__


def _size(number: float) -> str:
    if number <= 0:
        return "zero" if number == 0 else "negative"
    return "below 1" if number < 1 else "1 to 999" if number < 1000 else "1,000 or more"


def _form(node: Node) -> str:
    if isinstance(node.data, dict):
        return "{" + ", ".join(sorted(map(str, node.data))[:20]) + "}"
    if node.data is not None:
        return "a list" if node.data else "an empty list"
    units = sorted({unit.name for value in node.numbers if (unit := unit_of(value))})
    return f"text with {' and '.join(units)}" if units else "text"
