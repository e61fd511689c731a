"""A run's graph, with what detectors need to know of its failure."""

import re
from functools import cached_property
from itertools import chain

from failtrace.core.run import Outcome, Run, SymptomKind
from failtrace.core.values import Key, Kind, Value, find_values, written
from failtrace_attributor.evidence.derivation import Derivation, Numbers
from failtrace_attributor.evidence.failures import Failure, find_failures
from failtrace_attributor.evidence.fields import totals
from failtrace_attributor.evidence.graph import INHERITED, PARSE_LIMIT, Graph, Node, Role
from failtrace_attributor.evidence.units import unit_of
from failtrace_attributor.evidence.wording import STOP_WORDS, vocabulary

_YES_OR_NO = vocabulary("no not none yes true false")
_EXCEPTION = re.compile(r"(?!Assertion)[\w.]{1,80}(?:Error|Exception)\b")
_STEP_LIMIT = re.compile(
    r"recursion ?(?:limit|error)|max(?:imum)?(?: number of)?[ _]?(?:steps|turns|iter|rounds)", re.I
)
_MOST_WRONG_VALUES = 4
_DAY, _WEEK = vocabulary("day days daily"), vocabulary("week weeks weekly")
_YEAR = vocabulary("year years yearly annual annually")
_PERIODS = (
    (vocabulary("month months monthly"), _YEAR, 12.0),
    (_WEEK, _YEAR, 52.0),
    (_DAY, _YEAR, 365.0),
    (_DAY, _WEEK, 7.0),
)


