"""A run: what every input format becomes, and all that a method may see."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property


class StepKind(StrEnum):
    TASK = "task"
    MESSAGE = "message"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"
    HANDOFF = "handoff"


class Outcome(StrEnum):
    FAILED = "failed"
    PASSED = "passed"
    UNKNOWN = "unknown"


class SymptomKind(StrEnum):
    """How a failure showed, in the order in which the outcome rules look for it."""

    REPORTED = "reported"
    WRONG_ANSWER = "wrong_answer"
    ERROR = "error"
    LOOP = "loop"
    LIMIT = "limit"
    DIED = "died"
    JUDGED = "judged"


class GapKind(StrEnum):
    NO_CONTENT = "no_content"
    TRUNCATED = "truncated"
    INCOMPLETE = "incomplete"
    UNNAMED_AGENTS = "unnamed_agents"
    SPLIT = "split"
    LEFT_OUT = "left_out"
    """The file holds calls, results or text that did not reach the run."""
    REFUSED = "refused"
    """The collector refused some of the run's spans."""


@dataclass(slots=True)
class Step:
    """One thing that an agent said or did. Never changed once its run is built.

    A model call that speaks and calls two tools is three steps with one span id. A tool's result
    goes by the agent that called the tool, unless a log gives the tool a speaker's name.
    """

    index: int
    """The step's one number: from 0, or a log's own. It rises through a run, but may skip."""
    agent: str
    kind: StepKind
    content: str
    """For a tool call, `name({"argument": "value"})`; see `failtrace.core.tool_calls`."""
    error: str | None = None
    span_id: str | None = None
    time_ns: int | None = None
    end_ns: int | None = None
    depends_on: tuple[int, ...] = ()
    """Indexes of the nearest earlier steps that this one had as input; theirs follow from them."""
    tool: str | None = None
    call_id: str | None = None
    recipient: str | None = None


@dataclass(frozen=True, slots=True)
class Symptom:
    kind: SymptomKind
    text: str
    when: int | None = None
    """Where the failure showed, which is seldom where it began."""


@dataclass(frozen=True, slots=True)
class Gap:
    """Something that the trace lacks. A verdict on the run repeats `text` as a warning."""

    kind: GapKind
    text: str
    fix: str = ""


@dataclass(frozen=True)
class Run:
    """One attempt at one task. It holds no label and no file name, so that no method can see them."""

    trace_id: str
    steps: tuple[Step, ...]
    task: str = ""
    instructions: dict[str, str] = field(default_factory=dict)
    answer: str | None = None
    expected: str | None = None
    outcome: Outcome = Outcome.UNKNOWN
    symptom: Symptom | None = None
    gaps: tuple[Gap, ...] = ()
    name: str = ""
    service: str = ""
    version: str = ""
    trace_ids: tuple[str, ...] = ()
    """Every trace that was joined into the run, `trace_id` first."""
    root_span_id: str | None = None
    span_count: int = 0
    start_ns: int | None = None
    end_ns: int | None = None
    tokens: int = 0
    replay_of: str | None = None
    conversation: str | None = None
    """Runs of one service that share it are the turns of one conversation."""
    metadata: dict[str, str] = field(default_factory=dict)
    """What the program attached to the run. Its tags are under `tags`, with commas between."""
    inherited: tuple[str, ...] = ()
    """What agents and tools said before this run began, as its model calls were shown it."""
    models: tuple[tuple[str, str], ...] = ()
    """The provider, which may be empty, and the name of each model that the run called, most used first."""
    recorded: bool = False
    """Whether failtrace's own tracer wrote its spans, as replay needs."""

    @cached_property
    def agents(self) -> tuple[str, ...]:
        """In order of first action. Whoever only set the task is no agent."""
        return tuple(dict.fromkeys(step.agent for step in self.steps if step.kind is not StepKind.TASK))

    @cached_property
    def positions(self) -> dict[int, int]:
        """Where in `steps` each step number stands."""
        return {step.index: position for position, step in enumerate(self.steps)}

    def step(self, index: int) -> Step:
        return self.steps[self.positions[index]]


@dataclass(frozen=True, slots=True)
class Mark:
    """A word on a run from outside its trace. `UNKNOWN` with `expected` leaves the outcome to the rules."""

    outcome: Outcome
    expected: str | None = None
    reason: str | None = None
    by_judge: bool = False
    """A judge's reading ranks below every other rule; a person's word ranks above them."""
