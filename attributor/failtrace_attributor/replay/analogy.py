"""What a step would have said, had it done with its input what the passing runs did with theirs.

A passing run on another task is a worked example. Lining its earlier steps up with this run's shows which
value stands for which, and its step is then rewritten in this run's values. So a step that merely passes on
a bad value agrees with the examples, and the step that went wrong does not.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from failtrace.core.run import Outcome, Run, Step, StepKind
from failtrace.core.values import written
from failtrace_attributor.replay.formulas import formulas
from failtrace_attributor.replay.original import is_call, place_of, places
from failtrace_attributor.replay.step_inputs import READ_LIMIT, ancestors, gist, values

_EXAMPLES = 8
_STEPS_LINED_UP = 30
_LONGEST_PHRASE = 4
_NEARLY_THE_SAME = 0.7
_A_NUMBER, _A_CODE = "0", "a0"
_VALUE_SHAPES = frozenset((_A_NUMBER, _A_CODE))
_TOKEN = re.compile(r"\w+(?:(?:[-./@:]|(?<=\d),(?=\d{3}\b))\w+)*")
_NUMBER = re.compile(r"\d[\d,]{0,20}(?:\.\d{1,20})?")


@dataclass(frozen=True)
class Expectation:
    agrees: bool = False
    """The step holds the values that most examples lead one to expect."""
    departs: bool = False
    """No example leads to the step, and many lead to one other."""
    texts: tuple[str, ...] = ()
    """What else the examples would have it say, likeliest first."""


class _Meaning(NamedTuple):
    text: str
    before: str
    after: str


_Meanings = dict[tuple[str, ...], list[_Meaning]]
"""For a phrase of the example, what it stands for in this run, latest first, and the words around it."""


class Analogy:
    def __init__(self, run: Run, similar: Sequence[Run]) -> None:
        self._run = run
        sound = [other for other in similar if other.outcome is Outcome.PASSED] or similar
        self._peers = [other for other in sound if other.trace_id != run.trace_id]
        twins = [other for other in self._peers if other.task == run.task]
        alike = sorted(self._peers, key=lambda other: -len({*_words(other.task)} & {*_words(run.task)}))
        self._examples = [places(other) for other in (twins or alike)[:_EXAMPLES]]
        self._known: dict[int, Expectation] = {}

    def expectation(self, step: Step) -> Expectation:
        if step.index not in self._known:
            texts = self._results(step) if step.kind is StepKind.TOOL_RESULT else self._rewritten(step)
            self._known[step.index] = self._weighed(step, texts)
        return self._known[step.index]

    def _results(self, step: Step) -> list[str]:
        """A tool's result follows from nothing in the run, so only the very same call is an example."""
        call = _call_of(self._run, step)
        return [
            other.content
            for peer in self._peers
            for other in peer.steps
            if other.kind is StepKind.TOOL_RESULT and other.tool == step.tool and not other.error
            if _call_of(peer, other) == call
        ]

    def _rewritten(self, step: Step) -> list[str]:
        if step.kind is StepKind.TASK or not self._examples:
            return []
        earlier = ancestors(self._run, step)
        nearest_and_task = [*earlier[:1], *earlier[-1:], *earlier[1:-1][:_STEPS_LINED_UP]]
        lined_up = [(place_of(self._run, ours), ours) for ours in nearest_and_task]
        place, texts = place_of(self._run, step), []
        for example in self._examples:
            model = example.get(place)
            if model and model.kind is not StepKind.TOOL_RESULT and len(model.content) <= READ_LIMIT:
                meanings: _Meanings = defaultdict(list)
                for at, ours in lined_up:
                    for phrase, meaning in (
                        _line_up(example[at].content, ours.content) if at in example else ()
                    ):
                        meanings[phrase].append(meaning)
                texts.append(_rewrite(model.content, meanings))
        return texts

    def _weighed(self, step: Step, texts: list[str]) -> Expectation:
        if not texts:
            return Expectation()
        by_gist: dict[object, list[str]] = defaultdict(list)
        for text in texts:
            by_gist[self._gist(text)].append(text)
        own = by_gist.pop(self._gist(step.content), [])
        others = sorted(by_gist.values(), key=len, reverse=True)
        votes = len(others[0]) if others else 0
        likeliest = [Counter(group).most_common(1)[0][0] for group in others[:2]]
        agrees = len(own) >= votes
        if own and _words(step.content) not in map(_words, own):
            # The same values in other words matter only where a word or two make a decision.
            nearest = max(own, key=lambda text: _likeness(text, step.content))
            if not values(step.content) or _likeness(nearest, step.content) >= _NEARLY_THE_SAME:
                likeliest.insert(0 if agrees else len(likeliest), nearest)
        return Expectation(agrees, not own and 3 * votes >= len(texts), tuple(likeliest))

    def _gist(self, text: str) -> object:
        """What is left of a step when its wording is set aside."""
        if is_call(text):
            return tuple(
                float(word.replace(",", "")) if _NUMBER.fullmatch(word) else word for word in _words(text)
            )
        named = {agent.lower() for agent in self._run.agents}.intersection(_words(text))
        return bool(text.strip()), gist(text), frozenset(named)


