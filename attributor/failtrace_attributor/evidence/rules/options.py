"""One option was asked for and another was taken: staging and production, economy and business."""

from collections.abc import Iterator
from itertools import pairwise

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.alternatives import OPTIONS, STATES, Choice, side_taken
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.fields import leaves
from failtrace_attributor.evidence.finding import Finding, Rule, did, place, quoted, replaced, short
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.wording import STOP_WORDS, is_negated, spelling, stem, stems, words

WRONG_OPTION = Rule("wrong_option", Category.WRONG_TOOL_ARGUMENT)
UNASKED_SETTING = Rule("unasked_setting", Category.WRONG_TOOL_ARGUMENT)


def check(case: Case) -> Iterator[Finding]:
    if not case.plain or not case.task.terse:
        return
    for choice in OPTIONS:
        yield from _other_side(case, choice, case.task) or _other_side(case, choice, case.expected)
    for choice in STATES:
        yield from _other_side(case, choice, case.expected)
    for call in case.authored():
        if call.role is Role.CALL:
            yield from _settings(case, call)
            yield from _other_thing(case, call)


def _affirmed(node: Node, side: frozenset[str]) -> str | None:
    """The step's word for that side, unless it denies it. An argument's name says nothing."""
    text = node.text
    if node.role is Role.CALL:
        text = " ".join(item for _, item in leaves(node.arguments) if isinstance(item, str))
    found = (spelling(text, root) for root in sorted(side & stems(text)))
    return next((word for word in found if not is_negated(text, text.find(word))), None)


def _other_side(case: Case, choice: Choice, wish: Node) -> list[Finding]:
    side = side_taken(choice, wish.stems)
    asked = _affirmed(wish, side) if side else None
    if not side or not asked or (wish is case.expected and (side & case.answer.stems or not case.failed)):
        return []
    keeping = [node for node in case.authored() if wish is case.task and _affirmed(node, side)]
    if any(node.role is Role.CALL for node in keeping):
        return []
    reported: set[str] = set()
    for node in case.nodes:
        taken = side_taken(choice, node.stems) if node.brief else None
        word = _affirmed(node, taken) if taken and taken is not side else None
        if not taken or not word:
            continue
        if not node.authored:
            reported |= taken
            continue
        # To repeat what a tool said is no choice, and one side may be a stage on the way to the other.
        in_passing = reported & taken or (keeping and keeping[-1].position > node.position)
        if node.role is Role.CALL or not in_passing:
            reason = "the task says" if wish is case.task else "the expected answer is"
            why = f"{did(node)} {quoted(word)}, but {reason} {quoted(asked)}."
            weight = 0.75 if node.role is Role.CALL else 0.55
            category = Category.DROPPED_CONSTRAINT if wish is case.task else Category.MISREAD_RESULT
            return [
                WRONG_OPTION.at(
                    node,
                    weight if choice in OPTIONS else 0.4,
                    why,
                    quote=word,
                    correction=replaced(node, {word: asked}),
                    category=None if node.role is Role.CALL else category,
                )
            ]
    return []


def _other_thing(case: Case, call: Node) -> Iterator[Finding]:
    """Asked about an office chair, the call names an office desk."""
    phrases = (words(item) for _, item in leaves(call.arguments) if isinstance(item, str))
    requests = [node for node in case.before(call, 3) if node.role is not Role.RESULT and node.terse]
    for pair in (phrase for phrase in phrases if len(phrase) == 2 and case.doubted):
        for new, kept in ((0, 1), (1, 0)):
            if pair[new] not in call.fresh or stem(pair[new]) in case.task.stems or pair[kept] in STOP_WORDS:
                continue
            for request in requests:
                asked = (two[new] for two in pairwise(words(request.text)) if two[kept] == pair[kept])
                if word := next((word for word in asked if stems(word) - call.stems), None):
                    why = f"{did(call)} {quoted(pair[new])} where {place(request)} has {quoted(word)}."
                    beside, correction = [(request, word)], replaced(call, {pair[new]: word})
                    yield WRONG_OPTION.at(
                        call, 0.55, why, quote=pair[new], beside=beside, correction=correction
                    )
                    return


def _settings(case: Case, call: Node) -> Iterator[Finding]:
    """A switch set against the task, or a word that nobody asked for where the task's own goes unused."""
    for name, item in leaves(call.arguments):
        switch = stems(name)
        if isinstance(item, bool) and switch and switch <= case.task.stems:
            at = case.task.text.find(spelling(case.task.text, min(switch)))
            if item == is_negated(case.task.text, at):
                now, wanted = str(item).lower(), str(not item).lower()
                why = f"{did(call)} {short(name)}={now}, against the task."
                correction = replaced(call, {f'{name}": {now}': f'{name}": {wanted}'})
                yield WRONG_OPTION.at(call, 0.75, why, quote=name, correction=correction)
        elif isinstance(item, str) and item.isalpha() and item.lower() in call.fresh and case.failed:
            if item.lower() in case.task.text.lower() or stems(item) & case.task.stems:
                continue
            if len(call.arguments) == 1 and not switch & case.task.stems:
                continue
            why = f"{did(call)} {short(name)}={short(item)}, which nobody had asked for."
            yield UNASKED_SETTING.at(call, 0.3 if call.changes_the_world else 0.2, why, quote=item)
