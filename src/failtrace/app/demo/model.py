"""A scripted stand-in for a language model. It reacts to its input, so a mistake spreads and a fix heals."""

import re
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        role, task, last = messages[0].text, messages[1].text, messages[-1]
        play = _researcher if "researcher" in role else _accountant if "accountant" in role else _writer
        return ChatResult(generations=[ChatGeneration(message=play(role, task, last))])


def _researcher(role: str, task: str, last: BaseMessage) -> AIMessage:
    hotel = _find(r"at the (.+?) in", task)
    if not isinstance(last, ToolMessage):
        return _call("room_rate", hotel=hotel)
    rate = _find(r"\d+", last.text)
    if "exactly" not in role:
        rate = rate.replace("5", "8")  # The planted mistake.
    return AIMessage(f"The {hotel} charges {rate} USD per night.")


def _accountant(role: str, task: str, last: BaseMessage) -> AIMessage:
    if not isinstance(last, ToolMessage):
        return _call("multiply", a=int(_find(r"\d+", last.text) or 0), b=int(_find(r"(\d+) nights", task)))
    return AIMessage(f"The total is {last.text} USD.")


def _writer(role: str, task: str, last: BaseMessage) -> AIMessage:
    total = _find(r"\d+", last.text)
    return AIMessage(f"Your stay will cost {total} USD.")


def _call(tool: str, **arguments: object) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": f"call_{tool}"}])


def _find(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[match.lastindex or 0] if match else ""
