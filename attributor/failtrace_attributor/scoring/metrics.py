"""Scores over many results. Every case counts: an abstention or an error is a wrong answer."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from failtrace.core.verdict import Status
from failtrace_attributor.scoring.results import Result

_Z_95 = 1.959964
_LENGTHS = ((0, 10), (11, 25), (26, 50), (51, None))
_CONFIDENCES = (0.0, 0.3, 0.5, 0.7, 0.8)


@dataclass(frozen=True, slots=True)
class Rate:
    """A share with its 95% Wilson interval, which stays sound for few cases and near 0 or 1."""

    right: int
    cases: int
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> Self:
        seen = list(outcomes)
        right, cases = sum(seen), len(seen)
        if not cases:
            return cls(0, 0, 0.0, 0.0, 1.0)
        centre = (right + _Z_95**2 / 2) / (cases + _Z_95**2)
        margin = _Z_95 / (cases + _Z_95**2) * math.sqrt(right * (cases - right) / cases + _Z_95**2 / 4)
        return cls(right, cases, right / cases, round(centre - margin, 4) + 0.0, round(centre + margin, 4))


@dataclass(frozen=True, slots=True)
class Retrieval:
    precision: float
    """Right answers among the answers given."""
    recall: float
    """Right answers among all cases."""
    f1: float

    @classmethod
    def of(cls, rate: Rate, answered: int) -> Self:
        if not rate.right:
            return cls(0.0, 0.0, 0.0)
        return cls(rate.right / answered, rate.value, 2 * rate.right / (answered + rate.cases))


@dataclass(frozen=True, slots=True)
class LengthBand:
    steps: str
    agent: Rate
    step: Rate


@dataclass(frozen=True, slots=True)
class ConfidenceBand:
    """The verdicts that a user would keep by trusting only those at or above a confidence."""

    at_least: float
    coverage: float
    step: Rate


@dataclass(frozen=True, slots=True)
class Substring:
    """The Who&When reference scorer, by which 10 is right for a label of 1. For comparison only."""

    agent: Rate
    step: Rate


@dataclass(frozen=True, slots=True)
class Scores:
    cases: int
    answered: int
    errors: int
    agent: Rate
    step: Rate
    both: Rate
    within: dict[str, Rate]
    top_3: Rate
    mrr: float
    retrieval: dict[str, Retrieval]
    by_length: tuple[LengthBand, ...]
    by_confidence: tuple[ConfidenceBand, ...]
    calls_per_case: float
    input_tokens_per_case: float
    output_tokens_per_case: float
    seconds_per_case: float
    substring: Substring | None = None


def score(results: Sequence[Result], within: Sequence[int] = (1, 3), *, substring: bool = False) -> Scores:
    """`results` must not be empty."""
    answered = sum(result.answered for result in results)
    rates = {
        "agent": Rate.of(result.agent_right for result in results),
        "step": Rate.of(result.step_right for result in results),
        "both": Rate.of(result.both_right for result in results),
    }
    return Scores(
        cases=len(results),
        answered=answered,
        errors=sum(result.status is Status.ERROR for result in results),
        agent=rates["agent"],
        step=rates["step"],
        both=rates["both"],
        within={str(k): Rate.of(result.within(k) for result in results) for k in within},
        top_3=Rate.of((result.rank or math.inf) <= 3 for result in results),
        mrr=fmean(1 / (result.rank or math.inf) for result in results),
        retrieval={name: Retrieval.of(rate, answered) for name, rate in rates.items()},
        by_length=tuple(_by_length(results)),
        by_confidence=tuple(_by_confidence(results)),
        calls_per_case=fmean(result.usage.calls for result in results),
        input_tokens_per_case=fmean(result.usage.input_tokens for result in results),
        output_tokens_per_case=fmean(result.usage.output_tokens for result in results),
        seconds_per_case=fmean(result.seconds for result in results),
        substring=_substring(results) if substring else None,
    )


def _by_length(results: Sequence[Result]) -> Iterable[LengthBand]:
    for fewest, most in _LENGTHS:
        if band := [result for result in results if fewest <= result.steps <= (most or math.inf)]:
            yield LengthBand(
                f"{max(fewest, 1)}-{most}" if most else f"{fewest}+",
                Rate.of(result.agent_right for result in band),
                Rate.of(result.step_right for result in band),
            )


def _by_confidence(results: Sequence[Result]) -> Iterable[ConfidenceBand]:
    for threshold in _CONFIDENCES:
        kept = [result for result in results if result.answered and result.confidence >= threshold]
        yield ConfidenceBand(threshold, len(kept) / len(results), Rate.of(r.step_right for r in kept))


def _substring(results: Sequence[Result]) -> Substring:
    return Substring(
        Rate.of(r.who is not None and any(a.who in r.who for a in r.labelled) for r in results),
        Rate.of(r.when is not None and any(str(a.when) in str(r.when) for a in r.labelled) for r in results),
    )
