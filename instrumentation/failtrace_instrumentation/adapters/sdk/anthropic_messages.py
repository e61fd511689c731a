"""The wire format of Anthropic's Messages API."""

import json
from collections.abc import Iterator
from typing import Any

from failtrace_instrumentation.content import parsed, plain
from failtrace_instrumentation.messages import (
    REPLAYED_ID,
    HostedCall,
    Message,
    Reply,
    ToolRequest,
    message,
    tool_response,
)

Document = dict[str, Any]

_HOSTED_CALLS = ("server_tool_use", "mcp_tool_use")
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
_FINISH_REASONS = {theirs: ours for ours, theirs in _STOP_REASONS.items()}


def input_messages(body: Document) -> Iterator[Message]:
    if isinstance(body.get("system"), str | list | tuple):
        yield message("system", body["system"])
    history = body.get("messages")
    for item in plain(history) if isinstance(history, list | tuple) else ():
        content = item.get("content")
        if not isinstance(content, list):
            yield message(item["role"], content)
            continue
        results = _of_type(content, "tool_result")
        for block in results:
            yield tool_response(block.get("tool_use_id"), block.get("content"), bool(block.get("is_error")))
        if said := [block for block in content if block not in results and not _is_hosted(block)]:
            yield message(item["role"], said, _requests(content))


def read_reply(documents: list[Document]) -> Reply | None:
    """From a whole message, or from the events of a stream."""
    whole = documents[0] if documents and "content" in documents[0] else _joined(documents)
    if not whole:
        return None
    blocks, usage, reason = whole["content"], whole.get("usage") or {}, whole.get("stop_reason")
    # The conventions count cached tokens as input, and Anthropic does not.
    given = sum(usage.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_read_", "cache_creation_"))
    reply = Reply(
        "".join(block["text"] for block in _of_type(blocks, "text")),
        _requests(blocks),
        _FINISH_REASONS.get(reason or "", reason),
        given,
        usage.get("output_tokens"),
        whole.get("model"),
    )
    # Thinking blocks must go back to the server with their signatures, and a thread goes on from the id.
    more = {
        "id": whole.get("id"),
        "content": blocks if blocks != _blocks(reply) else None,
        "stop_sequence": whole.get("stop_sequence"),
    }
    reply.native = {name: value for name, value in more.items() if value is not None}
    return reply


def hosted_calls(reply: Reply) -> Iterator[HostedCall]:
    blocks = (reply.native or {}).get("content", [])
    results = {block["tool_use_id"]: block for block in blocks if "tool_use_id" in block}
    for call in _of_type(blocks, *_HOSTED_CALLS):
        block = results.get(call["id"], {})
        result = block.get("content")
        error = result.get("error_code") if isinstance(result, dict) else None
        if isinstance(result, list):  # Pages that a search found are encrypted, but for what is cited.
            result = [{key: item[key] for key in item if key != "encrypted_content"} for item in result]
            for page in result:
                if cited := [c["cited_text"] for c in _citations(blocks) if c["url"] == page.get("url")]:
                    page["cited"] = cited
        request = ToolRequest(call["id"], call["name"], call.get("input"))
        yield HostedCall(request, result, error or ("failed" if block.get("is_error") else None))


def write_reply(reply: Reply, body: Document) -> Document:
    reason = reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")
    return {
        "id": REPLAYED_ID,
        "type": "message",
        "role": "assistant",
        "model": body.get("model"),
        "content": _blocks(reply),
        "stop_reason": _STOP_REASONS.get(reason, reason),
        "stop_sequence": None,
        "usage": dict(zip(("input_tokens", "output_tokens"), reply.tokens, strict=False)),
        **(reply.native or {}),
    }


def write_events(reply: Reply, body: Document) -> Iterator[str]:
    for kind, fields in _events(write_reply(reply, body)):
        yield f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _events(whole: Document) -> Iterator[tuple[str, Document]]:
    yield "message_start", {"message": {**whole, "content": [], "stop_reason": None}}
    for index, block in enumerate(whole["content"]):
        delta = None
        if (kind := block["type"]) in ("text", "thinking"):
            block, delta = {**block, kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
        elif "input" in block:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            block = {**block, "input": {}}
        yield "content_block_start", {"index": index, "content_block": block}
        if delta:
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    ending = {name: whole[name] for name in ("stop_reason", "stop_sequence")}
    yield "message_delta", {"delta": ending, "usage": whole["usage"]}
    yield "message_stop", {}


def _joined(events: list[Document]) -> Document:
    """The message that a stream's events add up to, as far as they go."""
    whole: Document = {}
    blocks: dict[int, Document] = {}
    for event in events:
        match event:
            case {"type": "message_start", "message": start}:
                whole = dict(start)
            case {"type": "content_block_start", "index": index, "content_block": block}:
                blocks[index] = dict(block)
            case {"type": "content_block_delta", "index": index, "delta": {"citation": citation}}:
                blocks[index]["citations"] = [*(blocks[index].get("citations") or ()), citation]
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                for field, piece in delta.items():
                    if field != "type" and isinstance(piece, str):
                        blocks[index][field] = (blocks[index].get(field) or "") + piece
            case {"type": "message_delta", "delta": delta}:
                counts = {name: count for name, count in (event.get("usage") or {}).items() if count}
                whole |= delta | {"usage": (whole.get("usage") or {}) | counts}
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = parsed(arguments)
    return whole and whole | {"content": [*whole["content"], *blocks.values()]}


def _blocks(reply: Reply) -> list[Document]:
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in reply.tool_calls
    ]
    return [{"type": "text", "text": reply.text}, *calls] if reply.text or not calls else calls


def _requests(blocks: list[Any]) -> list[ToolRequest]:
    return [ToolRequest(use.get("id"), use["name"], use.get("input")) for use in _of_type(blocks, "tool_use")]


def _citations(blocks: list[Document]) -> list[Document]:
    return [citation for block in blocks for citation in block.get("citations") or () if "url" in citation]


def _of_type(blocks: list[Any], *kinds: str) -> list[Document]:
    return [block for block in blocks if isinstance(block, dict) and block.get("type") in kinds]


def _is_hosted(block: Any) -> bool:
    return isinstance(block, dict) and (block.get("type") in _HOSTED_CALLS or "tool_use_id" in block)
