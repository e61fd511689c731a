"""A team's run, and a lone agent's."""

import re
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from autogen_agentchat import conditions
from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import BaseChatMessage, HandoffMessage, MultiModalMessage, StopMessage
from autogen_agentchat.teams import GraphFlow, MagenticOneGroupChat
from opentelemetry import context

from failtrace_instrumentation.adapters.autogen_shared.conversation import Conversation
from failtrace_instrumentation.content import omitted
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.patching import Function
from failtrace_instrumentation.spans import current
from failtrace_instrumentation.streams import traced_async_generator

_LIMITS = (conditions.MaxMessageTermination, conditions.TimeoutTermination, conditions.TokenUsageTermination)
_LIMIT_REASON = re.compile(r"Maximum number of|Max rounds reached|Timeout of|Token usage limit")

_running: "WeakValueDictionary[str, TeamRun]" = WeakValueDictionary()


class AgentRun(Conversation):
    @guarded
    def observe(self, item: object) -> None:
        """Ends at the result, since a consumer that has it need not finish the stream."""
        if isinstance(item, TaskResult):
            for message in item.messages:
                if isinstance(message, BaseChatMessage) and not isinstance(message, StopMessage):
                    self.hear(message_text(message))
            self.conclude(self._ending(item.stop_reason or ""))

    def _ending(self, stop_reason: str) -> str | None:
        return None


class TeamRun(AgentRun):
    def __init__(self, team: Any, task: object) -> None:
        resumes = isinstance(task, HandoffMessage)
        super().__init__(team.name, task_text(task), thread=team._team_id, resumes=resumes)
        self.manager: str = team._group_chat_manager_name
        self.manager_plans = isinstance(team, MagenticOneGroupChat)
        """Other managers ask a model only who speaks next."""
        self._team = team
        _running.setdefault(team._team_id, self)

    def end(self, ended_by: str | None = None) -> None:
        if _running.get(self._team._team_id) is self:
            del _running[self._team._team_id]
        super().end(ended_by)

    def _ending(self, stop_reason: str) -> str | None:
        if "Handoff to " in stop_reason:
            return "pause"
        # A team whose only way to stop is a limit has a planned length, and did not run out of anything.
        ends_itself = isinstance(self._team, GraphFlow | MagenticOneGroupChat)
        has_goal = ends_itself or _is_goal(self._team._termination_condition)
        # Conditions that are met together are listed together.
        goal_met = re.search(r"mentioned|answered|received|condition met|was executed|requested", stop_reason)
        return "limit" if has_goal and _LIMIT_REASON.search(stop_reason) and not goal_met else None


def run_team(original: Function, team: Any, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
    return _observed(lambda: TeamRun(team, kwargs.get("task")), original(team, *args, **kwargs))


def stream_agent(original: Function, agent: Any, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
    stream = original(agent, *args, **kwargs)
    return _observed(lambda: AgentRun(agent.name, task_text(kwargs.get("task"))), stream)


async def run_agent(original: Function, agent: Any, *args: Any, **kwargs: Any) -> Any:
    with AgentRun(agent.name, task_text(kwargs.get("task"))) as run:
        result = await original(agent, *args, **kwargs)
        run.observe(result)
        return result


@contextmanager
def native_span(original: Function, *args: Any, **kwargs: Any) -> Iterator[Any]:
    """AutoGen holds its own span across a `yield`, and logs an error if another task closes the stream.

    So that span is entered and left in a private context. Leaving our own span restores the caller's.
    """
    if not isinstance(current(), AgentRun):
        with original(*args, **kwargs) as span:
            yield span
        return
    home, inner = copy_context(), original(*args, **kwargs)
    span = home.run(inner.__enter__)
    context.attach(home.run(context.get_current))
    with ExitStack() as stack:
        stack.push(partial(home.run, inner.__exit__))
        yield span


async def deliver(original: Function, member: Any, *args: Any, **kwargs: Any) -> Any:
    """A runtime that the program started itself delivers messages outside the team's context."""
    run = _running.get(member.id.key)
    if run is None or run is current():
        return await original(member, *args, **kwargs)
    with run.active():
        return await original(member, *args, **kwargs)


@guarded
def task_text(task: object) -> str | None:
    if isinstance(task, BaseChatMessage):
        return message_text(task)
    if isinstance(task, list | tuple):
        return "\n".join(message_text(item) for item in task if isinstance(item, BaseChatMessage)) or None
    return task if isinstance(task, str) else None


def message_text(message: BaseChatMessage) -> str:
    if isinstance(message, MultiModalMessage):
        return mixed_text(message.content)
    return message.to_model_text()


def mixed_text(parts: Iterable[object]) -> str:
    return "\n".join(part if isinstance(part, str) else omitted("image") for part in parts)


def _observed(begin: Function, stream: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
    def start() -> Any:
        run = begin()
        return run, stream, run.observe, lambda _: run.end()

    return traced_async_generator(start)


def _is_goal(condition: object) -> bool:
    if parts := getattr(condition, "_conditions", None):
        return any(map(_is_goal, parts))
    return condition is not None and not isinstance(condition, (*_LIMITS, conditions.ExternalTermination))
