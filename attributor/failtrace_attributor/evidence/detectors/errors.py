"""Errors that the run never recovered from: who caused each, and who carried on as if it had not happened."""

import re
from collections.abc import Iterator

from failtrace.core.values import Kind, keys_in
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.failures import Failure, FailureKind, kind_of
from failtrace_attributor.evidence.fields import leaves
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted, short
from failtrace_attributor.evidence.graph import PARSE_LIMIT, Node, Role
from failtrace_attributor.evidence.wording import STOP_WORDS, is_negated, normalised

FAILED_CALL = Rule("failed_call", Category.WRONG_TOOL_ARGUMENT)
FATAL_CALL = Rule("fatal_call", Category.WRONG_TOOL_ARGUMENT, is_fault=True)
UNKNOWN_TOOL = Rule("unknown_tool", Category.WRONG_TOOL, is_fault=True)
TOOL_BROKE = Rule("tool_broke", Category.TOOL_FAILURE, is_fault=True)
IGNORED_ERROR = Rule("ignored_error", Category.IGNORED_ERROR, is_fault=True)
FALSE_ALL_CLEAR = Rule("false_all_clear", Category.IGNORED_ERROR, is_fault=True)
REJECTED_VALUE = Rule("rejected_value", Category.INVENTED_VALUE)
UNREADABLE_OUTPUT = Rule("unreadable_output", Category.MALFORMED_OUTPUT, is_fault=True)
CRASH = Rule("crash", Category.OTHER, is_fault=True)

_FEW_CALLS = 2
_NO_SUCH_TOOL = re.compile(
    r"(?:unknown|no such|invalid|not a valid) (?:tool|function)\b(?! (?:arg|input|call))"
    r"|\b(?:tool|function)(?: \S{1,60})? (?:is |was )?(?:not found|not available|does not exist"
    r"|not registered)|no (?:tool|function) (?:named|called)|(?:Tool|Function)NotFound",
    re.I,
)
_UNREADABLE = re.compile(
    r"json|pars(?:e|ing)|decod|validation|expecting|schema|malformed|could not convert|invalid literal"
    r"|KeyError|unpack|ModelBehavior|guardrail|tripwire",
    re.I,
)
_ABOUT_THE_CALL = re.compile(
    r"invalid|must|expect|required|missing|argument|format|unknown|no such|not ?found|cannot|zero|valid"
    r"|(?:Value|Type|Name|Syntax)Error|not allowed|exist|exceed|already|is not \w+|\bno \w+|should|range"
    r"|negative|insufficient|too \w+",
    re.I,
)
_RAISED = re.compile(r"[\w.]{1,80}(?:Error|Exception):")
_TOKEN = re.compile(r"\w++(?:[-./@:]\w++)*+")
_ADMITS_TROUBLE = re.compile(
    r"\b(?:error|fail\w*|unable|cannot|could not|can not|sorry|unfortunately|unavailable|problem|issue|retry"
    r"|try(?:ing)? again|timed? ?out|not (?:be )?(?:able|found|available|possible|work\w*)|did not|down"
    r"|declined|rejected|denied|invalid|apolog\w+|undefined|is not|instead)\b|n['\u2019]t\b",
    re.I,
)
_FAILED_CHECKS = re.compile(r"\b[1-9]\d{0,5} (?:tests? |checks? )?fail(?:ed|ing|ures?)\b", re.I)
_ALL_PASSED = re.compile(r"\b(?:all|every\w*|tests?|checks?)\b[^.,;:\n]{0,20} pass(?:e[sd])?\b", re.I)
_HEDGE = re.compile(
    r"\?|\b(?:if|once|until|unless|whether|when|should|ensure|sure|other|except|fail\w*)\b", re.I
)


def check(case: Case) -> Iterator[Finding]:
    tried: set[tuple[str, str]] = set()
    for failure in case.failures.values():
        attempt = failure.node.author.step.agent, failure.node.author.text
        if not failure.recovered and attempt not in tried:
            tried.add(attempt)
            yield from (_failed_call if failure.node.role is Role.RESULT else _crash)(case, failure)
    for node in case.authored:
        yield from _ignored(case, node)
    yield from _false_all_clear(case)
    symptom, end = case.run.symptom, case.end
    if symptom and case.crashed and end and end.position not in case.failures:
        yield from _crash(case, Failure(end, normalised(symptom.text), kind_of(symptom.text)))


def _failed_call(case: Case, failure: Failure) -> Iterator[Finding]:
    result, call = failure.node, failure.node.author
    tool, said = short(result.tool), quoted(failure.message, 120)
    beside = [(result, failure.message)] if call is not result else []
    if _NO_SUCH_TOOL.search(failure.message):
        yield UNKNOWN_TOOL.at(call, f"called {tool}, which does not exist: {said}.", beside=beside)
    elif _is_the_tools_fault(failure):
        whose = "" if result.step.agent == result.tool else f"got no answer from {tool}: the tool itself "
        why = f"{whose}failed with {said}, and no later call succeeded."
        later_calls = sum(
            node.role is Role.CALL for node in case.after(result, 40) if node.tool != result.tool
        )
        # If an agent then hid the failure, that is the fault. If the work went on, the tool was not needed.
        if later_calls <= _FEW_CALLS and not any(any(_ignored(case, node)) for node in case.after(result)):
            yield TOOL_BROKE.at(result, why, quote=failure.message)
    elif found := _passed_on(case, call, failure):
        yield found
    elif call.has_code:
        why = f"wrote code that failed with {said}, and no later attempt succeeded."
        yield FAILED_CALL.at(call, why, beside=beside, category=Category.CODE_BUG)
    elif failure.kind is FailureKind.EMPTY or call.role is not Role.CALL:
        yield FAILED_CALL.at(call, f"called {tool}, got {said}, and no later call did better.", beside=beside)
    else:
        why = f"made a call that {tool} refused with {said}, and no later attempt succeeded."
        rule = FATAL_CALL if _is_fatal(case, failure) else FAILED_CALL
        yield rule.at(call, why, quote=_quoted_argument(call, failure), beside=beside)


