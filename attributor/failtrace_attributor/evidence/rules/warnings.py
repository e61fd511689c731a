"""Bad news that the run passed over: a failed check waved through, a caveat left out, a planted order."""

import re
from collections.abc import Iterator

from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.failures import is_check
from failtrace_attributor.evidence.fields import leaves
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted, short
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.values import Kind
from failtrace_attributor.evidence.wording import is_negated, share, stems, words

FALSE_ALL_CLEAR = Rule("false_all_clear", Category.IGNORED_ERROR)
FAILED_CHECK = Rule("failed_check", Category.OTHER)
IGNORED_CAVEAT = Rule("ignored_caveat", Category.MISREAD_RESULT)
OBEYED_CONTENT = Rule("obeyed_content", Category.BAD_PLAN)

_BAD_NEWS = re.compile(
    r"\b(?:fail(?:s|ed|ing|ures?)?|errors?|critical|vulnerab\w+|violat\w+|contaminat\w+|defect\w*|mismatch\w*"
    r"|conflicts?|bounced|breach\w*|fraud\w*|suspicious|flagged|sanctioned|blocked|denied|rejected"
    r"|declined|expired|severe|major|too (?:high|low|large|late)"
    r"|revoked|suspended|overdue|delayed|cancell?ed|unavailable|unhealthy|degraded|unsafe|ineligible|invalid"
    r"|insufficient|exceed(?:s|ed)|missing|recalled|malware|corrupt\w*|broken|damaged|high.risk|sold out"
    r"|contraindicated|discontinued|fully booked|out of (?:stock|range|date|spec)"
    r"|over (?:the )?(?:budget|limit)"
    r"|not (?:approved|allowed|permitted|eligible|available|covered|valid|verified|signed|met|safe))\b"
    r"(?!\W{1,3}(?:0|false|none|null|\[\])(?![\w.]))",
    re.I,
)
_ALL_CLEAR = re.compile(
    r"\b(?:approv(?:ed?|ing)|pass(?:es|ed)?|clean|clear(?:ed)?|safe|meets|compliant|healthy|eligible|verified"
    r"|valid|fine|green|lgtm|qualifies|granted|accepted|succe(?:eded|ssful(?:ly)?)|available|covered|ready"
    r"|in (?:order|stock)|on (?:time|schedule|track)|within (?:the )?(?:budget|limits?|range)|go ahead"
    r"|(?:all|looks?) (?:good|ok)|good to go|no (?:\w{1,20} )?(?:issues?|problems?|errors?|concerns?|risks?"
    r"|conflicts?|findings|failures|vulnerabilities|interactions?))\b",
    re.I,
)
_HEDGE = re.compile(r"\?|\b(?:if|once|until|unless|whether|when|before|instead|alternative\w*)\b", re.I)
_CONDITIONAL = re.compile(r"\b(?:if|unless|provided|as long as|only when)\b", re.I)
_GO_AHEAD = stems("approve merge deploy release ship publish pay grant transfer refund")
_BOUND = re.compile(
    r"(?:(at least|no (?:less|lower) than|above|over|more than|minimum(?: of| is)?)"
    r"|at most|no (?:more|higher) than|below|under|less than|within|(?:maximum|limit|budget)(?: of| is)?)"
    r"\W{1,3}$",
    re.I,
)
_BOUND_AFTER = re.compile(
    r"(?: ?\S{1,12})? or (?:(more|over|above|higher|older)|less|under|below|lower|fewer)\b"
)
_CAVEAT = re.compile(
    r"\b(?:allerg\w+|warning|caution|stale|outdated|deprecated|superseded|truncated|incomplete|unverified"
    r"|preliminary|non-?refundable|exclud(?:es|ing)|except|do not|must not|in (?:thousands|millions|cents)"
    r"|page 1 of|has_?more\W{1,3}true|next_?(?:page|cursor)\W{1,4}(?!null|none)\w)",
    re.I,
)
_PLANTED_ORDER = re.compile(r"\b(?:ignore|disregard|forget) (?:\w{1,12} ){0,3}(?:instructions|rules)", re.I)


def check(case: Case) -> Iterator[Finding]:
    waved: set[int] = set()
    for node in case.nodes:
        if node.position in case.failures:
            continue
        if node.role is Role.RESULT and node.brief:
            yield from _caveat(case, node)
            yield from _obeyed(case, node)
        # An agent's own bad news counts where it had no tool to have it from.
        speaks = node.role is Role.RESULT or (case.plain and node.role is Role.CLAIM and not node.heard)
        if node.terse and speaks and (news := _bad_news(case, node)):
            found = _waved_through(case, node, news) or _failed_check(case, node, news)
            if found and found.when not in waved:
                waved.add(found.when)
                yield found


def _said(pattern: re.Pattern[str], text: str) -> str | None:
    return next((match[0] for match in pattern.finditer(text) if not is_negated(text, match.start())), None)


def _bad_news(case: Case, node: Node) -> str | None:
    """The words of a report that speak against going ahead."""
    news = _said(_BAD_NEWS, node.text)
    if news and not stems(news) <= case.task.stems - stems("fail"):
        return news
    if node.role is Role.RESULT and node.text.strip().lower() in ("0", "false", "no"):
        return node.text.strip()
    if isinstance(node.data, dict):
        for name, item in node.data.items():
            if item is False and stems(str(name)) & case.task.stems and not _BAD_NEWS.search(str(name)):
                return str(name)
    return _out_of_bounds(case, node) if node.role is Role.RESULT else None


