"""All that a rule may ask about a run."""

import re
from functools import cached_property

from failtrace.core.run import Outcome, Run, SymptomKind
from failtrace_attributor.evidence.derivation import Derivation, Numbers
from failtrace_attributor.evidence.failures import Failure, find_failures
from failtrace_attributor.evidence.fields import totals
from failtrace_attributor.evidence.graph import Graph, Node, Role
from failtrace_attributor.evidence.units import PERCENT
from failtrace_attributor.evidence.values import Key, Kind, Value
from failtrace_attributor.evidence.wording import STOP_WORDS, vocabulary

_DENIALS = vocabulary("no not none yes true false")
_RAISED = re.compile(r"(?!Assertion)[\w.]{1,80}(?:Error|Exception)\b")
_RAN_OUT = re.compile(
    r"recursion ?(?:limit|error)|max(?:imum)?(?: number of)?[ _]?(?:steps|turns|iter|rounds)", re.I
)
_SMALL_RUN = 40


class Case(Graph):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.failures = find_failures(self)
        lacking = self.expected.keys - (STOP_WORDS - _DENIALS) - self.answer.keys
        misses = bool(lacking) and run.answer is not None
        self.failed = run.outcome is Outcome.FAILED or (run.outcome is Outcome.UNKNOWN and misses)
        """Also when the outcome rules could not decide, but the answer lacks part of the expected one."""
        self.doubted = self.failed or (run.outcome is Outcome.UNKNOWN and not run.expected)
        """Also when nothing says how the run went: whoever asks for a verdict suspects a failure."""
        self._numbers: dict[int, Numbers] = {}

    @cached_property
    def plain(self) -> bool:
        """Whether the run is a few terse steps, so that each word in it counts."""
        return len(self.nodes) <= _SMALL_RUN and all(node.terse for node in self.authored())

    @property
    def broke_off(self) -> bool:
        """Whether the run ended without an answer that could be right or wrong."""
        return self.crashed or self.went_round or self.shows(SymptomKind.DIED)

    @property
    def went_round(self) -> bool:
        """A report of failure may hide the limit behind it, so its words are read too."""
        told = self.run.symptom.text[:500] if self.run.symptom else ""
        last = (self.run.steps[-1].error or "")[:500] if self.run.steps else ""
        return self.shows(SymptomKind.LOOP, SymptomKind.LIMIT) or bool(_RAN_OUT.search(f"{told}\n{last}"))

    @property
    def crashed(self) -> bool:
        """A test reports an exception in the same way as a failed assertion."""
        told = self.run.symptom.text if self.run.symptom and self.shows(SymptomKind.REPORTED) else ""
        return self.shows(SymptomKind.ERROR) or bool(_RAISED.match(told))

    def shows(self, *kinds: SymptomKind) -> bool:
        return self.run.symptom is not None and self.run.symptom.kind in kinds

    def failure_of(self, call: Node) -> Failure | None:
        return self.failures.get((call.result or call).position)

    def is_recovered(self, node: Node) -> bool:
        failure = self.failure_of(node)
        return failure is not None and failure.recovered

    def numbers_at(self, node: Node) -> Numbers:
        """What the step had to calculate with."""
        if node.position not in self._numbers:
            own = [value for value in node.values if self.known_before(value.key, node)]
            sources = [source for source in self.before(node) if source.brief or source.data is not None]
            sources.sort(key=lambda source: source not in node.heard and source.role is not Role.GIVEN)
            near = [value for source in sources for value in source.values]
            sums = {total for source in sources if source.role is Role.RESULT for total in _totals(source)}
            self._numbers[node.position] = Numbers([*own, *near], sums)
        return self._numbers[node.position]

    def derive(self, value: Value, node: Node) -> Derivation | None:
        """How the step may have worked the value out, also from what it had worked out just before."""
        numbers = self.numbers_at(node)
        derivation = numbers.reach(value)
        own = (other for other in node.values if other.key in node.fresh and other.key != value.key)
        earlier = [other for other in own if other.start < value.start or other.unit == PERCENT]
        if earlier and (derivation is None or derivation.steps > 1):
            return numbers.including(earlier[-3:]).reach(value) or derivation
        return derivation

    @cached_property
    def wanted(self) -> Value | None:
        """The number that the answer should have given."""
        numbers = [value for value in self.expected.values if value.kind is Kind.NUMBER]
        return next((value for value in numbers if value.key not in self.task.keys), None)

    @cached_property
    def vouched(self) -> set[Key]:
        """Values that must be right: the expected answer holds them, or follows from them."""
        keys = set(self.expected.keys)
        if self.wanted and len(self.nodes) <= _SMALL_RUN:
            stated = [value for node in (self.task, *self.nodes) if node.brief for value in node.values]
            # That the right answer is half the wrong one does not make the wrong one right.
            suspect = self.answer.keys - self.task.keys
            derivation = Numbers([v for v in stated if v.key not in suspect], set()).reach(self.wanted)
            if derivation and not derivation.may_be_chance:
                keys.update(derivation.operands)
        return keys


def _totals(result: Node) -> set[float]:
    if result.data is not None:
        return totals(result.data)
    numbers = [value.number for value in result.values if value.kind is Kind.NUMBER]
    counts = {float(result.text.strip().count(mark) + 1) for mark in "\n,;" if mark in result.text}
    return counts | ({sum(numbers), sum(numbers) / len(numbers)} if len(numbers) > 2 else set())
