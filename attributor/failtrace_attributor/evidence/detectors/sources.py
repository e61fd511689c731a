"""Values without a source: miscopied, put in the place of a given one, or invented."""

import re
from collections.abc import Iterator
from itertools import pairwise

from failtrace.core.values import Kind, Value, written
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.detectors.times import may_be_worked_out
from failtrace_attributor.evidence.fields import Field, leaves
from failtrace_attributor.evidence.finding import Finding, Rule, place, short, used
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.wording import STOP_WORDS, closest_typo, shape, stem, words

MANGLED_VALUE = Rule("mangled_value", Category.MISREAD_RESULT, is_fault=True)
CHANGED_VALUE = Rule("changed_value", Category.MISREAD_RESULT, is_fault=True)
CHANGED_NAME = Rule("changed_name", Category.MISREAD_RESULT)
UNSOURCED_VALUE = Rule("unsourced_value", Category.INVENTED_VALUE)

_MOST_NEW_VALUES = 4
"""A step with more is reporting from somewhere that the trace does not show."""
_MOST_NEW_KEYS = 4 * _MOST_NEW_VALUES
_MOST_NAMES = 4
_FEW_NEW_WORDS = 6
_CAPITALISED_BEFORE = re.compile(r"\b([A-Z][a-z]{2,20}) ([a-z]{3,20})\b")

Rival = tuple[Node, Value]


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored:
        if node.has_code or node.error:
            continue
        if 0 < len(node.fresh & node.figures) <= _MOST_NEW_KEYS and (node.heard or node.has_few_figures):
            new = {value.key: value for value in node.values if _lacks_source(case, node, value)}
            for value in new.values() if len(new) <= _MOST_NEW_VALUES else ():
                yield from _new_value(case, node, value)
        if node.fresh:
            yield from _misspelt(case, node) or _changed_name(case, node) or _changed_term(case, node)


def _lacks_source(case: Case, node: Node, value: Value) -> bool:
    if value.kind is Kind.NAME or not case.is_new(value, node) or value.key in case.known_right:
        return False
    if value.kind is Kind.TIME and str(value.key).endswith(":00"):  # "at 10" becomes "10:00".
        hour = float(str(value.key)[:2])
        if any(case.origins.get(key, node.position) < node.position for key in (hour, hour - 12)):
            return False
    if value.kind in (Kind.TIME, Kind.DATE):
        return not may_be_worked_out(case, node)
    return value.key not in (0.0, 1.0)


def _new_value(case: Case, node: Node, value: Value) -> Iterator[Finding]:
    dropped = list(_dropped(case, node, value))
    matters = case.answer.holds(value) or case.used_after(value.key, node) or node.role is Role.CALL
    # A later sum may have an operand that the trace does not show. The expected answer still tells.
    matters = matters or any(case.leads_to_expected(value.key, other.key) for _, other in dropped)
    derivation = case.derive(value, node) if value.kind is Kind.NUMBER and matters else None
    if not matters or (derivation and not derivation.may_be_chance):
        return
    if rival := _typo_of(node, value, dropped):
        why = f"{used(node)} {short(value.text)} where {place(rival[0])} has {short(rival[1].text)}."
        yield _replacing(MANGLED_VALUE, node, value, rival, why)
    elif rival := _replaced_by(case, node, value, dropped):
        why = f"{used(node)} {short(value.text)}, which has no source; {place(rival[0])} gave "
        yield _replacing(CHANGED_VALUE, node, value, rival, f"{why}{short(rival[1].text)}.")
    # Tools have settings, such as a page size, that need no source.
    elif not derivation and (node.role is not Role.CALL or node.is_lasting or value.kind is not Kind.NUMBER):
        why = f"{used(node)} {short(value.text)}, which is not in the task or any earlier step."
        calculates = value.kind is Kind.NUMBER and len(case.numbers_at(node).values) > 1 and len(dropped) != 1
        category = Category.WRONG_CALCULATION if calculates and node.role is Role.CLAIM else None
        beside = [(result, "") for result in node.heard[-1:]]
        yield UNSOURCED_VALUE.at(
            node, why, quote=value.text, beside=beside, wrong=value.key, category=category
        )


def _replacing(rule: Rule, node: Node, value: Value, rival: Rival, why: str) -> Finding:
    source, right = rival
    text = written(right.number) if right.kind is Kind.NUMBER and right.text.isalpha() else right.text
    if value.kind is Kind.DATE and value.text.endswith(str(value.key)):
        text = value.text[:-5] + str(right.key)
    beside, changes = [(source, right.text)], {value.text: text}
    return rule.at(
        node, why, quote=value.text, beside=beside, wrong=value.key, right=right.key, changes=changes
    )


def _dropped(case: Case, node: Node, value: Value) -> Iterator[Rival]:
    """Values of the same kind that the step was told and does not repeat, nearest first."""
    for source in case.before(node):
        is_own = source.authored and source.step.agent == node.step.agent
        if (
            (source.has_few_figures or source in node.heard)
            and not is_own
            and source.position not in case.failures
        ):
            yield from ((source, v) for v in source.values if v.kind is value.kind and not node.holds(v))


def _typo_of(node: Node, value: Value, dropped: list[Rival]) -> Rival | None:
    """Most numbers and identifiers are one digit from another; few have the very same characters."""
    if value.kind in (Kind.DATE, Kind.TIME) or len(value.text) < 3:
        return None
    characters = sorted(value.text.lower())
    alike = (rival for rival in dropped if sorted(rival[1].text.lower()) == characters)
    return next((rival for rival in alike if _same_slot(node, value, *rival)), None)


