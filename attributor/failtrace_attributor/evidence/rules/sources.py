"""Values that come from nowhere: invented, miscopied, or at odds with what a tool had just said."""

from collections.abc import Iterator

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.derivation import Derivation
from failtrace_attributor.evidence.fields import Field
from failtrace_attributor.evidence.finding import Finding, Rule, did, place, replaced, short
from failtrace_attributor.evidence.graph import TERSE, Node, Role
from failtrace_attributor.evidence.rules.timing import reachable_moments
from failtrace_attributor.evidence.units import UNITS
from failtrace_attributor.evidence.values import WEEKDAYS, Kind, Value, shape, whole_name
from failtrace_attributor.evidence.wording import closest_slip, stem

UNSOURCED_VALUE = Rule("unsourced_value", Category.INVENTED_VALUE)
MANGLED_VALUE = Rule("mangled_value", Category.MISREAD_RESULT)
CHANGED_VALUE = Rule("changed_value", Category.MISREAD_RESULT)

_MOST_NEW_VALUES = 4
"""A step with more is reporting from somewhere that the trace does not show."""


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored():
        if not node.brief or "```" in node.text or node.step.error or not _may_be_new(case, node):
            continue
        new = {value.key: value for value in node.values if _is_new(case, node, value)}
        if len(new) > _MOST_NEW_VALUES:
            continue
        for value in new.values():
            derivation = case.derive(value, node) if value.kind is Kind.NUMBER else None
            if derivation and derivation.steps == 1 and not derivation.may_be_chance:
                continue
            found = _mangled(case, node, value) or _changed(case, node, value, derivation)
            if found or (found := _unsourced(case, node, value, derivation)):
                yield found


def _may_be_new(case: Case, node: Node) -> bool:
    """A quick test. In a longer step, a new value matters if it reaches the answer or reports on a tool."""
    fresh = node.fresh & node.marks
    if node.terse:
        return bool(fresh) or not node.fresh.isdisjoint(WEEKDAYS)
    informed = bool(node.heard) or node.role is Role.CALL
    return any(key in case.answer.keys or (informed and not str(key).isalpha()) for key in fresh)


def _is_new(case: Case, node: Node, value: Value) -> bool:
    if case.known_before(value.key, node) or value.key in case.vouched:
        return False
    if value.kind is Kind.TIME:  # "at 10" becomes "10:00".
        hour, minute = map(float, str(value.key).split(":"))
        if not minute and any(case.known_before(h, node) for h in (hour, hour - 12)):
            return False
    if value.kind in (Kind.TIME, Kind.DATE):
        return value.key not in reachable_moments(case, node, value.kind)
    if value.kind is Kind.IDENTIFIER:
        name, _, ending = value.text.lower().rpartition(".")
        is_power = value.text[-1] in "23" and value.text[:-1] in UNITS  # As in m2.
        return not is_power and not (ending.isalpha() and name in case.task.keys)
    if value.kind is Kind.NAME:
        return not any(stem(value.text) in source.stems for source in case.before(node))
    return value.key != 1.0


def _category(node: Node) -> Category | None:
    return {Role.CALL: Category.WRONG_TOOL_ARGUMENT, Role.HANDOFF: Category.WRONG_HANDOFF}.get(node.role)


def _left_behind(case: Case, node: Node, value: Value) -> Iterator[tuple[Node, Value]]:
    """Earlier values of the same kind that this step does not repeat, nearest first."""
    for source in case.before(node):
        if source.position not in case.failures and (
            len(source.text) <= TERSE or source in node.heard or source is case.task
        ):
            for other in source.values:
                if other.kind is value.kind and other.key not in node.keys:
                    yield source, other


def _mangled(case: Case, node: Node, value: Value) -> Finding | None:
    if value.kind in (Kind.DATE, Kind.TIME) or len(value.text) < (5 if value.kind is Kind.NAME else 3):
        return None
    earlier = {other.text.lower(): (source, other) for source, other in _left_behind(case, node, value)}
    if value.kind is Kind.NUMBER:  # Most numbers are one digit from another; few have the very same digits.
        digits = sorted(value.text.replace(",", ""))
        earlier = {text: pair for text, pair in earlier.items() if sorted(text.replace(",", "")) == digits}
    slip = closest_slip(value.text.lower(), earlier)
    if slip is None:
        return None
    source, right = earlier[slip]
    if node.text[value.end : value.end + 2] == "\\u":
        return None  # The rest of the word is escaped.
    failure = case.failure_of(node)
    why = f"{did(node)} {short(value.text)} where {place(source)} has {short(right.text)}."
    return MANGLED_VALUE.at(
        node,
        0.92 if failure else 0.85 if value.kind is Kind.IDENTIFIER else 0.75,
        why,
        quote=value.text,
        beside=[(source, right.text)],
        wrong=value.key,
        right=right.key,
        correction=replaced(node, {value.text: right.text}),
        category=_category(node),
    )