def _is_the_tools_fault(failure: Failure) -> bool:
    """It was down, or it raised an exception that says nothing about the call."""
    call = failure.node.author
    if (call.role is not Role.CALL and call is not failure.node) or "Traceback" in failure.text:
        return False
    is_about_the_call = _quoted_argument(call, failure) or _ABOUT_THE_CALL.search(failure.message)
    return failure.kind is FailureKind.OUTAGE or (
        bool(_RAISED.match(failure.message)) and not is_about_the_call
    )


def _is_fatal(case: Case, failure: Failure) -> bool:
    """Whether the run's only error was left as it stood: no look-up or word from a person followed."""
    call, later = failure.node.author, case.nodes[failure.node.position + 1 :]
    is_only = all(
        other.recovered or other.node.author.text == call.text
        for other in case.failures.values()
        if other.node.caller
    )
    looks_again = any(n.role is Role.CALL and not n.is_lasting and n.text != call.text for n in later)
    return (
        bool(failure.node.error)
        and is_only
        and not looks_again
        and all(n.role is not Role.GIVEN for n in later)
    )


def _quoted_argument(call: Node, failure: Failure) -> str:
    given = (str(item) for _, item in leaves(call.arguments))
    return max(
        (text for text in given if 2 < len(text) <= 100 and text in failure.text[:1000]), key=len, default=""
    )


def _passed_on(case: Case, call: Node, failure: Failure) -> Finding | None:
    """The caller is not at fault if it only copied the refused value from another agent."""
    passed = set(_TOKEN.findall(" ".join(str(item)[:300] for _, item in leaves(call.arguments)[:20])))
    named = [token for token in _TOKEN.findall(failure.message) if token in passed]
    # An error that names no argument is about a number or a date, or about a whole text that does not parse.
    if not named and not any(case.is_new(value, call) for value in call.values):
        named = [value.text for value in call.values if value.kind in (Kind.NUMBER, Kind.DATE)]
        named += sorted(passed) if _UNREADABLE.search(failure.message) else ()
    said = quoted(failure.message)
    for token in named[:10]:
        keys = keys_in(token) - STOP_WORDS - case.known_right
        for source in filter(None, map(case.origin, sorted(keys, key=str))):
            if source.authored and source.step.agent != call.step.agent and token in source.text:
                why = f"introduced {short(token)}, which {short(call.tool)} then rejected: {said}."
                return REJECTED_VALUE.at(source, why, quote=token, beside=[(failure.node, failure.message)])
    return None


def _crash(case: Case, failure: Failure) -> Iterator[Finding]:
    node, message = failure.node, failure.message
    said, recent = quoted(message, 120), [node, *case.before(node)]
    writer = next((n for n in recent if n.authored and n.text and n.text != failure.text), None)
    beside = [(node, message)] if node is not writer else []
    passed_up = any(
        not case.failures[n.position].recovered for n in recent[1:5] if n.position in case.failures
    )
    if not node.authored and not writer:
        return  # No agent had acted yet.
    if _NO_SUCH_TOOL.search(message):
        call = next((other for other in recent if other.role is Role.CALL), node)
        why = f"called {short(call.tool)}, which does not exist: {said}."
        yield UNKNOWN_TOOL.at(call, why, quote=call.tool, beside=[(node, message)])
    elif node.authored and (failure.kind is FailureKind.OUTAGE or not writer):
        yield CRASH.at(node, f"was stopped by {said}.", quote=message, category=Category.TOOL_FAILURE)
    elif writer and writer.step.recipient and writer.step.recipient in message:
        why = f"handed the work to {short(writer.step.recipient)}, which led to {said}."
        yield CRASH.at(writer, why, beside=beside, category=Category.WRONG_HANDOFF)
    elif writer and not passed_up and (_UNREADABLE.search(message) or _names_output(writer, message)):
        yield UNREADABLE_OUTPUT.at(writer, f"wrote output that could not be used: {said}.", beside=beside)
    elif node.authored and not passed_up and not case.hit_limit:
        yield CRASH.at(node, f"stopped with {said}.", quote=message)


def _names_output(writer: Node, message: str) -> bool:
    """Whether the error quotes a word or value that the step brought in."""
    named = keys_in(" ".join(re.findall(r"['\"]([^'\"]{1,60})['\"]", message)))
    return writer.role is not Role.CALL and bool(named & writer.fresh & writer.terms)


def _ignored(case: Case, claim: Node) -> Iterator[Finding]:
    failures = (case.failures.get(result.position) for result in claim.heard)
    failure = next((failure for failure in failures if failure and not failure.recovered), None)
    if not failure or claim.role is not Role.CLAIM or claim.result or not claim.text:
        return
    if _ADMITS_TROUBLE.search(claim.text[:2000]) or failure.text[:60] in claim.text:
        return
    invents = any(value.key in claim.fresh and value.kind is not Kind.NAME for value in claim.values)
    # Where the call itself was at fault, that came first and this step only follows from it.
    is_first = _is_the_tools_fault(failure) or not (
        failure.node.error or _ABOUT_THE_CALL.search(failure.message)
    )
    if invents if failure.kind is FailureKind.EMPTY else is_first:
        why = f"went on as if all was well, but {place(failure.node)} is {quoted(failure.message, 120)}."
        yield IGNORED_ERROR.at(claim, why, beside=[(failure.node, failure.message)])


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
