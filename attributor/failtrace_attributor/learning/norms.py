"""How each step departs from the like steps of the program's passing runs.

The departures name no value and no kind of fault, so what is learnt of them holds for faults not yet seen.
"""

import math
import re
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from failtrace.core.run import Run, Step
from failtrace.core.values import Key
from failtrace_attributor.evidence.graph import Graph, Node

_READ = 600
_WORD = re.compile(r"[^\W\d]+")
_NUMBER = re.compile(r"\d{1,15}(?:\.\d{1,15})?")
_MOST_STEPS = 6000
_USUAL = 0.9
_THE_START, _THE_END = "the start", "the end"


def move(step: Step) -> str:
    """What kind of step this is, in words that hold across the tasks of one program."""
    kind = step.kind.replace("_", " ")
    return f"{step.agent[:80]} {kind} {(step.tool or step.recipient or '')[:80]}".rstrip()


def move_at(graph: Graph, position: int) -> str:
    if position < 0:
        return _THE_START
    return move(graph.nodes[position].step) if position < len(graph.nodes) else _THE_END


@dataclass(frozen=True, slots=True)
class _Sketch:
    move: str
    before: str
    after: str
    words: frozenset[str]
    own_words: frozenset[str]
    """Those that no earlier step of the run held."""
    numbers: tuple[float, ...]
    new_numbers: int
    taken: Counter[str]
    """How many of the run's own values it took over, by where each came from."""
    keys: frozenset[Key]
    given: frozenset[Key]
    """What the step before it held."""


Sketches = list[_Sketch]


def sketch(graph: Graph) -> Sketches:
    said = set(_WORD.findall(graph.task.text[:4000].lower()))
    sketches = []
    for node in graph.nodes:
        text = node.text[:_READ]
        words = frozenset(_WORD.findall(text.lower()))
        previous = graph.nodes[node.position - 1] if node.position else graph.task
        sketches.append(
            _Sketch(
                move(node.step),
                move_at(graph, node.position - 1),
                move_at(graph, node.position + 1),
                words,
                words - said,
                tuple(map(float, _NUMBER.findall(text)[:8])),
                sum(isinstance(key, float) for key in node.fresh),
                Counter(_source(graph, key) for key in _content(node) - node.fresh),
                _content(node),
                _content(previous),
            )
        )
        said |= words
    return sketches


def _content(node: Node) -> frozenset[Key]:
    return frozenset(node.terms) if len(node.text) <= _READ else frozenset()


def _source(graph: Graph, key: Key) -> str:
    origin = graph.origin(key)
    return f"{type(key).__name__} {move(origin.step) if origin else 'task'}"


_sketched: dict[int, Sketches] = {}


def _sketch_once(run: Run) -> Sketches:
    """A program's passing runs come back for each of its failures. By identity, as a run has no hash."""
    if id(run) not in _sketched:
        _sketched[id(run)] = sketch(Graph(run))
        weakref.finalize(run, _sketched.pop, id(run), None)
    return _sketched[id(run)]


class Norms:
    def __init__(self, similar_runs: Sequence[Run]) -> None:
        self._alike: dict[str, Sketches] = defaultdict(list)
        for run, steps in zip(similar_runs, accumulate(len(run.steps) for run in similar_runs), strict=True):
            if steps > _MOST_STEPS:
                break
            for step in _sketch_once(run):
                self._alike[step.move].append(step)

    def departures(self, graph: Graph) -> list[set[str]]:
        if not self._alike:
            return [set() for _ in graph.nodes]
        return [set(self._of(step)) for step in sketch(graph)]

    def _of(self, step: _Sketch) -> Iterator[str]:
        alike = self._alike.get(step.move, [])[:200]
        if not alike:
            yield "is a move that passing runs never make"
            return
        if all(other.before != step.before for other in alike):
            yield "comes at an unusual point"
        if all(other.after != step.after for other in alike):
            yield "leads to an unusual move"
        alike = [other for other in alike if other.before == step.before] or alike
        yield from _wording(step, alike)
        yield from _values(step, alike)
        witnesses = [other for other in alike if step.given and other.given == step.given]
        if witnesses and all(other.keys != step.keys for other in witnesses):
            yield "answers the same input differently"


def _wording(step: _Sketch, alike: Sketches) -> Iterator[str]:
    counts = Counter(word for other in alike for word in other.words)
    if any(runs >= _USUAL * len(alike) and word not in step.words for word, runs in counts.items()):
        yield "leaves out usual words"
    # Where many sound steps have a word of their own, another one means nothing.
    inventive = sum(any(counts[word] == 1 for word in other.own_words) for other in alike)
    if step.own_words - counts.keys() and inventive <= len(alike) / 2:
        yield "uses unusual words"


def _values(step: _Sketch, alike: Sketches) -> Iterator[str]:
    if step.new_numbers > max(other.new_numbers for other in alike):
        yield "brings in more numbers than usual"
    for source in alike[0].taken:
        if step.taken[source] < min(other.taken[source] for other in alike):
            yield "passes on less than usual"
    if any(all(source not in other.taken for other in alike) for source in step.taken):
        yield "draws on an unusual source"
    same_form = [other.numbers for other in alike if len(other.numbers) == len(step.numbers)]
    if not same_form:
        yield "holds more or fewer numbers than usual"
    for number, usual in zip(step.numbers, zip(*same_form, strict=True), strict=False):
        low, high = math.log1p(min(usual)), math.log1p(max(usual))
        margin = 2 * (high - low) / len(usual)
        if len(usual) > 1 and not low - margin <= math.log1p(number) <= high + margin:
            yield "holds a number out of the usual range"
