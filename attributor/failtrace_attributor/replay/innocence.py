"""Why a correction that flips the outcome may still prove nothing against its step.

Any step on the way from a fault to the answer can be rewritten so that the run succeeds. The step is at
fault only if it could have said the right thing: the right value was before it, and the wrong one was
not handed to it.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher

from failtrace.core.run import Run, Step
from failtrace_attributor.evidence import Analysis, analyse
from failtrace_attributor.evidence.values import Key, keys_in, written
from failtrace_attributor.evidence.wording import STOP_WORDS
from failtrace_attributor.replay.analogy import Analogy
from failtrace_attributor.replay.corrections import Source
from failtrace_attributor.replay.formulas import formulas
from failtrace_attributor.replay.original import Original, place_of, places
from failtrace_attributor.replay.reading import (
    READ_LIMIT,
    Sight,
    gist,
    is_authored,
    numbers_in,
    substituted,
    value_keys,
    values,
)

_STRONG = 0.5
_STEPS_LOOKED_BACK = 40
_SLIP = 10
"""A slip in arithmetic stays within this factor of the right result."""

Refuted = Mapping[int, Collection[str | None]]
"""The steps that no correction has helped, each with those that were tried."""


@dataclass(frozen=True)
class Objection:
    reason: str
    origin: Step | None = None
    """The step to try instead."""
    correction: str | None = None
    """What the replay shows that step should have said."""


class Innocence:
    def __init__(self, original: Original, analysis: Analysis, analogy: Analogy) -> None:
        self._original, self._analysis, self._analogy = original, analysis, analogy
        self._sights: dict[int, Sight] = {}

    def sight(self, step: Step) -> Sight:
        if step.index not in self._sights:
            self._sights[step.index] = Sight(self._original, step)
        return self._sights[step.index]

    def objection(self, step: Step, text: str, source: Source, refuted: Refuted) -> Objection | None:
        if text.strip() == step.content.strip():
            return Objection("the step said the same again")
        sight = self.sight(step)
        authored = [other for other in sight.ancestors[:_STEPS_LOOKED_BACK] if is_authored(other)][::-1]
        for wrong, right in self._exchanged(sight, text):
            for origin in (other for other in authored if self._brought_in(other, wrong, right, sight)):
                carried = _carried(origin.content, wrong, right, text)
                is_made_up = not self.sight(origin).accounts_for(wrong, origin.content)
                if is_made_up or carried not in refuted.get(origin.index, ()):
                    reason = f"it only builds on {_shown(wrong)} from step {origin.index}"
                    return Objection(reason, origin, carried)
        earlier = [other for other in authored if other.index not in refuted]
        if source not in (Source.PASSING_RUN, Source.FRESH_SAMPLE) and (
            doubt := self._makes_up_for(sight, text, earlier)
        ):
            return doubt
        # A passing run's tool result and a model's own new reply are real, wherever their values come from.
        is_real = source is Source.FRESH_SAMPLE or (source is Source.PASSING_RUN and not is_authored(step))
        new = [value for value in values(text) if value.key not in keys_in(step.content)]
        unknowable = [] if is_real else [value for value in new if not sight.accounts_for(value.key, text)]
        invented = [value for value in sight.unsourced() if value.key not in keys_in(text)]
        for value in unknowable:
            if lost := self._lost_on_the_way(sight, value.key, earlier):
                return lost
        if unknowable and not self._may_bring_news(
            sight, bool(invented), {value.key for value in unknowable}
        ):
            return Objection(f"the correction supplies {unknowable[0].text}, which the step could not know")
        # A number that takes a long sum to reach may have gone wrong for want of any of its parts.
        is_own_fault = is_authored(step) and invented and all(value.key in sight.keys for value in new)
        if not is_own_fault and (doubted := next(filter(self.is_doubtful, earlier), None)):
            return Objection(f"its input, step {doubted.index}, is itself in doubt", doubted)
        return None

    def is_doubtful(self, step: Step) -> bool:
        expectation = self._analogy.expectation(step)
        if expectation.agrees or expectation.departs:
            return expectation.departs
        return not step.content.strip() or _weight(self._analysis, step) >= _STRONG

    def cancels_out(self, step: Step, healed: Run) -> Objection | None:
        """Two wrongs can make a right: values swapped on purpose, before a step that swaps them."""
        corrected = places(healed).get(place_of(self._original.run, step))
        if corrected and _weight(analyse(healed), corrected) >= max(
            _STRONG, _weight(self._analysis, step) + 0.2
        ):
            return Objection("the correction is itself a mistake, which cancels out a later one")
        return None

    def only_steers(self, step: Step, text: str, later: Step, later_text: str) -> bool:
        """Passing runs settle it where they show the earlier step to be the odd one."""
        expect = self._analogy.expectation
        if expect(step).departs and not expect(later).departs:
            return False
        return _is_beside_the_point(self.sight(step), text, self.sight(later), later_text)

    def shares_the_doubt(self, step: Step, text: str, later: Step) -> Objection | None:
        """Of two like values, did one step mix up their places, or the next take the wrong one?"""
        before, after = values(step.content), values(text)
        if len(before) != len(after) or self._analogy.expectation(later).departs:
            return None
        if value_keys(later.content) & {
            old.key for old, new in zip(before, after, strict=True) if old.key != new.key
        }:
            return Objection(f"correcting step {step.index}, which gave it that value, succeeds too")
        return None

    def sidesteps(self, step: Step, text: str, healed: Run) -> Objection | None:
        """With a sound value added or left out, a later step may get right what it always could have."""
        if value_keys(text) == value_keys(step.content):
            return None
        run, instead = self._original.run, places(healed)
        for place, later in places(run).items():
            new = instead[place].content if place in instead else later.content
            if later.index > step.index and is_authored(later) and gist(new) != gist(later.content):
                beside = self.only_steers(step, text, later, new)
                if beside and not self.objection(later, new, Source.PASSING_RUN, {step.index: [text]}):
                    return Objection(f"other words only avoid the mistake of step {later.index}", later, new)
                break
        return None

    def _makes_up_for(self, sight: Sight, text: str, earlier: list[Step]) -> Objection | None:
        """The expected answer heals any late step, and among many numbers some sum is apt to give it."""
        expected = keys_in(self._original.run.expected or "")
        near = sight.ancestors[:_STEPS_LOOKED_BACK]
        unproven = [step for step in earlier if not self._analogy.expectation(step).agrees]
        for wrong, right in _replacements(sight.step.content, text):
            if not (isinstance(wrong, float) and isinstance(right, float) and right in expected):
                continue
            if right in sight.keys or not (sums := formulas(right, sight.numbers)):
                continue
            attempts = () if wrong in sight.keys else formulas(wrong, sight.numbers)
            used = set(sums[0].operands)
            if any(used.issuperset(attempt.operands) for attempt in attempts):
                continue  # It had the right figures, and made the wrong thing of them.
            dropped = {operand for attempt in attempts[:1] for operand in attempt.operands} - used
            for call in (step for step in near if step.tool and not self._analogy.expectation(step).agrees):
                results = (
                    one.content for one in near if not is_authored(one) and call.index in one.depends_on
                )
                if dropped.intersection(numbers_in(*results)):
                    return Objection(f"the correction only works round the result of step {call.index}", call)
            is_slip = abs(right) / _SLIP <= abs(wrong) <= abs(right) * _SLIP
            if not is_slip and unproven and not (told := unproven[-1]).tool:
                return Objection(f"it did no sum, and step {told.index} may have owed it the result", told)
        return None

    def _lost_on_the_way(self, sight: Sight, key: Key, earlier: list[Step]) -> Objection | None:
        """The value, or one that it follows from, was in the run, and some step did not pass it on."""
        unseen = [
            value.key
            for step in sight.ancestors
            for value in values(step.content)
            if value.key not in sight.keys
        ]
        needed = {key}
        if isinstance(key, float) and key not in unseen:
            known = [*sight.numbers[:3], *(number for number in unseen if isinstance(number, float))]
            needed = {operand for formula in formulas(key, known)[:1] for operand in formula.operands}
        for lost in needed.intersection(unseen):
            knew = [step for step in earlier if lost in self.sight(step).keys]
            dropper = next((step for step in reversed(knew) if not step.tool), None)
            return Objection(f"it was never told {_shown(lost)}", dropper)
        return None

    def _may_bring_news(self, sight: Sight, invented: bool, supplied: set[Key]) -> bool:
        """Whether the step's wrong value came from outside the run, as the right one then may."""
        if not is_authored(sight.step):
            arguments = numbers_in(*(call.content for call in sight.ancestors[:1]))
            computed = any(formulas(number, arguments) for number in numbers_in(sight.step.content))
            return not computed and not self._analogy.expectation(sight.step).agrees
        is_first = not any(map(is_authored, sight.ancestors))
        if supplied & keys_in(self._original.run.expected or "") and not is_first:
            return False
        return invented or (is_first and not values(sight.step.content))

    def _exchanged(self, sight: Sight, text: str) -> Iterator[tuple[Key, Key]]:
        """Each wrong value with its right one; and, where one sum gives both, the operand that differs."""
        for wrong, right in _replacements(sight.step.content, text):
            yield wrong, right
            if isinstance(wrong, float) and isinstance(right, float) and right not in sight.keys:
                operands = [number for number in dict.fromkeys(sight.numbers) if number != wrong][:12]
                for formula in formulas(wrong, operands):
                    for used in formula.operands:
                        for other in operands:
                            instead = [other if operand == used else operand for operand in formula.operands]
                            if other not in formula.operands and formula.gives(right, instead):
                                yield used, other

    def _brought_in(self, step: Step, wrong: Key, right: Key, later: Sight) -> bool:
        """Whether this step chose the wrong value, or made it up, rather than reported it."""
        held = keys_in(step.content)
        if wrong not in held or self._analogy.expectation(step).agrees:
            return False
        if right in held:
            return _mislabels(step.content, wrong, right, later.step.content)
        sight = self.sight(step)
        if right in later.keys and right not in sight.keys and sight.accounts_for(wrong, step.content):
            return False  # The right value came after it, and the later step had both to choose from.
        if wrong not in sight.keys:
            return True
        nearest = keys_in(sight.texts[0])
        return right in sight.keys and (right in nearest or wrong not in nearest)


