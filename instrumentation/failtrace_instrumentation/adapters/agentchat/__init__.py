"""Microsoft's autogen-agentchat.

Its event log misses tools that raise and cannot stand in for a call, so methods are wrapped instead.
"""

from typing import Any

from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, CodeExecutorAgent, _base_chat_agent
from autogen_agentchat.teams import BaseGroupChat
from autogen_agentchat.teams._group_chat._sequential_routed_agent import SequentialRoutedAgent
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import BaseTool

from failtrace_instrumentation.adapters.agentchat import models, runs, tools, turns
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.patching import Function, Patches


def install(patches: Patches) -> None:
    patches.wrap(BaseGroupChat, "run_stream", runs.run_team)
    patches.wrap(SequentialRoutedAgent, "on_message_impl", runs.deliver)
    patches.wrap(BaseChatAgent, "run", runs.run_agent)
    patches.wrap(BaseChatAgent, "run_stream", runs.stream_agent)
    patches.wrap(_base_chat_agent, "trace_invoke_agent_span", runs.native_span)
    _wrap_family(patches, BaseChatAgent, on_messages=turns.take_turn, on_messages_stream=turns.stream_turn)
    _wrap_family(patches, ChatCompletionClient, create=models.create, create_stream=models.create_stream)
    patches.wrap(BaseTool, "run_json", tools.run_tool)
    patches.wrap(CodeExecutorAgent, "execute_code_block", tools.execute_code)
    patches.wrap(AssistantAgent, "_execute_tool_call", tools.execute_request)
    patches.set(AssistantAgent, "_execute_tool_call", staticmethod(AssistantAgent._execute_tool_call))


def _wrap_family(patches: Patches, base: Any, **wrappers: Function) -> None:
    """Wrap these methods in every subclass that defines them, now or later."""

    @guarded
    def wrap_class(member: type) -> None:
        for name, wrapper in wrappers.items():
            method = vars(member).get(name)
            if callable(method) and not getattr(method, "__isabstractmethod__", False):
                patches.wrap(member, name, wrapper)

    def on_subclass(member: type, /, **options: Any) -> None:
        super(base, member).__init_subclass__(**options)
        wrap_class(member)

    for member in _family(base):
        wrap_class(member)
    patches.set(base, "__init_subclass__", classmethod(on_subclass))


def _family(base: type) -> set[type]:
    return {base}.union(*map(_family, base.__subclasses__()))
