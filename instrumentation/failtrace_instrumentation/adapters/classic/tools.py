"""Tool calls, the hand-offs that they ask for, and code execution."""

from typing import Any

from autogen.coding import CodeResult

from failtrace_instrumentation.adapters.autogen_shared import first_argument
from failtrace_instrumentation.adapters.autogen_shared.results import (
    Failure,
    code_call,
    code_outcome,
    code_result,
    result_text,
    settle,
)
from failtrace_instrumentation.calls import ToolCall, handoff
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.patching import Function, Patches
from failtrace_instrumentation.replacement import Spoken
from failtrace_instrumentation.spans import current

_Executed = tuple[bool, dict[str, Any]]


def execute(original: Function, agent: Any, func_call: Any, *args: Any, **kwargs: Any) -> Any:
    if _only_hands_off(agent, func_call):
        return _handed_off(agent, original(agent, func_call, *args, **kwargs))
    with _begin(func_call, first_argument(args, kwargs, "call_id")) as call:
        executed = _replayed(call) or original(agent, func_call, *args, **kwargs)
        _record(call, executed)
    return _handed_off(agent, executed)


async def execute_async(original: Function, agent: Any, func_call: Any, *args: Any, **kwargs: Any) -> Any:
    if _only_hands_off(agent, func_call):
        return _handed_off(agent, await original(agent, func_call, *args, **kwargs))
    with _begin(func_call, first_argument(args, kwargs, "call_id")) as call:
        executed = _replayed(call) or await original(agent, func_call, *args, **kwargs)
        _record(call, executed)
    return _handed_off(agent, executed)


def _begin(request: Any, call_id: str | None) -> ToolCall:
    return ToolCall(request.get("name", ""), request.get("arguments", "{}"), call_id=call_id)


def _replayed(call: ToolCall) -> _Executed | None:
    if not (recorded := call.recorded()):
        return None
    failed = isinstance(recorded.value, Failure)
    content = recorded.value.text if failed else recorded.value
    if isinstance(content, Spoken):
        content = content.value.model_copy(update={"message": content.text})
    return not failed, {"name": call.name, "role": "function", "content": content}


@guarded
def _record(call: ToolCall, executed: _Executed) -> None:
    succeeded, content = executed[0], executed[1]["content"]
    if type(content).__name__ == "ReplyResult":
        settle(call, Spoken(content.message, content), content.message)
    elif succeeded:
        settle(call, content)
    else:
        settle(call, Failure(result_text(content)))


@guarded
def _only_hands_off(agent: Any, request: Any) -> bool:
    """A group makes such a function for each `OnCondition`. It does nothing but name a target."""
    function = agent._function_map.get(request.get("name"))
    return getattr(function, "__module__", None) == "autogen.agentchat.group.group_utils"


def _handed_off(agent: Any, executed: _Executed) -> _Executed:
    _note_handoff(agent, executed)
    return executed


@guarded
def _note_handoff(agent: Any, executed: _Executed) -> None:
    if hasattr(agent, "get_tool_call_originator"):
        content = executed[1]["content"]
        if target := getattr(getattr(content, "target", content), "agent_name", None):
            handoff(target, agent.get_tool_call_originator())


def execute_code_itself(original: Function, agent: Any, code_blocks: Any) -> Any:
    """For an agent whose `code_execution_config` names no executor."""
    with code_call(code_blocks) as call:
        recorded = call.recorded()
        result = code_result(recorded.value) if recorded else original(agent, code_blocks)
        settle(call, code_outcome(*result))
        return result


class Executors:
    """Any class can be a code executor, so each is wrapped when an agent first turns up with one."""

    def __init__(self, patches: Patches) -> None:
        self._patches = patches
        self._wrapped: set[type] = set()

    @guarded
    def watch(self, agent: Any) -> None:
        executor = getattr(agent, "_code_executor", None)
        if executor is not None and type(executor) not in self._wrapped:
            self._wrapped.add(type(executor))
            self._patches.wrap(type(executor), "execute_code_blocks", _execute_code)


def _execute_code(original: Function, executor: Any, code_blocks: Any) -> Any:
    around = current()
    if around is None or isinstance(around, ToolCall):
        return original(executor, code_blocks)
    with code_call((block.language, block.code) for block in code_blocks) as call:
        if recorded := call.recorded():
            exit_code, output = code_result(recorded.value)
            result = CodeResult(exit_code=exit_code, output=output)
        else:
            result = original(executor, code_blocks)
        settle(call, code_outcome(result.exit_code, result.output))
        return result
