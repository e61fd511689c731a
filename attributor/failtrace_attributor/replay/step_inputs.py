"""What a step was shown, and whether a correction of it follows from that."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from failtrace.core.replay import CallKind
from failtrace.core.run import Run, Step, StepKind
from failtrace.core.values import Key, Kind, Value, find_values, keys_in
from failtrace_attributor.replay.formulas import formulas, one_step
from failtrace_attributor.replay.original import Original

READ_LIMIT = 4000
_NEAREST_OPERANDS = 8
_SLIP = 10
"""A slip in arithmetic stays within this factor of the right result."""


@lru_cache(maxsize=4096)
def values(text: str) -> tuple[Value, ...]:
    return tuple(find_values(text[:READ_LIMIT]))


def value_keys(text: str) -> set[Key]:
    return {value.key for value in values(text)}


def numbers_in(*texts: str) -> list[float]:
    return [value.key for text in texts for value in values(text) if isinstance(value.key, float)]


def gist(text: str) -> frozenset[tuple[object, ...]]:
    """The values, with the wording set aside. Their order counts only among those of one kind and unit."""
    alike: dict[object, list[Key]] = defaultdict(list)
    for value in values(text):
        alike[value.kind, value.unit].append(value.key)
    return frozenset((group, *keys) for group, keys in alike.items())


def is_authored(step: Step) -> bool:
    return step.kind not in (StepKind.TASK, StepKind.TOOL_RESULT)


def ancestors(run: Run, step: Step) -> list[Step]:
    """The steps that could have reached this one, latest first."""
    wanted, found = set(step.depends_on), []
    for earlier in reversed(run.steps[: run.positions[step.index]]):
        if earlier.index in wanted or earlier.kind is StepKind.TASK:
            wanted.update(earlier.depends_on)
            found.append(earlier)
    return found


def substituted(text: str, changes: Iterable[tuple[str, str]]) -> str:
    """With all the changes made at once, and only to whole words and numbers."""
    new_texts = {old.lower(): new for old, new in changes if old}
    if not new_texts:
        return text
    choices = "|".join(map(re.escape, sorted(new_texts, key=len, reverse=True)))
    whole = re.compile(rf"(?<!\w)(?<!\d[.,])(?:{choices})(?!\w)(?![.,]\d)", re.IGNORECASE)
    return whole.sub(lambda match: new_texts.get(match[0].lower(), match[0]), text)


class StepInputs:
    """What a step was shown: a model call's own input, or else everything that could have reached it."""

    def __init__(self, original: Original, step: Step) -> None:
        self.step = step
        self._expected = keys_in(original.run.expected or "")
        self.ancestors = ancestors(original.run, step)
        call = original.calls.get(step.span_id or "")
        if call and call.kind is CallKind.MODEL and call.input:
            self.texts = [" ".join(_texts(json.loads(message)["parts"])) for message in reversed(call.input)]
        else:
            self.texts = [earlier.content for earlier in self.ancestors]
            self.texts.append(original.run.instructions.get(step.agent, ""))
        self.keys: set[Key] = set().union(*map(keys_in, self.texts))
        own = [number for number in numbers_in(step.content) if number in self.keys]
        task = [number for number in numbers_in(original.run.task) if number in self.keys]
        self.numbers = [*own, *numbers_in(*self.texts[:1]), *task, *numbers_in(*self.texts[1:])]
        """The likeliest operands first."""

    def accounts_for(self, key: Key, text: str) -> bool:
        """Whether the step could write this value of `text`, by copying it or by working it out."""
        if key in self.keys or not isinstance(key, float):
            return key in self.keys
        written = numbers_in(text)
        worked_out = written[: written.index(key)] if key in written else []
        return bool(formulas(key, self.numbers) or formulas(key, [*worked_out[-2:], *self.numbers]))

    def unknowable(self, correction: str) -> Value | None:
        """A value that the correction adds, and that the step could neither copy nor work out."""
        before, after = keys_in(self.step.content), keys_in(correction)
        removed = [value for value in values(self.step.content) if value.key not in after]
        # Among many numbers some sum gives almost any. So a step that tried no such sum is held
        # to have known the right number only if one operation on its latest input gives it.
        only_repeated = bool(removed) and all(value.key in self.keys for value in removed)
        operands = list(dict.fromkeys(numbers_in(*self.texts[:1])))[:_NEAREST_OPERANDS]
        for value in values(correction):
            if value.key in before or value.key in self.keys or self._is_wording(value):
                continue
            tried_no_sum = only_repeated or (value.key in self._expected and _is_no_slip(removed, value))
            if tried_no_sum and not any(round(result, 2) == value.key for result, _ in one_step(operands)):
                return value
            if not self.accounts_for(value.key, correction):
                return value
        return None

    def _is_wording(self, value: Value) -> bool:
        """A capitalised word may be a heading, so it counts as a fact only in the expected answer."""
        return value.kind is Kind.NAME and value.key not in self._expected

    def unsourced(self) -> list[Value]:
        content = self.step.content
        return [value for value in values(content) if not self.accounts_for(value.key, content)]


def _is_no_slip(removed: list[Value], right: Value) -> bool:
    """Whether the numbers that `right` replaces are all too far from it to be its sum gone wrong."""
    wrong = [abs(value.key) for value in removed if isinstance(value.key, float)]
    if not wrong or not isinstance(right.key, float):
        return False
    return not any(abs(right.key) / _SLIP <= number <= abs(right.key) * _SLIP for number in wrong)


def _texts(part: object) -> Iterator[str]:
    if isinstance(part, dict):
        for name, item in part.items():
            if name not in ("type", "id"):
                yield from _texts(item)
    elif isinstance(part, list):
        for item in part:
            yield from _texts(item)
    elif part is not None:
        yield str(part)
