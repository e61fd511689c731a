"""Working back from the answer: where its wrong part came from, and where the right one was lost."""

from collections.abc import Iterator

from failtrace.attributor.evidence.case import Case
from failtrace.attributor.evidence.finding import Finding, Rule, place, replaced, short
from failtrace.attributor.evidence.graph import Node, Role
from failtrace.attributor.evidence.values import Key, Kind, Value, written
from failtrace.attributor.evidence.wording import STOP_WORDS
from failtrace.core.run import SymptomKind
from failtrace.core.verdict import Category

ANSWER_ORIGIN = Rule("answer_origin", Category.OTHER)
WRONG_FORMULA = Rule("wrong_formula", Category.WRONG_CALCULATION)
LOST_ANSWER = Rule("lost_answer", Category.MISREAD_RESULT)

_MOST_TRACED = 4


def check(case: Case) -> Iterator[Finding]:
    if not case.failed:
        return
    yield from _lost(case)
    if case.shows(SymptomKind.ERROR, SymptomKind.LOOP, SymptomKind.LIMIT, SymptomKind.DIED):
        return
    wrong = _wrong_values(case)
    weight = (0.55 if case.expected.text else 0.3) / max(len({case.origins[v.key] for v in wrong}), 1) ** 0.5
    for value in wrong:
        yield from _trace(case, value, value, weight, 0)
    if case.expected.text and not wrong:
        yield from _wording(case)


def _wrong_values(case: Case) -> list[Value]:
    """The answer's values that the run produced and that are not expected; like the expected one, if any are."""
    values = {
        value.key: value
        for value in case.answer.values
        if value.key not in case.vouched and case.origin(value.key)
    }
    missing = [value for value in case.expected.values if value.key not in case.answer.keys]
    alike = [v for v in values.values() if any((v.kind, v.unit) == (m.kind, m.unit) for m in missing)]
    alike = alike or [v for v in values.values() if any(v.kind is m.kind for m in missing)]
    return (alike or list(values.values()))[-_MOST_TRACED:]


def _trace(case: Case, value: Value, final: Value, weight: float, depth: int) -> Iterator[Finding]:
    source = case.origin(value.key)
    if source is None:
        return
    leads = "the answer repeats" if value is final else f"the answer's {short(final.text)} follows from"
    expected = f" ({short(case.expected.text)} was expected)" if case.expected.text else ""
    if source.role is Role.RESULT:
        reader = next((node for node in case.after(source) if node.authored and value.key in node.keys), None)
        if (
            reader
            and sum(other.kind is value.kind and other.key in source.fresh for other in source.values) > 1
        ):
            why = f"picked {short(value.text)} out of {place(source)}, which {leads}{expected}."
            beside = [(source, value.text)]
            yield ANSWER_ORIGIN.at(
                reader, weight * 0.6, why, quote=value.text, beside=beside, wrong=value.key
            )
        call = source.author
        why = f"made the call that returned {short(value.text)}, which {leads}{expected}."
        category = Category.WRONG_TOOL_ARGUMENT if call.role is Role.CALL else None
        beside = [(source, value.text)] if call is not source else []
        inputs = [other for other in call.values if _is_open(case, other.key, call)] if call.brief else []
        share = 0.65 if inputs else 0.85
        yield ANSWER_ORIGIN.at(call, weight * share, why, beside=beside, wrong=value.key, category=category)
        yield from _trace_inputs(case, inputs, final, weight * 0.6, depth)
        return
    derivation = case.derive(value, source) if source.brief else None
    wanted = case.wanted
    right = (
        case.numbers_at(source).reach(wanted)
        if wanted and source.brief and value.kind is Kind.NUMBER
        else None
    )
    if wanted and right and not right.may_be_chance and wanted.key not in source.keys and value is final:
        used = f" as {derivation}" if derivation and not derivation.may_be_chance else ""
        why = f"worked out {value.text}{used}; the expected {wanted.text} is {right}."
        correction = replaced(source, {value.text: written(wanted.number, value.text)})
        yield WRONG_FORMULA.at(
            source, 0.7, why, quote=value.text, wrong=value.key, right=wanted.key, correction=correction
        )
        return
    inputs = []
    if derivation and not derivation.may_be_chance:
        at_hand = [*source.values, *case.numbers_at(source).values]
        inputs = [v for v in at_hand if v.key in derivation.operands and _is_open(case, v.key, source)]
    why = f"was the first to give {short(value.text)}, which {leads}{expected}."
    category = Category.WRONG_CALCULATION if derivation else Category.INVENTED_VALUE
    share = 0.3 if inputs else 1
    yield ANSWER_ORIGIN.at(source, weight * share, why, quote=value.text, wrong=value.key, category=category)
    yield from _trace_inputs(case, inputs, final, weight * 0.9, depth)


def _is_open(case: Case, key: Key, user: Node) -> bool:
    """Whether an input may itself be the wrong part."""
    return key not in case.vouched and case.origin(key) not in (None, user)


def _trace_inputs(
    case: Case, inputs: list[Value], final: Value, weight: float, depth: int
) -> Iterator[Finding]:
    distinct = list({value.key: value for value in inputs}.values())[:3]
    if depth < 3:
        for value in distinct:
            yield from _trace(case, value, final, weight / len(distinct) ** 0.5, depth + 1)


def _wording(case: Case) -> Iterator[Finding]:
    """An answer with no value to follow: the step that first put it in these words."""
    novel = {key for key in case.answer.keys - case.expected.keys - STOP_WORDS if isinstance(key, str)}
    sources = [source for key in sorted(novel) if len(key) > 3 and (source := case.origin(key))]
    earlier = [source for source in sources if source is not case.nodes[-1]] or sources
    if earlier and case.answer.brief:
        source = min(earlier, key=lambda node: (-earlier.count(node), node.position))
        word = max(sorted(key for key in novel if key in source.fresh), key=len)
        why = f'brought in "{short(word)}", which the answer repeats ({short(case.expected.text)} was expected).'
        yield ANSWER_ORIGIN.at(source.author, 0.25, why, quote=word, beside=[(source, word)])


def _lost(case: Case) -> Iterator[Finding]:
    """The run had the expected answer in hand, and the next step went on without it."""
    marks = {value.key for value in case.expected.values} or case.expected.keys - STOP_WORDS
    marks = marks - case.task.keys - case.answer.keys
    if not marks or not all(case.origin(key) for key in marks):
        return
    holder = next(
        (node for node in reversed(case.nodes) if marks <= node.keys and node.role is not Role.GIVEN), None
    )
    later = [node for node in case.after(holder) if node.authored and node.text] if holder else []
    if not holder or not later:
        return
    loser = next((node for node in later if holder in node.heard), later[0])
    right = next((value for value in holder.values if value.key in marks), None)
    instead = next(
        (
            v
            for v in loser.values
            if right and v.kind is right.kind and v.key not in case.task.keys | case.vouched
        ),
        None,
    )
    quote = right.text if right else str(min(marks, key=str))
    why = f"had the expected {short(quote)} from {place(holder)}, and "
    why += f"wrote {short(instead.text)} instead." if instead else "went on without it."
    # In a long document a small number or a common word turns up by chance.
    telling = holder.brief or len(marks) > 1 or len(quote) > 4
    yield LOST_ANSWER.at(
        loser,
        (0.8 if instead else 0.6) if holder.brief and loser.brief else 0.3 if telling else 0.05,
        why,
        quote=instead.text if instead else "",
        beside=[(holder, quote)],
        correction=replaced(loser, {instead.text: quote}) if instead else None,
    )
