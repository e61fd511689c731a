"""The wire format of chat completions. Of several choices, only the first is a step."""

import json
from collections.abc import Iterator
from typing import Any

from failtrace_instrumentation.content import parsed
from failtrace_instrumentation.messages import (
    HostedCall,
    Message,
    Reply,
    from_openai,
    openai_tool_calls,
    text_of,
)

Document = dict[str, Any]


def input_messages(body: Document) -> Iterator[Message]:
    history = body.get("messages")
    if isinstance(history, list | tuple):
        yield from (from_openai(item) for item in history if isinstance(item, dict))


def read_reply(documents: list[Document]) -> Reply | None:
    """From a whole completion, or from the chunks of a stream."""
    reply, texts = Reply(), []
    calls: list[Document] = []
    for document in documents:
        reply.model = document.get("model") or reply.model
        if usage := document.get("usage"):
            reply.input_tokens, reply.output_tokens = (
                usage.get("prompt_tokens"),
                usage.get("completion_tokens"),
            )
        for choice in document.get("choices") or ():
            if choice.get("index"):
                continue
            reply.finish_reason = choice.get("finish_reason") or reply.finish_reason
            part = choice.get("message") or choice.get("delta") or {}
            content = part.get("content") or part.get("refusal") or ""
            texts.append(content if isinstance(content, str) else text_of(content))
            for piece in part.get("tool_calls") or ():
                _add_piece(calls, piece, is_whole="message" in choice)
    reply.text, reply.tool_calls = "".join(texts), openai_tool_calls({"tool_calls": calls})
    if len(documents) == 1 and _holds_more(choices := documents[0].get("choices") or []):
        reply.native = {"choices": choices}
    return reply if texts else None


def hosted_calls(reply: Reply) -> Iterator[HostedCall]:
    return iter(())


def write_reply(reply: Reply, body: Document) -> Document:
    item: Document = {"role": "assistant", "content": reply.text or (None if reply.tool_calls else "")}
    if reply.tool_calls:
        item["tool_calls"] = [
            {
                "id": call.id or "",
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments_text},
            }
            for call in reply.tool_calls
        ]
    reason = reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")
    return {
        "id": "chatcmpl-replayed",
        "object": "chat.completion",
        "created": 0,
        "model": body.get("model"),
        "choices": [{"index": 0, "message": item, "finish_reason": reason}],
        "usage": dict(zip(("prompt_tokens", "completion_tokens", "total_tokens"), reply.tokens, strict=True)),
        **(reply.native or {}),
    }


def write_events(reply: Reply, body: Document) -> Iterator[str]:
    whole = write_reply(reply, body)
    choice, head = whole["choices"][0], {**whole, "object": "chat.completion.chunk", "usage": None}
    # One call a chunk, as servers send them: many programs read only the first of a chunk.
    calls = [{**call, "index": index} for index, call in enumerate(choice["message"].get("tool_calls") or ())]
    deltas = [
        {**choice["message"], "tool_calls": calls[:1] or None},
        *({"tool_calls": [c]} for c in calls[1:]),
    ]
    chunks = [
        *({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas),
        {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
    ]
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({**head, "choices": [], "usage": whole["usage"]})
    yield from (f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])


def _holds_more(choices: list[Document]) -> bool:
    """Than one text with its tool calls: other choices, probabilities, a refusal, a vendor's fields."""
    if not all("message" in choice for choice in choices):
        return False
    fields = {name for choice in choices for name, value in choice["message"].items() if value}
    has_probabilities = any(choice.get("logprobs") for choice in choices)
    return len(choices) > 1 or has_probabilities or not fields <= {"role", "content", "tool_calls"}


def _is_complete(call: Document) -> bool:
    return isinstance(parsed(call["function"]["arguments"]), dict)


def _add_piece(calls: list[Document], piece: Document, is_whole: bool) -> None:
    """Some servers give every call the index 0, or none. There a new id or a second name begins a call."""
    function = piece.get("function") or piece.get("custom") or {}
    index, call_id = piece.get("index"), piece.get("id")
    alike = [call for call in calls if index is None or call["index"] == index]
    call = next((call for call in reversed(alike) if not call_id or call["id"] in (call_id, None)), None)
    if (
        call is None
        or is_whole
        or (function.get("name") and function.get("arguments") and _is_complete(call))
    ):
        calls.append(call := {"index": index, "id": None, "function": {"name": "", "arguments": ""}})
    arguments = function.get("arguments") or function.get("input") or ""
    call["id"] = call_id or call["id"]
    call["function"]["name"] = function.get("name") or call["function"]["name"]
    call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
