"""The compact form of a model call's input: how it is written, and how the whole input is rebuilt.

A chat repeats its history in every call, so whole inputs cost the square of its length. The compact
form names an earlier span, how many of that span's messages are kept, and the new messages.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from failtrace.core.attributes import INPUT
from failtrace.core.span import Span

WHOLE_INPUT = "gen_ai.input.messages"
VERSION = 1

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
"""The one way in which a message is written, so that writer and reader arrive at the same hash."""


@dataclass(frozen=True, slots=True)
class Input:
    messages: list[Any]
    complete: bool = True
    """False when a base span is missing or the text is damaged; `messages` is then what is left."""


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:16]


def joint_hash(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def compact_form(base: str, keep: int, new_messages: Sequence[str], whole_hash: str) -> str:
    """`new_messages` are JSON texts, and `whole_hash` is the joint hash of every message's digest."""
    messages = ",".join(new_messages)
    return f'{{"v":{VERSION},"base":"{base}","keep":{keep},"messages":[{messages}],"hash":"{whole_hash}"}}'


def whole_inputs(spans: Iterable[Span]) -> dict[str, Input]:
    """The input of each span that records one, by span id. Inputs share their message objects."""
    inputs: dict[str, Input] = {}
    forms: dict[str, dict[str, Any]] = {}
    for span in spans:
        if WHOLE_INPUT in span.attributes:
            messages = _parsed(span.attributes[WHOLE_INPUT])
            inputs[span.span_id] = Input(messages) if isinstance(messages, list) else Input([], False)
        elif INPUT in span.attributes:
            form = _parsed(span.attributes[INPUT])
            if _is_compact_form(form):
                forms[span.span_id] = form
            else:
                inputs[span.span_id] = Input([], False)

    digests: dict[int, bytes] = {}
    for span_id in list(forms):
        # A loop and no recursion: a chain of bases is as long as the chat, and may be a cycle.
        chain = []
        while span_id in forms:
            chain.append((span_id, form := forms.pop(span_id)))
            span_id = form["base"]
        for member, form in reversed(chain):
            inputs[member] = _extend(inputs.get(form["base"], Input([], False)), form, digests)
    return inputs


def base_of(span: Span) -> str | None:
    """The id of the span on whose input this one's compact form builds."""
    form = _parsed(span.attributes.get(INPUT))
    return form["base"] if _is_compact_form(form) else None


def _extend(base: Input, form: dict[str, Any], digests: dict[int, bytes]) -> Input:
    messages = base.messages[: form["keep"]] + form["messages"]
    for message in messages:
        if id(message) not in digests:
            digests[id(message)] = digest(to_json(message))
    return Input(messages, joint_hash([digests[id(message)] for message in messages]) == form.get("hash"))


def _is_compact_form(form: Any) -> bool:
    match form:
        case {"v": version, "base": str(), "keep": int(keep), "messages": list()}:
            return bool(version == VERSION and keep >= 0)
    return False


def _parsed(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None
