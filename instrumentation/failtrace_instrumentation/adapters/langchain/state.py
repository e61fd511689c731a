"""Reads a graph's state: the task that went in, what a node added, and the answer that came out."""

from operator import is_
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, ToolMessage

from failtrace_instrumentation.adapters.langchain.translate import is_command, said
from failtrace_instrumentation.content import fields_of, parsed, plain
from failtrace_instrumentation.final_answer import ANSWER_KEYS, is_blank
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.spans import OpenSpan

_SCALARS = (str, int, float, bool, type(None))
_ABSENT = object()
MIDDLEWARE_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
_BOOKKEEPING = frozenset({"structured_response", "remaining_steps", "is_last_step", "jump_to"})
"""Keys that the prebuilt agents write for themselves."""
RESULT = ""
"""The key under which the plain result of a `@task` stands among a node's news."""


class Before(NamedTuple):
    """A node's input, taken before the node can change it in place."""

    state: Any
    values: dict[str, Any]
    dicts: dict[str, dict[Any, Any]]
    """Shallow copies."""
    lengths: dict[str, int]
    is_hook: bool
    """A middleware's node keeps counters and flags, which nobody says."""

    @classmethod
    def of(cls, state: Any, node: str) -> "Before":
        values = dict(state) if isinstance(state, dict) else _fields(state) or {}
        lengths = {key: len(value) for key, value in values.items() if type(value) is list}
        dicts = {key: value.copy() for key, value in values.items() if type(value) is dict}
        return cls(state, values, dicts, lengths, node.endswith(MIDDLEWARE_HOOKS))

    def is_untouched(self, key: str, result: Any) -> bool:
        """Of a value that a node passes on. One that returns the state itself may have changed it within."""
        parts = [self.values[key]]
        if (copy := self.dicts.get(key)) is not None:
            parts = list(self.values[key].values())
            if len(parts) != len(copy) or not all(map(is_, parts, copy.values())):
                return False
        if key in self.lengths:
            return False  # Its new items are told by their place.
        return result is not self.state or all(isinstance(part, _SCALARS) for part in parts)


@guarded
def task_of(state: Any) -> Any:
    if is_command(state) or state is None:
        return None
    values = _fields(state)
    if values is None:
        return said(_last(state)) if is_chat("", state) else state
    named = getattr(state, "model_fields_set", values)
    given = {key: value for key, value in values.items() if key in named and not is_blank(value)}
    return _single(
        {key: said(_last(value)) if is_chat(key, value) else value for key, value in given.items()}
    )


def answer_of(state: Any, workflow: OpenSpan) -> Any:
    values = _fields(state)
    if values is None:
        return said(_last(state)) if is_chat("", state) else state
    for key in ANSWER_KEYS:
        if not is_blank(values.get(key)):
            return values[key]
    chats = [_last(value) for key, value in values.items() if is_chat(key, value)]
    if chats and getattr(chats[0], "type", "ai") != "human" and (text := said(chats[0])):
        written = workflow.memory.cache.get("last update", {})
        # Unless the last node wrote a text of its own, such as a report made from the chat.
        wrote_text = any(isinstance(value, str) for value in written.values())
        if any(is_chat(*item) for item in written.items()) or not wrote_text:
            return text
    written = workflow.memory.cache.get("last update") or values
    return _single({key: said(_last(item)) if is_chat(key, item) else item for key, item in written.items()})


def updates_in(result: Any) -> dict[str, Any] | None:
    """The state update in what a node returned, if it has the form of one."""
    if type(result) is dict:
        return result
    if is_command(result):
        return updates_in(result.update)
    if type(result) is list and any(map(is_command, result)):
        return {key: value for item in result for key, value in (updates_in(item) or {}).items()}
    return {"messages": result} if is_chat("", result) else _fields(result)


def news(result: Any, before: Before, turn: OpenSpan) -> dict[str, Any]:
    """What a node's update adds to the state, and to what the spans inside the turn already show."""
    if turn.has_children and result is turn.last_returned:
        return {}
    update = updates_in(result)
    if update is None:
        update = {} if result is None or is_command(result) else {RESULT: result}
    whole_state = len(update) > 1 and update.keys() >= before.values.keys()
    inner = turn.memory.cache.get("written", {}) if turn.has_children else {}
    found = {}
    for key, value in update.items():
        if (key in _BOOKKEEPING and turn.has_children) or (before.is_hook and key != "messages"):
            continue
        old = before.values.get(key, _ABSENT)
        if value is old and whole_state and before.is_untouched(key, result):
            continue
        if (count := before.lengths.get(key)) and type(value) is list and _continues(value, old, count):
            value = value[count:]
            if not value:
                continue
        if is_chat(key, value):
            value = _chat_text(value, turn.has_children)
            if not value:
                continue
        elif (writer := inner.get(key)) and writer[0] is value and writer[1].is_within(turn):
            continue
        if not _restates(value, turn.last_said):
            found[key] = value
    return found


def as_output(found: dict[str, Any]) -> Any:
    """A node that only adds a message has said that message."""
    return _single(found) if list(found) in (["messages"], [RESULT]) else found or None


def remember(result: Any, before: Before, turn: OpenSpan) -> None:
    """Note who wrote what, and the last update that did more than pass values on."""
    if not (update := updates_in(result)) or before.is_hook:
        return
    cache = turn.memory.cache
    written = cache.setdefault("written", {})
    if len(update) > 1 and update.keys() >= before.values.keys():
        # The whole state comes back from a subgraph, whose own last update then stands.
        if not any(writer.is_within(turn) for _, writer in list(written.values())):
            changed = {key: update[key] for key in update if update[key] is not before.values.get(key)}
            cache["last update"] = changed or update
    else:
        cache["last update"] = update
    for key, value in update.items():
        written[key] = value, turn


def only_tool_results(result: Any) -> bool:
    history = (updates_in(result) or {}).get("messages")
    return bool(history) and isinstance(_last(history), ToolMessage)


def is_chat(key: str, value: Any) -> bool:
    last = _last(value)
    return isinstance(last, BaseMessage) or (key == "messages" and isinstance(last, str | tuple | dict))


def _chat_text(value: Any, after_calls: bool) -> str:
    if after_calls:
        return "" if isinstance(_last(value), ToolMessage) else said(_last(value))
    return "\n".join(filter(None, map(said, value if type(value) is list else [value])))


def _restates(value: Any, text: str | None) -> bool:
    """Whether a value is only this text: as it is, trimmed or parsed, or as the one item of a list."""
    if text is None:
        return False
    if isinstance(value, str):
        return value == text or value == text.strip()
    if type(value) is list and len(value) == 1 and _restates(value[0], text):
        return True
    if isinstance(value, _SCALARS):
        return len(text) < 40 and str(value) == text.strip()
    return text.lstrip().startswith(("{", "[")) and bool(plain(value) == parsed(text))


def _continues(new: list[Any], old: Any, count: int) -> bool:
    return new is old or (len(new) >= count <= len(old) and all(map(is_, new, old[:count])))


def _fields(state: Any) -> dict[str, Any] | None:
    if isinstance(state, dict):
        return state
    return None if isinstance(state, BaseMessage) else fields_of(state)


def _last(value: Any) -> Any:
    return value[-1] if type(value) is list and value else value


def _single(values: dict[str, Any]) -> Any:
    return next(iter(values.values())) if len(values) == 1 else values or None
