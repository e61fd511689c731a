"""Runs, counted by a store for a report. Replays never count."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Proportion:
    """Failures out of runs."""

    failures: int
    runs: int

    @property
    def rate(self) -> float:
        return self.failures / self.runs if self.runs else 0.0

    def __sub__(self, part: "Proportion") -> "Proportion":
        return Proportion(self.failures - part.failures, self.runs - part.runs)


@dataclass(frozen=True, slots=True)
class Example:
    trace_id: str
    when: int | None
    why: str
    service: str
    version: str
    certainty: str | None = None


@dataclass(frozen=True, slots=True)
class PatternInfo:
    """A pattern: failed runs whose blamed steps share an agent, tool, category, kind, source and error."""

    id: str
    who: str
    tool: str | None
    category: str
    why: str
    """Both of its first example."""
    examples: tuple[Example, ...]
    """The most certain first, then the newest."""
    kind: str | None = field(default=None, kw_only=True)
    """The kind of step."""
    source: str | None = field(default=None, kw_only=True)
    """For a step that uses no tool: the tool whose result it followed."""
    error: str | None = field(default=None, kw_only=True)
    """The kind of error, of the step or of that result."""
    advice: str | None = field(default=None, kw_only=True)
    """What a judge would change in the program, on its first example."""


@dataclass(frozen=True, slots=True)
class PatternTally(PatternInfo):
    count: int
    tokens: int
    """All that those runs used."""
    verified: int
    first_ns: int
    last_ns: int
    early: int
    """Its count in the earlier half of the runs."""
    counts: tuple[int, ...]
    """One for each period."""
    leads: int = field(default=0, kw_only=True)
    """How many of `count` are only leads."""


@dataclass(frozen=True, slots=True)
class Period:
    start_ns: int
    runs: int
    failed: int


@dataclass(frozen=True, slots=True)
class AgentTally:
    who: str
    runs: int
    """In which it acted."""
    blamed: int
    tokens: int
    """Of the runs that it is blamed for."""
    leads: int = field(default=0, kw_only=True)
    """How many of `blamed` are only leads."""


@dataclass(frozen=True, slots=True)
class HandoffTally:
    sender: str
    receiver: str
    runs: int
    """In which the receiver acted right after the sender."""
    broken: int


@dataclass(frozen=True, slots=True)
class VersionTally:
    version: str
    runs: int
    failed: int


@dataclass(frozen=True, slots=True)
class Tally:
    runs: int = 0
    failed: int = 0
    passed: int = 0
    awaiting: int = 0
    """Failed runs that have no verdict yet."""
    inconclusive: int = 0
    """Failed runs whose verdict blames nobody."""
    tokens: int = 0
    wasted_tokens: int = 0
    first_ns: int | None = None
    last_ns: int | None = None
    early: Proportion = Proportion(0, 0)
    """The earlier half of the runs."""
    period_seconds: int = 0
    periods: tuple[Period, ...] = ()
    patterns: tuple[PatternTally, ...] = ()
    agents: tuple[AgentTally, ...] = ()
    handoffs: tuple[HandoffTally, ...] = ()
    """Only those that broke, by verdicts that are more than leads."""
    versions: tuple[VersionTally, ...] = ()
    """The newest few, newest first."""
    leads: int = 0
    """Failed runs whose verdict is only a lead."""