def _is_beside_the_point(sight: Sight, text: str, later: Sight, later_text: str) -> bool:
    """Whether a correction only rewords its step, and so merely steers the later one clear of its mistake."""
    step = sight.step
    before, after = value_keys(step.content), value_keys(text)
    if (before - after and after - before) or (before == after and gist(text) != gist(step.content)):
        return False
    if step.tool or not (before or after) or any(value.key not in after for value in sight.unsourced()):
        return False
    replaced = _replacements(later.step.content, later_text)
    if any(_mislabels(step.content, *pair, later.step.content) for pair in replaced):
        return False
    right = value_keys(later_text) - keys_in(later.step.content)
    operands = [*numbers_in(later_text, text), *later.numbers]
    sums = [formula for key in right if isinstance(key, float) for formula in formulas(key, operands)]
    return (after - before).isdisjoint(right.union(*(formula.operands for formula in sums)))


def _mislabels(text: str, wrong: Key, right: Key, later_text: str) -> bool:
    """Whether the text gives the wrong value the unit that a later step needed, and the right one another."""
    units = {value.key: value.unit for value in values(text)}
    copied = [value for value in values(later_text) if value.key == wrong]
    needed = {value.unit for value in copied or values(later_text) if value.unit}
    return units.get(wrong) in needed and units.get(right) not in (None, *needed)


