"""The wire format of the Responses API."""

import json
from collections.abc import Iterator
from typing import Any

from failtrace_instrumentation.messages import (
    REPLAYED_ID,
    HostedCall,
    Message,
    Reply,
    ToolRequest,
    incomplete_reason,
    message,
    text_of,
    tool_response,
)

Document = dict[str, Any]
_HOSTED = {
    "file_search_call": (("queries",), "results"),
    "web_search_call": (("action",), "results"),
    "code_interpreter_call": (("code",), "outputs"),
    "image_generation_call": (("revised_prompt",), "result"),
    "mcp_call": ((), "output"),
}
"""The tools that OpenAI runs itself, with the fields that hold their arguments and their result."""


def input_messages(body: Document) -> Iterator[Message]:
    if body.get("instructions"):
        yield message("system", body["instructions"])
    given = body.get("input")
    for item in given if isinstance(given, list | tuple) else [{"role": "user", "content": given}]:
        if not isinstance(item, dict):
            continue
        if item.get("type") == "function_call":
            yield message("assistant", None, [_request(item)])
        elif item.get("type") == "function_call_output":
            yield tool_response(item.get("call_id"), item.get("output"))
        elif "role" in item:
            yield message("system" if item["role"] == "developer" else item["role"], item.get("content"))


def read_reply(documents: list[Document]) -> Reply | None:
    """From a whole response, or from the events of a stream."""
    for document in reversed(documents):
        whole = document.get("response", document)
        if "output" in whole and whole.get("status") not in ("in_progress", "queued"):
            return _whole_reply(whole)
    deltas = [event["delta"] for event in documents if event.get("type") == "response.output_text.delta"]
    return Reply("".join(deltas)) if deltas else None


def hosted_calls(reply: Reply) -> Iterator[HostedCall]:
    for item in (reply.native or {}).get("output", ()):
        if (kind := item.get("type")) in _HOSTED:
            given, result = _HOSTED[kind]
            arguments = item.get("arguments") or {name: item.get(name) for name in given}
            request = ToolRequest(item.get("id"), item.get("name") or kind.removesuffix("_call"), arguments)
            error = item.get("error") or ("failed" if item.get("status") == "failed" else None)
            yield HostedCall(request, _shown(item.get(result)), error and str(error))


def write_reply(reply: Reply, body: Document) -> Document:
    output: list[Document] = []
    if reply.text or not reply.tool_calls:
        text = {"type": "output_text", "text": reply.text, "annotations": []}
        output.append({"type": "message", "id": "msg_replayed", "role": "assistant", "content": [text]})
    for call in reply.tool_calls:
        output.append(
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments_text}
        )
    cut_short = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(
        reply.finish_reason or ""
    )
    return {
        "id": REPLAYED_ID,
        "object": "response",
        "created_at": 0,
        "model": body.get("model"),
        "status": "incomplete" if cut_short else "completed",
        "incomplete_details": {"reason": cut_short} if cut_short else None,
        "output": [{**item, "status": "completed"} for item in output],
        "usage": dict(zip(("input_tokens", "output_tokens", "total_tokens"), reply.tokens, strict=True)),
        **(reply.native or {}),
    }


def write_events(reply: Reply, body: Document) -> Iterator[str]:
    for number, (kind, fields) in enumerate(_events(write_reply(reply, body))):
        event = {"type": f"response.{kind}", "sequence_number": number, **fields}
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _events(whole: Document) -> Iterator[tuple[str, Document]]:
    yield "created", {"response": {**whole, "status": "in_progress", "output": []}}
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item.get("id") or item.get("call_id")}
        if item["type"] == "message" and [part["type"] for part in item["content"]] == ["output_text"]:
            part, at = item["content"][0], {**at, "content_index": 0, "logprobs": []}
            yield "output_item.added", {**at, "item": {**item, "content": []}}
            yield "content_part.added", {**at, "part": {**part, "text": ""}}
            yield "output_text.delta", {**at, "delta": part["text"]}
            yield "output_text.done", {**at, "text": part["text"]}
        elif item["type"] != "function_call":
            yield "output_item.added", {**at, "item": item}
        else:
            yield "output_item.added", {**at, "item": {**item, "arguments": ""}}
            yield "function_call_arguments.delta", {**at, "delta": item["arguments"]}
            yield "function_call_arguments.done", {**at, "name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", {**at, "item": item}
    yield "completed", {"response": whole}


def _whole_reply(whole: Document) -> Reply:
    output, usage = whole["output"] or [], whole.get("usage") or {}
    text = "".join(text_of(item.get("content")) for item in output if item.get("type") == "message")
    calls = [_request(item) for item in output if item.get("type") == "function_call"]
    reason = incomplete_reason(whole) or ("tool_calls" if calls else "stop")
    # With its real id, a live call can continue a replayed one, for as long as the server keeps it.
    native = {"id": whole.get("id")}
    if any(item.get("type") not in ("message", "function_call") for item in output):
        native["output"] = output
    tokens = usage.get("input_tokens"), usage.get("output_tokens")
    return Reply(text, calls, reason, *tokens, whole.get("model"), native)


def _shown(result: Any) -> Any:
    """Logs and found passages as text, without the ids and scores around them."""
    if not isinstance(result, list):
        return result
    texts = [item.get("logs") or item.get("text") for item in result]
    return "\n\n".join(texts) if all(texts) else result


def _request(item: Document) -> ToolRequest:
    return ToolRequest(item.get("call_id"), item.get("name") or "", item.get("arguments"))
