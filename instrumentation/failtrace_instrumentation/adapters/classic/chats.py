"""A chat from its first message to its end, and the choosing of speakers within it."""

from typing import Any

from failtrace.core.attributes import TASK
from failtrace_instrumentation.adapters.autogen_shared import first_argument
from failtrace_instrumentation.adapters.autogen_shared.conversation import Conversation, enclosing
from failtrace_instrumentation.calls import Turn
from failtrace_instrumentation.final_answer import STOP_WORD
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.patching import Function
from failtrace_instrumentation.spans import current


class Selection(Turn):
    """Two hidden agents chat to choose the next speaker. Nothing in it is a step."""

    def __init__(self) -> None:
        super().__init__("speaker_selection")
        self.mark_plumbing()


class Chat(Conversation):
    def __init__(self, sender: Any, recipient: Any) -> None:
        super().__init__(getattr(recipient, "name", None) or sender.name)
        self.hit_limit = False
        self._parties = sender, recipient
        self._opened = self.nested

    def open_with(self, text: str | None) -> None:
        """The first message may come from a function or a person, so it is taken from the first turn."""
        if not self._opened:
            self._opened = True
            self.set_content(TASK, text)

    @guarded
    def close(self, result: Any, summary_method: object) -> None:
        # The default summary is the last message that the sender got, which may not be the last one said.
        if summary_method not in (None, "last_msg"):
            self.hear(result.summary)
        self.conclude("limit" if self.hit_limit and self._ran_out(result.chat_history[-1]) else None)

    def _ran_out(self, last_message: dict[str, Any]) -> bool:
        """A chat whose only way to stop is a limit has a planned length, and did not run out of anything."""
        group = getattr(self._parties[1], "groupchat", None)
        members = [*self._parties, *(group.agents if group else ())]
        if not any(map(_has_goal, members)) or STOP_WORD in str(last_message.get("content")):
            return False
        # A group checks its last message before its limit; two agents do not.
        return group is not None or not any(_accepts(party, last_message) for party in self._parties)


def chats_around() -> list[Chat]:
    return [span for span in enclosing() if isinstance(span, Chat)]


def selecting() -> bool:
    return isinstance(current(), Selection)


def initiate(original: Function, agent: Any, *args: Any, **kwargs: Any) -> Any:
    if selecting():
        return original(agent, *args, **kwargs)
    with Chat(agent, first_argument(args, kwargs, "recipient")) as chat:
        result = original(agent, *args, **kwargs)
        chat.close(result, kwargs.get("summary_method"))
        return result


async def initiate_async(original: Function, agent: Any, *args: Any, **kwargs: Any) -> Any:
    if selecting():
        return await original(agent, *args, **kwargs)
    with Chat(agent, first_argument(args, kwargs, "recipient")) as chat:
        result = await original(agent, *args, **kwargs)
        chat.close(result, kwargs.get("summary_method"))
        return result


def select_speaker(original: Function, *args: Any, **kwargs: Any) -> Any:
    with Selection():
        return original(*args, **kwargs)


async def select_speaker_async(original: Function, *args: Any, **kwargs: Any) -> Any:
    with Selection():
        return await original(*args, **kwargs)


def note_ending(original: Function, *args: Any, **kwargs: Any) -> None:
    """Why a chat ended is in no result, only in the event that is printed."""
    original(*args, **kwargs)
    if str(kwargs.get("termination_reason")).startswith("Maximum") and not selecting():
        for chat in chats_around()[:1]:
            chat.hit_limit = True


def _has_goal(agent: Any) -> bool:
    test = getattr(agent, "_is_termination_msg", None)
    has_own_test = test is not None and not getattr(test, "__module__", "").startswith("autogen.")
    hands_off = type(agent).__name__ == "GroupToolExecutor"
    return has_own_test or hands_off or STOP_WORD in str(getattr(agent, "system_message", ""))


def _accepts(agent: Any, message: dict[str, Any]) -> bool:
    try:
        return bool(agent._is_termination_msg(message))
    except Exception:  # The program's own test, which AutoGen never gave this message.
        return False
