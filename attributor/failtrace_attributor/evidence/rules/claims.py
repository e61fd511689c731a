"""What an agent says of its own work: done when it was not, guessed, given up, or cut short."""

import re
from collections.abc import Iterator

from failtrace.core.run import GapKind, SymptomKind
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.conclusion import is_sign_off
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted, short
from failtrace_attributor.evidence.graph import TERSE, Node, Role
from failtrace_attributor.evidence.wording import TASK_PARTS, is_negated, share, stem, stems, vocabulary

UNBACKED_CLAIM = Rule("unbacked_claim", Category.INVENTED_VALUE)
ADMITTED_GUESS = Rule("admitted_guess", Category.INVENTED_VALUE)
STOPPED_EARLY = Rule("stopped_early", Category.PREMATURE_STOP)
UNFILLED_OUTPUT = Rule("unfilled_output", Category.MALFORMED_OUTPUT)
BROKEN_JSON = Rule("broken_json", Category.MALFORMED_OUTPUT)

_DONE = re.compile(
    r"\b(?:(?:I|we)(?: have|'ve)?|(?:has|have) been|was|were|is(?: now)?|are now) "
    r"(?:successfully |now |just )?"
    r"(booked|sent|emailed|cancell?ed|refunded|deleted|deployed|scheduled|ordered|paid|submitted|saved"
    r"|reserved|transferred|issued|placed|created|updated|filed)\b",
    re.I,
)
_LOOKED = re.compile(
    r"\b(?:I|we)(?: have|'ve|\u2019ve)? "
    r"(?:checked|verified|searched|looked up|retrieved|reviewed|confirmed|found|ran)\b"
    r"|\b(?:after|upon) (?:checking|searching|reviewing|verifying|researching)\b",
    re.I,
)
_USED_A_TOOL = re.compile(r"\bI(?: have|'ve)? (?:ran|run|tested|searched|queried|looked (?:it )?up)\b")
_GUESS = re.compile(
    r"\b(?:(?:I|we|let's|let us)(?:'ll| will| can)? (?:just )?(?:assume|guess|simulate|pretend)"
    r"|(?:simulated|mock|dummy|placeholder|synthetic|made-up) (?:data|values?|results?|output|numbers?)"
    r"|hypothetical\w*|from memory|my (?:best )?guess|I recall)\b",
    re.I,
)
_GUESS_CUES = vocabulary(
    "assume guess simulate pretend hypothetical hypothetically simulated mock dummy placeholder synthetic "
    "madeup memory recall"
)
_PLACEHOLDER = re.compile(
    r"(?<![\w/$\\])\{\{? ?[a-z]{2,20}(?:_[a-z]{1,20}){0,3} ?\}|\[(?:insert|your) [\w ]{1,30}\]|lorem ipsum",
    re.I,
)
_CONDITION = re.compile(r"\b(?:if|unless|must|only|never|not|no)\b", re.I)
_SPEAKER = vocabulary("i we after upon")
_EARLY = 30
"""Later in a run, too much has happened to say that nothing backs a claim."""
_UNFINISHED = re.compile(
    r"\b(?:(?:I|we)(?:'ll| will) (?:now |then )?(?:look|check|search|get back|fetch|start|proceed|find"
    r"|book|send)|let me (?:look|check|search|find|see)|next,? I|(?:I|we) give up"
    r"|(?:I|we) (?:cannot|can't|am unable to|are unable to|(?:do not|don't) (?:know|have access))"
    r"|nothing (?:more|else|left) to do)\b",
    re.I,
)


def check(case: Case) -> Iterator[Finding]:
    yield from _unbacked(case)
    whole = not any(gap.kind in (GapKind.TRUNCATED, GapKind.INCOMPLETE) for gap in case.run.gaps)
    for node in case.authored():
        if node.role is Role.CLAIM and not node.keys.isdisjoint(_GUESS_CUES):
            guess = _GUESS.search(node.text, 0, 4000)
            if guess and guess[0].lower() not in case.task.text[:4000].lower():
                why = f'went on from a guess: "{short(node.text[guess.start() : guess.end() + 60], 90)}".'
                # A guess that was only planned, or put to a person, has done no harm yet.
                acted = bool(node.result) or bool(node.fresh & case.answer.marks) or node.terse
                yield ADMITTED_GUESS.at(node, 0.45 if acted else 0.2, why, quote=guess[0])
        if whole and node.brief and node.data is None:
            yield from _broken_json(node)
    yield from _stopped(case)
    if case.plain:
        yield from _unfilled(case)
        yield from _never_ran(case)
        yield from _part_undone(case)


