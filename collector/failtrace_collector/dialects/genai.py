"""The OpenTelemetry GenAI conventions, with content in attributes, span events or log records."""

from collections.abc import Iterator
from typing import Any

from failtrace.core.attributes import HANDOFF_OPERATION
from failtrace_collector.dialects.base import Role, SpanError, SpanReader
from failtrace_collector.dialects.messages import (
    ASSISTANT,
    SYSTEM,
    TOOL,
    USER,
    Message,
    Result,
    plain_text,
    read_message,
    with_content,
)
from failtrace_collector.dialects.values import (
    count_of,
    decoded,
    mapping,
    name_of,
    numbered,
    parsed,
    sequence,
    text_of,
    texts_in,
)

OPERATION = "gen_ai.operation.name"
INPUT_MESSAGES, OUTPUT_MESSAGES = "gen_ai.input.messages", "gen_ai.output.messages"

ROLES = {
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content"), Role.MODEL),
    **dict.fromkeys(("invoke_workflow", "invoke_graph", "invoke_swarm", "conversation"), Role.WORKFLOW),
    **dict.fromkeys(("execute_tool", "execute_code"), Role.TOOL),
    **dict.fromkeys(("invoke_agent", "await_human_input"), Role.TURN),
    "create_agent": Role.PLUMBING,
    HANDOFF_OPERATION: Role.HANDOFF,
}
_LOOKUPS = {"retrieval": "gen_ai.retrieval.query.text", "search_memory": "gen_ai.memory.query.text"}
"""Operations that are read as tool calls, with the attribute that holds their query."""
_MEMORY_CHANGES = ("create_memory", "update_memory", "upsert_memory", "delete_memory")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in (SYSTEM, USER, ASSISTANT, TOOL)}
_CHOICE = "gen_ai.choice"
# Classic AutoGen's group chats run on agents that the user never wrote.
_CLASSIC_MANAGERS = frozenset({"chat_manager", "_Group_Tool_Executor", "_Swarm_Tool_Executor"})
_CLASSIC_SELECTORS = frozenset({"speaker_selection_agent", "checking_agent"})


