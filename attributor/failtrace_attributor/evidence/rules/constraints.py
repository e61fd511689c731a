"""Conditions in the task: dropped when it was passed on, or plainly broken."""

import re
from collections.abc import Iterator

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, did, place, quoted, short
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.values import Kind, Value, keys_in
from failtrace_attributor.evidence.wording import (
    STOP_WORDS,
    TASK_PARTS,
    is_negated,
    share,
    stem,
    stems,
    words,
)

DROPPED_CONSTRAINT = Rule("dropped_constraint", Category.DROPPED_CONSTRAINT)
BROKEN_CONSTRAINT = Rule("broken_constraint", Category.DROPPED_CONSTRAINT)

_CONDITION = re.compile(
    r"\b(?:must(?! (?:I|we|you)\b)(?: not)?|only|without|no|never|do not(?! know)|avoid\w*|except|excluding"
    r"|allergic to|under|below|at most|at least|less than|within|before|after|budget|needs? to be|make sure"
    r"|requires?)\b(?: (?!and\b|but\b)[\w$€£%:'-]++(?:[.,]\d++)*+){1,5}"
    r"|\b\w{1,20}(?:-free| only| allergy| allergies)\b|\bnon-\w{3,20}",
    re.I,
)
_EXTRA = re.compile(
    r"\b(?:with|including|plus|that (?:is|has|allows)|and (?:one|an?|\d{1,3}))(?: \w{1,30}){1,3}"
)
_MARKERS = stems("avoid except excluding require least less within budget make sure")
_FORBIDS = re.compile(
    r"\b(?:without|no|never|avoid|except|excluding|allergic to|(?:must|do) not|don't"
    r"|not (?:on|in|by|via|with)|any(?:thing| \w{1,20}) but) "
    r"(?:(?:any|the|use|contain|include) ){0,2}(?!later|earlier|less|longer|know|remember|have)(\w{3,30})",
    re.I,
)
_AT_MOST = re.compile(
    r"(?:under|below|at most|(?:no|not|never) more than|less than|up to|max(?:imum)?(?: of)?|within"
    r"|(?:not|never) exceed\w*|(?:budget|limit|cap)(?: is| of|:)?)\W{1,3}$",
    re.I,
)
_SPARES = re.compile(
    r"\b(?:keep|leave|except|excluding|but not|(?:do not|don't|never) \w+) (?:\w+ ){0,2}#?$", re.I
)
_SPARING = re.compile(r"keep|except|exclud|skip|!=|\bnot\b", re.I)
_LENGTH = re.compile(r" (?:(words)|characters)\b")
_IF = re.compile(r"(\w{3,30}) if ((?:\w{1,30} ?){1,5})", re.I)
_OBJECTS = re.compile(r"\b(?:over|above|exceed\w*|not|no|too|cannot)\b", re.I)
_PLAN = re.compile(r"\W{0,3}(?:(?:the |my |our )?plan\b|steps?\b|1[.)] )", re.I)
_LONGEST_TASK = 600
"""In a longer task, most such phrases are no conditions."""


def check(case: Case) -> Iterator[Finding]:
    if len(case.task.text) <= _LONGEST_TASK:
        yield from _dropped(case)
        yield from _forbidden(case)
        yield from _limits(case)
        yield from _conditional(case)
        yield from _spared(case)
        if case.plain and case.doubted:
            yield from _left_out(case)
            yield from _too_long(case)


def _in_task(case: Case, phrase: str) -> list[tuple[Node, str]]:
    return [(node, phrase) for node in case.nodes[:2] if node.role is Role.GIVEN and phrase in node.text]


