"""OpenInference: flattened `llm.*` messages on model calls, `input.value` and `output.value` elsewhere."""

import re
from typing import Any

from failtrace_collector.dialects import autogen, langgraph
from failtrace_collector.dialects.base import Role
from failtrace_collector.dialects.genai import GenAI
from failtrace_collector.dialects.messages import (
    ASSISTANT,
    TOOL,
    USER,
    Call,
    Message,
    Result,
    read_message,
    read_messages,
    role_of,
    with_content,
)
from failtrace_collector.dialects.values import (
    count_of,
    is_withheld,
    mapping,
    name_of,
    numbered,
    parsed,
    sequence,
    text_of,
    texts_in,
)

KIND = "openinference.span.kind"
_ROLES = {"LLM": Role.MODEL, "TOOL": Role.TOOL, "RETRIEVER": Role.TOOL, "AGENT": Role.TURN}
_HANDOFF_PREFIX = "handoff to "
_LANGCHAIN_PART = re.compile(r"^Runnable|(?:Parser|Template)$")
"""LangChain's instrumentor gives the kind AGENT to any chain with "agent" in its name."""
_CODE_OUTPUT = "Execution logs:"


class OpenInference(GenAI):
    """Some spans follow both conventions, so whatever is missing here is looked for in the other."""

    def classify(self) -> None:
        get, name = self.attributes.get, self.span.name
        kind = get(KIND)
        # The kind is among the first attributes to go when a span has too many.
        self.role = _ROLES.get(kind, Role.PART) if isinstance(kind, str) else Role.MODEL
        self.agent = name_of(get("gen_ai.agent.name") or get("agent.name") or get("graph.node.id"))
        if self.role is Role.TOOL:
            self.tool, self.call_id = name_of(get("tool.name")), name_of(get("tool.id"))
            if not self.tool and name.startswith("handoff"):
                self.role, self.recipient = Role.HANDOFF, name.partition(_HANDOFF_PREFIX)[2] or None
            self.tool, self.retrieves = self.tool or name, kind == "RETRIEVER"
            self.recipient = self.recipient or langgraph.recipient(parsed(get("output.value")))
        elif self.role is Role.TURN and not self.agent:
            if name.endswith((".run", ".on_messages", ".on_messages_stream")):
                self.agent = name.rpartition(".")[0]
            elif self.span.origin.scope.endswith("openai_agents"):
                self.role = Role.WORKFLOW
            elif _LANGCHAIN_PART.search(name):
                self.role = Role.PART
            else:
                self.agent = name
        elif self.role is Role.PART and (not self.span.parent_id or "team_id" in self.attributes):
            self.role, self.picks_speakers = Role.WORKFLOW, name.startswith("SelectorGroupChat.")
        self.is_chain = kind == "CHAIN"
        if metadata := get("metadata"):
            langgraph.classify_if_traced(self, mapping(metadata))

    def inputs(self) -> list[Message]:
        if self.role is not Role.MODEL:
            return langgraph.state_inputs(self._value("input.value"))
        return self._messages("llm.input_messages.", USER) or super().inputs()

    def outputs(self) -> list[Message]:
        if self.role is Role.MODEL:
            said = self._messages("llm.output_messages.", ASSISTANT)
            return [m for m in said if m.text or m.calls] or self._raw_reply() or super().outputs()
        output = self._value("output.value")
        if isinstance(output, dict) and "stop_reason" in output:
            return autogen.last_message(output)
        if "metadata" in self.attributes or self.role is Role.WORKFLOW:
            return langgraph.state_outputs(output, whole=self.role is Role.WORKFLOW)
        if isinstance(output, dict) and isinstance(output.get("output"), str):  # LangChain's AgentExecutor.
            return [Message(ASSISTANT, output["output"])]
        text = text_of(self.attributes.get("output.value")) if output is not None else ""
        return [Message(ASSISTANT, text)] if text else []

    def task(self) -> str | None:
        given = self._value("input.value")
        if self.role is Role.MODEL:
            return name_of(given)
        if isinstance(given, dict) and "cancellation_token" in given:
            return name_of(given.get("task"))
        return langgraph.state_task(given)

    def resumption(self) -> str | None:
        return langgraph.resumption(self._value("input.value"))

    def all_metadata(self) -> dict[str, Any]:
        return {"tags": self.attributes.get("tag.tags"), **mapping(self.attributes.get("metadata"))}

    def model(self) -> tuple[str, str] | None:
        get = self.attributes.get
        name = name_of(get("llm.model_name"))
        return (text_of(get("llm.provider") or get("llm.system")), name) if name else super().model()

    def finish_reason(self) -> str:
        return text_of(self.attributes.get("llm.finish_reason")) or super().finish_reason()

    def arguments(self) -> Any:
        given = self._value("input.value")
        if isinstance(given, dict) and "sanitize_inputs_outputs" in given:
            return given.get("kwargs") or given.get("args") or {}
        return given

    def result(self) -> Result | None:
        if self.role is Role.PART:
            return self._code_output()
        documents = numbered(self.attributes, "retrieval.documents.") if self.retrieves else []
        if passages := texts_in([{"content": fields.get("document.content")} for fields in documents]):
            return Result(None, passages)
        output = self._value("output.value")
        if output is None:
            return super().result()
        return langgraph.tool_result(output) or Result(None, text_of(self.attributes["output.value"]))

    def tokens(self) -> int:
        get = self.attributes.get
        return (
            count_of(get("llm.token_count.prompt")) + count_of(get("llm.token_count.completion"))
            or super().tokens()
        )

    def limit_reached(self) -> str | None:
        if "team_id" in self.attributes:
            return autogen.limit_reached(mapping(self._value("output.value")))
        if "metadata" in self.attributes:
            return langgraph.limit_reached(self, self.attributes.get("output.value"))
        allowed = count_of(self.attributes.get("smolagents.max_steps"))
        steps = [child for child in self.children if child.span.name.startswith("Step ")]
        # Out of steps, the agent asks its model for an answer outside any step.
        if allowed and len(steps) >= allowed and self.children[-1] is not steps[-1]:
            return f"{self.agent} used up its {allowed} steps"
        return None

    def _code_output(self) -> Result | None:
        """A step of a smolagents `CodeAgent`, unless it only gave the final answer."""
        output = text_of(self.attributes.get("output.value"))
        if not output.startswith(_CODE_OUTPUT) or any(node.tool == "final_answer" for node in self.children):
            return None
        self.tool = "python_interpreter"
        return Result(None, output)

    def _value(self, key: str) -> Any:
        raw = self.attributes.get(key)
        value = parsed(raw)
        if value is raw and isinstance(raw, str):
            if raw == "null" or is_withheld(raw):
                return None
            # A model may really write arguments that break off.
            if not raw.startswith(('{"', '[{"')) or (self.role is Role.TOOL and key == "input.value"):
                return raw
            if "json" in text_of(self.attributes.get(key.replace(".value", ".mime_type"))):
                self.damaged = True
                return raw if self.role is Role.TOOL else None
        return value

    def _messages(self, prefix: str, role: str) -> list[Message]:
        return self.histories.flattened(self.attributes, prefix, role, _unflatten)

    def _raw_reply(self) -> list[Message]:
        """The reply as the client library returned it."""
        reply = self._value("output.value")
        if isinstance(reply, list) and len(reply) == 1 and "output" in mapping(reply[0]):
            reply = reply[0]
        if isinstance(reply, dict):
            if reply.get("object") == "response":
                return read_messages(reply.get("output"), ASSISTANT)
            for choice in sequence(reply.get("choices"))[:1]:
                return read_messages(mapping(choice).get("message"), ASSISTANT)
            for generations in sequence(reply.get("generations"))[:1]:
                first = mapping(next(iter(sequence(generations)), None))
                return read_messages(first.get("message") or first.get("text"), ASSISTANT)
            if "content" not in reply and "tool_calls" not in reply:
                reply = self.attributes["output.value"]
        return [Message(ASSISTANT, reply)] if isinstance(reply, str) else read_messages(reply, ASSISTANT)


def _unflatten(fields: dict[str, Any], role: str) -> list[Message]:
    if "function.0" in fields:
        results = [mapping(value) for key, value in fields.items() if key.startswith("function.")]
        return [read_message({**result, "role": "tool"}, role) for result in results]
    content = fields.get("message.content")
    if content is None:
        content = [
            {"type": part.get("message_content.type"), "text": part.get("message_content.text")}
            for part in numbered(fields, "message.contents.")
            if part.get("message_content.type") != "tool_use"
        ]
    said = with_content(role_of(fields.get("message.role"), role), content)
    said.name = name_of(fields.get("message.name"))
    if said.role == TOOL:
        result = Result(name_of(fields.get("message.tool_call_id")), said.text, tool=said.name)
        said.results, said.text = (result,), ""
    else:
        said.calls = tuple(
            Call(
                name_of(call.get("tool_call.id")),
                name_of(call.get("tool_call.function.name")) or "tool",
                call.get("tool_call.function.arguments"),
            )
            for call in numbered(fields, "message.tool_calls.")
        )
    return [said]