def _replaced_by(case: Case, node: Node, value: Value, dropped: list[Rival]) -> Rival | None:
    """The value whose very place the new one takes, if there is no doubt which that is."""
    rivals = [rival for rival in dropped if _same_slot(node, value, *rival)]
    if proven := [rival for rival in rivals if case.leads_to_expected(value.key, rival[1].key)]:
        return proven[0]
    # Beside several numbers that it may have been made from, it is a calculation and no miscopy.
    alike = [other for other in node.values if other.kind is value.kind]
    if not node.has_few_figures or sum(case.is_new(other, node) for other in alike) > 2:
        return None
    distinct = {other.key for source, other in rivals}
    beside = {other.key for source, other in dropped if source is rivals[0][0]} if rivals else set()
    return rivals[0] if len(distinct) == 1 and (len(beside) == 1 or rivals[0][0].data is not None) else None


def _same_slot(node: Node, value: Value, source: Node, other: Value) -> bool:
    if value.kind is Kind.IDENTIFIER:
        is_path = "/" in value.text or "9" not in shape(value.text)
        return shape(value.text) == shape(other.text) and not is_path and len(value.text) > 3
    if value.kind is not Kind.NUMBER:
        return True
    mine, theirs = _field_of(node, value), _field_of(source, other)
    if not mine or not theirs:
        return False
    if mine.unit and theirs.unit:
        # The figures of a task or a brief are more often bounds and counts than something to report.
        is_report = source.role in (Role.GIVEN, Role.HANDOFF) and node.role is Role.CLAIM
        return mine.unit == theirs.unit and (not is_report or bool(mine.label & theirs.label))
    if source in node.heard and len(source.fields) == 1 and not (mine.label and theirs.label):
        return True
    # "5 litres a room" is not "12 rooms", but JSON often leaves the unit out.
    comparable = mine.unit == theirs.unit or (source if mine.unit else node).data is not None
    return comparable and bool(mine.label & theirs.label)


def _field_of(node: Node, value: Value) -> Field | None:
    return next((field for field in node.fields if field.number == value.number), None)


def _misspelt(case: Case, call: Node) -> list[Finding]:
    """A call that failed or found nothing, with a new word that is nearly one that it was given."""
    if not case.failure_of(call):
        return []
    typed = (word for _, item in leaves(call.arguments) for word in words(str(item)[:200]))
    for word in [word for word in typed if len(word) >= 5 and word in call.fresh][:5]:
        for source in case.before(call, 4):
            given = set(words(source.text[:500])) - STOP_WORDS - call.keys
            if (right := closest_typo(word, given)) and stem(right) != stem(word):
                wrong, meant = _as_written(call, word), _as_written(source, right)
                why = f"{used(call)} {short(wrong.text)} where {place(source)} has {short(meant.text)}."
                return [_replacing(MANGLED_VALUE, call, wrong, (source, meant), why)]
    return []


def _as_written(node: Node, word: str) -> Value:
    found = re.search(re.escape(word), node.text, re.I)
    return Value(Kind.NAME, word, found[0] if found else word, 0)


def _changed_name(case: Case, node: Node) -> list[Finding]:
    """A new name stands where a given one belongs. A capital alone proves nothing: it may open a sentence."""
    arguments = [item for _, item in leaves(node.arguments) if isinstance(item, str) and item.istitle()]
    is_report = node.heard and len(node.fresh & node.terms) <= _FEW_NEW_WORDS
    reported = (
        [v.text for v in node.values if v.kind is Kind.NAME and case.answer.holds(v)] if is_report else []
    )
    for name in (*arguments, *reported):
        sources = node.heard[-1:] if node.heard else [case.task]
        names = [(source, v) for source in sources for v in source.values if v.kind is Kind.NAME]
        dropped = [rival for rival in names if not node.holds(rival[1])]
        is_short_form = any(rival[1].text.startswith(name) for rival in dropped)
        if (
            name.lower() in node.fresh - case.known_right
            and not is_short_form
            and dropped
            and len(names) <= _MOST_NAMES
        ):
            return [_renaming(node, name, dropped[0])]
    for name, noun in _CAPITALISED_BEFORE.findall(node.text[:300]) if not node.parents else ():
        for given, same in _CAPITALISED_BEFORE.findall(case.task.text[1:1000]):
            is_new = name.lower() in (node.fresh & node.terms) and given.lower() not in node.keys | STOP_WORDS
            if is_new and same == noun and noun not in STOP_WORDS:
                return [_renaming(node, name, (case.task, Value(Kind.NAME, given.lower(), given, 0)))]
    return []


def _changed_term(case: Case, call: Node) -> list[Finding]:
    """An argument has one word of a term from the task, and a new word in the place of the other."""
    terms = (
        item.lower().split() for _, item in leaves(call.arguments) if isinstance(item, str) and len(item) < 40
    )
    for term in (term for term in terms if len(term) == 2 and sum(word in call.fresh for word in term) == 1):
        new = 0 if term[0] in call.fresh else 1
        for given in pairwise(words(case.task.text[:1000])):
            old, same = given[new], stem(given[1 - new]) == stem(term[1 - new])
            if not same or not term[new].isalpha() or not STOP_WORDS.isdisjoint((*given, *term)):
                continue
            if not any(stem(old) in other.stems for other in case.authored if other.role is Role.CALL):
                meant = old if term[new].endswith("s") else old.removesuffix("s")
                return [_renaming(call, term[new], (case.task, Value(Kind.NAME, old, meant, 0)))]
    return []


def _renaming(node: Node, name: str, rival: Rival) -> Finding:
    why = f"{used(node)} {short(name)}, which has no source; {place(rival[0])} has {short(rival[1].text)}."
    return _replacing(CHANGED_NAME, node, Value(Kind.NAME, name.lower(), name, 0), rival, why)
