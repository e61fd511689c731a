"""What replays showed about a verdict."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Trial:
    """Replays of one suspect: with its output corrected, and as a control with no change."""

    when: int
    correction: str | None
    """None when the step was merely sampled again."""
    source: str
    trials: int
    flipped: int
    control_trials: int
    control_flipped: int
    trace_id: str | None = None
    note: str | None = None
    """Why the counts prove nothing: a replay could not finish, or the step is not where the fault began."""


@dataclass(frozen=True, slots=True)
class CurvePoint:
    """Replays that kept the recording before step `when`, and ran live from that step on."""

    when: int
    trials: int
    passed: int


@dataclass(frozen=True, slots=True)
class Verification:
    verified: bool
    when: int | None = None
    tried: tuple[Trial, ...] = ()
    curve: tuple[CurvePoint, ...] = ()
    """From `--bisect`: the chance of success along the run."""
    error_rate: float | None = None
    """From `--bisect`: the largest share of searches that prove a step at which that chance does not fall."""
    stubbed_tools: tuple[str, ...] = ()
    """Tools that answered a changed call with their recorded result."""