def _changed(case: Case, node: Node, value: Value, derivation: Derivation | None) -> Finding | None:
    """The step puts a new value in the very place of one that it was given."""
    if (derivation and not derivation.may_be_chance) or len(node.text) > TERSE:
        return None
    behind = list(_left_behind(case, node, value))
    rivals = [pair for pair in behind if len(pair[0].text) <= TERSE and _same_slot(node, value, *pair)]
    if not rivals:
        return None
    source, right = next((pair for pair in rivals if pair[1].key in case.expected.keys), rivals[0])
    sure = len({other.key for near, other in rivals if near is source}) == 1
    if value.kind is Kind.NUMBER and right.key not in case.expected.keys:
        # Beside several numbers that it may have been made from, it is a sum gone wrong and no miscopy.
        several = sum(near is source for near, _ in behind) > 1
        if not sure or (several and case.numbers_at(node).nearest(value)):
            return None
    weight = 0.8 if source in node.heard else 0.72
    if value.kind is Kind.NAME or (value.kind in (Kind.DATE, Kind.TIME) and source not in node.heard):
        weight -= 0.15  # It may be common knowledge, or a date worked out from another.
    said, given = whole_name(node.text, value), whole_name(source.text, right)
    return CHANGED_VALUE.at(
        node,
        weight if sure or value.kind is Kind.NAME else weight - 0.15,
        f"{did(node)} {short(said)}, which has no source; {place(source)} gave {short(given)}.",
        quote=said,
        beside=[(source, given)],
        wrong=value.key,
        right=right.key,
        correction=replaced(
            node, {said: given if value.kind is Kind.NAME else _in_the_form_of(value, right)}
        ),
        category=_category(node),
    )


def _in_the_form_of(wrong: Value, right: Value) -> str:
    if wrong.kind is Kind.DATE and wrong.text.endswith(str(wrong.key)):
        return wrong.text[:-5] + str(right.key)
    return f"{right.number:g}" if right.text.isalpha() and right.kind is Kind.NUMBER else right.text


def _same_slot(node: Node, value: Value, source: Node, other: Value) -> bool:
    if value.kind is Kind.NUMBER:
        mine, theirs = _field_of(node, value), _field_of(source, other)
        if not mine or not theirs:
            return False
        if mine.unit and theirs.unit:
            return mine.unit == theirs.unit
        if source in node.heard and len(source.fields) == 1:
            return not (mine.label and theirs.label) or bool(mine.label & theirs.label)
        # "5 litres a room" is not "12 rooms", but JSON often leaves the unit out.
        comparable = mine.unit == theirs.unit or (source if mine.unit else node).data is not None
        return comparable and bool(mine.label & theirs.label)
    if value.kind is Kind.IDENTIFIER:
        return shape(value.text) == shape(other.text)
    if value.kind is Kind.NAME:
        if value.key in WEEKDAYS or other.key in WEEKDAYS:
            return value.key in WEEKDAYS and other.key in WEEKDAYS
        if node.role is Role.CALL:
            return source.role is Role.GIVEN and source.position <= 0 and not node.heard
        return source in node.heard and other.key in source.fresh and len(source.values) <= 4
    return True


def _field_of(node: Node, value: Value) -> Field | None:
    return next((field for field in node.fields if field.number == value.number), None)


def _unsourced(case: Case, node: Node, value: Value, derivation: Derivation | None) -> Finding | None:
    matters = value.key in case.answer.keys or case.used_after(value.key, node)
    if (derivation and not derivation.may_be_chance) or not (matters or node.role is Role.CALL):
        return None
    right = None
    if value.kind is Kind.NAME:
        weight = 0.25 if node.role is Role.CLAIM and value.key in case.answer.keys else 0.08
    elif node.role is Role.CALL:
        # Tools have settings, such as a page size, that need no source. It tells when a given value is left.
        right = _unused(case, node, value)
        weight = 0.5 if case.failure_of(node) else 0.35 if right else 0.12
        if value.kind is Kind.IDENTIFIER and node.changes_the_world:
            weight = max(weight, 0.4)
    else:
        # An agent without tools may know things; one that has just looked something up should cite it.
        weight = 0.55 if node.heard else 0.25
        weight *= 1 if node.terse else 0.4
    why = f"{did(node)} {short(value.text)}, which is not in the task, a tool's result or any earlier step"
    return UNSOURCED_VALUE.at(
        node,
        weight * (0.6 if derivation else 1),
        why + (f"; it was given {short(right.text)}." if right else "."),
        quote=value.text,
        beside=[(result, "") for result in node.heard[-1:]],
        wrong=value.key,
        right=right.key if right else None,
        correction=replaced(node, {value.text: _in_the_form_of(value, right)}) if right else None,
        category=Category.WRONG_TOOL_ARGUMENT if node.role is Role.CALL else None,
    )


def _unused(case: Case, call: Node, value: Value) -> Value | None:
    """The one value of its kind that the call was given and did not use."""
    unused = {other.key: other for _, other in _left_behind(case, call, value)}
    left = next(iter(unused.values())) if len(unused) == 1 else None
    # A lookup may have no place for a value that a later call takes.
    later = (node for node in case.after(call) if node.role is Role.CALL and node.tool != call.tool)
    return left if left and not any(left.key in node.keys for node in later) else None