def _weight(analysis: Analysis, step: Step) -> float:
    return max((float(finding.is_fault) for finding in analysis.findings_at(step.index)), default=0.0)


def _replacements(old: str, new: str) -> Iterator[tuple[Key, Key]]:
    before, after = keys_in(old), keys_in(new)
    wrong = [value for value in values(old) if value.key not in after][:4]
    right = [value for value in values(new) if value.key not in before][:4]
    yield from ((one.key, other.key) for one in wrong for other in right if one.kind is other.kind)
    old_words, new_words = old[:READ_LIMIT].split(), new[:READ_LIMIT].split()
    for tag, start, end, first, last in SequenceMatcher(None, old_words, new_words).get_opcodes():
        if tag == "replace" and end - start == last - first == 1:
            gone, come = keys_in(old_words[start]) - after - STOP_WORDS, keys_in(new_words[first]) - before
            if len(gone) == len(come) == 1:
                yield gone.pop(), come.pop()


def _carried(content: str, wrong: Key, right: Key, correction: str) -> str:
    def spelling(key: Key, text: str) -> str:
        return next((value.text for value in values(text) if value.key == key), _shown(key))

    old = spelling(wrong, content)
    if right in keys_in(content):
        return substituted(content, [(old, spelling(right, content)), (spelling(right, content), old)])
    return substituted(content, [(old, spelling(right, correction))])


def _shown(key: Key) -> str:
    return written(key) if isinstance(key, float) else key
