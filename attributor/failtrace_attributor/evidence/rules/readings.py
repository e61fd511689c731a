"""Known values read wrongly: under another label, in another unit, with another sign, or out of date."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.fields import Field
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted, replaced, short
from failtrace_attributor.evidence.graph import TERSE, Node, Role
from failtrace_attributor.evidence.units import UNITS, clash
from failtrace_attributor.evidence.values import Kind, Value, written
from failtrace_attributor.evidence.wording import stems

WRONG_FIELD = Rule("wrong_field", Category.MISREAD_RESULT)
WRONG_UNIT = Rule("wrong_unit", Category.MISREAD_RESULT)
STALE_VALUE = Rule("stale_value", Category.MISREAD_RESULT)
WRONG_SIGN = Rule("wrong_sign", Category.MISREAD_RESULT)

_PER = re.compile(r"(?: ?[A-Za-z$€£%]{1,8})?(?: (?:per|an?|each|every) | ?/ ?)([a-z]{1,12})\b")
_LABEL = re.compile(r"""([^\W\d][\w ]{0,30})["']?[:=] ?["']?$""")
_BELOW_ZERO = re.compile(
    r"-|\u2212|minus|negative|below|los[st]|overdr|owe|debt|deficit|down|fell|drop|declin|decreas|less|short"
    r"|behind|south|west|discount|refund|off\b",
    re.I,
)
_OUTDATED = re.compile(
    r"\b(?:old|previous|former|outdated|stale|superseded|archived|deprecated|expired)", re.I
)
_CORRECTS = re.compile(
    r"\b(?:actually|instead|correction|updated?|changed?|now|revised|make (?:it|that))\b", re.I
)


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored():
        if not node.brief or not (node.terse or node.heard) or not node.marks:
            continue
        sources = [
            source for source in case.before(node, 6) if len(source.text) <= TERSE or source in node.heard
        ]
        for field in node.fields[:12]:
            holders = [other for other in sources if field.number in other.keys]
            # The nearest step that holds the number is the one that was read; a tool labels it best.
            for source in holders[:1] + [other for other in holders[1:] if other.role is Role.RESULT][:1]:
                if found := _misread(case, node, field, source) or _misquoted(node, field, source):
                    yield found if node.terse and source.brief else replace(found, weight=found.weight * 0.3)
                    break
        yield from _stale(case, node, sources)
        for result in node.heard if node.terse else ():
            yield from _wrong_text_field(node, result)


def _misquoted(node: Node, field: Field, source: Node) -> Finding | None:
    """The number is copied, but not its minus sign, or not the period that it is for."""
    mine, theirs = ([v for v in step.values if v.key == field.number] for step in (node, source))
    if len(mine) != 1 or len(theirs) != 1:
        return None
    said, given = mine[0], theirs[0]
    beside = [(source, given.text)]
    lead = source.text[max(0, given.start - 3) : given.start].rstrip("$€£")
    if lead[-1:] in ("-", "\u2212") and lead[-2:-1] in ("", " ", '"') and not _BELOW_ZERO.search(node.text):
        why = f"wrote {said.text}, but {place(source)} has -{given.text}."
        correction = replaced(node, {said.text: f"-{said.text}"})
        return WRONG_SIGN.at(node, 0.75, why, quote=said.text, beside=beside, correction=correction)
    per, rate = _PER.match(node.text, said.end), _PER.match(source.text, given.end)
    if per and rate and clash(UNITS.get(per[1]), UNITS.get(rate[1])):
        why = f"took {said.text} as per {per[1]}, but in {place(source)} it is per {rate[1]}."
        correction = replaced(node, {said.text + per[0]: said.text + rate[0]})
        return WRONG_UNIT.at(node, 0.8, why, quote=said.text, beside=beside, correction=correction)
    return None


def _wrong_text_field(node: Node, result: Node) -> Iterator[Finding]:
    """As for numbers: the step names one field of a record, and gives a like value from another."""
    labelled = list(_labelled(result))[:12] if result.terse else []
    for (name, used), (meant, unused) in permutations(labelled, 2):
        if used.kind is not unused.kind or used.key not in node.keys or unused.key in node.keys:
            continue
        named, own = stems(meant) - stems(name), stems(name) - stems(meant)
        said = next((value for value in node.values if value.key == used.key), None)
        around = stems(node.text[max(0, said.start - 20) : said.end + 15]) if said else frozenset()
        if said and named and own and named <= node.stems and not own <= around:
            why = (
                f"gave {short(said.text)} as {quoted(meant)}, but in {place(result)} that is {quoted(name)}; "
                f"{quoted(meant)} is {short(unused.text)}."
            )
            correction = replaced(node, {said.text: unused.text})
            beside = [(result, unused.text)]
            yield WRONG_FIELD.at(node, 0.7, why, quote=said.text, beside=beside, correction=correction)
            return


def _labelled(result: Node) -> Iterator[tuple[str, Value]]:
    """Each date, time and identifier that stands after a label and a colon."""
    for value in result.values:
        label = _LABEL.search(result.text[max(0, value.start - 40) : value.start])
        if label and value.kind in (Kind.DATE, Kind.TIME, Kind.IDENTIFIER):
            yield label[1].strip(), value


def _misread(case: Case, node: Node, field: Field, source: Node) -> Finding | None:
    same = [other for other in source.fields if other.number == field.number]
    if not same:
        return None
    category = Category.WRONG_TOOL_ARGUMENT if node.role is Role.CALL else None
    if field.unit and all(clash(field.unit, other.unit) for other in same) and (unit := same[0].unit):
        converted = field.number * unit.size / field.unit.size if unit.size and field.unit.size else None
        why = f"took {field.text} as {field.unit.name}, but in {place(source)} it is {unit.name}."
        return WRONG_UNIT.at(
            node,
            0.8,
            why,
            quote=field.text,
            beside=[(source, same[0].text)],
            correction=replaced(node, {field.text: written(converted)}) if converted else None,
            category=category,
        )
    if field.unit and case.plain and case.doubted and node.role is Role.CLAIM:
        given = [value for other in case.before(node) for value in other.values if value.key == field.number]
        kinds = {value.unit.measures if value.unit else None for value in given}
        if given and given[0].unit and kinds.isdisjoint({field.unit.measures, None}):
            made = case.derive(given[0], node)
            if not made or made.steps > 1:
                was = given[0].unit.name
                why = f"gave {field.text} as {field.unit.name}, but in {place(source)} it is {was}."
                return WRONG_UNIT.at(node, 0.6, why, quote=field.text, beside=[(source, same[0].text)])
    own = frozenset().union(*(other.label for other in same))
    for meant in source.fields:
        telling = meant.label - own
        if not own or not telling or not telling & field.label or (own - meant.label) & field.label:
            continue
        if meant.unit and field.unit and meant.unit != field.unit:
            continue
        back = next((other for other in node.fields if other.number == meant.number), None)
        if back and not (own - meant.label) & back.label and node.role is not Role.CALL:
            continue  # The step has both numbers, and only its wording is loose.
        changes = {field.text: written(meant.number, meant.text)} | ({back.text: field.text} if back else {})
        why = (
            f'gave {field.text} as "{short(field.name)}", but in {place(source)} that is '
            f'"{short(same[0].name)}"; "{short(meant.name)}" is {meant.text}.'
        )
        exact = telling <= field.label and (source.data is not None or source in node.heard or back)
        return WRONG_FIELD.at(
            node,
            0.85 if exact else 0.4,
            why,
            quote=field.text,
            beside=[(source, meant.text)],
            wrong=field.number,
            right=meant.number,
            correction=replaced(node, changes),
            category=category,
        )
    return None


def _stale(case: Case, node: Node, sources: list[Node]) -> Iterator[Finding]:
    """The step uses a value after a later reading, or a person's correction, replaced it."""
    for newer in sources:
        if newer.role is Role.RESULT and newer.caller and newer.position not in case.failures:
            olders = [old for old in sources if old.caller and old.caller.text == newer.caller.text]
        elif newer.role is Role.GIVEN and newer.position > 0 and _CORRECTS.search(newer.text):
            olders = [old for old in sources if old.role is Role.GIVEN]
        else:
            continue
        for older in (old for old in olders if old.position < newer.position):
            current = [value for value in newer.values if value.key not in older.keys]
            for old in older.values:
                new = next(
                    (value for value in current if (value.kind, value.unit) == (old.kind, old.unit)), None
                )
                if new and new.key not in node.keys and old.key in node.keys - newer.keys:
                    why = f"used {short(old.text)}, which {place(newer)} had replaced with {short(new.text)}."
                    yield STALE_VALUE.at(
                        node,
                        0.8 if newer.role is Role.RESULT or old.kind is not Kind.NAME else 0.5,
                        why,
                        quote=old.text,
                        beside=[(newer, new.text)],
                        wrong=old.key,
                        right=new.key,
                        correction=replaced(node, {old.text: new.text}),
                    )
                    return
    for result in node.heard:
        used = [field for field in result.fields if field.number in node.keys]
        others = [field for field in result.fields if field.number not in node.keys]
        if len(used) != 1 or not _OUTDATED.search(used[0].name) or _OUTDATED.search(node.text):
            continue
        if fresh := next(
            (f for f in others if f.unit == used[0].unit and not _OUTDATED.search(f.name)), None
        ):
            yield STALE_VALUE.at(
                node,
                0.7,
                f"used {used[0].text}, which {place(result)} gives as {quoted(used[0].name)}.",
                quote=used[0].text,
                beside=[(result, used[0].text)],
                wrong=used[0].number,
                right=fresh.number,
                correction=replaced(node, {used[0].text: fresh.text}),
            )
