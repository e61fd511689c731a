"""What the spans of one trace share. It goes when they do."""

from dataclasses import dataclass, field
from typing import Any

from failtrace_instrumentation.content import parsed
from failtrace_instrumentation.messages import Encoded, ToolRequest

_REMEMBERED = 256
"""How many inputs and unanswered tool requests a run keeps in mind."""

Asked = tuple[ToolRequest, str | None]
"""A tool call that a model asked for, and that model's agent."""


@dataclass(slots=True)
class RunMemory:
    sampled: bool = True
    inputs: dict[object, tuple[str, list[Encoded]]] = field(default_factory=dict)
    """Earlier inputs that the compact form can build on, each with its span id."""
    requests: list[Asked] = field(default_factory=list)
    """Those that have not run yet."""
    graph_result: tuple[Any, Any] = None, None
    """The final state of the last graph that ended, and the answer in it."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """For adapters."""

    def add_input(self, agent: str | None, span_id: str, messages: list[Encoded]) -> None:
        if len(self.inputs) > _REMEMBERED:
            self.inputs.clear()
        for key in _threads(agent, messages):
            self.inputs[key] = span_id, messages

    def base_for(self, agent: str | None, messages: list[Encoded]) -> tuple[str, int]:
        """This agent's last call with the same opening, or anyone's: whichever shares more, and how much."""
        best = "", 0
        for key in _threads(agent, messages):
            span_id, earlier = self.inputs.get(key, ("", []))
            shared = len(earlier)
            if messages[:shared] != earlier:
                pairs = enumerate(zip(earlier, messages, strict=False))
                shared = next((index for index, (old, new) in pairs if old != new), len(messages))
            if shared > best[1]:
                best = span_id, shared
        return best

    def add_requests(self, asked: list[Asked]) -> None:
        self.requests += asked
        del self.requests[:-_REMEMBERED]

    def take_request(self, tool: str, call_id: str | None, arguments: Any) -> Asked | None:
        for entry in list(self.requests):
            request = entry[0]
            if request.name == tool and (
                request.id == call_id if call_id else parsed(request.arguments) == arguments
            ):
                self.requests[:] = [other for other in self.requests if other is not entry]
                return entry
        return None


def _threads(agent: str | None, messages: list[Encoded]) -> tuple[object, object]:
    opening = messages[0].digest
    return (agent, opening), opening