def _call_of(run: Run, result: Step) -> str | None:
    earlier = reversed(run.steps[: run.positions[result.index]])
    calls = (step for step in earlier if step.kind is StepKind.TOOL_CALL and step.tool == result.tool)
    return next((call.content for call in calls if call.call_id == result.call_id), None)


def _words(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text[:READ_LIMIT].lower()))


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, _words(one), _words(other)).ratio()


@lru_cache(maxsize=4096)
def _line_up(theirs: str, ours: str) -> tuple[tuple[tuple[str, ...], _Meaning], ...]:
    old, tokens = _words(theirs), list(_TOKEN.finditer(ours[:READ_LIMIT]))
    shapes = [[_shape(word) for word in _TOKEN.findall(text[:READ_LIMIT])] for text in (theirs, ours)]
    paired = _by_neighbours(*shapes)
    spans = [(at, at + 1, other, other + 1) for at, other in paired.items()]
    for tag, start, end, first, last in SequenceMatcher(None, shapes[0], shapes[1], False).get_opcodes():
        if end - start == last - first and (tag == "equal" or end - start <= _LONGEST_PHRASE):
            pairs = zip(range(start, end), range(first, last), strict=True)
            spans += [
                (at, at + 1, other, other + 1)
                for at, other in pairs
                if at not in paired and (shapes[0][at] == _A_NUMBER) == (shapes[1][other] == _A_NUMBER)
            ]
        elif tag == "replace" and max(end - start, last - first) <= _LONGEST_PHRASE:
            spans += [(start, end, first, last)] if _VALUE_SHAPES.isdisjoint(shapes[0][start:end]) else []
    around = ("", *old, "")
    return tuple(
        (
            old[start:end],
            _Meaning(ours[tokens[first].start() : tokens[last - 1].end()], around[start], around[end + 1]),
        )
        for start, end, first, last in spans
    )


def _shape(word: str) -> str:
    """Values of a kind all look alike to the matcher, or it would pair two that are equal by chance."""
    if _NUMBER.fullmatch(word):
        return _A_NUMBER
    return _A_CODE if any(map(str.isdigit, word)) else word.lower()


def _by_neighbours(theirs: list[str], ours: list[str]) -> dict[int, int]:
    """Pairs the values that a word beside them marks out, wherever in the sentence they stand."""
    paired: dict[int, int] = {}
    for side in (1, -1, 0):
        marked: list[dict[tuple[str, str], list[int]]] = [defaultdict(list), defaultdict(list)]
        for shapes, found, taken in zip((theirs, ours), marked, (paired, {*paired.values()}), strict=True):
            for at, shape in enumerate(shapes):
                if (
                    at not in taken
                    and 0 <= at + side < len(shapes)
                    and (shape == _A_CODE or (side and shape == _A_NUMBER))
                ):
                    found[shape, shapes[at + side]].append(at)
        for mark, spots in marked[0].items():
            if len(spots) == len(marked[1][mark]) == 1:
                paired[spots[0]] = marked[1][mark][0]
    return paired


def _rewrite(text: str, meanings: _Meanings) -> str:
    tokens, words = list(_TOKEN.finditer(text)), _words(text)
    around, in_call = ("", *words, ""), is_call(text)
    numbers = {
        _number(phrase[0]): _number(known[0].text)
        for phrase, known in meanings.items()
        if len(phrase) == 1 and _NUMBER.fullmatch(phrase[0]) and _NUMBER.fullmatch(known[0].text)
    }
    pieces, copied, at = [], 0, 0
    while at < len(tokens):
        token = tokens[at]
        length = next((n for n in range(_LONGEST_PHRASE, 1, -1) if words[at : at + n] in meanings), 1)
        length = min(length, len(tokens) - at)
        known, new = meanings.get(words[at : at + length]), None
        if in_call and (at == 0 or text.startswith('":', token.end())):
            length = 1  # The names of the tool and its parameters are the program's, not the task's.
        elif length == 1 and _NUMBER.fullmatch(token[0]) and not known:
            new = _worked_out(token[0], numbers)
        elif known:
            best = max(
                known, key=lambda one: (one.before == around[at]) + (one.after == around[at + length + 1])
            )
            new = best.text.replace(",", "") if in_call and _NUMBER.fullmatch(best.text) else best.text
        if new is not None and _words(new) != words[at : at + length]:
            pieces += [text[copied : token.start()], new]
            copied = tokens[at + length - 1].end()
        at += length
    return "".join([*pieces, text[copied:]])


def _worked_out(text: str, numbers: dict[float, float]) -> str | None:
    """A number that the example had not seen before, by the same sum on this run's numbers."""
    target = _number(text)
    if target not in numbers:
        found = formulas(target, list(numbers))
        if not found:
            return None
        result = round(found[0].on([numbers[operand] for operand in found[0].operands]), 2)
        earlier = dict(numbers)
        numbers.clear()
        numbers.update({target: result} | earlier)
    return written(numbers[target], text)


def _number(text: str) -> float:
    return float(text.replace(",", ""))
