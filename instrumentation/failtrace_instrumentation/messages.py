"""Messages in the shape of the GenAI conventions, which every adapter translates to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from failtrace.core.history import digest, to_json
from failtrace.core.masking import Masker
from failtrace_instrumentation.content import masked_json, omitted, parsed, plain, plain_text

Message = dict[str, Any]

REPLAYED_ID = "failtrace_replayed"
"""The id of a reply that a replay has made up."""

_TEXT_BLOCKS = frozenset({"text", "input_text", "output_text", "refusal"})
_MEDIA_BLOCKS = ("image", "audio", "video", "file", "document", "media")


class ToolRequest(NamedTuple):
    """A tool call that a model asks for."""

    id: str | None
    name: str
    arguments: Any
    """A JSON value, or the model's text where that is no valid JSON."""

    @property
    def arguments_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else to_json(self.arguments)


class HostedCall(NamedTuple):
    """A tool that the provider ran within a model call, such as a web search."""

    request: ToolRequest
    result: Any
    """None if the provider does not say."""
    error: str | None = None


@dataclass(slots=True)
class Reply:
    text: str = ""
    tool_calls: Sequence[ToolRequest] = ()
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    model: str | None = None
    native: dict[str, Any] | None = None
    """What else the framework's own reply holds. A replay hands it back, unless it changes the reply."""

    @property
    def tokens(self) -> tuple[int, int, int]:
        """Input, output and both."""
        given, made = self.input_tokens or 0, self.output_tokens or 0
        return given, made, given + made


class Encoded(NamedTuple):
    """A message that is ready for export. An adapter may keep it to spare the work in the next call."""

    json: str
    digest: bytes
    key: bytes
    """Of the message before masking and without call ids, which differ from run to run."""


def message(
    role: str, content: Any, tool_calls: Iterable[ToolRequest] = (), name: str | None = None
) -> Message:
    """`content` is text, or a list of text and content blocks."""
    text = text_of(content)
    parts: list[dict[str, Any]] = [{"type": "text", "content": text}] if text else []
    for call in tool_calls:
        arguments = plain(parsed(call.arguments))
        parts.append(
            {"type": "tool_call", "id": plain(call.id), "name": plain(call.name), "arguments": arguments}
        )
    return {"role": role, "name": plain(name), "parts": parts} if name else {"role": role, "parts": parts}


def tool_response(call_id: str | None, content: Any, failed: bool = False) -> Message:
    part = {"type": "tool_call_response", "id": plain(call_id), "response": text_of(content)}
    return {"role": "tool", "parts": [{**part, "is_error": True} if failed else part]}


def from_openai(item: Mapping[str, Any]) -> Message:
    """From a message in the format of OpenAI's chat completions, which several frameworks use."""
    role = str(item.get("role") or "user")
    if role in {"tool", "function"}:
        return tool_response(item.get("tool_call_id"), item.get("content"))
    role = "system" if role == "developer" else role
    return message(
        role, item.get("content") or item.get("refusal"), openai_tool_calls(item), item.get("name")
    )


def openai_tool_calls(item: Mapping[str, Any]) -> list[ToolRequest]:
    requests = []
    for call in item.get("tool_calls") or ():
        function = call.get("function") or call.get("custom") or {}
        arguments = function.get("arguments", function.get("input"))
        requests.append(ToolRequest(call.get("id"), function.get("name") or "", arguments))
    return requests


def incomplete_reason(response: Mapping[str, Any]) -> str | None:
    """The finish reason of a reply that OpenAI's Responses API has cut short."""
    if response.get("status") != "incomplete":
        return None
    filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
    return "content_filter" if filtered else "length"


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return plain_text(str(content))
    if content is None:
        return ""
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(_block_text, content)))
    return _block_text(content)


def encode(item: Message, masker: Masker) -> Encoded:
    """`item` comes from one of the functions above, so it holds only strict JSON."""
    unmasked = to_json(item)
    masked = masked_json(item, unmasked, masker)
    key = masked_digest = digest(masked)
    if masked is not unmasked or '"id":' in unmasked:
        key = digest(to_json(without_ids(item)))
    return Encoded(masked, masked_digest, key)


def answered_call(history: Sequence[Encoded]) -> str | None:
    """The id of a tool call whose result has come since the model last spoke."""
    for item in reversed(history):
        if item.json.startswith('{"role":"tool"'):
            return cast(str | None, parsed(item.json)["parts"][0]["id"])
        if item.json.startswith('{"role":"assistant"'):
            break
    return None


def without_ids(item: Message) -> Message:
    parts = [{name: value for name, value in part.items() if name != "id"} for part in item["parts"]]
    return {**item, "parts": parts}


def _block_text(block: Any) -> str:
    block = plain(block)
    if isinstance(block, str):
        return block
    kind = str(block.get("type")) if isinstance(block, dict) else ""
    if kind in _TEXT_BLOCKS:
        return str(block.get("text") or block.get("refusal") or "")
    if kind in {"tool_use", "tool_call", "function_call", "reasoning", "thinking", "redacted_thinking"}:
        return ""  # Tool calls are recorded as parts of their own, and reasoning is not said to anyone.
    for medium in _MEDIA_BLOCKS:
        if medium in kind:
            return f"{omitted(medium)[:-1]}, {digest(to_json(block)).hex()[:8]}]"
    return to_json(block)
