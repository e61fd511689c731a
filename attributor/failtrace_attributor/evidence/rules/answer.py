"""Working back from the answer to where its wrong part came from."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from failtrace.core.run import SymptomKind
from failtrace.core.verdict import Category
from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.finding import Finding, Rule, place, quoted, short
from failtrace_attributor.evidence.graph import Node, Role
from failtrace_attributor.evidence.relays import chooser_for, first_to_decide
from failtrace_attributor.evidence.rules.counterfactual import miscalculation
from failtrace_attributor.evidence.values import Key, Kind, Value, keys_in, whole_name
from failtrace_attributor.evidence.wording import STOP_WORDS, share, spelling, stems

ANSWER_ORIGIN = Rule("answer_origin", Category.OTHER)
UNSUPPORTED_CLAIM = Rule("unsupported_claim", Category.MISREAD_RESULT)
LASTING_ACTION = Rule("lasting_action", Category.OTHER)

_MOST_TRACED = 4
_DEEPEST = 3


def check(case: Case) -> Iterator[Finding]:
    if not case.failed or case.broke_off:
        return
    wrong = _wrong_values(case)
    actions = [node for node in case.authored() if node.changes_the_world and not case.failure_of(node)]
    if actions and not case.expected.text:
        # What such a run did is its outcome; that its last words repeat a tool's result means little.
        wrong = [value for value in wrong if case.plain and case.nodes[case.origins[value.key]].authored]
        why = f"made the failed run's first lasting change, with {short(actions[0].tool)}."
        yield LASTING_ACTION.at(actions[0], 0.15, why, quote=actions[0].tool)
        if case.plain and (chooser := chooser_for(case, actions[0])):
            why = f"chose what {short(actions[0].tool)} acted on in the failed run's first lasting change."
            yield LASTING_ACTION.at(chooser, 0.28, why, beside=[(actions[0], "")])
    weight = (0.55 if case.expected.text else 0.3) / max(len({case.origins[v.key] for v in wrong}), 1) ** 0.5
    if case.plain and case.expected.text and not {v.kind for v in wrong} & {v.kind for v in _missing(case)}:
        weight *= 0.35  # The miss lies in the words, and the answer's values may all be right.
    for value in wrong:
        yield from _trace(case, value, _Trail(value, weight))
    if (not wrong or weight < 0.2) and (case.plain or case.expected.text or not actions):
        yield from _wording(case)
        yield from _code(case)


@dataclass(frozen=True, slots=True)
class _Trail:
    """A walk back from one value of the answer."""

    final: Value
    weight: float
    depth: int = 0

    def ends(self, case: Case, value: Value) -> str:
        """How a reason ties the value to the answer."""
        leads = "the answer repeats"
        if value is not self.final:
            leads = f"the answer's {short(self.final.text)} follows from"
        return f"which {leads}{_expected(case)}."


def _expected(case: Case) -> str:
    return f" ({short(case.expected.text)} was expected)" if case.expected.text else ""


def _missing(case: Case) -> list[Value]:
    """A lone word in capitals may be a name, though it opens the expected answer."""
    text = case.expected.text.strip()
    named = [Value(Kind.NAME, text.lower(), text, 0)] if text.istitle() else []
    return [value for value in case.expected.values or named if value.key not in case.answer.keys]


def _wrong_values(case: Case) -> list[Value]:
    """The values of the answer that the run produced and nothing vouches for; of those, the likeliest."""

    def produced(node: Node) -> list[Value]:
        return [v for v in node.values if v.key not in case.vouched and case.origin(v.key)]

    values, missing = produced(case.answer), _missing(case)
    kinds = {value.kind for value in missing}
    told = case.run.symptom if case.shows(SymptomKind.REPORTED, SymptomKind.JUDGED) else None
    complaint = keys_in(told.text[:1000]) if told else set()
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


def _trace(case: Case, value: Value, trail: _Trail) -> Iterator[Finding]:
    source = case.origin(value.key)
    if source is None:
        return
    if source.authored and not source.brief and case.task.text and case.task.text in source.text:
        # A step that quotes the whole task is a briefing: the next step to use its value adopts it.
        source = next((node for node in case.after(source, 40) if value.key in node.keys), source)
    if value is trail.final and (found := miscalculation(case, value)):
        yield found
        if found.weight >= 0.5:
            return
    if source.role is Role.RESULT:
        yield from _from_a_tool(case, value, source, trail)
    else:
        yield from _from_an_agent(case, value, source, trail)


def _from_a_tool(case: Case, value: Value, result: Node, trail: _Trail) -> Iterator[Finding]:
    call, ending = result.author, trail.ends(case, value)
    offered = {other.key for other in result.values if other.kind is value.kind and other.key in result.fresh}
    takers = (node for node in case.after(result) if node.authored and value.key in node.keys)
    picker = next((node for node in takers if not offered <= node.keys), None)
    if picker:
        why = f"picked {short(value.text)} out of {place(result)}, {ending}"
        weight, beside = trail.weight * (0.8 if case.plain else 0.6), [(result, value.text)]
        yield ANSWER_ORIGIN.at(
            picker,
            weight,
            why,
            quote=value.text,
            beside=beside,
            wrong=value.key,
            category=Category.MISREAD_RESULT,
        )
    inputs = [other for other in call.values if _is_open(case, other.key, call)] if call.brief else []
    # A lookup of one thing that it was told to look up leaves the caller little room for error.
    no_choice = call.role is Role.CALL and len(call.arguments) <= 1 and len(call.values) <= 1
    room = 0.55 if no_choice else 0.65 if inputs else 0.85
    if call.role is Role.CALL and not call.arguments and call.text.endswith(("()", "({})")):
        room = 0.4
    if case.plain and picker and no_choice and not case.expected.text:
        room *= 0.6  # The choice was the picker's.
    elif case.plain and no_choice and not case.expected.text and not trail.depth:
        yield from _decision(case, result)
    act = "wrote the code that printed" if "```" in call.text else "made the call that returned"
    yield ANSWER_ORIGIN.at(
        call,
        trail.weight * room,
        f"{act} {short(value.text)}, {ending}",
        beside=[(result, value.text)] if call is not result else [],
        wrong=value.key,
        category=Category.WRONG_TOOL_ARGUMENT if call.role is Role.CALL else None,
    )
    yield from _trace_inputs(case, inputs, replace(trail, weight=trail.weight * 0.6))


def _decision(case: Case, result: Node) -> list[Finding]:
    decider = first_to_decide(case, result)
    why = f"was the first to make something else of {place(result)}, which the answer rests on."
    return [ANSWER_ORIGIN.at(decider, 0.26, why, beside=[(result, "")])] if decider else []


def _from_an_agent(case: Case, value: Value, source: Node, trail: _Trail) -> Iterator[Finding]:
    derivation = case.derive(value, source) if source.brief else None
    inputs = []
    if derivation and not derivation.may_be_chance:
        at_hand = [*source.values, *case.numbers_at(source).values]
        inputs = [v for v in at_hand if v.key in derivation.operands and _is_open(case, v.key, source)]
    # No formula gives the expected number from these inputs, or `miscalculation` would have found it.
    own, passed_back = (0.5, 1.0) if case.wanted else (0.7, 0.8)
    text = whole_name(case.answer.text, value) if value is trail.final else value.text
    act = "was the first to give" if value.key in source.fresh else "took up"
    category = Category.WRONG_CALCULATION if derivation else Category.INVENTED_VALUE
    yield ANSWER_ORIGIN.at(
        source,
        trail.weight * (own if inputs else 1),
        f"{act} {short(text)}, {trail.ends(case, value)}",
        quote=value.text,
        wrong=value.key,
        category=Category.WRONG_TOOL_ARGUMENT if source.role is Role.CALL else category,
    )
    yield from _trace_inputs(case, inputs, replace(trail, weight=trail.weight * passed_back))


def _is_open(case: Case, key: Key, user: Node) -> bool:
    """Whether an input may itself be the wrong part."""
    return key not in case.vouched and case.origin(key) not in (None, user)


def _trace_inputs(case: Case, inputs: list[Value], trail: _Trail) -> Iterator[Finding]:
    distinct = list({value.key: value for value in inputs}.values())[:3]
    for value in distinct if trail.depth < _DEEPEST else ():
        onward = _Trail(trail.final, trail.weight / len(distinct) ** 0.5, trail.depth + 1)
        yield from _trace(case, value, onward)


def _wording(case: Case) -> Iterator[Finding]:
    """An answer with no value to follow: the step that brought in most of its words."""
    if case.plain:
        novel = set(case.answer.stems - case.expected.stems - case.task.stems)
        brought: list[tuple[Node, int, str]] = []
        for node in case.nodes:
            # The answer always has words of its own, so it counts only when it is little else.
            if (new := node.stems & novel - stems(" ".join(node.arguments))) and (
                node is not case.nodes[-1] or not brought
            ):
                novel -= new
                receipt = node.role is Role.RESULT and node.author.changes_the_world
                if node.role is not Role.GIVEN and not receipt:
                    brought.append((node, len(new), spelling(node.text, min(new))))
    else:
        said = {key for key in case.answer.keys - case.expected.keys - STOP_WORDS if isinstance(key, str)}
        origins = [(origin, word) for word in sorted(said) if (origin := case.origin(word))]
        counts = Counter(origin.position for origin, _ in origins)
        brought = [(origin, counts[origin.position], word) for origin, word in origins]
    if case.plain and brought and brought[0][0] is case.nodes[-1]:
        if case.expected.text:
            why = f"answered {quoted(case.answer.text)}, which no earlier step had said{_expected(case)}."
            yield ANSWER_ORIGIN.at(case.nodes[-1].author, 0.17, why)
    elif brought and (
        case.expected.text or not case.plain or any(node.role is Role.RESULT for node in case.nodes)
    ):
        source, _, word = max(brought, key=lambda item: (item[0].authored or not case.plain, item[1]))
        why = f"brought in {quoted(word)}, which the answer repeats{_expected(case)}."
        weight = 0.28 if case.expected.text and (source.authored or not case.plain) else 0.17
        beside = [] if source.authored else [(source, word)]
        decided = _decision(case, source) if case.plain and source.role is Role.RESULT else []
        yield from decided or [ANSWER_ORIGIN.at(source.author, weight, why, quote=word, beside=beside)]
    if case.plain:
        yield from _departure(case)


def _code(case: Case) -> Iterator[Finding]:
    """What the run made is a program: the step that first wrote most of its last version."""
    drafts = [node for node in case.authored() if "```" in node.text]
    if drafts and (code := keys_in(max(drafts[-1].text.split("```")[1::2], key=len))):
        writer = next((node for node in drafts if share(code, node.keys) >= 0.6), drafts[-1])
        yield ANSWER_ORIGIN.at(
            writer, 0.18, "first wrote the code that the failed run ended with.", quote="```"
        )


def _departure(case: Case) -> Iterator[Finding]:
    """The first reply that has next to nothing in common with what it replies to."""
    informed = False
    for before, node in pairwise(case.nodes):
        informed = informed or before.role is Role.RESULT or (before.authored and bool(case.expected.text))
        own = node.stems - case.task.stems - case.expected.stems
        if not informed or node.role is not Role.CLAIM or not own or before.author.changes_the_world:
            continue
        told = frozenset().union(*(other.stems for other in case.before(node, 3)))
        relays = any(value.key not in node.fresh | case.task.keys for value in node.values)
        if share(own, told) < 0.25 and not relays:
            why = f"said {quoted(node.text)}, which nothing in {place(before)} supports."
            yield UNSUPPORTED_CLAIM.at(node, 0.2, why, beside=[(before, "")])
            return
