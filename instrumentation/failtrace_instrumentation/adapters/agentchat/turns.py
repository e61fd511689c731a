"""An agent's turn, whichever of its two methods it is asked through."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import (
    BaseTextChatMessage,
    HandoffMessage,
    StructuredMessage,
    ToolCallSummaryMessage,
)

from failtrace_instrumentation.adapters.agentchat.runs import AgentRun, message_text, task_text
from failtrace_instrumentation.adapters.autogen_shared import first_argument
from failtrace_instrumentation.adapters.autogen_shared.conversation import agents_at_work, run_of_its_own
from failtrace_instrumentation.calls import Turn, handoff
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.patching import Function
from failtrace_instrumentation.spans import current
from failtrace_instrumentation.streams import traced_async_generator


class _AgentTurn(Turn):
    def __init__(self, agent: Any) -> None:
        super().__init__(agent.name)
        self.owner = agent

    @guarded
    def respond(self, response: Response) -> Response:
        """End the turn. The response differs only in a replay that changes it."""
        message = response.chat_message
        text = None if self._is_recorded(message) else message_text(message)
        if isinstance(message, BaseTextChatMessage) and (revised := self.revised(text)) is not None:
            text = revised
            changed = message.model_copy(update={"content": text})
            response = Response(chat_message=changed, inner_messages=response.inner_messages)
        self.finish(text)
        if isinstance(message, HandoffMessage):
            handoff(message.target, self.agent, self.parent)
        return response

    def _is_recorded(self, message: object) -> bool:
        """Whether the message only restates the turn's model and tool calls."""
        if isinstance(message, ToolCallSummaryMessage):
            return message.content == "\n".join(result.content for result in message.results)
        return isinstance(self.owner, AssistantAgent) and isinstance(
            message, HandoffMessage | StructuredMessage
        )


async def take_turn(original: Function, agent: Any, *args: Any, **kwargs: Any) -> Any:
    if _has_the_floor(agent):
        return await original(agent, *args, **kwargs)
    task = task_text(first_argument(args, kwargs, "messages"))
    with run_of_its_own(agent.name, task) as run, _AgentTurn(agent) as turn:
        response = await original(agent, *args, **kwargs)
        if isinstance(response, Response):
            response = turn.respond(response) or response
            if run:
                run.hear(task_text(response.chat_message))
        return response


def stream_turn(original: Function, agent: Any, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
    stream: AsyncGenerator[Any, Any] = original(agent, *args, **kwargs)
    if _has_the_floor(agent):
        return stream

    def start_turn() -> Any:
        turn = _AgentTurn(agent)
        return turn, _responding(turn, stream), _ignore, _ignore

    def start_run() -> Any:
        run = AgentRun(agent.name, task_text(first_argument(args, kwargs, "messages")))

        def on_item(item: object) -> None:
            if isinstance(item, Response):
                run.hear(message_text(item.chat_message))
                run.conclude()

        return run, traced_async_generator(start_turn), on_item, _ignore

    return traced_async_generator(start_turn if agents_at_work() else start_run)


async def _responding(turn: _AgentTurn, stream: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
    try:
        async for item in stream:
            yield (turn.respond(item) or item) if isinstance(item, Response) else item
    finally:
        # When a loop shuts down, it is closing `stream` already.
        with contextlib.suppress(*[RuntimeError] * getattr(stream, "ag_running", False)):
            await stream.aclose()


def _has_the_floor(agent: object) -> bool:
    """Each of the two methods is usually written with the other, or with its base class's."""
    turn = current()
    return isinstance(turn, _AgentTurn) and turn.owner is agent


def _ignore(_: object) -> None:
    pass
