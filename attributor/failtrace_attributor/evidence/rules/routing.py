"""Whether the work went to the right agent, and to the right tool."""

import re
from collections.abc import Iterator

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, quoted, short
from failtrace_attributor.evidence.graph import TERSE, Node, Role
from failtrace_attributor.evidence.rules.constraints import DROPPED_CONSTRAINT
from failtrace_attributor.evidence.wording import stem, stems, words

WRONG_RECIPIENT = Rule("wrong_recipient", Category.WRONG_HANDOFF)
WRONG_ACTION = Rule("wrong_action", Category.WRONG_TOOL)

_DECLINES = re.compile(
    r"\b(?:I|we) (?:can )?(?:only|just) (?:handle|deal|do|cover|help|answer|work)"
    r"|\bwrong (?:team|department|agent|desk)|\bnot an? \w+ (?:issue|question|matter|problem|request)"
    r"|\b(?:not|outside|beyond) (?:\w+ )?(?:my|our) (?:area|department|job|remit|scope|field|responsibility)"
    r"|\b(?:I|we) (?:do not|don't|cannot|can't|can not) (?:handle|deal with|help with|assist with)"
    r"(?! (?:that|this))",
    re.I,
)
_ACTIONS = stems(
    "approve archive book buy cancel charge close create decrease delete deposit disable downgrade enable "
    "exchange increase lock pause refund reject renew replace reschedule restart resume return sell "
    "subscribe unlock unsubscribe update upgrade withdraw"
)
_SHORT_RUN = 30


def check(case: Case) -> Iterator[Finding]:
    yield from _declined(case)
    if case.task.brief and len(case.nodes) <= _SHORT_RUN:
        yield from _wrong_action(case)
        yield from _poor_fit(case)
        yield from _bare_handoff(case)


def _bare_handoff(case: Case) -> Iterator[Finding]:
    """The hand-off holds none of the task's values, and the recipient has to ask."""
    for node in case.authored():
        if case.doubted and node.role is Role.HANDOFF and node.text and case.task.marks.isdisjoint(node.keys):
            reply = next(iter(case.after(node, 1)), None)
            if case.task.values and reply and reply.role is Role.CLAIM and reply.text.endswith("?"):
                lacking = short(case.task.values[0].text)
                why = f"handed the work on without {lacking}, and the reply was {quoted(reply.text)}."
                yield DROPPED_CONSTRAINT.at(node, 0.55, why, beside=[(reply, "")])
                return


def _declined(case: Case) -> Iterator[Finding]:
    for node in case.authored():
        if len(node.text) <= TERSE and node.role is Role.CLAIM and (refusal := _DECLINES.search(node.text)):
            others = (other for other in case.before(node) if other.authored)
            if sender := next((other for other in others if other.step.agent != node.step.agent), None):
                taken_up = any(other.role is Role.CALL for other in case.after(node))
                why = f'sent the work to {short(node.step.agent)}, who replied "{short(node.text, 90)}"'
                yield WRONG_RECIPIENT.at(sender, 0.3 if taken_up else 0.85, why, beside=[(node, refusal[0])])


def _wrong_action(case: Case) -> Iterator[Finding]:
    """The task asks for one action; the run takes another and never the one asked for."""
    calls = [node for node in case.nodes if node.role is Role.CALL]
    # "I was charged twice" asks for no charge.
    asked = stems(" ".join(word for word in words(case.task.text) if not word.endswith("ed"))) & _ACTIONS
    if not asked or any(asked & stems(call.tool) for call in calls):
        return
    requested = frozenset().union(*(node.stems for node in case.nodes if node.role is Role.GIVEN))
    for call in calls:
        verb = stems(" ".join(words(call.tool)[:1])) - stems("create update")
        if verb & _ACTIONS - requested:
            wish = next(word for word in words(case.task.text) if stem(word) in asked)
            why = f'called {short(call.tool)}, but the task says "{wish}" and no call does that.'
            yield WRONG_ACTION.at(call, 0.6, why, quote=call.tool)


def _routing(case: Case) -> tuple[Node, str] | None:
    """The run's one routing decision: a lone hand-off, or an opening reply that names who acts next."""
    handoffs = [node for node in case.nodes if node.role is Role.HANDOFF]
    if handoffs:
        # Among several, any one may be a sound first errand.
        return (handoffs[0], handoffs[0].step.recipient or handoffs[0].tool) if len(handoffs) == 1 else None
    steps = list(case.authored())
    if len(steps) > 1 and steps[0].role is Role.CLAIM and len(steps[0].text) <= 120:
        recipient = steps[1].step.agent
        if recipient != steps[0].step.agent and stems(recipient) & steps[0].stems - case.task.stems:
            return steps[0], recipient
    return None


def _poor_fit(case: Case) -> Iterator[Finding]:
    if not (routing := _routing(case)):
        return
    node, recipient = routing
    wanted = case.task.stems | case.expected.stems
    instructions = case.run.instructions

    def fit(agent: str) -> int:
        return len(wanted & stems(f"{agent} {instructions.get(agent, '')[:600]}"))

    better = [name for name in instructions if name not in case.run.agents and fit(name) > fit(recipient)]
    tools = stems(" ".join(other.tool for other in case.after(node, _SHORT_RUN) if other.role is Role.CALL))
    sent = f"sent the work to {short(recipient)}"
    if better:
        yield WRONG_RECIPIENT.at(
            node, 0.6, f"{sent}, but {short(better[0])} fits the task better and never ran."
        )
    elif case.failed and not fit(recipient) and not tools & wanted:
        on_topic = any(other.stems & wanted for other in case.after(node, _SHORT_RUN) if other.authored)
        why = f"{sent}, whose name, instructions and tools share no word with the task."
        if not (on_topic and node.result):  # An errand that came back on topic was well placed.
            yield WRONG_RECIPIENT.at(node, 0.2 if on_topic else 0.45, why)
