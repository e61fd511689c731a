"""Figures lost on the way. The step that let one fall is at fault, not the one that lacked it."""

from collections.abc import Iterator

from failtrace.core.run import GapKind
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.values import Key, Kind, Value
from failtrace_attributor.evidence.wording import vocabulary, words

OMITTED_FIGURE = Rule("omitted_figure", Category.MISREAD_RESULT)
UNUSED_FIGURE = Rule("unused_figure", Category.WRONG_CALCULATION)
CUT_SHORT = Rule("cut_short", Category.MALFORMED_OUTPUT)

_DANGLING = vocabulary("a an the is are was were of for to at with and or by from they we")


def check(case: Case) -> Iterator[Finding]:
    if case.doubted and case.plain:
        yield from _cut_short(case)
        if not case.broke_off:
            yield from _omitted(case)
            yield from _unused(case)


def _numbers(node: Node) -> list[Value]:
    return [value for value in node.values if value.kind is Kind.NUMBER]


def _taken_up(case: Case, key: Key, source: Node) -> bool:
    """Whether a later step repeats the figure, or works something out from it."""
    later = (node for node in case.after(source, 40) if node.authored)
    made = (case.derive(value, node) for node in later for value in _numbers(node) if value.key in node.fresh)
    return case.used_after(key, source) or any(made_as and key in made_as.operands for made_as in made)


def _is_relay(case: Case, node: Node) -> bool:
    others = (later for later in case.after(node) if later.authored and later.step.agent != node.step.agent)
    return node.role is Role.CLAIM and bool(node.text.strip()) and any(others)


def _omitted(case: Case) -> Iterator[Finding]:
    """A report to another agent lacks a figure that the answer needed, or every figure that it was told."""
    for node in case.authored():
        if not _is_relay(case, node):
            continue
        for result in node.heard:
            if not result.terse or result.position in case.failures or result.author.changes_the_world:
                continue
            figures = [value for value in _numbers(result) if value.key in result.fresh]
            lost = [value for value in figures if not _taken_up(case, value.key, result)]
            needed = next((value for value in lost if value.key in case.vouched), None)
            if any(value.key in node.fresh for value in _numbers(node)):
                continue  # It has a figure of its own in that place, which other rules judge.
            if needed or (case.failed and lost and lost == figures):
                figure = needed or lost[0]
                why = f"passed on {place(result)} without its {figure.text}, and no later step has it."
                weight = 0.7 if needed else 0.35
                yield OMITTED_FIGURE.at(node, weight, why, beside=[(result, figure.text)])


def _unused(case: Case) -> Iterator[Finding]:
    """An agent reported a charge or a rate as relevant, and the next calculation went without it."""
    for report in case.authored():
        figures = _numbers(report) if report.role is Role.CLAIM else []
        priced = [value for value in figures if value.unit and value.unit.measures in ("money", "share")]
        # Several of one unit are options to choose from, or the working of the last of them.
        alone = [value for value in priced if sum(other.unit == value.unit for other in priced) == 1]
        for value in alone:
            if value.key in case.task.keys or _taken_up(case, value.key, report):
                continue
            if any(other.key in report.fresh and other.start > value.start for other in figures):
                continue
            if user := next((node for node in case.after(report) if _reckons(case, node)), None):
                why = f"went on without the {value.text} of {place(report)}, and no later step uses it."
                weight = 0.6 if value.key in case.vouched else 0.3
                yield UNUSED_FIGURE.at(user, weight, why, beside=[(report, value.text)])
                return


def _reckons(case: Case, node: Node) -> bool:
    """Whether the step works with a figure that the run produced, other than its own tool's."""
    produced = [value.key for value in _numbers(node) if case.origin(value.key)]
    return node.authored and any(all(key not in result.keys for result in node.heard) for key in produced)


def _cut_short(case: Case) -> Iterator[Finding]:
    """A message that stops in mid-sentence, in a run whose other messages are whole sentences."""
    if any(gap.kind is GapKind.TRUNCATED for gap in case.run.gaps):
        return
    said = [node for node in case.authored() if node.role is Role.CLAIM and node.text.strip()]
    open_ended = [node for node in said if node.text.rstrip()[-1].isalnum() or node.text.endswith(",")]
    for node in open_ended:
        last = node.text.split()[-1]
        if node.step.error or node.step.tool or (last.isupper() and len(last) > 1):
            continue
        dangles = last.endswith(",") or (last.isalpha() and " ".join(words(last)) in _DANGLING)
        dangles = dangles and (last.islower() or last == node.text.strip())
        odd_one = len(said) > 2 and len(open_ended) == 1 and _is_relay(case, node) and bool(node.heard)
        if dangles or (odd_one and case.failed):
            why = f"broke off in mid-sentence: {quoted(node.text[-60:])}."
            yield CUT_SHORT.at(node, 0.7 if dangles else 0.4, why, quote=last)
            return
