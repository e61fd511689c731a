"""The Vercel AI SDK's `ai.*` attributes. Its newer integration writes the GenAI conventions."""

from typing import Any

from failtrace_collector.dialects.base import Role
from failtrace_collector.dialects.genai import GenAI
from failtrace_collector.dialects.messages import ASSISTANT, USER, Call, Message, Result, read_request
from failtrace_collector.dialects.values import (
    count_of,
    decoded,
    mapping,
    name_of,
    prefixed,
    sequence,
    text_of,
)

OPERATION = "ai.operationId"
_MESSAGES = "ai.prompt.messages"


class Vercel(GenAI):
    def classify(self) -> None:
        operation = text_of(self.attributes[OPERATION])
        if operation == "ai.toolCall":
            self.role = Role.TOOL
            self.tool = name_of(self.attributes.get("ai.toolCall.name"))
            self.call_id = name_of(self.attributes.get("ai.toolCall.id"))
        elif operation.startswith(("ai.embed", "ai.rerank")):
            self.role = Role.PLUMBING
        elif operation.endswith((".doGenerate", ".doStream")):
            self.role = Role.MODEL
        else:
            self.agent = name_of(self.attributes.get("ai.telemetry.functionId"))
            self.role = Role.TURN if self.agent else Role.WORKFLOW

    def inputs(self) -> list[Message]:
        if prompt := mapping(self.attributes.get("ai.prompt")):
            return read_request(prompt)
        listed = self.histories.listed(self.attributes, _MESSAGES)
        return listed or self.messages_in(self.attributes.get(_MESSAGES), USER) or super().inputs()

    def outputs(self) -> list[Message]:
        text = text_of(self._response("text")) or text_of(self._response("object"))
        # On the outer span, this lists the calls that its model calls already hold.
        asked = map(mapping, sequence(self._response("toolCalls")) if self.role is Role.MODEL else ())
        calls = tuple(
            Call(
                name_of(call.get("toolCallId")),
                text_of(call.get("toolName")),
                call.get("input", call.get("args")),
            )
            for call in asked
        )
        return [Message(ASSISTANT, text, calls)] if text or calls else super().outputs()

    def arguments(self) -> Any:
        return self.attributes.get("ai.toolCall.args")

    def result(self) -> Result | None:
        result = self.attributes.get("ai.toolCall.result")
        return None if result is None else Result(self.call_id, text_of(decoded(result)))

    def finish_reason(self) -> str:
        return text_of(self._response("finishReason") or self.attributes.get("ai.finishReason"))

    def all_metadata(self) -> dict[str, Any]:
        return prefixed(self.attributes, "ai.telemetry.metadata.")

    def model(self) -> tuple[str, str] | None:
        name = name_of(self.attributes.get("ai.model.id"))
        return (text_of(self.attributes.get("ai.model.provider")).partition(".")[0], name) if name else None

    def tokens(self) -> int:
        usage = prefixed(self.attributes, "ai.usage.")
        keys = ("inputTokens", "outputTokens", "promptTokens", "completionTokens")
        return super().tokens() or sum(count_of(usage.get(key)) for key in keys)

    def _response(self, field: str) -> Any:
        return self.attributes.get(f"ai.response.{field}") or self.attributes.get(f"ai.result.{field}")
