"""What an agent says of the work: that it guessed, did what no call did, or passed what had failed."""

import re
from collections.abc import Iterator

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted
from failtrace_attributor.evidence.graph import PARSE_LIMIT, Role
from failtrace_attributor.evidence.wording import is_negated, stem, vocabulary

ADMITTED_GUESS = Rule("admitted_guess", Category.INVENTED_VALUE)
UNBACKED_CLAIM = Rule("unbacked_claim", Category.INVENTED_VALUE)
FALSE_ALL_CLEAR = Rule("false_all_clear", Category.IGNORED_ERROR, is_fault=True)
STOPPED_EARLY = Rule("stopped_early", Category.PREMATURE_STOP)

_GUESS = re.compile(
    r"\b(?:(?:I|we|let's|let us)(?:'ll| will| can)? (?:just )?(?:assume|guess|simulate|pretend)"
    r"|(?:simulated|mock|dummy|placeholder|synthetic) (?:data\w*|values?|results?|output|numbers?)"
    r"|hypothetical\w*|my (?:best )?guess)\b",
    re.I,
)
_GUESS_WORDS = vocabulary("""
    assume guess simulate pretend hypothetical hypothetically simulated mock dummy placeholder synthetic
""")
_DONE = re.compile(
    r"\b(?:I(?: have|'ve)?|(?:has|have) been|is now) (?:successfully |now |just )?(booked|sent|emailed"
    r"|cancell?ed|refunded|deleted|deployed|scheduled|ordered|paid|submitted|reserved|transferred|issued)\b",
    re.I,
)
_FAILED_CHECKS = re.compile(r"\b[1-9]\d{0,5} (?:tests? |checks? )?fail(?:ed|ing|ures?)\b", re.I)
_ALL_PASSED = re.compile(r"\b(?:all|every\w*|tests?|checks?)\b[^.,;:\n]{0,20} pass(?:e[sd])?\b", re.I)
_HEDGE = re.compile(
    r"\?|\b(?:if|once|until|unless|whether|when|should|ensure|sure|other|except|fail\w*)\b", re.I
)
_UNFINISHED = re.compile(
    r"\b(?:(?:I|we)(?:'ll| will) (?:now |then )?(?:look|check|search|get back|fetch|start|proceed|find|book"
    r"|send)|let me (?:look|check|search|find|see)|(?:I|we) give up)\b[^.\n]{0,120}\W{0,3}$",
    re.I,
)


def check(case: Case) -> Iterator[Finding]:
    for node in case.authored:
        guess = None if node.keys.isdisjoint(_GUESS_WORDS) else _GUESS.search(node.text, 0, PARSE_LIMIT)
        if guess and guess[0].lower() not in case.task.text.lower():
            why = f"went on from a guess: {quoted(node.text[guess.start() : guess.end() + 60])}."
            yield ADMITTED_GUESS.at(node, why, quote=guess[0])
    yield from _unbacked(case)
    yield from _false_all_clear(case)
    last = case.nodes[-1] if case.nodes and not case.has_no_answer else None
    if last and last.role is Role.CLAIM and (promise := _UNFINISHED.search(last.text[-200:])):
        yield STOPPED_EARLY.at(last, f"ended the run with a promise: {quoted(promise[0])}.", quote=promise[0])


def _unbacked(case: Case) -> Iterator[Finding]:
    """The first claim of a lasting act, in a run whose calls are traced, before any call made one."""
    seen: set[str] = set()
    for node in case.nodes[:30] if any(node.role is Role.CALL for node in case.authored) else ():
        if node.is_lasting and not case.failure_of(node):
            return
        done = _DONE.search(node.text, 0, PARSE_LIMIT) if node.role is Role.CLAIM else None
        if done and stem(done[1]) not in seen and not is_negated(node.text, done.start(1)):
            yield UNBACKED_CLAIM.at(
                node, f"said {quoted(done[0])}, but no call before it did that.", quote=done[0]
            )
            return
        if node.role in (Role.CALL, Role.RESULT):
            seen |= node.stems


def _false_all_clear(case: Case) -> Iterator[Finding]:
    """A step says that all checks pass, and the last result before it counts failures."""
    for report in case.nodes:
        count = _FAILED_CHECKS.search(report.text[-500:]) if report.role is Role.RESULT else None
        for node in case.after(report) if count else ():
            if node.role is Role.RESULT or not count:
                break
            claim = _ALL_PASSED.search(node.text, 0, PARSE_LIMIT) if node.authored else None
            if claim and not is_negated(node.text, claim.end()) and not _HEDGE.search(node.text):
                why = f"said {quoted(claim[0])}, but {place(report)} has {quoted(count[0])}."
                yield FALSE_ALL_CLEAR.at(node, why, quote=claim[0], beside=[(report, count[0])])
                break