def _unfilled(case: Case) -> Iterator[Finding]:
    """The first template slot left in a message, and the first result answered with nothing."""
    for node in case.authored():
        slot = _PLACEHOLDER.search(node.text)
        if slot and slot[0] not in case.task.text and "`" not in node.text:
            yield UNFILLED_OUTPUT.at(node, 0.6, f"left the placeholder {slot[0]} unfilled.", quote=slot[0])
            return
        silent = node.role is Role.CLAIM and not node.text.strip() and not node.step.error
        if silent and case.doubted and node.heard and node.heard[-1].text and node is not case.nodes[-1]:
            why = f"passed on nothing of {place(node.heard[-1])}: its reply is empty."
            yield UNFILLED_OUTPUT.at(node, 0.55, why, beside=[(node.heard[-1], "")])
            return


def _part_undone(case: Case) -> Iterator[Finding]:
    """The task has several parts; tools did some, and neither they nor the answer touch another."""
    acts = [node for node in case.nodes if node.role is Role.CALL and not case.failure_of(node)]
    if (
        not case.doubted
        or case.broke_off
        or not case.task.terse
        or not any(a.changes_the_world for a in acts)
    ):
        return
    done = case.answer.stems.union(*(n.stems for n in case.nodes if n.role in (Role.CALL, Role.RESULT)))
    parts = {part: stems(part) for part in TASK_PARTS.split(case.task.text) if not _CONDITION.search(part)}
    undone = next((part for part, words in parts.items() if words and share(words, done) <= 0.5), None)
    last = case.after(acts[-1].result or acts[-1], 1)
    if undone and last and any(share(words, done) > 0.5 for words in parts.values()):
        missed = parts[undone] - done
        why = f"stopped here, and no call did {quoted(undone)}."
        yield STOPPED_EARLY.at(last[0], 0.5 if missed & case.expected.stems else 0.2, why)


def _unbacked(case: Case) -> Iterator[Finding]:
    """The first claim of work done, if no tool can have done it."""
    tools_traced = any(node.role is Role.RESULT for node in case.nodes)
    looked = False
    seen: set[str] = set()
    for node in case.nodes[:_EARLY]:
        if node.role is Role.RESULT and node.position not in case.failures:
            if node.author.changes_the_world or not (node.author.only_reads or node.fresh & node.marks):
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


def _never_ran(case: Case) -> Iterator[Finding]:
    """Other agents' calls are in the trace, and this one tells of a call that it did not make."""
    callers = {node.step.agent for node in case.authored() if node.step.tool or node.result}
    for node in case.authored() if callers else ():
        if node.step.agent not in callers and (claim := _USED_A_TOOL.search(node.text)):
            why = f'said "{short(claim[0])}", but it called no tool.'
            yield UNBACKED_CLAIM.at(node, 0.55, why, quote=claim[0])
            return


def _broken_json(node: Node) -> Iterator[Finding]:
    text = node.text.strip()
    if node.role is Role.CALL:
        if text.startswith(f"{node.tool}({{") and "\n" not in text and not text.endswith("({})"):
            yield BROKEN_JSON.at(node, 0.7, f"called {short(node.tool)} with arguments that do not parse.")
    elif text.startswith(('{"', '[{"', "{'")) and "\n{" not in text:
        yield BROKEN_JSON.at(node, 0.55, "wrote JSON that does not parse.")


def _unmentioned(case: Case) -> str | None:
    """The last part of a task of several, if its verb never comes up."""
    parts = TASK_PARTS.split(case.task.text[:TERSE])
    verb = stems(" ".join(parts[-1].split()[:1]))
    named = any(verb & (node.stems | stems(node.step.agent)) for node in case.authored())
    return parts[-1] if len(parts) > 1 and verb and not named else None


def _only_signs_off(node: Node) -> bool:
    return is_sign_off(node.text.split()[-1]) and len(node.stems) <= 3 and not node.values


def _stopped(case: Case) -> Iterator[Finding]:
    last = case.nodes[-1] if case.nodes else None
    if not last or last.role is not Role.CLAIM or not case.doubted or last.step.error:
        return
    if case.shows(SymptomKind.LIMIT, SymptomKind.LOOP, SymptomKind.DIED):
        return
    stuck = any(not failure.recovered for failure in case.failures.values())
    if last.terse and (promise := _UNFINISHED.search(last.text)):
        before = case.before(last, 1)[0]
        if before.role is Role.CLAIM and before.terse and (first := _UNFINISHED.search(before.text)):
            last, promise = before, first  # The last step only passes the news on.
        why = f'ended the run with the work undone: "{short(last.text[promise.start() :], 90)}"'
        yield STOPPED_EARLY.at(last, 0.15 if stuck else 0.55, why, quote=promise[0])
    elif case.plain and last.text.strip() and _only_signs_off(last) and (undone := _unmentioned(case)):
        yield STOPPED_EARLY.at(last, 0.35, f"ended the run, and no step had turned to {quoted(undone)}.")
    elif not last.text.strip() and any(node.text for node in case.authored() if node.role is Role.CLAIM):
        yield STOPPED_EARLY.at(last, 0.15 if stuck else 0.4, "ended the run with an empty reply.")
