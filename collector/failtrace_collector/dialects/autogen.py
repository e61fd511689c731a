"""AutoGen's runtime. It traces no model calls: what agents say is in the messages that it delivers."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from failtrace.core.span import Span
from failtrace_collector.dialects.base import Role, SpanError, SpanReader
from failtrace_collector.dialects.messages import (
    ASSISTANT,
    TOOL,
    USER,
    Message,
    read_call,
    read_message,
    with_content,
)
from failtrace_collector.dialects.values import count_of, mapping, name_of, parsed, sequence, text_of

_TEAM = re.compile(r"\.\(([0-9a-f]{8}-[0-9a-f-]{27})\)-[AT]$")
_UNSPOKEN = (
    "ModelClientStreamingChunkEvent",
    "SelectSpeakerEvent",
    "SelectorEvent",
    "UserInputRequestedEvent",
)
_MANAGERS_WITH_A_MODEL = ("SelectorGroupChatManager", "MagenticOneOrchestrator")
"""What the orchestrator decides is delivered as its messages."""
_MESSAGE_TYPE = "messaging.message.type"


def is_runtime(span: Span) -> bool:
    return span.name.startswith("autogen ") and "messaging.operation" in span.attributes


def team_of(span: Span) -> str | None:
    match = _TEAM.search(span.name[-48:])
    return match[1] if match else None


def starts_team(span: Span) -> bool:
    return span.attributes.get(_MESSAGE_TYPE) == "GroupChatStart" and span.name.endswith("-A")


def ends_team(span: Span) -> bool:
    return span.attributes.get(_MESSAGE_TYPE) in ("GroupChatTermination", "GroupChatError")


def created_ns(message: dict[str, Any]) -> int | None:
    try:
        return round(datetime.fromisoformat(text_of(message.get("created_at"))).timestamp() * 1e6) * 1000
    except (ValueError, OverflowError, OSError):
        return None


def last_message(result: dict[str, Any]) -> list[Message]:
    """The last message of a `TaskResult`."""
    return [with_content(ASSISTANT, mapping(m).get("content")) for m in sequence(result.get("messages"))[-1:]]


def limit_reached(result: dict[str, Any]) -> str | None:
    """A team in which each agent speaks once, and that then stops, is a pipeline that ran to its end."""
    reason = text_of(result.get("stop_reason"))
    if reason.startswith(("Timeout of", "Token usage limit")):
        return reason
    turns = Counter(
        text_of(message.get("source"))
        for message in map(mapping, sequence(result.get("messages")))
        if text_of(message.get("type")).endswith("Message")
    )
    is_only_reason = reason.startswith("Maximum number of") and "mentioned" not in reason
    return reason if is_only_reason and max(turns.values(), default=0) > 1 else None


class Delivery(SpanReader):
    """A span of the runtime. One that processes a message holds it, once for each recipient."""

    role = Role.TRANSPORT

    def classify(self) -> None:
        self.picks_speakers = self.attributes.get("recipient_agent_class") in _MANAGERS_WITH_A_MODEL

    def payload(self) -> Iterator[tuple[dict[str, Any], bool]]:
        """Each chat message in it, and whether it is part of what the team was asked."""
        raw = self.attributes.get("message")
        body = parsed(raw)
        if not isinstance(body, dict):
            self.damaged = isinstance(raw, str) and raw.startswith('{"')
            return
        response = mapping(body.get("response"))
        asked = sequence(body.get("messages"))
        said = [*sequence(response.get("inner_messages")), response.get("chat_message"), body.get("message")]
        for is_request, messages in ((True, asked), (False, said)):
            for message in messages:
                if isinstance(message, dict) and "source" in message and message.get("type") not in _UNSPOKEN:
                    yield message, is_request


class Spoken(SpanReader):
    """One delivered message, standing in for the model call that made it."""

    role = Role.MODEL

    def __init__(self, span: Span, message: dict[str, Any], is_request: bool) -> None:
        self.span, self.attributes, self._message = span, {}, message
        self._kind = message.get("type")
        self.is_echo = self._kind in ("ToolCallExecutionEvent", "ToolCallSummaryMessage")
        if is_request:
            self.role = Role.WORKFLOW
            return
        self.agent = name_of(message.get("source"))
        if self._kind == "HandoffMessage":
            self.role, self.recipient = Role.HANDOFF, name_of(message.get("target"))
        elif self._kind == "CodeExecutionEvent":
            result = mapping(message.get("result"))
            if result.get("exit_code"):
                self.fault = SpanError("", text_of(result.get("output")))

    def inputs(self) -> list[Message]:
        content = self._message.get("content")
        if self.role is Role.WORKFLOW:
            return [with_content(USER, content)]
        if self._kind == "ToolCallExecutionEvent":
            return [read_message({**mapping(result), "role": TOOL}, TOOL) for result in sequence(content)]
        return []

    def outputs(self) -> list[Message]:
        content = self._message.get("content")
        if self.role is Role.WORKFLOW or self.is_echo:
            return []
        if self._kind == "ToolCallRequestEvent":
            return [Message(ASSISTANT, calls=tuple(read_call(mapping(call)) for call in sequence(content)))]
        if self._kind == "CodeExecutionEvent":
            content = mapping(self._message.get("result")).get("output")
        return [with_content(ASSISTANT, content)]

    def tokens(self) -> int:
        usage = mapping(self._message.get("models_usage"))
        return count_of(usage.get("prompt_tokens")) + count_of(usage.get("completion_tokens"))