def _conditions(case: Case) -> dict[str, float]:
    """Each with how sure it is to be one."""
    likely = dict.fromkeys(_EXTRA.findall(case.task.text) if case.doubted and case.plain else (), 0.7)
    if case.doubted and case.plain:
        if any(_PLAN.match(node.text) for node in case.nodes[1:2]):  # A plan must hold every part.
            likely |= dict.fromkeys(TASK_PARTS.split(case.task.text.rstrip(".")), 0.9)
        # The thing to act on must be passed along too.
        named = (value for value in case.task.values if value.kind is Kind.IDENTIFIER)
        likely |= {value.text: 0.7 for value in named if value.key not in case.answer.keys}
    if not any(value.kind is Kind.NUMBER for value in case.expected.values):
        # What the expected answer shares with the task is a condition too, however it was worded.
        lacking = case.task.stems - case.answer.stems
        likely |= {word: 0.7 for word in words(case.expected.text[:200]) if stem(word) in lacking}
    return likely | {match[0]: 1.0 for match in _CONDITION.finditer(case.task.text)}


def _dropped(case: Case) -> Iterator[Finding]:
    """The first step that restates the task, if it leaves out a condition that no agent takes up again."""
    steps = [node for node in case.nodes[:200] if node.authored]
    for condition, certainty in _conditions(case).items():
        marks = stems(condition) - _MARKERS
        amounts = {key for key in keys_in(condition) if isinstance(key, float) and key != 1}
        if amounts:
            taken_up = any(amounts & node.keys for node in steps)
        else:
            terms = set(words(condition)) - STOP_WORDS
            taken_up = not marks or any(share(terms, node.keys) > 0.5 for node in steps)
            taken_up = taken_up or share(marks, frozenset().union(*(n.stems for n in steps if n.brief))) > 0.5
        relay = None if taken_up else next((n for n in steps if _restates(case, n, marks)), None)
        if relay is None:
            continue
        others_act = any(
            node.step.agent != relay.step.agent for node in steps if node.position > relay.position
        )
        if relay.role is Role.CLAIM and not others_act:
            continue
        if relay.role is Role.CALL and len(relay.arguments) < 2 and relay.result and relay.result.terse:
            weight = 0.25  # A plain lookup has no place for a condition.
        elif relay.role is Role.HANDOFF and any(n.step.tool for n in _own_later_steps(steps, relay)):
            weight = 0.25  # One errand of several: the sender keeps the task and its conditions.
        else:
            weight = {Role.HANDOFF: 0.75, Role.CLAIM: 0.68}.get(relay.role, 0.42)
        plain = relay.role is not Role.CALL and relay.data is None
        yield DROPPED_CONSTRAINT.at(
            relay,
            weight * certainty,
            f'passed the task on without "{short(condition)}", and no later step takes it up.',
            beside=_in_task(case, condition),
            correction=f"{relay.step.content} Also: {condition}." if plain else None,
        )


def _own_later_steps(steps: list[Node], relay: Node) -> Iterator[Node]:
    return (node for node in steps if node.position > relay.position and node.step.agent == relay.step.agent)


def _restates(case: Case, node: Node, condition: frozenset[str]) -> bool:
    if not node.brief or node.heard:
        return False
    if node.role is Role.CLAIM and any(v.key in node.fresh and v.kind is not Kind.NAME for v in node.values):
        return False  # It brings something of its own, so it answers the task.
    repeated = len(node.stems & case.task.stems - condition)
    return repeated + sum(value.key in case.task.keys for value in node.values) >= 2


def _forbidden(case: Case) -> Iterator[Finding]:
    for match in _FORBIDS.finditer(case.task.text):
        thing = stem(match[1])
        if match[1].lower() in STOP_WORDS:
            continue
        mention = re.compile(rf"(?<![a-z]){re.escape(thing)}[a-z]{{0,4}}(?![a-z]|[- ](?:free|allerg))", re.I)
        for node in case.authored():
            found = mention.search(node.text) if node.brief else None
            # Among a call's arguments it is most likely a filter.
            if not found or (node.role is Role.CALL and thing not in stems(node.tool)):
                continue
            if not is_negated(node.text, found.start()) and not _FORBIDS.search(node.text):
                why = f'went ahead with "{short(found[0])}", though the task says "{short(match[0])}".'
                yield BROKEN_CONSTRAINT.at(node, 0.6, why, quote=found[0], beside=_in_task(case, match[0]))
                break


