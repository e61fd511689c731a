"""Working back from a wrong answer: where its values came from, and where the expected ones were lost.

If the answer is 3200 = 4000 * 0.8 and 2940 was expected, 4000 should have been 3675. If 4000 = 160 * 25, then
160 should have been 147; and if a tool gave 147 beside 160, the fault is with the step that picked 160.
"""

import re
from collections.abc import Iterator

from failtrace.core.values import Kind, Value, written
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, place, short
from failtrace_attributor.evidence.graph import INHERITED, Node, Role, saw
from failtrace_attributor.evidence.wording import words

ANSWER_ORIGIN = Rule("answer_origin", Category.OTHER)
INPUT_ORIGIN = Rule("input_origin", Category.OTHER)
LOST_ANSWER = Rule("lost_answer", Category.MISREAD_RESULT)
WRONG_INPUT = Rule("wrong_input", Category.MISREAD_RESULT, is_fault=True)
WRONG_FORMULA = Rule("wrong_formula", Category.WRONG_CALCULATION)
CONFLICTING_SOURCES = Rule("conflicting_sources", Category.BAD_RETRIEVAL)
ORIGIN_RULES = frozenset({ANSWER_ORIGIN.name, INPUT_ORIGIN.name})
"""They say where a value began, and nothing of why it is wrong."""

_DEEPEST = 3
_MOST_INPUTS = 4
_MOST_NUMBERS = 30


def check(case: Case) -> Iterator[Finding]:
    if not case.failed or case.has_no_answer:
        return
    conflicts = [found for value in case.wrong_values for found in _conflict(case, value)]
    yield from conflicts
    own = [value for value in case.wrong_values if not _is_inherited(case, value)]
    if not conflicts and len(own) == len(case.wrong_values):
        yield from _lost(case)
    for value in case.wrong_values:
        target = case.expected_number if value.kind is Kind.NUMBER and value in own else None
        slips = _miscalculation(case, value, target.number)[:1] if target else []
        yield from slips
        yield from _origins(case, value, value if slips else _root(case, value))


def inherited_values(case: Case) -> list[Value]:
    """The values from earlier turns that the wrong part of the answer rests on."""
    return [
        v
        for value in case.wrong_values
        for v in _ancestry(case, value)
        if case.origins.get(v.key) == INHERITED
    ]


def _is_inherited(case: Case, value: Value) -> bool:
    made_from = _ancestry(case, value) if case.run.inherited else ()
    return any(case.origins.get(other.key) == INHERITED for other in made_from)


def _inputs(case: Case, value: Value) -> list[Value]:
    """The values that it was made from: the operands of its calculation, or the arguments of its call."""
    source = case.origin(value.key)
    if source is None:
        return []
    if source.role is Role.RESULT:
        used = source.author.values if source.author.arguments else []
    else:
        derivation = case.derive(value, source) if value.kind is Kind.NUMBER else None
        operands = derivation.operands if derivation and not derivation.may_be_chance else ()
        used = (
            [v for v in [*source.numbers, *case.numbers_at(source).values] if v.key in operands]
            if operands
            else []
        )
    return list({other.key: other for other in used if other.key != value.key}.values())[:_MOST_INPUTS]


def _ancestry(case: Case, value: Value) -> list[Value]:
    """The value, and those that it was made from which may themselves be the wrong part."""
    found, generation = {value.key: value}, [value]
    for _ in range(_DEEPEST):
        inputs = (other for made in generation for other in _inputs(case, made))
        generation = [v for v in inputs if v.key not in found and v.key not in case.known_right][
            :_MOST_INPUTS
        ]
        found |= {other.key: other for other in generation}
    return list(found.values())


