"""Working back from the answer: where its wrong part came from, and where the right one was lost."""

from collections.abc import Iterator

from failtrace.attributor.evidence.case import Case
from failtrace.attributor.evidence.finding import Finding, Rule, place, replaced, short
from failtrace.attributor.evidence.graph import Node, Role
from failtrace.attributor.evidence.values import Key, Kind, Value, keys_in, whole_name, written
from failtrace.attributor.evidence.wording import STOP_WORDS, stem, words
from failtrace.core.run import SymptomKind
from failtrace.core.verdict import Category

ANSWER_ORIGIN = Rule("answer_origin", Category.OTHER)
WRONG_FORMULA = Rule("wrong_formula", Category.WRONG_CALCULATION)
LOST_ANSWER = Rule("lost_answer", Category.MISREAD_RESULT)

_MOST_TRACED = 4
_TOLD = (SymptomKind.REPORTED, SymptomKind.JUDGED)


def check(case: Case) -> Iterator[Finding]:
    if not case.failed:
        return
    yield from _lost(case)
    if case.shows(SymptomKind.ERROR, SymptomKind.LOOP, SymptomKind.LIMIT, SymptomKind.DIED):
        return
    wrong = _wrong_values(case)
    if not case.expected.text and any(node.changes_the_world for node in case.nodes):
        # What such a run did is its outcome; that its last words repeat a tool's result means little.
        wrong = [value for value in wrong if case.nodes[case.origins[value.key]].authored]
    weight = (0.55 if case.expected.text else 0.3) / max(len({case.origins[v.key] for v in wrong}), 1) ** 0.5
    for value in wrong:
        yield from _trace(case, value, value, weight, 0)
    if case.expected.text and not wrong and all(node.brief for node in case.nodes):
        yield from _wording(case)


def _wrong_values(case: Case) -> list[Value]:
    """The values of the answer that the run produced and nothing vouches for; of those, the likeliest."""

    def produced(node: Node) -> list[Value]:
        return [v for v in node.values if v.key not in case.vouched and case.origin(v.key)]

    values = produced(case.answer)
    missing = [value for value in case.expected.values if value.key not in case.answer.keys]
    kinds = {value.kind for value in missing}
    complaint = keys_in(case.run.symptom.text[:1000]) if case.shows(*_TOLD) and case.run.symptom else set()
    choices = [
        [v for v in values if any((v.kind, v.unit) == (m.kind, m.unit) for m in missing)],
        [v for v in values if v.kind in kinds],
        # The last words may be a farewell, with the answer a message or two before.
        *([v for v in produced(earlier) if v.kind in kinds] for earlier in case.conclusions[1:]),
        [v for v in values if v.key in complaint],
        [v for v in values if v.kind is not Kind.NAME and not case.expected.text],
        [v for v in values if v.kind is not Kind.NAME or kinds != {Kind.NUMBER}],
    ]
    likeliest = next(filter(None, choices), [])
    return list({value.key: value for value in likeliest}.values())[-_MOST_TRACED:]


def _trace(case: Case, value: Value, final: Value, weight: float, depth: int) -> Iterator[Finding]:
    source = case.origin(value.key)
    if source is None:
        return
    if source.authored and not source.brief and case.task.text and case.task.text in source.text:
        # A step that quotes the whole task is a briefing: it offers values, and the next to use one adopts it.
        source = next((node for node in case.after(source, 40) if value.key in node.keys), source)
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
        # A lookup of one thing that it was told to look up leaves the caller little room for error.
        plain_lookup = len(call.arguments) == 1 and not any(other.key in call.fresh for other in call.values)
        share = 0.4 if plain_lookup else 0.65 if inputs else 0.85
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
    why = f"{'was the first to give' if value.key in source.fresh else 'took up'} {short(whole_name(case.answer.text, value) if value is final else value.text)}, which {leads}{expected}."
    category = Category.WRONG_CALCULATION if derivation else Category.INVENTED_VALUE
    if source.role is Role.CALL:
        category = Category.WRONG_TOOL_ARGUMENT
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
    """An answer with no value to follow: the step that brought in most of its words."""
    novel = set(case.answer.stems - case.expected.stems - case.task.stems)
    brought: list[tuple[Node, frozenset[str]]] = []
    for node in case.nodes[:-1][:200]:
        if node.brief and (new := node.stems & novel):
            novel -= new
            brought += [(node, new)] if node.role is not Role.GIVEN else []
    if brought:
        source, new = max(brought, key=lambda pair: len(pair[1]))
        word = next(word for word in words(source.text) if stem(word) in new)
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
    quote = whole_name(holder.text, right) if right else str(min(marks, key=str))
    said = whole_name(loser.text, instead) if instead else ""
    why = f"had the expected {short(quote)} from {place(holder)}, and "
    why += f"wrote {short(said)} instead." if instead else "went on without it."
    # In a long document a small number or a common word turns up by chance.
    telling = holder.brief or len(marks) > 1 or len(quote) > 4
    weight = 0.3 if telling else 0.05
    if holder.brief and loser.brief:
        weight = 0.8 if instead else 0.6 if right or holder.role is Role.RESULT else 0.35
    yield LOST_ANSWER.at(
        loser,
        weight,
        why,
        quote=said,
        beside=[(holder, quote)],
        correction=replaced(loser, {said: quote}) if instead else None,
    )