def _spared(case: Case) -> Iterator[Finding]:
    """The task says to leave one thing alone, and a call changes that very thing."""
    for value in case.task.values:
        order = _SPARES.search(case.task.text[max(0, value.start - 30) : value.start])
        if order and not value.unit:
            calls = (node for node in case.authored() if node.changes_the_world and value.key in node.keys)
            if call := next((node for node in calls if not _SPARING.search(node.text)), None):
                phrase = order[0] + value.text
                why = f"{did(call)} {short(value.text)}, though the task says {quoted(phrase)}."
                yield BROKEN_CONSTRAINT.at(call, 0.7, why, quote=value.text, beside=_in_task(case, phrase))


def _left_out(case: Case) -> Iterator[Finding]:
    """An agent was told which thing to act on, and its call acts on no thing in particular."""
    calls = [node for node in case.authored() if node.role is Role.CALL]
    passed = frozenset().union(*(call.keys for call in calls))
    for value in case.task.values:
        if value.key in passed or value.unit or value.key in case.answer.keys or not calls:
            continue
        call, order = calls[-1], case.before(calls[-1], 1)[0]
        takes_text = any(isinstance(item, str) and " " in item for item in call.arguments.values())
        if takes_text and value.key in order.keys and len(call.stems & order.stems) >= 2:
            why = f"called {short(call.tool)} without {short(value.text)}, which {place(order)} has."
            yield DROPPED_CONSTRAINT.at(call, 0.45, why, beside=[(order, value.text)])
            return


def _too_long(case: Case) -> Iterator[Finding]:
    for limit in case.task.values:
        counted = _LENGTH.match(case.task.text, limit.end)
        if not counted or not _AT_MOST.search(case.task.text[max(0, limit.start - 24) : limit.start]):
            continue
        drafts = [node for node in case.authored() if node.role is Role.CLAIM and len(node.text.split()) > 2]
        for draft in drafts[-1:]:
            size = len(draft.text.split()) if counted[1] else len(draft.text)
            if size > limit.number:
                why = f"wrote {size}{counted[0]}, though the task allows at most {limit.text}."
                yield BROKEN_CONSTRAINT.at(draft, 0.5, why, beside=_in_task(case, limit.text))


def ceilings(case: Case) -> Iterator[Value]:
    """The amounts that the task says not to go over."""
    for limit in case.task.values:
        if limit.unit and _AT_MOST.search(case.task.text[max(0, limit.start - 24) : limit.start]):
            yield limit


def _limits(case: Case) -> Iterator[Finding]:
    if _OBJECTS.search(case.answer.text):
        return
    for limit in ceilings(case):
        over = next((value for value in case.answer.values if _exceeds(value, limit)), None)
        chooser = over and next((node for node in case.authored() if over.key in node.keys), None)
        if over and chooser and over.key not in case.task.keys:
            why = f"went ahead with {over.text}, though the task allows at most {limit.text}."
            beside = _in_task(case, limit.text)
            yield BROKEN_CONSTRAINT.at(chooser, 0.6, why, quote=over.text, beside=beside, wrong=over.key)


def _exceeds(value: Value, limit: Value) -> bool:
    return value.kind is Kind.NUMBER and value.unit == limit.unit and value.number > limit.number


def _conditional(case: Case) -> Iterator[Finding]:
    """ "Indoors if it rains": a tool says that it rains, and nobody goes indoors."""
    for match in _IF.finditer(case.task.text):
        outcome, trigger = stems(match[1]), stems(match[2])
        if (
            not outcome
            or len(trigger) != 1
            or any(outcome & node.stems for node in case.nodes[:200] if node.authored)
        ):
            continue
        for result in case.nodes[:200]:
            if result.role is not Role.RESULT or not result.brief or not trigger <= result.stems:
                continue
            at = result.text.lower().find(min(trigger))
            if result.data is not None or is_negated(result.text, at):
                continue
            decider = next(
                (node for node in case.after(result) if node.authored and not trigger <= node.stems), None
            )
            if decider:
                why = (
                    f'did not follow "{short(match[0])}", though {place(result)} gave "{short(result.text)}".'
                )
                yield BROKEN_CONSTRAINT.at(decider, 0.65, why, beside=[(result, "")])
            break
