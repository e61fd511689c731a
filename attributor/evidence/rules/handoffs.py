"""Passing work on: what got lost on the way, and whether it went to the right agent or tool."""

import re
from collections.abc import Iterator

from failtrace.attributor.evidence.case import Case
from failtrace.attributor.evidence.finding import Finding, Rule, place, short
from failtrace.attributor.evidence.graph import Node, Role
from failtrace.attributor.evidence.values import keys_in
from failtrace.attributor.evidence.wording import STOP_WORDS, is_negated, share, stem, stems, words
from failtrace.core.verdict import Category

DROPPED_CONSTRAINT = Rule("dropped_constraint", Category.DROPPED_CONSTRAINT)
FORBIDDEN_THING = Rule("forbidden_thing", Category.DROPPED_CONSTRAINT)
WRONG_RECIPIENT = Rule("wrong_recipient", Category.WRONG_HANDOFF)
WRONG_ACTION = Rule("wrong_action", Category.WRONG_TOOL)

_CONSTRAINT = re.compile(
    r"\b(?:must(?: not)?|only|without|no|not|never|avoid\w*|except|excluding|allergic to|under|below|at most"
    r"|at least|less than|within|before|after|budget|has to|have to|needs? to be|make sure|require[sd]?)\b"
    r"(?: [\w$€£%:'-]++(?:[.,]\d++)*+){1,5}|\b\w{1,20}(?:-free| only| allergy| allergies)\b|\bnon-?\w{3,20}",
    re.I,
)
_FORBIDS = re.compile(
    r"\b(?:without|no|never|avoid|except|excluding|allergic to|(?:must|do) not|don't) (?:(?:any|the|use|contain|include) )*(\w{3,30})",
    re.I,
)
_DECLINES = re.compile(
    r"\b(?:I|we) (?:only|just) (?:handle|deal|do|cover|help|answer|work)|\bwrong (?:team|department|agent|desk)"
    r"|\b(?:not|outside|beyond) (?:\w+ )?(?:my|our) (?:area|department|job|remit|scope|field|expertise|responsibility)"
    r"|\b(?:I|we) (?:do not|don't|cannot|can't|can not) (?:handle|deal with|help with|assist with)"
    r"|\bnot an? \w+ (?:issue|question|matter|problem|request)",
    re.I,
)
_ACTIONS = stems(
    "approve archive book cancel charge close create decrease delete deposit disable downgrade enable exchange "
    "increase lock pause refund reject renew replace reschedule restart resume return sell buy subscribe "
    "unlock unsubscribe update upgrade withdraw"
)
_MOST_TASK = 600


def check(case: Case) -> Iterator[Finding]:
    if len(case.task.text) <= _MOST_TASK:
        yield from _dropped(case)
        yield from _forbidden(case)
        yield from _wrong_action(case)
    yield from _misrouted(case)


def _dropped(case: Case) -> Iterator[Finding]:
    """The first step that restates the task, if it leaves out a condition that nobody takes up again."""
    task = case.task
    mentioned = frozenset().union(*(node.stems for node in case.nodes[:200] if node.authored))
    conditions = [match[0] for match in _CONSTRAINT.finditer(task.text)]
    # What the expected answer shares with the task is a condition too, however it was worded.
    needed = [
        word for word in words(case.expected.text[:200]) if stem(word) in task.stems - case.answer.stems
    ]
    for condition in [*conditions, *needed]:
        marks = stems(condition) - stems("avoid except excluding require least less within budget make sure")
        amounts = {key for key in keys_in(condition) if isinstance(key, float)}
        if not (amounts or marks):
            continue
        restating = (node for node in case.authored() if _restates(node, task.stems - marks, task))
        relay = next(restating, None)
        if relay is None or (amounts & relay.keys if amounts else share(marks, relay.stems) > 0.5):
            continue
        if any(case.used_after(key, relay) for key in amounts) or (
            not amounts and share(marks, mentioned) > 0.5
        ):
            continue
        weight = 0.72 if relay.role is Role.HANDOFF else 0.6 if relay.role is Role.CLAIM else 0.45
        why = f'passed the task on without "{short(condition)}", and no later step takes it up.'
        whole = relay.role is not Role.CALL and not relay.arguments and relay.data is None
        stated = [(node, condition) for node in case.nodes[:2] if condition in node.text][:1]
        yield DROPPED_CONSTRAINT.at(
            relay,
            weight,
            why,
            beside=stated,
            correction=f"{relay.step.content} Also: {condition}." if whole else None,
        )


