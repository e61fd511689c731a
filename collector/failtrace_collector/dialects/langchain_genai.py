"""OpenTelemetry's own LangChain instrumentor: the GenAI conventions, with LangGraph's values inside."""

from typing import Any

from failtrace_collector.dialects import langgraph
from failtrace_collector.dialects.base import Role
from failtrace_collector.dialects.genai import INPUT_MESSAGES, OUTPUT_MESSAGES, GenAI
from failtrace_collector.dialects.messages import Message, Result
from failtrace_collector.dialects.values import parsed

SCOPE_ENDING = "genai.langchain"


class LangChainGenAI(GenAI):
    misses_turns = True

    def classify(self) -> None:
        super().classify()
        if self.role is Role.TOOL:
            self.recipient = langgraph.recipient(parsed(self.attributes.get("gen_ai.tool.call.result")))

    def outputs(self) -> list[Message]:
        said = super().outputs()
        state = self._state_in(said)
        return said if state is None else langgraph.state_outputs(state, whole=True)

    def task(self) -> str | None:
        return langgraph.state_task(self._state_in(self.inputs())) if self.role is Role.WORKFLOW else None

    def resumption(self) -> str | None:
        """It records neither a pause nor a `Command`: a resume is a graph with content, but no input."""
        if self.parent is not None or INPUT_MESSAGES in self.attributes or not self.conversation():
            return None
        has_content = any(INPUT_MESSAGES in child.attributes for child in self.children)
        return "" if has_content or OUTPUT_MESSAGES in self.attributes else None

    def result(self) -> Result | None:
        return (
            langgraph.tool_result(parsed(self.attributes.get("gen_ai.tool.call.result"))) or super().result()
        )

    def limit_reached(self) -> str | None:
        return langgraph.limit_reached(self, self.attributes.get(OUTPUT_MESSAGES))

    def _state_in(self, messages: list[Message]) -> dict[str, Any] | None:
        """A graph's state that is no list of messages is written as one message of JSON."""
        state = parsed(messages[0].text) if self.role is Role.WORKFLOW and len(messages) == 1 else None
        return state if isinstance(state, dict) else None
