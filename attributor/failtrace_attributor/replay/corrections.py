"""What a suspect step might have said instead."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from itertools import chain, combinations, islice, permutations

from failtrace.core.run import Run, Step, StepKind
from failtrace.core.tool_calls import read_arguments, write_call
from failtrace_attributor.evidence.values import Kind, Value, keys_in, written
from failtrace_attributor.evidence.wording import STOP_WORDS
from failtrace_attributor.replay.formulas import formulas, one_step
from failtrace_attributor.replay.original import is_call
from failtrace_attributor.replay.reading import (
    READ_LIMIT,
    Sight,
    is_authored,
    numbers_in,
    substituted,
    value_keys,
    values,
)

_GUESSES = 5
_CALL_WITHIN = re.compile(r"\b[\w-]{1,80}\(\{.*\}\)", re.DOTALL)


class Source(StrEnum):
    JUDGE = "judge"
    EVIDENCE = "evidence"
    PASSING_RUN = "passing run"
    REPLAY = "replay"
    """A correction of another step worked, and showed what this one should have said."""
    FRESH_SAMPLE = "fresh sample"
    INPUT = "input"
    """A guess among the values that the step was shown."""


@dataclass(frozen=True)
class Correction:
    source: Source
    text: str | None = None
    """The step's whole content. None asks the model again."""


def as_content(fix: str, step: Step) -> str:
    """A judge often wraps the call that it wants in a sentence."""
    call = _CALL_WITHIN.search(fix[:READ_LIMIT]) if step.tool and is_authored(step) else None
    return call[0] if call and is_call(call[0]) else fix


def guesses(sight: Sight, run: Run) -> list[str]:
    if not is_authored(sight.step):
        return []
    expected = run.expected or ""
    found = chain(_rescaled(sight, run.answer or "", expected), _guesses(sight, expected))
    return list(islice(dict.fromkeys(text for text in found if text != sight.step.content), _GUESSES))


def _rescaled(sight: Sight, answer: str, expected: str) -> Iterator[str]:
    """If the answer is off by a factor, so may be a number here: where the step could have had that one."""
    given, wanted = numbers_in(answer)[-1:], numbers_in(expected)[-1:]
    if not (any(given) and any(wanted)) or given == wanted:
        return
    within_reach = {round(result, 2) for result, _ in one_step(list(dict.fromkeys(sight.numbers))[:6])}
    for value in values(sight.step.content)[:6]:
        if value.kind is Kind.NUMBER:
            scaled = round(value.number * wanted[0] / given[0], 2)
            if scaled != value.number and (scaled in sight.keys or scaled in within_reach):
                yield substituted(sight.step.content, [(value.text, written(scaled, value.text))])


def _guesses(sight: Sight, expected: str) -> Iterator[str]:
    step, content = sight.step, sight.step.content
    held, unsourced = values(content), sight.unsourced()
    if step.kind is StepKind.MESSAGE and sight.ancestors and not unsourced:
        yield from _in_full(content, sight.ancestors[0])
    new = [value for value in held if value.kind is Kind.NUMBER and value.key not in sight.keys]
    for wanted in numbers_in(expected)[:2]:
        if wanted in sight.keys or formulas(wanted, sight.numbers):
            yield from (substituted(content, [(value.text, written(wanted))]) for value in new[-1:])
    for value in unsourced[:2]:
        for other in [*_alternatives(sight, value)[:2], *_near_misses(sight, value)[:2]]:
            yield substituted(content, [(value.text, other)])
    if step.tool and (arguments := read_arguments(content)):
        for name, given in arguments.items():
            if isinstance(given, str) and not keys_in(given) & sight.keys:
                yield from (
                    write_call(step.tool, arguments | {name: word}) for word in _words_like(given, sight)
                )
        for one, other in combinations(list(arguments)[:5], 2):
            if type(arguments[one]) is type(arguments[other]):
                yield write_call(step.tool, arguments | {one: arguments[other], other: arguments[one]})
    elif len(pair := [value.text for value in held if value.kind is Kind.NUMBER]) == 2:
        yield substituted(content, [(pair[0], pair[1]), (pair[1], pair[0])])
    choices = [(value, _alternatives(sight, value)) for value in held[:6]]
    for rank in range(3):
        for value, others in choices:
            yield from (substituted(content, [(value.text, other)]) for other in others[rank : rank + 1])


def _in_full(content: str, told: Step) -> Iterator[str]:
    """For a message that left something out: what it was last told, in its place or after it."""
    held, given = value_keys(content), value_keys(told.content)
    if given - held:
        is_report = not held or (told.kind is StepKind.TOOL_RESULT and held <= given)
        yield told.content if is_report else f"{content}\n{told.content}"


def _alternatives(sight: Sight, value: Value) -> list[str]:
    """Values of its kind that the step was shown and did not use: first in its unit, then the latest."""
    used = value_keys(sight.step.content)
    shown = [other for text in sight.texts[:8] for other in values(text)]
    unit = value.unit or next((other.unit for other in shown if other.key == value.key), None)
    alike = [other for other in shown if other.kind is value.kind and other.key not in used]
    alike.sort(key=lambda other: unit is not None and other.unit != unit)
    return list(dict.fromkeys(other.text for other in alike))


def _words_like(given: str, sight: Sight) -> list[str]:
    """For an argument that came from nowhere: the words of the latest input, those spelt like it first."""
    words = dict.fromkeys(re.findall(r"[^\W\d][\w-]{2,}", " ".join(sight.texts[:1])[:READ_LIMIT]))
    return get_close_matches(given[:100], [word for word in words if word.lower() not in STOP_WORDS], 3, 0)


def _near_misses(sight: Sight, value: Value) -> list[str]:
    """The sums that a slip in arithmetic may have been meant for."""
    if value.kind is not Kind.NUMBER:
        return []
    operands = list(dict.fromkeys(sight.numbers))[:5]
    sums = [result for result, _ in one_step(operands[:4])]
    sums += (
        rate * count + sign * extra for rate, count, extra in permutations(operands, 3) for sign in (1, -1)
    )
    results = {round(result, 2) for result in sums if result == round(result, 2)}
    near = sorted(results, key=lambda result: (abs(result - value.number), result))
    return [
        written(result, value.text) for result in near if abs(result - value.number) <= abs(value.number) / 2
    ]