def _restates(node: Node, rest: frozenset[str], task: Node) -> bool:
    if not node.brief or node.heard:
        return False
    repeated = len(node.stems & rest) + sum(value.key in task.keys for value in node.values)
    return repeated >= 2


def _forbidden(case: Case) -> Iterator[Finding]:
    for match in _FORBIDS.finditer(case.task.text):
        thing = match[1].lower()
        if thing in STOP_WORDS or thing in ("later", "earlier", "less", "longer"):
            continue
        mention = re.compile(rf"\b{re.escape(stem(thing))}\w{{0,4}}\b(?![- ](?:free|allerg))", re.I)
        for node in case.authored():
            found = mention.search(node.text) if node.brief else None
            if found and not is_negated(node.text, found.start()) and not _FORBIDS.search(node.text):
                if node.role is Role.CALL and stem(thing) not in stems(node.tool):
                    continue  # Most likely a filter.
                why = f'went ahead with "{short(found[0])}", though the task says "{short(match[0])}".'
                yield FORBIDDEN_THING.at(node, 0.55, why, quote=found[0])
                break


def _wrong_action(case: Case) -> Iterator[Finding]:
    """The task asks for one action; the run takes another and never the one asked for."""
    calls = [node for node in case.nodes if node.role is Role.CALL]
    asked = case.task.stems & _ACTIONS
    if not asked or any(asked & stems(call.tool) for call in calls):
        return
    requested = frozenset().union(*(node.stems for node in case.nodes if node.role is Role.GIVEN))
    for call in calls:
        if stems(" ".join(words(call.tool)[:1])) & _ACTIONS - requested:
            wish = next(word for word in words(case.task.text) if stem(word) in asked)
            why = f'called {short(call.tool)}, but the task says "{wish}" and no call does that.'
            yield WRONG_ACTION.at(call, 0.6, why, quote=call.tool)


def _misrouted(case: Case) -> Iterator[Finding]:
    agents, routed = case.run.agents, False
    for node in case.authored():
        if node.role is Role.CLAIM and len(node.text) < 400 and (refusal := _DECLINES.search(node.text)):
            senders = (
                other for other in case.before(node) if other.authored and other.step.agent != node.step.agent
            )
            sender = next(senders, None)
            taken_up = any(other.role is Role.CALL for other in case.after(node))
            if sender:
                why = f'sent the work to {short(node.step.agent)}, who replied "{short(node.text, 90)}"'
                yield WRONG_RECIPIENT.at(sender, 0.3 if taken_up else 0.85, why, beside=[(node, refusal[0])])
        recipient = node.step.recipient
        if node.role is Role.HANDOFF and recipient and not routed and len(case.task.text) <= _MOST_TASK:
            routed = True
            # Only a lone hand-off decides the run; among several, any one may be a sound first errand.
            alone = sum(other.role is Role.HANDOFF for other in case.nodes) == 1
            fits = {
                name: len(case.task.stems & stems(f"{name} {text[:600]}"))
                for name, text in case.run.instructions.items()
            }
            fit = fits.get(recipient, len(case.task.stems & stems(recipient)))
            idle = [name for name in fits if name not in agents and fits[name] > fit]
            named = case.expected.stems & stems(recipient)
            if alone and idle:
                why = f"sent the work to {short(recipient)}, but {short(idle[0])} fits the task better and never ran."
                yield WRONG_RECIPIENT.at(node, 0.6, why)
            elif alone and not fit and not named and case.failed:
                why = f"sent the work to {short(recipient)}, whose name and instructions share no word with {place(case.task)}."
                yield WRONG_RECIPIENT.at(node, 0.4, why)
