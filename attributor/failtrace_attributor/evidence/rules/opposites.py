"""A finding turned into its opposite by the step that reports it."""

import re
from collections.abc import Iterator

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.alternatives import STATES
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.fields import leaves
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.wording import STOP_WORDS, is_negated, stem, stems

OPPOSITE_CLAIM = Rule("opposite_claim", Category.MISREAD_RESULT)

_HAVE_OPPOSITES = frozenset().union(*(side for choice in STATES for side in choice))
_WORDS = re.compile(r"[^\W\d_]{3,30}")
_PREDICATE = re.compile(
    r"\b(?:is|are|was|were|be|been|has|have|found|shows?|do|does|can|may|must|should)(?:n't|not)? "
    r"(?:(?:not|no|now|still|known|any|in|an?|be|out of) ){0,2}(\w{3,30})"
)


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored():
        if node.role is not Role.CALL and node.terse and "?" not in node.text:
            near = case.before(node, 3 if case.doubted and case.plain else 1)
            results = [other for other in near[1:] if other.role is Role.RESULT][:1]
            for source in node.heard[-3:] or near[:1] + results:
                if source.terse and source.role is not Role.GIVEN and source.position not in case.failures:
                    yield from _opposite(node, source)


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
    if "?" in source.text:
        return
    if source.role is Role.HANDOFF:
        return  # An order states no finding.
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
    for pair in STATES:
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
        why = f"said {quoted(node.text)}, but {place(source)} has {quoted(source.text)}."
        weight *= 1 if source in node.heard else 0.8
        yield OPPOSITE_CLAIM.at(node, weight, why, quote=word, beside=[(source, other)])
