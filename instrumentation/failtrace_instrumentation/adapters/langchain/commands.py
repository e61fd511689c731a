"""A tool's `Command`, recorded apart from the state that it passes on.

A hand-off tool returns the whole chat plus one message. Kept whole, that would cost the square of the
chat's length, and in a replay it would put the old chat in the place of the changed one.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from failtrace_instrumentation.content import fields_of
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.replacement import Spoken

State = dict[str, Any]


@dataclasses.dataclass
class FromState:
    """The state's value under the same key. Of a chat: without its last `dropped` messages, then `added`."""

    dropped: int = 0
    added: list[Any] | None = None


@guarded
def state_in(tool_input: Any) -> State:
    """The graph's state, if it is among the arguments that LangGraph injects."""
    for value in tool_input.values() if isinstance(tool_input, dict) else ():
        value = value.state if type(value).__name__ == "ToolRuntime" else value
        state = value if isinstance(value, dict) else fields_of(value) or {"messages": value}
        if any(map(_is_chat, state.values())):
            return state
    return {}


def detached(command: Any, state: State, text: str) -> Spoken:
    def detach(update: State) -> State:
        spreads_state = len(state) > 1 and update.keys() >= state.keys()
        return {key: _relative(value, state.get(key), spreads_state) for key, value in update.items()}

    return Spoken(text, _with_updates(command, detach))


def attached(recorded: Spoken, state: State, call_id: str | None) -> Any:
    """The command for the present state and call. A changed text goes into its tool message."""

    def attach(key: str, value: Any) -> Any:
        if not isinstance(value, FromState):
            return _answering(value, recorded, call_id) if _is_chat(value) else value
        if value.added is None:
            return state.get(key)
        chat = state.get(key) or []
        return [*chat[: len(chat) - value.dropped], *_answering(value.added, recorded, call_id)]

    return _with_updates(recorded.value, lambda update: {key: attach(key, update[key]) for key in update})


def _with_updates(command: Any, convert: Callable[[State], State]) -> Any:
    def in_target(target: Any) -> Any:
        given = getattr(target, "arg", None)
        return type(target)(target.node, convert(given)) if isinstance(given, dict) else target

    goto = command.goto
    return dataclasses.replace(
        command,
        update=convert(command.update) if isinstance(command.update, dict) else command.update,
        goto=list(map(in_target, goto)) if isinstance(goto, list) else in_target(goto),
    )


def _relative(value: Any, old: Any, spreads_state: bool) -> Any:
    if _is_chat(old) and type(value) is list:
        kept = 0
        while kept < min(len(old), len(value)) and (value[kept] is old[kept] or value[kept] == old[kept]):
            kept += 1
        return FromState(len(old) - kept, value[kept:]) if kept else value
    return FromState() if spreads_state and value is old and value is not None else value


def _answering(added: list[Any], recorded: Spoken, call_id: str | None) -> list[Any]:
    if not added:
        return added
    changes = {"content": recorded.text} if recorded.is_changed else {}
    if call_id and not any(isinstance(item, AIMessage) for item in added):
        changes["tool_call_id"] = call_id
    *earlier, last = added
    if isinstance(last, ToolMessage):
        return [*earlier, last.model_copy(update=changes)]
    return [*earlier, last | changes] if isinstance(last, dict) and last.get("role") == "tool" else added


def _is_chat(value: Any) -> bool:
    last = value[-1] if type(value) is list and value else None
    return isinstance(last, BaseMessage) or (type(last) is dict and "role" in last)
