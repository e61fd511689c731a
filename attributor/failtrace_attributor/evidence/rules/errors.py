"""Errors that the run never got over: who caused each, and who carried on as if it had not happened."""

import re
from collections.abc import Iterator

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.failures import Failure, Trouble, trouble_in
from failtrace_attributor.evidence.fields import leaves
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted, short
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.values import Kind, keys_in
from failtrace_attributor.evidence.wording import STOP_WORDS

FAILED_CALL = Rule("failed_call", Category.WRONG_TOOL_ARGUMENT)
EMPTY_RESULT = Rule("empty_result", Category.WRONG_TOOL_ARGUMENT)
UNKNOWN_TOOL = Rule("unknown_tool", Category.WRONG_TOOL)
TOOL_BROKE = Rule("tool_broke", Category.TOOL_FAILURE)
IGNORED_ERROR = Rule("ignored_error", Category.IGNORED_ERROR)
REJECTED_VALUE = Rule("rejected_value", Category.INVENTED_VALUE)
UNREADABLE_OUTPUT = Rule("unreadable_output", Category.MALFORMED_OUTPUT)
CRASH = Rule("crash", Category.OTHER)

_NO_SUCH_TOOL = re.compile(
    r"(?:unknown|no such|invalid|not a valid) (?:tool|function)\b(?! (?:arg|input|call))"
    r"|\b(?:tool|function)(?: \S{1,60})? (?:is |was )?(?:not found|not available|does not exist"
    r"|not registered)|no (?:tool|function) (?:named|called)|(?:Tool|Function)NotFound",
    re.I,
)
_UNREADABLE = re.compile(
    r"json|pars(?:e|ing)|decod|validation|expecting|schema|malformed|could not convert|invalid literal"
    r"|KeyError|unpack|ModelBehavior",
    re.I,
)
_EXCEPTION = re.compile(r"[\w.]{1,80}(?:Error|Exception)\b")
_OVERFLOW = re.compile(r"context[ _](?:length|window)|(?:prompt|input) is too long|too many tokens", re.I)
_CUT_OFF = re.compile(r"recursion|max\w*[ _](?:\w+ )?(?:steps|turns|iter|retries|rounds)|limit|cancel", re.I)
_ABOUT_THE_CALL = re.compile(
    r"invalid|must|expect|required|missing|argument|format|unknown|no such|not found|cannot|by zero|valid"
    r"|(?:Value|Type|Name|Syntax)Error|not allowed|exist|exceed|already|is not \w+|\bno \w+",
    re.I,
)
_LACKS_INPUT = re.compile(
    r"argument|parameter|required|missing|must|expect|first|before|unknown|no such|not found", re.I
)
_OUT_OF_RANGE = re.compile(
    r"zero|negative|positive|past|future|insufficient|exceed|range|too (?:\w+)|at (?:least|most)|limit", re.I
)
_TOKEN = re.compile(r"\w++(?:[-./@:]\w++)*+")
_BLOCKED = re.compile(r"guardrail|tripwire|content.?(?:filter|policy)|moderation", re.I)
_SUCCESS = re.compile(r"\b(?:success\w*|done|complete\w*|received|confirmed|(?:has|have) been \w+)\b", re.I)
_OWNS_UP = re.compile(
    r"\b(?:error|fail\w*|unable|cannot|could not|can not|sorry|unfortunately|unavailable|problem|issue|retry"
    r"|try(?:ing)? again|timed? ?out|not (?:be )?(?:able|found|available|possible|work\w*)|did not|down"
    r"|declined|rejected|denied|invalid|apolog\w+|undefined|is not|instead)\b|n['\u2019]t\b",
    re.I,
)


def check(case: Case) -> Iterator[Finding]:
    tried: set[tuple[str, str]] = set()
    for failure in case.failures.values():
        attempt = failure.node.author.step.agent, failure.node.author.text
        if not failure.recovered and attempt not in tried:
            tried.add(attempt)
            yield from (_failed_tool if failure.node.role is Role.RESULT else _crash)(case, failure)
    for node in case.authored():
        if node.role is Role.CLAIM and node.text and not node.result:
            yield from _ignored(case, node)
    symptom, end = case.run.symptom, case.end
    if symptom and case.crashed and end and end.position not in case.failures:
        yield from _crash(case, Failure(end, symptom.text, trouble_in(symptom.text)))


def _gist(failure: Failure) -> str:
    """The line that says what went wrong; a traceback has it last."""
    lines = [line for line in failure.text[-2000:].splitlines() if line.strip()] or [""]
    named = [line for line in lines if _EXCEPTION.match(line)]
    return (named[-1] if named else failure.text).strip()[:200]


