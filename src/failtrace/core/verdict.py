"""A verdict: who, when and why, with the evidence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

from failtrace.core.records import to_json
from failtrace.core.run import Run, Step
from failtrace.core.verification import Verification

STALE = "The run has changed since this verdict; `failtrace attribute` gives a new one."
"""A warning on a stored verdict, once late spans or a mark have changed its run."""


class Status(StrEnum):
    BLAMED = "blamed"
    INCONCLUSIVE = "inconclusive"
    ERROR = "error"


class Certainty(StrEnum):
    PROVEN = "proven"
    """Replays showed it, beyond chance."""
    FIRM = "firm"
    """Verdicts like it are right at least 4 times in 5, on real runs that were not fitted on."""
    LEAD = "lead"
    """The best place to start reading."""


class Category(StrEnum):
    INVENTED_VALUE = "invented_value"
    MISREAD_RESULT = "misread_result"
    WRONG_CALCULATION = "wrong_calculation"
    WRONG_TOOL_ARGUMENT = "wrong_tool_argument"
    WRONG_TOOL = "wrong_tool"
    TOOL_FAILURE = "tool_failure"
    IGNORED_ERROR = "ignored_error"
    DROPPED_CONSTRAINT = "dropped_constraint"
    WRONG_HANDOFF = "wrong_handoff"
    BAD_PLAN = "bad_plan"
    MALFORMED_OUTPUT = "malformed_output"
    LOOP = "loop"
    PREMATURE_STOP = "premature_stop"
    CODE_BUG = "code_bug"
    BAD_RETRIEVAL = "bad_retrieval"
    POLICY_BREACH = "policy_breach"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Evidence:
    rule: str
    when: int
    quote: str
    """Taken word for word from that step's content or error, so that a viewer can highlight it."""


@dataclass(frozen=True, slots=True)
class Suspect:
    who: str
    when: int
    span_id: str | None
    score: float
    cause: bool = False
    evidence: tuple[Evidence, ...] = ()
    why: str | None = None

    @classmethod
    def at(
        cls,
        step: Step,
        score: float,
        *,
        cause: bool = False,
        evidence: Iterable[Evidence] = (),
        why: str | None = None,
    ) -> Self:
        return cls(step.agent, step.index, step.span_id, round(score, 3), cause, tuple(evidence), why)


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
        )


@dataclass(frozen=True, slots=True)
class Exchange:
    """One question to a judge and its reply."""

    prompt: str
    reply: str
    usage: Usage = Usage()


@dataclass(frozen=True, slots=True)
class BlameOrigin:
    """The step of an earlier turn of the conversation at which the mistake began."""

    trace_id: str
    who: str
    when: int
    span_id: str | None = None


@dataclass(frozen=True)
class Verdict:
    trace_id: str
    status: Status
    who: str | None = None
    when: int | None = None
    why: str | None = None
    span_id: str | None = None
    category: Category | None = None
    confidence: float = 0.0
    fix: str | None = None
    verification: Verification | None = None
    method: str = ""
    model: str | None = None
    warnings: tuple[str, ...] = ()
    error: str | None = None
    suspects: tuple[Suspect, ...] = ()
    usage: Usage = Usage()
    exchanges: tuple[Exchange, ...] = field(default=(), repr=False)
    certainty: Certainty | None = None
    """A method passes `FIRM` or nothing. The rest follows from `status` and `verification`."""
    origin: BlameOrigin | None = None
    """If set, `who` and `when` name the step of this run that took the mistake over."""
    advice: str | None = None
    """From a judge: what to change in the program. `fix` is what the step should have said."""

    def __post_init__(self) -> None:
        # Derived here, so that it also holds for verdicts stored in format 1, which have no certainty.
        if self.status is not Status.BLAMED:
            certainty = None
        elif self.verified:
            certainty = Certainty.PROVEN
        else:
            certainty = Certainty.FIRM if self.certainty is Certainty.FIRM else Certainty.LEAD
        object.__setattr__(self, "certainty", certainty)

    @classmethod
    def blaming(
        cls, run: Run, suspects: Sequence[Suspect], *, method: str, why: str, category: Category, **rest: Any
    ) -> Self:
        """Blame the first suspect. Its score is the confidence unless `rest` gives one."""
        culprit = suspects[0]
        rest.setdefault("confidence", culprit.score)
        return cls(
            run.trace_id,
            Status.BLAMED,
            who=culprit.who,
            when=culprit.when,
            why=why,
            span_id=culprit.span_id,
            category=category,
            method=method,
            suspects=tuple(suspects),
            **rest,
        )

    @classmethod
    def inconclusive(
        cls, run: Run, suspects: Sequence[Suspect], *, method: str, why: str, **rest: Any
    ) -> Self:
        return cls(
            run.trace_id, Status.INCONCLUSIVE, why=why, method=method, suspects=tuple(suspects), **rest
        )

    @classmethod
    def failure(cls, trace_id: str, method: str, error: str) -> Self:
        """The method could not do its work."""
        return cls(trace_id, Status.ERROR, method=method, error=error)

    @property
    def verified(self) -> bool:
        return self.verification is not None and self.verification.verified

    def public(self) -> dict[str, Any]:
        """The documented JSON shape. Prompts are long, so they are shown only on request."""
        fields: dict[str, Any] = to_json(self)
        del fields["exchanges"]
        return fields