def _root(case: Case, value: Value) -> Value:
    """The value itself or, if it is sound arithmetic on just one doubtful operand, that operand's root."""
    for _ in range(_DEEPEST):
        source = case.origin(value.key)
        inputs = _inputs(case, value) if source and source.authored else []
        doubtful = [v for v in inputs if case.origin(v.key) and v.key not in case.known_right]
        if len(doubtful) != 1:
            break
        value = doubtful[0]
    return value


def _origins(case: Case, final: Value, root: Value) -> Iterator[Finding]:
    expected = f" ({short(case.expected.text)} was expected)" if case.expected.text else ""
    for value in _ancestry(case, final):
        source = case.origin(value.key)
        if source is None and value is final:  # It was given, and the first step to take it up misread it.
            source = next((node for node in case.authored if value.key in node.keys), None)
        if source is None or not source.author.authored or _is_inherited(case, value):
            continue
        rule, text = ANSWER_ORIGIN if value.key == root.key else INPUT_ORIGIN, short(value.text)
        leads = "the answer repeats" if value is final else f"the answer's {short(final.text)} follows from"
        ending = f"{text}, which {leads}{expected}."
        if source.authored:
            inputs = _inputs(case, value)
            category = Category.WRONG_CALCULATION if inputs else Category.INVENTED_VALUE
            category = Category.MISREAD_RESULT if case.is_given(value.key) else category
            # Sound arithmetic on a figure that an earlier step made up or worked out only carries it on.
            makers = (case.origin(other.key) for other in inputs if other.key not in case.known_right)
            carries = any(maker and maker.authored and maker is not source for maker in makers)
            if carries or (value is final and root is not final):
                continue
            yield rule.at(
                source,
                f"was the first to give {ending}",
                quote=value.text,
                wrong=value.key,
                category=category,
            )
            continue
        if rule is INPUT_ORIGIN:
            continue  # Every look-up feeds the answer, so that says nothing about this one.
        is_code = source.author.has_code
        act = "wrote the code that printed" if is_code else "made the call that returned"
        category = Category.CODE_BUG if is_code else Category.WRONG_TOOL_ARGUMENT
        beside = [(source, value.text)]
        yield rule.at(source.author, f"{act} {ending}", beside=beside, wrong=value.key, category=category)


def _conflict(case: Case, value: Value) -> Iterator[Finding]:
    """A result says the same thing twice with different numbers, and the answer took the wrong one."""
    result = case.origin(value.key)
    if result is None or result.role is not Role.RESULT or not result.author.authored:
        return
    sentences = {number.key: _sentence(result, number) for number in result.numbers[:_MOST_NUMBERS]}
    own = sentences.get(value.key, [])
    for other in result.numbers[:_MOST_NUMBERS] if len(own) >= 4 else ():
        is_rival = other.key in case.expected.keys if case.expected.text else not case.answer.holds(other)
        if is_rival and other.key != value.key and sentences[other.key] == own:
            why = f"got passages that disagree: the answer repeats {value.text}, but another one says "
            beside = [(result, value.text), (result, other.text)]
            why += f"{other.text}."
            yield CONFLICTING_SOURCES.at(result.author, why, beside=beside, wrong=value.key, right=other.key)
            return


def _sentence(node: Node, number: Value) -> list[str]:
    """The words that lead up to the number, if they are prose and not a field's name."""
    lead = re.split(r"[.!?\]] |[\n\"':,]", node.text[max(0, number.start - 120) : number.start])[-1]
    return words(lead)