def _failed_tool(case: Case, failure: Failure) -> Iterator[Finding]:
    result, call = failure.node, failure.node.author
    gist, tool = _gist(failure), short(failure.node.tool)
    said = f'"{short(gist, 120)}"'
    beside = [(result, gist)] if call is not result else []
    offending = _offending(call, failure)
    upstream = None if failure.trouble is Trouble.OUTAGE else _passed_on(case, call, failure)
    if upstream:
        yield upstream
    if call.role is Role.HANDOFF and result.position - call.position > 1:
        yield FAILED_CALL.at(call, 0.2, f"handed work to {tool}, which failed: {said}.", beside=beside)
    elif failure.trouble is Trouble.EMPTY:
        why = f"called {tool}, got {said}, and no later call did better."
        # In a run that may be sound, "nothing found" may be the true answer.
        yield EMPTY_RESULT.at(call, 0.35 if case.failed else 0.25, why, beside=beside)
    elif _NO_SUCH_TOOL.search(gist):
        yield UNKNOWN_TOOL.at(call, 0.85, f"called {tool}, which does not exist: {said}.", beside=beside)
    elif failure.trouble is Trouble.OUTAGE or (
        result.step.error
        and call.role is Role.CALL
        and not (_is_about_the_call(call, failure) or _OUT_OF_RANGE.search(gist))
    ):
        why = f"got no answer from {tool}: the tool itself failed with {said}, and no later call succeeded."
        weight = 0.5 if failure.trouble is not Trouble.OUTAGE else 0.85 if case.broke_off else 0.7
        yield TOOL_BROKE.at(result, weight, why, quote=gist)
    else:
        act = "wrote code that failed" if call.role is Role.CLAIM else f"made a call that {tool} refused"
        why = f"{act} with {said}, and no later attempt succeeded."
        weight = 0.4 if call.role is Role.CLAIM else 0.85 if _is_about_the_call(call, failure) else 0.55
        if writer := _unreadable_input(case, call, gist):
            why = f"wrote output that {tool} could not read: {said}."
            yield UNREADABLE_OUTPUT.at(writer, 0.85, why, beside=beside)
        yield FAILED_CALL.at(call, weight * (0.7 if upstream else 1), why, quote=offending, beside=beside)


def _unreadable_input(case: Case, call: Node, gist: str) -> Node | None:
    """The other agent's message that the call passed on whole, if the tool could not parse it."""
    passed = {item.strip() for _, item in leaves(call.arguments) if isinstance(item, str) and item.strip()}
    others = (node for node in case.before(call) if node.authored and node.step.agent != call.step.agent)
    return next((n for n in others if n.text.strip() in passed), None) if _UNREADABLE.search(gist) else None


def _is_about_the_call(call: Node, failure: Failure) -> bool:
    if call.text.endswith("({})") and not _LACKS_INPUT.search(_gist(failure)):
        return False  # It passed nothing that could be wrong.
    return bool(_offending(call, failure) or _ABOUT_THE_CALL.search(_gist(failure)))


def _offending(call: Node, failure: Failure) -> str:
    """The argument that the error quotes."""
    quoted = failure.text[:1000]
    given = (str(item) for _, item in leaves(call.arguments))
    return max((text for text in given if 2 < len(text) <= 100 and text in quoted), key=len, default="")


def _passed_on(case: Case, user: Node, failure: Failure) -> Finding | None:
    """The caller is not at fault if it only copied the bad value from another agent."""
    gist = _gist(failure)
    passed = " ".join(str(item)[:300] for _, item in leaves(user.arguments)[:20])
    named = [token for token in _TOKEN.findall(gist) if token in _TOKEN.findall(passed)]
    # An error that only says "out of range" is about a number or a date.
    unnamed = not named and _OUT_OF_RANGE.search(gist) and not any(v.key in user.fresh for v in user.values)
    if unnamed:
        figures = [value for value in user.values if value.kind in (Kind.NUMBER, Kind.DATE)]
        named = [value.text for value in figures if value.key == 0] or [value.text for value in figures]
    for token in named[:5]:
        source = _introducer(case, token, user)
        if source and source.step.agent != user.step.agent:
            why = (
                f"introduced {short(token)}, which {short(failure.node.tool)} then rejected: {quoted(gist)}."
            )
            beside = [(failure.node, gist)]
            return REJECTED_VALUE.at(source, 0.7 if unnamed else 0.8, why, quote=token, beside=beside)
    return None


