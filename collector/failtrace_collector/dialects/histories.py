"""Reads a message once, however many model calls of a trace are sent it again."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

from failtrace.core.span import Attributes
from failtrace_collector.dialects.compact import CompactAttributes, LongValue
from failtrace_collector.dialects.messages import USER, Message, read_messages
from failtrace_collector.dialects.values import numbered, parsed, shared_length

MessageReader = Callable[[dict[str, Any], str], list[Message]]

_AGENTS_AT_ONCE = 8
_MOST_CHARACTERS = 2**24
"""A prompt that grows inside one message is a new message each time, so not all can be kept."""


class Histories:
    """The messages that it gives are shared, so nobody may change them."""

    def __init__(self) -> None:
        self._lists: deque[tuple[list[bytes], list[Message]]] = deque(maxlen=_AGENTS_AT_ONCE)
        self._flattened: dict[tuple[str, MessageReader], dict[Hashable, list[Message]]] = {}
        self._characters = 0

    def listed(self, attributes: Attributes, key: str) -> list[Message] | None:
        """None unless the attribute is a JSON list. Of a list that has grown, only the end is read."""
        if (pieces := _text_pieces(attributes, key)) is None:
            return None
        for earlier in self._lists:
            if items := _added_items(earlier[0], pieces):
                self._lists.remove(earlier)
                messages = earlier[1] + read_messages(items, USER)
                break
        else:
            if not isinstance(items := parsed(attributes[key]), list) or not items:
                return None
            messages = read_messages(items, USER)
        self._lists.appendleft((pieces, messages))
        return messages

    def flattened(self, attributes: Attributes, prefix: str, role: str, read: MessageReader) -> list[Message]:
        """The messages whose fields are the attributes `<prefix>N.<field>`."""
        groups: list[Any] = numbered(attributes, prefix)
        if not groups:
            return []
        if self._characters > _MOST_CHARACTERS:
            self._flattened, self._characters = {}, 0
        known = self._flattened.setdefault((prefix, read), {})
        keys = groups if isinstance(attributes, CompactAttributes) else [tuple(one.items()) for one in groups]
        found: list[Message] = []
        for key, group in zip(keys, groups, strict=True):
            try:
                found += known[key]
            except KeyError:
                known[key] = messages = read(fields := dict(group), role)
                self._characters += sum(len(value) for value in fields.values() if type(value) is str)
                found += messages
            except TypeError:  # A value is a list or a map.
                found += read(group, role)
        return found


def _text_pieces(attributes: Attributes, key: str) -> list[bytes] | None:
    value = (attributes.unnumbered.held if isinstance(attributes, CompactAttributes) else attributes).get(key)
    if isinstance(value, LongValue):
        return value.pieces if value.decode is bytes.decode else None
    return [value.encode(errors="surrogatepass")] if isinstance(value, str) else None


def _added_items(earlier: list[bytes], pieces: list[bytes]) -> list[Any] | None:
    """`earlier` is a whole JSON list. Pieces that both start with need no look."""
    shared = shared_length(earlier[:-1], pieces)
    rest, text = b"".join(earlier[shared:]), b"".join(pieces[shared:])
    if not rest.endswith(b"]") or not text.startswith((start := rest[:-1].rstrip()) + b","):
        return None
    items = parsed("[" + text[len(start) + 1 :].decode(errors="surrogatepass"))
    return items if isinstance(items, list) else None
