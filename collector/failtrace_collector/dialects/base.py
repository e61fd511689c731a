"""`SpanReader`: what one span means, in the same terms for every tracing convention."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from failtrace.core.span import STATUS_ERROR, LogRecord, Span
from failtrace_collector.dialects.histories import Histories
from failtrace_collector.dialects.messages import Message, Result, read_messages, salvage
from failtrace_collector.dialects.values import name_of, parsed, text_of


class Role(Enum):
    MODEL = auto()
    TOOL = auto()
    HANDOFF = auto()
    TURN = auto()
    """One agent at work."""
    WORKFLOW = auto()
    PART = auto()
    """A framework's subdivision of a turn. Only its errors count."""
    PLUMBING = auto()
    """Nothing at or below it is a step."""
    TRANSPORT = auto()
    """Carries messages between agents. Its errors may be another agent's."""
    OTHER = auto()
    """The application's own span, or one of a library that has nothing to do with agents."""


class SpanError(NamedTuple):
    type: str
    message: str
    is_limit: bool = False
    """The error is a limit on steps or time, not a fault of the span's own work."""

    def __str__(self) -> str:
        if self.message.startswith(self.type):
            return self.message or "error"
        return f"{self.type}: {self.message}" if self.message else self.type


class Base(NamedTuple):
    """A model's input begins with the first `keep` messages of an earlier call's input."""

    span_id: str
    keep: int


PAUSE, HANDOFF, CANCEL, LIMIT, SIGNAL = "pause", "handoff", "cancel", "limit", "signal"

_CONTROL_FLOW = {
    **dict.fromkeys(("GraphInterrupt", "NodeInterrupt", "GraphBubbleUp", "GraphDrained"), PAUSE),
    **dict.fromkeys(("ApprovalRequired", "CallDeferred", "InterruptException"), PAUSE),
    "ParentCommand": HANDOFF,
    **dict.fromkeys(("CancelledError", "GeneratorExit"), CANCEL),
}
# For a span that has a status message and no exception type.
_CONTROL_FLOW_TEXT = {"(Interrupt(value=": PAUSE, "Command(graph=": HANDOFF}
_LIMIT_TYPES = frozenset(
    {"GraphRecursionError", "MaxTurnsExceeded", "UsageLimitExceeded", "AgentMaxStepsError", "TimeoutError"}
    | {"ModelCallLimitExceededError", "ToolCallLimitExceededError", "MaxTokensReachedException"}
)
_REPR = re.compile(r"([A-Z]\w*(?:Error|Exception|Interrupt)|ParentCommand)\(")
_CONVERSATION_KEYS = ("thread_id", "session_id", "conversation_id", "sessionId")
_LIMIT_TEXTS = ("Max turns", "GraphRecursionError", "Recursion limit of")


class SpanReader:
    """A span of no known convention, and the base of every reader.

    Content is read only when asked for: most spans repeat a whole history that nobody needs. The
    attributes below are defaults, which a reader or the tree sets where they differ.
    """

    role = Role.OTHER
    agent: str | None = None
    """The name that the span itself gives."""
    fallback_name: str | None = None
    """What to call the agent if no span at or above this one names it."""
    graph_name: str | None = None
    named_by_graph = False
    """The model node of a prebuilt agent: the agent's name is that of the parent graph."""
    is_chain = False
    """A part that is the whole workflow if only the application's own spans lie above it."""
    picks_speakers = False
    """A model call directly below it only chooses who speaks next."""
    chooses_speaker = False
    """It is such a call, and so plumbing."""
    tool: str | None = None
    call_id: str | None = None
    retrieves = False
    """The tool looks up documents or memories for a prompt."""
    recipient: str | None = None
    """Whom the span hands off to."""
    superstep: Any = None
    """Siblings that share this value ran side by side, whatever their times say."""
    fault: SpanError | None = None
    ended_by: str | None = None
    damaged = False
    """Some content that was asked for turned out to be cut."""
    own = False
    base: Base | None = None
    """Known once `inputs` has been read."""
    misses_turns = False
    """The instrumentor writes no span for a node that is a plain function."""
    errs_by_event = False
    """An exception event is an error even if the span's status says that all went well."""
    is_echo = False
    """The span only repeats what tools returned."""

    # Set by the tree.
    parent: "SpanReader | None" = None
    children: Sequence["SpanReader"] = ()
    logs: Sequence[LogRecord] = ()
    duplicate: "SpanReader | None" = None
    """Another instrumentor's span of the same call, which may hold what this one lacks."""
    is_duplicate = False

    def __init__(self, span: Span, histories: Histories | None = None) -> None:
        self.span, self.histories = span, histories or Histories()
        self.attributes = span.attributes
        if span.status == STATUS_ERROR or span.events or "error.type" in span.attributes:
            self._read_fault()
        self.classify()

    def classify(self) -> None:
        """Set the role and the names."""
        self.agent = name_of(self.attributes.get("gen_ai.agent.name"))

    def inputs(self) -> list[Message]:
        """What a model, turn or workflow was given, after its `base`."""
        return []

    def outputs(self) -> list[Message]:
        return []

    def task(self) -> str | None:
        """The request, where the span holds it in another form than a message."""
        return None

    def resumption(self) -> str | None:
        """If the span continues a paused run: what the person answered, which may be empty."""
        return None

    def conversation(self) -> str | None:
        found = self.attributes.get("gen_ai.conversation.id") or self.attributes.get("session.id")
        if found is None and (metadata := self.all_metadata()):
            found = next((metadata[key] for key in _CONVERSATION_KEYS if metadata.get(key) is not None), None)
        return text_of(found) or None

    def all_metadata(self) -> dict[str, Any]:
        """What the program and its framework attached to the span. Tags are under `tags`."""
        return {}

    def model(self) -> tuple[str, str] | None:
        """The provider, which may be empty, and the name of the model that was called."""
        return None

    def finish_reason(self) -> str:
        """Why the model stopped, in the provider's words."""
        return ""

    def arguments(self) -> Any:
        return None

    def result(self) -> Result | None:
        return None

    def tokens(self) -> int:
        return 0

    def limit_reached(self) -> str | None:
        """Says which limit stopped the work, if one did so without an error."""
        return None

    def messages_in(self, value: Any, role: str) -> list[Message]:
        """Read an attribute that should hold messages as JSON."""
        value = parsed(value)
        if isinstance(value, str) and value.startswith("[{"):
            self.damaged = True
            return salvage(value, role)
        return read_messages(value, role)

    def _read_fault(self) -> None:
        span = self.span
        raised = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
        declared = name_of(span.attributes.get("error.type"))
        kind = (name_of(raised.get("exception.type")) or declared or "").rpartition(".")[2]
        message = text_of(raised.get("exception.message")) or span.status_message
        if kind in ("", "Exception") and (named := _REPR.match(message)):
            # LangSmith records the error's repr and traceback as the message of a plain exception.
            kind, message = named[1], message.partition("Traceback (most recent call last)")[0].strip()
        if kind:
            self.ended_by = _CONTROL_FLOW.get(kind)
        else:
            self.ended_by = next((v for k, v in _CONTROL_FLOW_TEXT.items() if message.startswith(k)), None)
        if not self.ended_by and (span.status == STATUS_ERROR or declared or (raised and self.errs_by_event)):
            self.fault = SpanError(kind, message, kind in _LIMIT_TYPES or message.startswith(_LIMIT_TEXTS))
