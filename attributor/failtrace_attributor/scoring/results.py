"""One verdict beside its label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from failtrace.core.label import Label, LabelledRun
from failtrace.core.run import Run
from failtrace.core.verdict import Status, Usage, Verdict


@dataclass(frozen=True, slots=True)
class Answer:
    who: str
    when: int


@dataclass(frozen=True, slots=True)
class Result:
    trace_id: str
    steps: int
    labelled: tuple[Answer, ...]
    """Any of them is right."""
    status: Status
    who: str | None = None
    when: int | None = None
    ranked: tuple[int, ...] = ()
    """The blamed step, then the other suspects. Empty for an abstention, which is wrong by every measure."""
    confidence: float = 0.0
    why: str | None = None
    usage: Usage = Usage()  # noqa: RUF009
    seconds: float = 0.0

    @property
    def answered(self) -> bool:
        return self.status is Status.BLAMED

    @property
    def agent_right(self) -> bool:
        return any(answer.who == self.who for answer in self.labelled)

    @property
    def step_right(self) -> bool:
        return self.within(0)

    @property
    def both_right(self) -> bool:
        return any((answer.who, answer.when) == (self.who, self.when) for answer in self.labelled)

    def within(self, distance: int) -> bool:
        return self.when is not None and any(abs(a.when - self.when) <= distance for a in self.labelled)

    @property
    def rank(self) -> int | None:
        """Where the first right step stands among the suspects, from 1."""
        right = {answer.when for answer in self.labelled}
        return next((rank for rank, when in enumerate(self.ranked, 1) if when in right), None)


def answers_of(label: Label) -> tuple[Answer, ...]:
    return tuple(Answer(cause.who, cause.when) for cause in label.causes)


def grade(run: Run, label: Label, verdict: Verdict, seconds: float = 0.0) -> Result:
    ranked = () if verdict.when is None else (verdict.when, *(suspect.when for suspect in verdict.suspects))
    # A cached reply costs nothing today, but the method should be charged what it first cost.
    usage = sum((exchange.usage for exchange in verdict.exchanges), Usage())
    return Result(
        run.trace_id,
        len(run.steps),
        answers_of(label),
        verdict.status,
        verdict.who,
        verdict.when,
        tuple(dict.fromkeys(ranked)),
        verdict.confidence,
        verdict.why or verdict.error,
        usage if verdict.exchanges else verdict.usage,
        round(seconds, 4),
    )


def constant_step(cases: Sequence[LabelledRun]) -> tuple[int, list[Result]]:
    """The one step number that scores best on these very cases, and its results."""
    counts = Counter(when for case in cases for when in sorted({cause.when for cause in case.label.causes}))
    ranked = tuple(sorted(counts, key=lambda when: (-counts[when], when))[:5])
    best = ranked[0]
    return best, [
        Result(
            case.run.trace_id,
            len(case.run.steps),
            answers_of(case.label),
            Status.BLAMED,
            case.run.step(best).agent if best in case.run.positions else None,
            best,
            ranked,
        )
        for case in cases
    ]
