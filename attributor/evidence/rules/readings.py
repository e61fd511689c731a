"""Known values read wrongly: under another label, in another unit, out of date, or turned into their opposite."""

import re
from collections.abc import Iterator

from failtrace.attributor.evidence.case import Case
from failtrace.attributor.evidence.fields import Field, leaves
from failtrace.attributor.evidence.finding import Finding, Rule, place, replaced, short
from failtrace.attributor.evidence.graph import TERSE, Node, Role
from failtrace.attributor.evidence.units import clash
from failtrace.attributor.evidence.values import Kind, written
from failtrace.attributor.evidence.wording import STOP_WORDS, is_negated, stem, stems
from failtrace.core.verdict import Category

WRONG_FIELD = Rule("wrong_field", Category.MISREAD_RESULT)
WRONG_UNIT = Rule("wrong_unit", Category.MISREAD_RESULT)
STALE_VALUE = Rule("stale_value", Category.MISREAD_RESULT)
OPPOSITE_CLAIM = Rule("opposite_claim", Category.MISREAD_RESULT)

_OPPOSITES = [
    (stems(one), stems(other))
    for one, other in [
        (
            "approved accepted granted allowed authorised authorized",
            "rejected denied declined refused blocked",
        ),
        ("passed succeeded successful success green", "failed failure failing"),
        ("available free vacant", "unavailable occupied busy taken"),
        ("open", "closed"),
        ("active valid", "inactive expired invalid suspended revoked"),
        ("enabled", "disabled"),
        ("healthy online", "unhealthy offline degraded"),
        ("paid", "unpaid overdue"),
        ("eligible", "ineligible"),
        ("safe", "unsafe dangerous"),
        ("positive", "negative"),
        ("increased rose rising grew", "decreased fell falling dropped"),
        ("delivered", "pending transit"),
        ("confirmed scheduled", "cancelled canceled"),
        ("dry sunny clear", "rain rainy storm snow"),
        ("punctual schedule", "delayed late"),
    ]
]
_HAVE_OPPOSITES = frozenset().union(*(one | other for one, other in _OPPOSITES))
_WORDS = re.compile(r"[^\W\d_]{3,30}")
_PREDICATE = re.compile(
    r"\b(?:is|are|was|were|be|been|has|have|found|shows?)(?:n't)? (?:(?:not|no|now|still|in|an?) ){0,2}(\w{3,30})"
)
_OUTDATED = re.compile(
    r"\b(?:old|previous|former|outdated|stale|superseded|archived|deprecated|expired)", re.I
)
_CORRECTS = re.compile(
    r"\b(?:actually|instead|correction|updated?|changed?|now|revised|make (?:it|that))\b", re.I
)


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored():
        if not node.brief or (len(node.text) > TERSE and not node.heard):
            continue
        sources = [
            source for source in case.before(node, 6) if len(source.text) <= TERSE or source in node.heard
        ]
        for field in node.fields[:12]:
            # The nearest step that holds the number is the one that was read.
            source = next((other for other in sources if field.number in other.keys), None)
            if source and (found := _misread(case, node, field, source)):
                yield found
        yield from _stale(case, node, sources)
        if node.role is not Role.CALL:
            for source in node.heard[-3:] or sources[:1]:
                if source.brief and source.role is not Role.GIVEN and source.position not in case.failures:
                    yield from _opposite(node, source)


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
    own = frozenset().union(*(other.label for other in same))
    for meant in source.fields:
        telling = meant.label - own
        if not own or not telling or not telling & field.label or (own - meant.label) & field.label:
            continue
        if meant.unit and field.unit and meant.unit != field.unit:
            continue
        back = next((other for other in node.fields if other.number == meant.number), None)
        if back and not (own - meant.label) & back.label:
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
        if len(used) == 1 and _OUTDATED.search(used[0].name) and not _OUTDATED.search(node.text):
            if fresh := next(
                (f for f in others if f.unit == used[0].unit and not _OUTDATED.search(f.name)), None
            ):
                why = f'used {used[0].text}, which {place(result)} gives as "{short(used[0].name)}".'
                yield STALE_VALUE.at(
                    node,
                    0.7,
                    why,
                    quote=used[0].text,
                    beside=[(result, used[0].text)],
                    wrong=used[0].number,
                    right=fresh.number,
                    correction=replaced(node, {used[0].text: fresh.text}),
                )


def _stances(node: Node) -> dict[str, tuple[bool, str]]:
    """Each word that the step affirms or denies, by stem, unless it does both."""
    said: list[tuple[str, bool]] = []
    if node.data is None:
        prose = [node.text]
    else:
        items = leaves(node.data)
        prose = [item for _, item in items if isinstance(item, str)]
        said += [
            (word, item) for name, item in items if isinstance(item, bool) for word in _WORDS.findall(name)
        ]
    for text in prose:
        said += [(match[0], not is_negated(text, match.start())) for match in _WORDS.finditer(text)]
    stances = {(stem(word), stance): word for word, stance in said if word.lower() not in STOP_WORDS}
    return {
        root: (stance, word) for (root, stance), word in stances.items() if (root, not stance) not in stances
    }


def _predicates(node: Node) -> frozenset[str]:
    """What the step says is, or is not, so. A tool's short reply is all predicate."""
    if node.role is Role.RESULT and len(node.stems) <= 8:
        return node.stems
    return stems(" ".join(_PREDICATE.findall(node.text)))


def _opposite(node: Node, source: Node) -> Iterator[Finding]:
    if "?" in node.text or "?" in source.text or len(node.text) > TERSE or len(source.text) > TERSE:
        return
    if node.stems.isdisjoint(source.stems) and node.stems.isdisjoint(_HAVE_OPPOSITES):
        return
    claimed, found = _stances(node), _stances(source)
    flags = stems(" ".join(name for name, item in leaves(source.data) if isinstance(item, bool)))
    # "No order was placed" does not deny "the order of 200"; "is not open" does deny "is open".
    predicates = _predicates(node) & _predicates(source)
    clashes = [
        (claimed[root][1], found[root][1], 0.8 if root in flags else 0.7)
        for root in sorted(claimed.keys() & found.keys())
        if claimed[root][0] != found[root][0] and (root in flags or root in predicates)
    ]
    for pair in _OPPOSITES:
        for mine, theirs in (pair, pair[::-1]):
            if claimed.keys().isdisjoint(theirs) and found.keys().isdisjoint(mine):
                clashes += [
                    (claimed[one][1], found[other][1], 0.75)
                    for one in sorted(mine & claimed.keys())
                    for other in sorted(theirs & found.keys())
                    if claimed[one][0] == found[other][0]
                ]
    if clashes:
        word, other, weight = max(clashes, key=lambda clash: clash[2])
        why = f'said the opposite of {place(source)} about "{short(other)}": "{short(node.text, 90)}"'
        weight *= 1 if source in node.heard else 0.8
        yield OPPOSITE_CLAIM.at(node, weight, why, quote=word, beside=[(source, other)])
