"""A span that reached a platform by OTLP keeps its attributes there, but its content is moved out of them.

Putting the content back lets the span be read by its own convention, as if it had come to us.
"""

from dataclasses import replace
from typing import Any

from failtrace.core.span import Event, Span
from failtrace_collector.dialects import crewai, openinference, openllmetry, payloads, vercel
from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.detect import read_span
from failtrace_collector.dialects.genai import INPUT_MESSAGES, OUTPUT_MESSAGES, GenAI
from failtrace_collector.dialects.messages import Message, read_reply, read_request
from failtrace_collector.dialects.values import mapping, text_of
from failtrace_collector.files.json_values import Json, objects
from failtrace_collector.files.spans.flat import flat_attributes

_EVENT_CONTENT = "gen_ai.event.content"
_CHOICE_FIELDS = {"message", "finish_reason", "index", "id", "tool.result", "event.name", "gen_ai.system"}
_ENTITY = ("traceloop.entity.input", "traceloop.entity.output")


def role_by_convention(span: Span) -> Role | None:
    """None if the span follows no convention but the platform's own."""
    reader = read_span(span)
    return None if type(reader) in (SpanReader, payloads.Langfuse, payloads.LangSmith) else reader.role


def with_content(span: Span, given: Any, made: Any) -> Span:
    reader = read_span(span)
    names = _content_keys(reader)
    if type(reader) is GenAI and _are_events(given, made) and not span.events:
        said = [(f"gen_ai.{text_of(one.get('role')).lower()}.message", one) for one in objects(given)]
        events = [*said, *([("gen_ai.choice", made)] if made else [])]
        return replace(span, events=tuple(_event(name, fields, span) for name, fields in events))
    if names:
        content = dict(zip(names, (text_of(given), text_of(made)), strict=True))
    elif reader.outputs():
        content = {}
    elif any(_is_flattened(value) for value in (given, made)):
        content = {"llm.input_messages": given, "llm.output_messages": made}
    else:
        content = as_messages(given, made)
    return replace(span, attributes=flat_attributes(content) | span.attributes)


def as_messages(given: Any, made: Any) -> Json:
    """A model call's content as attributes of the GenAI conventions."""
    sides = {INPUT_MESSAGES: read_request(given), OUTPUT_MESSAGES: read_reply(made)}
    return {key: text_of(list(map(as_parts, said))) for key, said in sides.items() if said}


def _content_keys(reader: SpanReader) -> tuple[str, str] | None:
    """Where the reader looks for a span's input and output, unless those are messages."""
    is_tool = reader.role is Role.TOOL
    if reader.role is Role.MODEL:
        return None
    if isinstance(reader, openinference.OpenInference):
        return "input.value", "output.value"
    if isinstance(reader, openllmetry.OpenLLMetry | crewai.CrewAIOpenLLMetry):
        return _ENTITY
    if isinstance(reader, vercel.Vercel):
        return ("ai.toolCall.args", "ai.toolCall.result") if is_tool else None
    return ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result") if is_tool else None


def _are_events(given: Any, made: Any) -> bool:
    """The fields of `gen_ai.*.message` and `gen_ai.choice` events, which hold their content as JSON text."""
    if made is not None:
        is_choice = isinstance(made, dict) and "message" in made and made.keys() <= _CHOICE_FIELDS
        return is_choice or _EVENT_CONTENT in mapping(made)
    return any(
        _EVENT_CONTENT in one or text_of(one.get("content")).startswith('[{"') for one in objects(given)
    )


def _event(name: str, fields: Json, span: Span) -> Event:
    content = mapping(fields.get(_EVENT_CONTENT)) or fields
    return Event(name, span.start_ns, flat_attributes({_EVENT_CONTENT: text_of(content)}))


def _is_flattened(messages: Any) -> bool:
    return any(one.keys() == {"message"} for one in objects(messages))


def as_parts(message: Message) -> Json:
    parts: list[Json] = [{"type": "text", "content": message.text}] if message.text else []
    for call in message.calls:
        parts.append({"type": "tool_call", "id": call.id, "name": call.tool, "arguments": call.arguments})
    for result in message.results:
        fields = {"id": result.call_id, "response": result.text, "is_error": result.failed}
        parts.append({"type": "tool_call_response", **fields})
    return {"role": message.role, "name": message.name, "parts": parts}