class Case(Graph):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.failures = find_failures(self)
        lacking = self.expected.keys - (STOP_WORDS - _YES_OR_NO) - self.answer.keys
        misses = bool(lacking) and run.answer is not None
        self.failed = run.outcome is Outcome.FAILED or (run.outcome is Outcome.UNKNOWN and misses)
        """Also when the outcome is unknown, but the answer lacks part of the expected one."""
        self._numbers: dict[int, Numbers] = {}

    @property
    def has_no_answer(self) -> bool:
        """Whether the run ended without an answer that could be right or wrong."""
        return self.crashed or self.hit_limit or self.shows(SymptomKind.DIED)

    @cached_property
    def hit_limit(self) -> bool:
        """A test reports a step limit like any other exception, so the error's text is read too."""
        told = self.run.symptom.text[:500] if self.run.symptom else ""
        last = self.nodes[-1].error[:500] if self.nodes else ""
        return self.shows(SymptomKind.LOOP, SymptomKind.LIMIT) or bool(_STEP_LIMIT.search(f"{told}\n{last}"))

    @property
    def crashed(self) -> bool:
        """Also when a test reported an exception other than a failed assertion."""
        told = self.run.symptom.text if self.run.symptom and self.shows(SymptomKind.REPORTED) else ""
        return self.shows(SymptomKind.ERROR) or bool(_EXCEPTION.match(told))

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
            own = [value for value in node.numbers if not self.is_new(value, node)]
            sources = sorted(
                self.before(node), key=lambda s: s not in node.heard and s.role is not Role.GIVEN
            )
            near = (value for source in sources for value in source.numbers)
            sums = {total for source in sources if source.role is Role.RESULT for total in _totals(source)}
            self._numbers[node.position] = Numbers(
                chain(own, _implied(node.keys | self.task.keys), near), sums
            )
        return self._numbers[node.position]

    def derive(self, value: Value, node: Node) -> Derivation | None:
        """How the step may have worked the value out, also from what it had worked out just before."""
        numbers = self.numbers_at(node)
        derivation = numbers.derive(value)
        own = (other for other in node.numbers if other.key in node.fresh and other.key != value.key)
        earlier = [other for other in own if other.start < value.start or other.unit == "%"]
        if earlier and (derivation is None or derivation.steps > 1):
            return numbers.including(earlier[-3:]).derive(value) or derivation
        return derivation

    @cached_property
    def expected_number(self) -> Value | None:
        return next((value for value in self.expected.numbers if value.key not in self.task.keys), None)

    @cached_property
    def known_right(self) -> set[Key]:
        """Values that must be right: the expected answer holds them, or follows from them."""
        keys = set(self.expected.keys)
        if self.expected_number:
            # That the right answer is half the wrong one does not make the wrong one right.
            doubtful = self.answer.keys - self.task.keys
            stated = (v for node in (self.task, *self.nodes) for v in node.numbers if v.key not in doubtful)
            derivation = Numbers(stated, set()).derive(self.expected_number)
            if derivation and not derivation.may_be_chance:
                keys.update(derivation.operands)
        return keys

    @cached_property
    def missing_values(self) -> list[Value]:
        """Those of the expected answer that the answer lacks. A lone capitalised word counts as a name."""
        text = self.expected.text
        named = [Value(Kind.NAME, text.lower(), text, 0)] if text.istitle() else []
        return [value for value in self.expected.values or named if not self.answer.holds(value)]

    @cached_property
    def _complaint(self) -> list[Value]:
        """The values that a person, a test or a judge named in saying that the run failed."""
        told = self.run.symptom if self.shows(SymptomKind.REPORTED, SymptomKind.JUDGED) else None
        return find_values(told.text[:1000]) if told else []

    def _disputed(self) -> list[Value]:
        """Dates, times and identifiers of the answer that are in doubt even though a person gave them."""
        given = (value for node in self.nodes if node.role is Role.GIVEN for value in node.values)
        ambiguous = {key for value in given if value.other_key for key in value.keys}
        named = {value.key for value in self._complaint}
        wanted = {v.kind for v in (*self.missing_values, *self._complaint) if not self.answer.holds(v)}
        return [
            value
            for value in self.answer.values
            if value.kind not in (Kind.NUMBER, Kind.NAME) and value.key not in self.known_right
            if (value.key in named) + (value.key in ambiguous) + (value.kind in wanted) >= 2
        ]

    @cached_property
    def wrong_values(self) -> list[Value]:
        """The values of the answer that are likeliest to be what is wrong with it."""

        def doubtful(node: Node) -> list[Value]:
            asked = {key for key in node.keys if self.is_given(key) and self.origins[key] != INHERITED}
            return [value for value in node.values if value.key not in asked | self.known_right]

        values, missing = doubtful(self.answer), self.missing_values
        kinds = {value.kind for value in missing}
        complaint = {key for value in self._complaint for key in value.keys}
        choices = [
            self._disputed(),
            [v for v in values if any((v.kind, unit_of(v)) == (m.kind, unit_of(m)) for m in missing)],
            [v for v in values if v.kind in kinds],
            # The last words may be a farewell, with the answer a message or two before.
            *([v for v in doubtful(earlier) if v.kind in kinds] for earlier in self.conclusions[1:]),
            [v for v in values if v.key in complaint],
            [v for v in values if v.kind is not Kind.NAME and not self.expected.text],
            [v for v in values if v.kind is not Kind.NAME or kinds != {Kind.NUMBER}],
        ]
        likeliest = next(filter(None, choices), [])
        return list({value.key: value for value in likeliest}.values())[-_MOST_WRONG_VALUES:]

    def leads_to_expected(self, wrong: Key | None, right: Key | None) -> bool:
        """Whether the right value in place of the wrong one would have given the expected answer."""
        # An operand of the expected answer puts an earlier step right, but not the answer itself.
        confirmed = self.expected.keys if wrong in self.answer.keys else self.known_right
        if right in confirmed and right not in self.task.keys:
            return True
        target = self.expected_number
        if not (target and isinstance(wrong, float) and isinstance(right, float) and wrong and right):
            return False
        return any(
            abs(outcome - target.number) <= target.tolerance
            for got in (value.number for value in self.wrong_values)
            for outcome in (
                got * right / wrong,
                got * wrong / right,
                got + right - wrong,
                got - right + wrong,
            )
        )


def _implied(keys: set[Key]) -> list[Value]:
    """The factors that need no source where two periods are named."""
    named = (factor for short, long, factor in _PERIODS if short & keys and long & keys)
    return [Value(Kind.NUMBER, factor, written(factor), 0) for factor in named]


def _totals(result: Node) -> set[float]:
    """The counts and sums that a reader may fairly take from a result."""
    if result.data is not None:
        return totals(result.data)
    counts = {float(result.text.count(mark) + 1) for mark in "\n,;" if mark in result.text}
    numbers = [value.number for value in result.numbers] if len(result.text) <= PARSE_LIMIT else []
    return counts | ({sum(numbers), sum(numbers) / len(numbers)} if len(numbers) > 2 else set())
