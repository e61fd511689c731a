"""An agent's reply."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from autogen import GroupChatManager

from failtrace_instrumentation.adapters.autogen_shared import first_argument
from failtrace_instrumentation.adapters.autogen_shared.conversation import Conversation, run_of_its_own
from failtrace_instrumentation.adapters.classic.chats import chats_around, selecting
from failtrace_instrumentation.adapters.classic.tools import Executors
from failtrace_instrumentation.calls import Turn
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.messages import text_of
from failtrace_instrumentation.patching import Function


class _ReplyTurn(Turn):
    def __init__(self, agent: str, listeners: list[Conversation]) -> None:
        super().__init__(agent)
        self._listeners = listeners

    @guarded
    def respond(self, reply: Any) -> Any:
        """End the turn. The reply differs only in a replay that changes it."""
        if isinstance(reply, dict) and reply.get("role") in ("tool", "function"):
            self.mark_plumbing()  # It ran another agent's calls, which are that agent's steps.
            self.agent = None
            self.end()
            return reply
        text = _text(reply)
        if not (text or self.has_children):
            self.discard()  # It was asked, and had nothing to say.
            return reply
        ran_code = self.has_children and text.startswith("exitcode: ")
        said = None if ran_code else text or None
        if (revised := self.revised(said)) is not None:
            reply = {**reply, "content": revised} if isinstance(reply, dict) else revised
            text = said = revised
        self.finish(said)
        for listener in self._listeners:
            listener.hear(text)
        return reply


def reply(executors: Executors, original: Function, agent: Any, *args: Any, **kwargs: Any) -> Any:
    with _turn(executors, agent, first_argument(args, kwargs, "messages")) as turn:
        return _responded(turn, original(agent, *args, **kwargs))


async def reply_async(executors: Executors, original: Function, agent: Any, *args: Any, **kwargs: Any) -> Any:
    with _turn(executors, agent, first_argument(args, kwargs, "messages")) as turn:
        return _responded(turn, await original(agent, *args, **kwargs))


@contextmanager
def _turn(executors: Executors, agent: Any, history: Any) -> Iterator[_ReplyTurn | None]:
    if selecting():
        yield None
        return
    prompt, chats = _last_text(history), chats_around()
    for chat in chats:
        chat.open_with(prompt)
    with run_of_its_own(agent.name, prompt) as run:
        if isinstance(agent, GroupChatManager):  # Its "reply" is the whole group's chat.
            yield None
            return
        executors.watch(agent)
        with _ReplyTurn(agent.name, [run] if run else [*chats]) as turn:
            yield turn


def _responded(turn: _ReplyTurn | None, reply: Any) -> Any:
    changed = turn.respond(reply) if turn else None
    return reply if changed is None else changed


@guarded
def _last_text(history: Any) -> str | None:
    return _text(history[-1]) if history else None


def _text(message: Any) -> str:
    return text_of(message.get("content") if isinstance(message, dict) else message)