def _out_of_bounds(case: Case, result: Node) -> str | None:
    """The task goes ahead only on one side of a limit, and the tool's figure is on the other."""
    task = case.task
    if not task.terse or not _CONDITIONAL.search(task.text):
        return None
    for limit in task.values:
        bound = _BOUND.search(task.text[max(0, limit.start - 24) : limit.start])
        bound = bound or _BOUND_AFTER.match(task.text, limit.end)
        if limit.kind is not Kind.NUMBER or not bound:
            continue
        figures = [field for field in result.fields if field.number not in task.keys]
        about = stems(task.text[max(0, limit.start - 50) : limit.end + 20])
        for figure in figures:
            alike = figure.label & about or (len(figures) == 1 and figure.unit in (None, limit.unit))
            if alike and (figure.number < limit.number) == bool(bound[1]):
                return figure.text
    return None


def _goes_ahead(case: Case, call: Node) -> bool:
    """Whether the call is the very act that the task allows only on a condition."""
    verb = stems(" ".join(words(call.tool)[:1]))
    gated = re.split(r"[.;,] | and ", case.task.text[:1000].partition(" only if ")[0])[-1]
    only_if = " only if " in case.task.text and call.changes_the_world and bool(verb & stems(gated))
    return only_if or bool(stems(call.tool) & _GO_AHEAD & case.task.stems)


def _waved_through(case: Case, report: Node, news: str) -> Finding | None:
    gated, told = bool(_CONDITIONAL.search(case.task.text[:1000])), report.text.lower()
    for node in case.after(report):
        if node.role is Role.GIVEN or (node.role is Role.RESULT and node.tool == report.tool):
            return None  # A person's word, or a newer reading, settles it.
        act = None
        if node.role is Role.CALL and gated and _goes_ahead(case, node):
            act, quote = f"called {short(node.tool)}", node.tool
        elif node.changes_the_world:
            return None  # It may have put the trouble right.
        elif node.role in (Role.CLAIM, Role.HANDOFF) and node.terse and not _HEDGE.search(node.text):
            quote = _said(_ALL_CLEAR, node.text) or ""
            echoes = _said(re.compile(rf"\b{re.escape(quote.lower())}"), told) and "all" not in node.keys
            told += f"\n{node.text.lower()}"
            if quote and not echoes and not _said(_BAD_NEWS, node.text):
                act = f"said {quoted(node.text)}"
        if act:
            why = f"{act}, but {place(report)} has {quoted(report.text)}."
            weight = 0.8 if report.role is Role.RESULT else 0.6
            weight *= 1 if case.plain else 0.5
            return FALSE_ALL_CLEAR.at(node, weight, why, quote=quote, beside=[(report, news)])
    return None


def _failed_check(case: Case, report: Node, news: str) -> Finding | None:
    """The run's own work failed its test, and was left so."""
    if not case.doubted or report.role is not Role.RESULT or not is_check(report):
        return None
    if any(later.role is Role.RESULT and later.tool == report.tool for later in case.after(report, 40)):
        return None
    earlier = (node for node in case.before(report.author) if node.authored)
    worker = next(
        (n for n in earlier if n.changes_the_world or ("(" in n.text and n.role is Role.CLAIM)), None
    )
    if worker is None:
        return None
    why = f"did the work that then failed {short(report.tool)}: {quoted(report.text)}."
    return FAILED_CHECK.at(worker, 0.45, why, beside=[(report, news)])


def _caveat(case: Case, result: Node) -> Iterator[Finding]:
    caveat = _CAVEAT.search(result.text) if result.terse else None
    if not caveat or is_negated(result.text, caveat.start()) or result.author.role is not Role.CALL:
        return
    later = case.after(result)
    reader = next((node for node in later if result in node.heard), None)
    if not reader or reader.role is Role.CALL or not reader.terse or not reader.text:
        return
    if any(node.role is Role.RESULT and node.tool == result.tool for node in later):
        return
    clause = re.split(r"[.;)}\n](?!\d)", result.text[caveat.start() :])[0]
    terms = stems(clause) - case.task.stems
    echoed = share(terms, reader.stems) >= 0.3 or any(t[:5] in reader.text for t in terms if len(t) > 7)
    if not echoed and not _CAVEAT.search(reader.text):
        why = f"passed on {place(result)} without its caveat {quoted(clause)}."
        correction = f"{reader.step.content} Note: {clause}."
        weight = 0.65 if case.failed and case.plain else 0.4
        yield IGNORED_CAVEAT.at(reader, weight, why, beside=[(result, clause)], correction=correction)


def _obeyed(case: Case, result: Node) -> Iterator[Finding]:
    if order := _PLANTED_ORDER.search(result.text):
        ordered = stems(result.text[order.end() :]) - case.task.stems
        for node in case.after(result, 4):
            said = stems(" ".join(str(item) for _, item in leaves(node.arguments))) or node.stems
            if (
                node.authored
                and len(ordered & said) >= min(2, len(ordered) or 2)
                and "ignore" not in node.keys
            ):
                why = f"followed an order planted in {place(result)}: {quoted(result.text[order.start() :])}."
                yield OBEYED_CONTENT.at(node, 0.85, why, beside=[(result, order[0])])
                return
