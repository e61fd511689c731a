"""Known numbers read wrongly: under another label, in another unit, or not at all."""

from collections.abc import Iterator

from failtrace.core.values import Kind, Value, written
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.fields import Field
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.units import clash, unit_of

WRONG_FIELD = Rule("wrong_field", Category.MISREAD_RESULT, is_fault=True)
WRONG_UNIT = Rule("wrong_unit", Category.MISREAD_RESULT, is_fault=True)
OMITTED_FIGURE = Rule("omitted_figure", Category.MISREAD_RESULT)

_SMALL_NUMBER = 12
_FEW_FIGURES = 4
_SHORT_RESULT = 400


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored:
        if not node.has_code:
            yield from _misreadings(case, node) if node.has_few_figures else ()
            yield from _omitted(case, node)


def _misreadings(case: Case, node: Node) -> Iterator[Finding]:
    sources = [source for source in case.before(node, 6) if source.has_few_figures and not source.has_code]
    # Parsing every step would double the time of a verdict, so the words are looked at first.
    shared = (source for source in sources if not node.figures.isdisjoint(source.figures))
    if not any(_has_labels(node, source) or _names_other_unit(node, source) for source in shared):
        return
    for field in node.fields:
        holders = [other for other in sources if field.number in other.keys]
        # The nearest step that holds the number is the one that was read; a tool labels it best.
        for source in holders[:1] + [other for other in holders[1:] if other.role is Role.RESULT][:1]:
            if found := _misread(case, node, field, source):
                yield found
                break


def _has_labels(reader: Node, source: Node) -> bool:
    """In a long text, the words beside a number are seldom its label."""
    is_short_result = source in reader.heard and len(source.text) < _SHORT_RESULT
    return source.role is not Role.CALL and (source.data is not None or is_short_result)


def _names_other_unit(reader: Node, source: Node) -> bool:
    return any(clash(one, other) for one in reader.units for other in source.units)


def _misread(case: Case, node: Node, field: Field, source: Node) -> Finding | None:
    same = [other for other in source.fields if other.number == field.number]
    if not same or field.number in (0, 1):
        return None
    if field.unit and all(clash(field.unit, other.unit) for other in same) and (unit := same[0].unit):
        # A small number beside two units is more often two quantities: 2 hours, 2 days.
        if field.number <= _SMALL_NUMBER or case.derive(
            Value(Kind.NUMBER, field.number, field.text, 0), node
        ):
            return None
        converted = field.number * unit.size / field.unit.size if unit.size and field.unit.size else None
        why = f"took {field.text} as {field.unit.name}, but in {place(source)} it is {unit.name}."
        changes = {field.text: written(converted)} if converted else None
        return WRONG_UNIT.at(node, why, quote=field.text, beside=[(source, same[0].text)], changes=changes)
    own = frozenset().union(*(other.label for other in same))
    for meant in source.fields if own and _has_labels(node, source) else ():
        telling = meant.label - own
        if not telling or not telling <= field.label or (own - meant.label) & field.label:
            continue
        if meant.unit and field.unit and meant.unit != field.unit:
            continue
        back = next((other for other in node.fields if other.number == meant.number), None)
        if back and not (own - meant.label) & back.label and node.role is not Role.CALL:
            continue  # The step has both numbers, and only its wording is loose.
        return WRONG_FIELD.at(
            node,
            f"gave {field.text} as {quoted(field.name)}, but in {place(source)} that is "
            f"{quoted(same[0].name)}; {quoted(meant.name)} is {meant.text}.",
            quote=field.text,
            beside=[(source, meant.text)],
            wrong=field.number,
            right=meant.number,
            changes={field.text: written(meant.number, meant.text)}
            | ({back.text: field.text} if back else {}),
        )
    return None


def _omitted(case: Case, node: Node) -> Iterator[Finding]:
    """A report to another agent leaves out one of a result's few figures, and no later step has it."""
    readers = (other for other in case.after(node) if other.authored and other.step.agent != node.step.agent)
    if node.role is not Role.CLAIM or not case.failed or not any(readers):
        return
    for result in node.heard:
        if not result.has_few_figures or result.position in case.failures or result.author.is_lasting:
            continue
        figures = [value for value in result.numbers if value.key in result.fresh]
        derivations = (case.derive(value, node) for value in node.numbers[:6] if value.key in node.fresh)
        operands = {operand for made in derivations if made for operand in made.operands}
        lost = [v for v in figures if not case.used_after(v.key, result) and v.key not in operands]
        needed = [v for v in lost if v.key in case.known_right or unit_of(v) or not node.numbers]
        if needed and len(figures) <= _FEW_FIGURES:
            why = f"passed on {place(result)} without its {needed[0].text}, and no later step has it."
            yield OMITTED_FIGURE.at(node, why, beside=[(result, needed[0].text)], right=needed[0].key)