def _lost(case: Case) -> Iterator[Finding]:
    """The run had the expected answer in hand, and went on without it."""
    keys = {value.key for value in case.expected.values} or case.expected.terms
    keys = keys - case.task.keys - case.answer.keys
    holders = [node for node in case.nodes if keys <= node.keys and node.role is not Role.GIVEN]
    if not keys or not holders or not all(map(case.origin, keys)):
        return
    holder = holders[-1]
    if len(keys) == 1 and keys <= holder.figures and not holder.has_few_figures:
        return
    right = next((value for value in holder.values if value.key in keys), None)
    later = [n for n in case.after(holder) if n.authored and n.text and saw(n, holder) and not n.only_routes]
    loser = next((node for node in later if holder in node.heard), next(iter(later), None))
    # A step may name the right value, and make the wrong one of it.
    if holder.authored and len(holders) > 1 and any(v.key in holder.fresh for v in case.wrong_values):
        holder, loser = holders[-2], holder
    if loser is None:
        return
    wrong = {value.key for value in case.wrong_values if right and value.kind is right.kind}
    instead = next((value for value in loser.values if value.key in wrong), None)
    quote = right.text if right else str(min(keys, key=str))
    why = f"had the expected {short(quote)} from {place(holder)}, and "
    if instead is None or right is None:
        yield LOST_ANSWER.at(loser, f"{why}went on without it.", beside=[(holder, quote)])
        return
    # From another agent, the expected value may have come with a wrong meaning.
    is_misread = (
        holder in loser.heard and holder.has_few_figures and holder.holds(instead) and not loser.holds(right)
    )
    yield (WRONG_INPUT if is_misread else LOST_ANSWER).at(
        loser,
        f"{why}wrote {short(instead.text)} instead.",
        quote=instead.text,
        beside=[(holder, quote)],
        wrong=instead.key,
        right=right.key if holder.role is Role.RESULT else None,
        changes={instead.text: quote},
    )


def _miscalculation(case: Case, had: Value, needed: float, depth: int = 0) -> list[Finding]:
    """`needed` is what `had` would have had to be for the expected answer."""
    source = case.origin(had.key)
    if source is None or not had.number or not needed or needed in source.keys:
        return []
    inputs = [value for value in _inputs(case, had) if value.kind is Kind.NUMBER]
    for value in inputs if depth < _DEEPEST else ():
        ratio, gap = needed / had.number, needed - had.number
        options = (value.number * ratio, value.number / ratio, value.number + gap, value.number - gap)
        for option in dict.fromkeys(round(option, 2) for option in options if 0.01 <= option < 1e15):
            found = _wrong_input(case, value, option, source.author)
            if found := found or _miscalculation(case, value, option, depth + 1):
                return found
    if source.role is Role.RESULT and len(inputs) < 2:
        return []
    maker, target = source.author, Value(Kind.NUMBER, needed, written(needed), 0, had.unit)
    formula = case.numbers_at(maker).derive(target)
    # Some formula gives almost any number of one digit.
    is_chance = not formula or formula.may_be_chance or (depth and (formula.steps > 1 or needed < 10))
    if is_chance or not maker.authored:
        return []
    why = f"arrived at {had.text}, where {formula}, which is {target.text}, leads to the expected answer."
    beside = [(source, had.text)] if source is not maker else []
    changes = {had.text: written(needed, had.text)}
    return [WRONG_FORMULA.at(maker, why, quote=had.text, beside=beside, wrong=had.key, changes=changes)]


def _wrong_input(case: Case, had: Value, needed: float, user: Node) -> list[Finding]:
    """The needed number stood in the very step that the wrong one was taken from."""
    source = case.origin(had.key) or case.task
    if (
        needed <= (2 if source.role is Role.RESULT else 10)
        or needed == had.key
        or not {needed, had.key} <= source.keys
        or not source.has_few_figures
    ):
        return []
    if had.number <= 2:
        return []
    between = case.nodes[source.position + 1 : user.position]
    picker = next((n for n in between if n.authored and n.holds(had) and needed not in n.keys), user)
    if needed in picker.keys or not picker.authored:
        return []
    right = written(needed)
    why = f"used {had.text} from {place(source)}; the {right} beside it leads to the expected answer."
    beside, changes = [(source, right)], {had.text: right}
    return [
        WRONG_INPUT.at(
            picker, why, quote=had.text, beside=beside, wrong=had.key, right=needed, changes=changes
        )
    ]