class GenAI(SpanReader):
    def classify(self) -> None:
        attributes = self.attributes
        operation = name_of(attributes.get(OPERATION)) or self.implied_operation()
        self.role = ROLES.get(operation, Role.PART)
        self.agent = name_of(attributes.get("gen_ai.agent.name"))
        if operation in _LOOKUPS or operation in _MEMORY_CHANGES:
            self.role, self.tool, self.retrieves = Role.TOOL, operation, operation in _LOOKUPS
        elif self.role is Role.TOOL:
            self.tool = name_of(attributes.get("gen_ai.tool.name")) or self.subject()
            self.call_id = name_of(attributes.get("gen_ai.tool.call.id"))
            if not self.fault and attributes.get("gen_ai.tool.status") == "error":
                self.fault = SpanError("", "")
        elif self.role is Role.WORKFLOW:
            self.agent = None
        elif self.agent in _CLASSIC_SELECTORS or operation == "speaker_selection":
            self.role, self.chooses_speaker = Role.PLUMBING, True
        elif self.role is Role.TURN:
            if self.agent in _CLASSIC_MANAGERS:
                self.role, self.agent = Role.WORKFLOW, None
            elif not self.agent and self.subject() != operation:
                self.agent = self.subject()

    def implied_operation(self) -> str:
        """Older instrumentors name no operation, and trace only model calls."""
        return "" if "embed" in self.span.name.lower() else "chat"

    def subject(self) -> str:
        """A span is named `<operation> <subject>`."""
        return self.span.name.partition(" ")[2] or self.span.name

    def inputs(self) -> list[Message]:
        instructions = self._content("gen_ai.system_instructions")
        system = [with_content(SYSTEM, parsed(instructions))] if instructions else []
        if listed := self.histories.listed(self.attributes, INPUT_MESSAGES):
            return system + listed
        if (value := self._content(INPUT_MESSAGES) or self._content("gen_ai.prompt")) is not None:
            return system + self.messages_in(value, USER)
        if self.fault and self.parent and (history := self.parent.attributes.get("pydantic_ai.all_messages")):
            return system + self.messages_in(history, USER)
        events = [
            _from_event(fields, role)
            for name, fields in self._events()
            if (role := _MESSAGE_EVENTS.get(name))
        ]
        return system + (events or self._flattened("gen_ai.prompt.", USER))

    def outputs(self) -> list[Message]:
        if self.attributes.get(OPERATION) == "conversation":
            return []  # It lists the whole chat, with the roles of whoever began it.
        if "final_result" in self.attributes:
            return [Message(ASSISTANT, text_of(self.attributes["final_result"]))]
        if (value := self._content(OUTPUT_MESSAGES) or self._content("gen_ai.completion")) is not None:
            return self.messages_in(value, ASSISTANT)
        choices = [_from_choice(fields) for name, fields in self._events() if name == _CHOICE]
        return choices[:1] or self._flattened("gen_ai.completion.", ASSISTANT)[:1]

    def arguments(self) -> Any:
        if self.retrieves and (query := self.attributes.get(_LOOKUPS.get(self.tool or "", ""))):
            return {"query": query}
        for key in ("gen_ai.tool.call.arguments", "tool_arguments", "gen_ai.memory.records"):
            if key in self.attributes:
                return self.attributes[key]
        for name, fields in self._events():
            if name == "gen_ai.tool.message":
                return fields.get("content")
        return next((call.arguments for message in self.inputs() for call in message.calls), None)

    def result(self) -> Result | None:
        if self.role is not Role.TOOL:
            return None
        found = self.attributes.get("gen_ai.retrieval.documents") or self.attributes.get(
            "gen_ai.memory.records"
        )
        if self.retrieves and found is not None:
            return Result(None, texts_in(found))
        for key in ("gen_ai.tool.call.result", "tool_response"):
            if key in self.attributes:
                return Result(self.call_id, _result_text(self.attributes[key], self.own))
        said = self.outputs()
        if not said and self.parent is not None and len(self.parent.children) == 1:
            said = [message for message in self.parent.outputs() if message.results]
        for message in said:
            return message.results[0] if message.results else Result(self.call_id, message.text)
        return None

    def model(self) -> tuple[str, str] | None:
        get = self.attributes.get
        name = name_of(get("gen_ai.request.model") or get("gen_ai.response.model"))
        return (text_of(get("gen_ai.provider.name") or get("gen_ai.system")), name) if name else None

    def finish_reason(self) -> str:
        get = self.attributes.get
        reasons = parsed(get("gen_ai.response.finish_reasons") or get("gen_ai.completion.0.finish_reason"))
        if not reasons:
            reasons = [mapping(message).get("finish_reason") for message in sequence(get(OUTPUT_MESSAGES))]
        return text_of(next(iter(reasons), None) if isinstance(reasons, list | tuple) else reasons)

    def tokens(self) -> int:
        get = self.attributes.get
        given = get("gen_ai.usage.input_tokens") or get("gen_ai.usage.prompt_tokens")
        made = get("gen_ai.usage.output_tokens") or get("gen_ai.usage.completion_tokens")
        return count_of(given) + count_of(made)

    def _content(self, key: str) -> Any:
        if (value := self.attributes.get(key)) is not None or not (self.span.events or self.logs):
            return value
        found = [fields[key] for _, fields in self._events() if key in fields]
        if len(found) > 1 and key == INPUT_MESSAGES:
            return [item for value in map(parsed, found) if isinstance(value, list) for item in value]
        return found[-1] if found else None

    def _events(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for event in self.span.events:
            yield event.name, mapping(event.attributes.get("gen_ai.event.content")) or event.attributes
        # pydantic-ai before 1.0 lists its events in one attribute.
        for fields in map(mapping, sequence(self.attributes.get("events"))):
            yield text_of(fields.get("event.name")), fields
        for record in self.logs:
            yield record.event_name, {**record.attributes, **mapping(record.body)}

    def _flattened(self, prefix: str, role: str) -> list[Message]:
        return self.histories.flattened(self.attributes, prefix, role, _unflatten)


def _unflatten(fields: dict[str, Any], role: str) -> list[Message]:
    return [read_message({**fields, "tool_calls": numbered(fields, "tool_calls.")}, role)]


def _from_event(fields: dict[str, Any], role: str) -> Message:
    return read_message({"role": role, **fields, "content": _blocks(fields.get("content"))}, role)


def _from_choice(fields: dict[str, Any]) -> Message:
    message = fields.get("message")
    if isinstance(message, dict):
        return read_message({"tool_calls": fields.get("tool_calls"), **message}, ASSISTANT)
    return with_content(ASSISTANT, _blocks(message))


def _result_text(result: Any, is_verbatim: bool) -> str:
    encodings = ('[{"text"', '[{"json"') if is_verbatim else ('[{"text"', '[{"json"', '"')
    return plain_text(decoded(result) if isinstance(result, str) and result.startswith(encodings) else result)


def _blocks(content: Any) -> Any:
    """An event's attribute cannot nest, so content blocks travel as JSON. Other JSON is what was said."""
    blocks = parsed(content)
    keys = ("text", "json", "image", "toolUse", "toolResult", "reasoningContent")
    if isinstance(blocks, list) and all(isinstance(b, dict) and any(k in b for k in keys) for b in blocks):
        return blocks
    return content
