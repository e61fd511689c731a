"""What an agent says of its own work: done when it was not, guessed, given up, or cut short."""

import re
from collections.abc import Iterator

from failtrace.attributor.evidence.case import Case
from failtrace.attributor.evidence.finding import Finding, Rule, short
from failtrace.attributor.evidence.graph import TERSE, Node, Role
from failtrace.attributor.evidence.wording import is_negated, stem, stems, vocabulary
from failtrace.core.run import GapKind, SymptomKind
from failtrace.core.verdict import Category

UNBACKED_CLAIM = Rule("unbacked_claim", Category.INVENTED_VALUE)
ADMITTED_GUESS = Rule("admitted_guess", Category.INVENTED_VALUE)
STOPPED_EARLY = Rule("stopped_early", Category.PREMATURE_STOP)
BROKEN_JSON = Rule("broken_json", Category.MALFORMED_OUTPUT)

_DONE = re.compile(
    r"\b(?:(?:I|we)(?: have|'ve)?|(?:has|have) been|was|were|is(?: now)?|are) (?:successfully |now |just )?"
    r"(booked|sent|emailed|cancell?ed|refunded|deleted|deployed|scheduled|ordered|paid|submitted|saved|reserved"
    r"|transferred|issued|placed|created|updated|filed)\b",
    re.I,
)
_LOOKED = re.compile(
    r"\b(?:I|we)(?: have|'ve|\u2019ve)? (?:checked|verified|searched|looked up|retrieved|reviewed|confirmed|found|ran)\b"
    r"|\b(?:after|upon) (?:checking|searching|reviewing|verifying|researching)\b",
    re.I,
)
_READS = stems("get find search list look lookup check read fetch query show view status details")
_GUESS = re.compile(
    r"\b(?:(?:I|we|let's|let us)(?:'ll| will| can)? (?:just )?(?:assume|guess|simulate|pretend)|hypothetical\w*"
    r"|(?:simulated|mock|dummy|placeholder|synthetic|made-up) (?:data|values?|results?|output|numbers?)"
    r"|from memory|my (?:best )?guess|I recall)\b",
    re.I,
)
_GUESS_CUES = vocabulary(
    "assume guess simulate pretend hypothetical hypothetically simulated mock dummy placeholder synthetic madeup "
    "memory recall"
)
_SPEAKER = vocabulary("i we after upon")
_EARLY = 30
"""Later in a run, too much has happened to say that nothing backs a claim."""
_UNFINISHED = re.compile(
    r"\b(?:(?:I|we)(?:'ll| will) (?:now |then )?(?:look|check|search|get back|fetch|start|proceed|find|book|send)"
    r"|let me (?:look|check|search|find|see)|next,? I|(?:I|we) give up"
    r"|(?:I|we) (?:cannot|can't|am unable to|are unable to|do not know|don't know))\b",
    re.I,
)


def check(case: Case) -> Iterator[Finding]:
    yield from _unbacked(case)
    whole = not any(gap.kind in (GapKind.TRUNCATED, GapKind.INCOMPLETE) for gap in case.run.gaps)
    for node in case.authored():
        if node.role is Role.CLAIM and not node.keys.isdisjoint(_GUESS_CUES):
            guess = _GUESS.search(node.text, 0, 4000)
            if guess and guess[0].lower() not in case.task.text.lower():
                why = f'went on from a guess: "{short(node.text[guess.start() : guess.end() + 60], 90)}".'
                yield ADMITTED_GUESS.at(node, 0.45, why, quote=guess[0])
        if whole and node.brief and node.data is None:
            yield from _broken_json(node)
    yield from _stopped(case)


def _unbacked(case: Case) -> Iterator[Finding]:
    """The first claim of work done, if no tool can have done it."""
    tools_traced = any(node.role is Role.RESULT for node in case.nodes)
    looked = False
    seen: set[str] = set()
    for node in case.nodes[:_EARLY]:
        if node.role is Role.RESULT and node.position not in case.failures:
            if node.author.changes_the_world or not (stems(node.tool) & _READS or node.fresh & node.marks):
                return
            looked = True
            seen |= node.stems | stems(node.tool)
        elif node.role is Role.GIVEN and node.brief:
            seen |= stems(" ".join(_DONE.findall(node.text)))
        elif node.role is Role.CLAIM and not node.result:
            done = _DONE.search(node.text) if len(node.text) <= TERSE else None
            if done and stem(done[1]) not in seen and not is_negated(node.text, done.start(1)):
                why = f'said "{short(done[0])}", but no call before it did that.'
                yield UNBACKED_CLAIM.at(node, 0.7 if tools_traced else 0.3, why, quote=done[0])
                return
            if (
                not looked
                and not node.keys.isdisjoint(_SPEAKER)
                and (claim := _LOOKED.search(node.text, 0, 4000))
            ):
                why = f'said "{short(claim[0])}", but no tool had returned anything.'
                yield UNBACKED_CLAIM.at(node, 0.3, why, quote=claim[0])
                looked = True


def _broken_json(node: Node) -> Iterator[Finding]:
    text = node.text.strip()
    if node.role is Role.CALL:
        if text.startswith(f"{node.tool}({{") and "\n" not in text and not text.endswith("({})"):
            yield BROKEN_JSON.at(node, 0.7, f"called {short(node.tool)} with arguments that do not parse.")
    elif text.startswith(('{"', '[{"', "{'")) and "\n{" not in text:
        yield BROKEN_JSON.at(node, 0.55, "wrote JSON that does not parse.")


def _stopped(case: Case) -> Iterator[Finding]:
    last = case.nodes[-1] if case.nodes else None
    if not last or last.role is not Role.CLAIM or not case.failed or last.step.error:
        return
    if case.shows(SymptomKind.LIMIT, SymptomKind.LOOP, SymptomKind.DIED):
        return
    stuck = any(not failure.recovered for failure in case.failures.values())
    if last.brief and (promise := _UNFINISHED.search(last.text)):
        why = f'ended the run with the work undone: "{short(last.text[promise.start() :], 90)}"'
        yield STOPPED_EARLY.at(last, 0.15 if stuck else 0.55, why, quote=promise[0])
    elif not last.text.strip() and any(node.text for node in case.authored() if node.role is Role.CLAIM):
        yield STOPPED_EARLY.at(last, 0.15 if stuck else 0.4, "ended the run with an empty reply.")
