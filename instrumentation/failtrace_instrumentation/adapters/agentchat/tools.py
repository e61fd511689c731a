"""Tool calls and code execution."""

from typing import Any

from autogen_core.code_executor import CodeResult
from autogen_core.models import FunctionExecutionResult

from failtrace_instrumentation.adapters.autogen_shared import first_argument
from failtrace_instrumentation.adapters.autogen_shared.results import (
    Failure,
    code_call,
    code_outcome,
    code_result,
    result_text,
    settle,
)
from failtrace_instrumentation.calls import ToolCall
from failtrace_instrumentation.patching import Function
from failtrace_instrumentation.spans import Activation, current


async def execute_request(original: Function, tool_call: Any, *args: Any, **kwargs: Any) -> Any:
    """A call that an assistant's model asked for. Unknown tools and bad arguments pass here too."""
    if any(tool.name == tool_call.name for tool in kwargs.get("handoff_tools", ())):
        # It only returns a fixed sentence, and the turn records the hand-off.
        with Activation(None):
            return await original(tool_call, *args, **kwargs)
    with ToolCall(tool_call.name, tool_call.arguments, call_id=tool_call.id) as call:
        if recorded := call.recorded():
            settle(call, recorded.value)
            return tool_call, FunctionExecutionResult(
                content=result_text(recorded.value),
                name=tool_call.name,
                call_id=tool_call.id,
                is_error=isinstance(recorded.value, Failure),
            )
        request, result = await original(tool_call, *args, **kwargs)
        kind = call.attributes.get("error.type", "ToolError")
        settle(call, Failure(result.content, kind) if result.is_error else result.content)
        return request, result


async def run_tool(original: Function, tool: Any, *args: Any, **kwargs: Any) -> Any:
    around = current()
    if around is None:
        return await original(tool, *args, **kwargs)
    if type(around) is ToolCall:
        try:
            return await original(tool, *args, **kwargs)
        except Exception as error:
            if around.name == tool.name:
                around.set_error(error)  # The workbench keeps only its text.
            raise
    # A custom agent runs the tool itself.
    with ToolCall(tool.name, first_argument(args, kwargs, "args"), call_id=kwargs.get("call_id")) as call:
        call.redirectable = bool(args)
        recorded = call.recorded()
        if call.new_arguments is not None:
            args = ({**args[0], **call.new_arguments}, *args[1:])
        result = recorded.value if recorded else await original(tool, *args, **kwargs)
        call.finish(result)
        return result


async def execute_code(original: Function, agent: Any, code_blocks: Any, *args: Any, **kwargs: Any) -> Any:
    with code_call((block.language, block.code) for block in code_blocks) as call:
        if recorded := call.recorded():
            result = CodeResult(*code_result(recorded.value))
        else:
            result = await original(agent, code_blocks, *args, **kwargs)
        settle(call, code_outcome(result.exit_code, result.output))
        call.note_said(result.output)  # The agent's message will only repeat it.
        return result
