"""What a suspect step might have said instead."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from itertools import chain, combinations, islice, product

from failtrace.core.run import Run, Step, StepKind
from failtrace.core.tool_calls import read_arguments, write_call
from failtrace.core.values import Key, Kind, Value, keys_in, written
from failtrace_attributor.evidence.wording import STOP_WORDS
from failtrace_attributor.replay.formulas import formulas
from failtrace_attributor.replay.original import is_call
from failtrace_attributor.replay.step_inputs import (
    READ_LIMIT,
    StepInputs,
    is_authored,
    numbers_in,
    substituted,
    value_keys,
    values,
)

_GUESSES = 5
_MOST_PAIRS, _MOST_SWAPS = 16, 24
_CALL_WITHIN = re.compile(r"\b[\w-]{1,80}\(\{.*\}\)", re.DOTALL)

Swap = tuple[Key, str]
"""A wrong value, and the text of the right one."""


class Source(StrEnum):
    JUDGE = "judge"
    EVIDENCE = "evidence"
    PASSING_RUN = "passing run"
    REPLAY = "replay"
    """The correction of a later step showed what this one should have said."""
    FRESH_SAMPLE = "fresh sample"
    INPUT = "input"
    """A value that the step was shown or could work out."""


@dataclass(frozen=True)
class Correction:
    source: Source
    text: str | None = None
    """The step's whole content. None asks the model again."""


def as_content(fix: str, step: Step) -> str:
    """A judge often wraps the call that it wants in a sentence."""
    call = _CALL_WITHIN.search(fix[:READ_LIMIT]) if step.tool and is_authored(step) else None
    return call[0] if call and is_call(call[0]) else fix


def swaps_between(old: str, new: str) -> list[Swap]:
    """Each value that only `old` holds, with those of its kind and unit that only `new` holds."""
    before, after = keys_in(old), keys_in(new)
    wrong = [value for value in values(old) if value.key not in after and value.kind is not Kind.NAME]
    right = [value for value in values(new) if value.key not in before]
    pairs = [(one, other) for one in wrong for other in right if one.kind is other.kind]
    pairs = [(one, other) for one, other in pairs if one.unit == other.unit] or pairs
    return [(one.key, other.text) for one, other in pairs[:_MOST_PAIRS]]


def traced_back(swaps: Sequence[Swap], run: Run, inputs_of: Callable[[Step], StepInputs]) -> list[Swap]:
    """Adds what follows from the swaps: if 4 x 180 = 720 should be 600, then 180 should be 150."""
    found = list(dict.fromkeys(swaps))
    for wrong, text in found:  # The list grows as it is read.
        if len(found) >= _MOST_SWAPS:
            break
        first = next((step for step in run.steps if wrong in value_keys(step.content)), None)
        if first is None or not isinstance(wrong, float):
            continue
        for formula, right in product(formulas(wrong, inputs_of(first).numbers)[:4], numbers_in(text)[:1]):
            for position, operand in enumerate(formula.operands):
                needed = formula.operand_for(right, position)
                if needed and (operand, written(needed)) not in found:
                    found.append((operand, written(needed)))
    return found


def with_swaps(inputs: StepInputs, swaps: Sequence[Swap]) -> list[str]:
    """The step with each wrong value put right, where its input lets it know the right one."""
    content, changes = inputs.step.content, []
    for wrong, right in swaps:
        for value in (value for value in values(content) if value.key == wrong):
            numbers = numbers_in(right) if value.kind is Kind.NUMBER else []
            changes.append((value.text, written(numbers[0], value.text) if numbers else right))
    texts = [substituted(content, [change]) for change in dict.fromkeys(changes)]
    return [text for text in texts if not inputs.unknowable(text)][:2]


def guesses(inputs: StepInputs, run: Run) -> list[str]:
    if not is_authored(inputs.step):
        return []
    found = chain(_rescaled(inputs, run.answer or "", run.expected or ""), _guesses(inputs))
    sound = (text for text in found if text != inputs.step.content and not inputs.unknowable(text))
    return list(islice(dict.fromkeys(sound), _GUESSES))


def _rescaled(inputs: StepInputs, answer: str, expected: str) -> Iterator[str]:
    """If the answer is off by a factor, so may be a number here."""
    given, wanted = numbers_in(answer)[-1:], numbers_in(expected)[-1:]
    if not (any(given) and any(wanted)) or given == wanted:
        return
    for value in values(inputs.step.content)[:6]:
        if value.kind is Kind.NUMBER and value.key:
            scaled = round(value.number * wanted[0] / given[0], 2)
            yield substituted(inputs.step.content, [(value.text, written(scaled, value.text))])


def _guesses(inputs: StepInputs) -> Iterator[str]:
    step, content = inputs.step, inputs.step.content
    held, unsourced = values(content), inputs.unsourced()
    if step.kind is StepKind.MESSAGE and inputs.ancestors and not unsourced:
        yield from _in_full(content, inputs.ancestors[0])
    for value in unsourced[:2]:
        for other in _alternatives(inputs, value)[:2]:
            yield substituted(content, [(value.text, other)])
    if step.tool and (arguments := read_arguments(content)):
        for name, given in arguments.items():
            if isinstance(given, str) and not keys_in(given) & inputs.keys:
                yield from (
                    write_call(step.tool, arguments | {name: word}) for word in _words_like(given, inputs)
                )
        for one, other in combinations(list(arguments)[:5], 2):
            if type(arguments[one]) is type(arguments[other]):
                yield write_call(step.tool, arguments | {one: arguments[other], other: arguments[one]})
    elif len(pair := [value.text for value in held if value.kind is Kind.NUMBER]) == 2:
        yield substituted(content, [(pair[0], pair[1]), (pair[1], pair[0])])
    choices = [(value, _alternatives(inputs, value)) for value in held[:6]]
    for rank in range(3):
        for value, others in choices:
            yield from (substituted(content, [(value.text, other)]) for other in others[rank : rank + 1])


def _in_full(content: str, told: Step) -> Iterator[str]:
    """For a message that left something out: what it was last told, in its place or after it."""
    held, given = value_keys(content), value_keys(told.content)
    if given - held:
        is_report = not held or (told.kind is StepKind.TOOL_RESULT and held <= given)
        yield told.content if is_report else f"{content}\n{told.content}"


def _alternatives(inputs: StepInputs, value: Value) -> list[str]:
    """Values of its kind that the step was shown and did not use: first in its unit, then the latest."""
    used = value_keys(inputs.step.content)
    shown = [other for text in inputs.texts[:8] for other in values(text)]
    unit = value.unit or next((other.unit for other in shown if other.key == value.key), None)
    alike = [other for other in shown if other.kind is value.kind and other.key not in used]
    alike.sort(key=lambda other: bool(unit) and other.unit != unit)
    return list(dict.fromkeys(other.text for other in alike))


def _words_like(given: str, inputs: StepInputs) -> list[str]:
    """For an argument that came from nowhere: the words of the latest input, those spelt like it first."""
    words = dict.fromkeys(re.findall(r"[^\W\d][\w-]{2,}", " ".join(inputs.texts[:1])[:READ_LIMIT]))
    return get_close_matches(given[:100], [word for word in words if word.lower() not in STOP_WORDS], 3, 0)
