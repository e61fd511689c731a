"""Carrying the expected number back through the run's calculations, to the step that lost it.

If the answer is 3200 = 4000 * 0.8 and 2940 was expected, 4000 should have been 3675. If 4000 = 160 * 25, then
160 should have been 147; and if a tool gave 147 beside 160, the fault is with the step that picked 160.
"""

from dataclasses import dataclass

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, place, replaced, short
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.values import Kind, Value, written

WRONG_FORMULA = Rule("wrong_formula", Category.WRONG_CALCULATION)
WRONG_INPUT = Rule("wrong_input", Category.MISREAD_RESULT)

_DEEPEST = 3
_EVERYDAY_FACTORS = (2, 7, 12, 24, 52, 60, 100, 365, 1000, 1_000_000)


@dataclass(frozen=True, slots=True)
class _Gap:
    """A number that the run had, and the one that would have led to the expected answer."""

    had: Value
    needed: Value
    depth: int = 0


def miscalculation(case: Case, answered: Value) -> Finding | None:
    if not case.wanted or answered.kind is not Kind.NUMBER:
        return None
    return _explain(case, _Gap(answered, case.wanted))


def _explain(case: Case, gap: _Gap) -> Finding | None:
    source = case.origin(gap.had.key)
    if source is None or not source.brief or not source.author.brief or gap.needed.key in source.keys:
        return None
    inputs = _inputs(case, gap.had, source)
    for value in inputs if gap.depth < _DEEPEST and case.plain else ():
        for inner in _gaps(gap, value):
            if found := _wrong_input(case, inner, source.author) or _explain(case, inner):
                return found
    if source.role is Role.RESULT and len(inputs) < 2:
        looked_up = not inputs or source.author.only_reads
        return _left_unworked(case, gap, source) if case.plain and looked_up and not gap.depth else None
    return _wrong_formula(case, gap, source, inputs)


def _inputs(case: Case, value: Value, source: Node) -> list[Value]:
    """The numbers that the value was made from."""
    if source.role is Role.RESULT:
        used = source.author.values if source.caller else []
    else:
        derivation = case.derive(value, source)
        operands = derivation.operands if derivation and not derivation.may_be_chance else ()
        used = [other for other in [*source.values, *case.numbers_at(source).values] if other.key in operands]
    numbers = (other for other in used if other.kind is Kind.NUMBER and other.key != value.key)
    return list({other.key: other for other in numbers}.values())[:4]


def _gaps(gap: _Gap, value: Value) -> list[_Gap]:
    """What one input would have had to be, as a factor, a divisor or a term."""
    had, needed, number = gap.had.number, gap.needed.number, value.number
    if not had or not needed:
        return []
    options = (number * needed / had, number * had / needed, number + needed - had, number - needed + had)
    rounded = dict.fromkeys(round(option, 2) for option in options if 0.01 <= option < 1e15)
    return [
        _Gap(value, Value(Kind.NUMBER, option, written(option), 0, value.unit), gap.depth + 1)
        for option in rounded
        if option != number
    ]


def _outcome(case: Case) -> str:
    return f"the expected {case.wanted.text}" if case.wanted else ""


def _wrong_input(case: Case, gap: _Gap, user: Node) -> Finding | None:
    """The needed number stood in the very step that the wrong one was taken from."""
    had, needed = gap.had, gap.needed
    source = case.origin(had.key) or case.task
    if needed.key not in source.keys or had.key not in source.keys or needed.number <= 2:
        return None
    between = case.nodes[source.position + 1 : user.position]
    picker = next((n for n in between if n.authored and had.key in n.keys and needed.key not in n.keys), user)
    if needed.key in picker.keys:
        return None
    return WRONG_INPUT.at(
        picker,
        0.75,
        f"used {had.text} from {place(source)}; the {needed.text} beside it leads to {_outcome(case)}.",
        quote=had.text,
        beside=[(source, needed.text)],
        wrong=had.key,
        correction=replaced(picker, {had.text: needed.text}),
        category=Category.WRONG_TOOL_ARGUMENT if picker.role is Role.CALL else None,
    )


def _one_input_off(case: Case, maker: Node, inputs: list[Value], right: tuple[float, ...]) -> Finding | None:
    """The right formula differs from the one used in a single number, so the fault is in picking that."""
    used = [value for value in inputs if value.key not in right]
    lacking = set(right) - {value.number for value in inputs}
    if len(used) != 1 or len(lacking) != 1:
        return None
    number = lacking.pop()
    return _wrong_input(case, _Gap(used[0], Value(Kind.NUMBER, number, written(number), 0)), maker)


def _wrong_formula(case: Case, gap: _Gap, source: Node, inputs: list[Value]) -> Finding | None:
    had, needed, maker = gap.had, gap.needed, source.author
    right = case.numbers_at(maker).reach(needed)
    if not right or right.may_be_chance:
        return None
    # Some formula gives almost any number of one digit.
    if gap.depth and (right.steps > 1 or len(right.operands) < 2 or len(needed.text.strip("0.")) < 2):
        return None
    if found := _one_input_off(case, maker, inputs, right.operands):
        return found
    known = f"{_outcome(case)} is {right}."
    if gap.depth:
        known = f"{right}, which is {needed.text}, would have led to {_outcome(case)}."
    # A long formula that goes round another agent's figure leaves open whether that figure was the fault.
    origins = (case.origin(value.key) for value in inputs if value.key not in right.operands)
    weight = 0.4 if right.steps > 1 and any(o and o.authored and o is not maker for o in origins) else 0.75
    if maker is not source:
        if {value.key for value in inputs} == set(right.operands) and len(maker.arguments) > 1:
            weight = 0.5  # The call had the right numbers, so the tool may be the one at fault.
        why = f"had {short(maker.tool)} work out {had.text}; {known}"
        return WRONG_FORMULA.at(maker, weight * 0.9, why, beside=[(source, had.text)], wrong=had.key)
    derivation = case.derive(had, source)
    used = f" as {derivation}" if derivation and not derivation.may_be_chance else ""
    correction = replaced(source, {had.text: written(needed.number, had.text)})
    why = f"worked out {had.text}{used}; {known}"
    return WRONG_FORMULA.at(source, weight, why, quote=had.text, wrong=had.key, correction=correction)


def _left_unworked(case: Case, gap: _Gap, result: Node) -> Finding | None:
    """The tool's figure was right, and went into the answer with a last calculation left undone."""
    had, needed = gap.had, gap.needed
    holders = (node for node in case.after(result, 20) if had.key in node.keys)
    relays = [node for node in holders if node.role is Role.CLAIM or node.changes_the_world]
    for node in relays:
        figures = {value.key for value in result.values}
        repeats = figures <= node.keys if len(figures) > 1 else result.stems and result.stems <= node.stems
        if node is not relays[-1] and repeats and not node.changes_the_world:
            continue  # It only repeats the tool.
        right = case.numbers_at(node).reach(needed)
        formula = str(right) if right and not right.may_be_chance and had.key in right.operands else None
        for factor in _EVERYDAY_FACTORS if len(result.stems) > 1 else ():
            if not formula and abs(had.number * factor - needed.number) < 1e-6:
                formula = f"{had.text} * {factor}"
        if formula:
            why = f"passed on {had.text} from {place(result)} as it was; {_outcome(case)} is {formula}."
            correction = replaced(node, {had.text: written(needed.number)})
            return WRONG_FORMULA.at(node, 0.5, why, quote=had.text, correction=correction)
    return None
