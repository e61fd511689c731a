"""The `anthropic` package: the Messages API, and the tools that its tool runner calls."""

import sys
from typing import Any

from failtrace_instrumentation.adapters.sdk import anthropic_messages, client
from failtrace_instrumentation.calls import ToolCall
from failtrace_instrumentation.patching import Function, Patches

_TOOLS = "anthropic.lib.tools._beta_functions"


def install(patches: Patches) -> None:
    def attach_to_tools() -> None:
        patches.wrap(sys.modules[_TOOLS].BetaFunctionTool, "call", _call_tool)
        patches.wrap(sys.modules[_TOOLS].BetaAsyncFunctionTool, "call", _call_tool_async)

    formats: dict[str, client.WireFormat] = {"/v1/messages": anthropic_messages}
    client.install(patches, sys.modules["anthropic._base_client"], formats, "anthropic")
    patches.when_imported(_TOOLS, attach_to_tools)


def _call_tool(original: Function, tool: Any, input: object) -> Any:
    with ToolCall(tool.name, input) as call:
        result = recorded.value if (recorded := call.recorded()) else original(tool, input)
        call.finish(result)
        return result


async def _call_tool_async(original: Function, tool: Any, input: object) -> Any:
    with ToolCall(tool.name, input) as call:
        result = recorded.value if (recorded := call.recorded()) else await original(tool, input)
        call.finish(result)
        return result