def _introducer(case: Case, token: str, user: Node) -> Node | None:
    """The agent's step that first had the token, written just so."""
    near = [node for node in reversed(case.before(user, 12)) if node.brief and token in node.text]
    first = next((node for node in near if token in _TOKEN.findall(node.text)), None)
    common = token.lower() in STOP_WORDS or keys_in(token) <= case.vouched | case.task.keys
    return first if first and first.authored and not (common and token.isalnum()) else None


def _crash(case: Case, failure: Failure) -> Iterator[Finding]:
    node, gist = failure.node, _gist(failure)
    said = f'"{short(gist, 120)}"'
    spoke = (other for other in [node, *case.before(node)] if other.authored and other.text.strip())
    writer = next((other for other in spoke if other is not node or other.text != failure.text), None)
    if _NO_SUCH_TOOL.search(gist):
        call = next((other for other in [node, *case.before(node)] if other.role is Role.CALL), node)
        why = f"called {short(call.tool)}, which does not exist: {said}."
        yield UNKNOWN_TOOL.at(call, 0.9, why, quote=call.tool, beside=[(node, gist)])
    elif failure.trouble is Trouble.OUTAGE:
        yield CRASH.at(node, 0.8, f"was stopped by {said}.", quote=gist, category=Category.TOOL_FAILURE)
    elif writer and writer.step.recipient and writer.step.recipient in gist:
        why = f"handed the work to {short(writer.step.recipient)}, which led to {said}."
        yield CRASH.at(writer, 0.8, why, beside=[(node, gist)], category=Category.WRONG_HANDOFF)
    elif writer and _BLOCKED.search(gist):
        yield CRASH.at(writer, 0.7, f"wrote output that was blocked: {said}.", beside=[(node, gist)])
    elif _OVERFLOW.search(gist):
        largest = max([node, *case.before(node, 50)], key=lambda other: len(other.step.content))
        why = f"brought in the longest text, of {len(largest.step.content):,} characters; then came "
        if largest.role is Role.GIVEN or largest is node:
            yield CRASH.at(node, 0.6, f"stopped with {said}.", quote=gist)
        else:
            yield CRASH.at(largest.author, 0.6, f"{why}{said}.", beside=[(node, gist)])
    elif _CUT_OFF.search(gist):
        yield CRASH.at(node, 0.15, f"was cut off by {said}.", quote=gist)
    elif writer and _UNREADABLE.search(gist):
        why = f"wrote output that could not be read: {said}."
        yield UNREADABLE_OUTPUT.at(writer, 0.8, why, beside=[(node, gist)] if node is not writer else [])
    elif writer and writer is not node and (token := _named_output(writer, gist)):
        why = f"wrote {short(token)}, on which the run then stopped: {said}."
        yield UNREADABLE_OUTPUT.at(writer, 0.75, why, quote=token, beside=[(node, gist)])
    else:
        # An error that only passed through here on its way up is the failed tool's.
        earlier = [case.failures.get(other.position) for other in case.before(node, 4)]
        passed_up = any(other and not other.recovered for other in earlier)
        yield CRASH.at(node, 0.2 if passed_up else 0.7, f"stopped with {said}.", quote=gist)


def _named_output(writer: Node, gist: str) -> str | None:
    """A word that the step brought in, and that the error names."""
    own = _TOKEN.findall(writer.text) if writer.terse and writer.role is not Role.CALL else []
    named = (token for token in _TOKEN.findall(gist) if token in own and token.lower() not in STOP_WORDS)
    return next((token for token in named if keys_in(token) & writer.fresh), None)


def _invents(claim: Node) -> bool:
    return any(value.key in claim.fresh and value.kind is not Kind.NAME for value in claim.values)


def _ignored(case: Case, claim: Node) -> Iterator[Finding]:
    # An agent further on ignores an error only if it goes beyond what it was told.
    bold = case.plain and (_invents(claim) or _SUCCESS.search(claim.text))
    results = claim.heard or [other for other in case.before(claim, 3) if bold and other.role is Role.RESULT]
    failures = (case.failures.get(result.position) for result in results)
    failure = next((failure for failure in failures if failure and not failure.recovered), None)
    if not failure or _OWNS_UP.search(claim.text[:2000]) or failure.text.strip()[:60] in claim.text:
        return
    if failure.trouble is Trouble.EMPTY and not _invents(claim):
        return
    # Where the call itself was at fault, that came first and this is its echo.
    call = failure.node.author
    sound = failure.trouble is not Trouble.REFUSED or not _is_about_the_call(call, failure)
    weight = 0.9 if sound and claim.brief and call.role is not Role.CLAIM else 0.5 if claim.terse else 0.25
    why = f"went on as if all was well, but {place(failure.node)} is {quoted(_gist(failure), 120)}."
    yield IGNORED_ERROR.at(claim, weight, why, beside=[(failure.node, _gist(failure))])
