"""LangChain's metadata and LangGraph's state, which two conventions carry in their own wrappers."""

from typing import Any

from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.messages import (
    ASSISTANT,
    USER,
    Message,
    Result,
    read_message,
    read_messages,
)
from failtrace_collector.dialects.values import mapping, name_of, text_of

# The nodes of a prebuilt agent, which are parts of one agent's turn.
_INNER_NODES = frozenset(
    {
        "model",
        "agent",
        "tools",
        "call_model",
        "pre_model_hook",
        "post_model_hook",
        "generate_structured_response",
    }
)
_MIDDLEWARE = (".before_model", ".after_model", ".before_agent", ".after_agent")
_TASK_KEYS = ("task", "question", "query", "input", "prompt", "request", "user_prompt")
_LIMIT_REPLIES = ("Sorry, need more steps", "Model call limits exceeded", "Tool call limit reached")
_ANSWER_KEYS = (
    "structured_response",
    "final_answer",
    "answer",
    "final_output",
    "output",
    "result",
    "response",
)
UNNAMED_GRAPH = "LangGraph"


def classify(reader: SpanReader, name: str, metadata: dict[str, Any]) -> None:
    """Name the agent, and tell graphs and their nodes from the chains inside them."""
    node, declared = name_of(metadata.get("langgraph_node")), name_of(metadata.get("lc_agent_name"))
    is_chain = reader.role not in (Role.MODEL, Role.TOOL)
    if reader.role is Role.TOOL:
        reader.call_id = reader.call_id or name_of(metadata.get("lc_tool_call_id"))
    if is_chain and declared and name == declared:
        reader.role, reader.agent = Role.TURN, declared
    elif node and not _is_inner(node):
        reader.agent = node
        if is_chain:
            reader.role = Role.TURN if name == node else Role.PART
    elif node:
        reader.agent = declared
        path = [
            part.partition(":")[0] for part in text_of(metadata.get("langgraph_checkpoint_ns")).split("|")
        ]
        reader.fallback_name = next((part for part in reversed(path) if part and not _is_inner(part)), None)
        if is_chain:
            reader.role = Role.PART
    if is_chain and name != UNNAMED_GRAPH:
        reader.graph_name = name
        reader.named_by_graph = name == node and node in ("agent", "model") and not declared
    if node == name and (step := metadata.get("langgraph_step")) is not None:
        reader.superstep = text_of(step)


def classify_if_traced(reader: SpanReader, metadata: dict[str, Any]) -> None:
    """Where LangChain's metadata is there, it overrules the span's kind, which is guessed from its name."""
    if "langgraph_node" in metadata or "ls_integration" in metadata:
        if reader.role not in (Role.MODEL, Role.TOOL):
            reader.role, reader.agent = Role.WORKFLOW, None
        classify(reader, reader.span.name, metadata)


def state_inputs(state: Any) -> list[Message]:
    return read_messages(mapping(state).get("messages"), USER)


def state_task(state: Any) -> str | None:
    """The request in an input that is not a list of messages."""
    if not isinstance(state, dict):
        return name_of(state)
    if is_command(state) or state.get("messages"):
        return None
    filled = {key: value for key, value in state.items() if value not in (None, "", [], {})}
    return _pick(filled, _TASK_KEYS) or _as_text(filled)


def state_outputs(state: Any, *, whole: bool) -> list[Message]:
    """What a node's update says, or with `whole`, what a graph's last state answers."""
    if isinstance(state, list) and state and is_command(state[-1]):
        state = state[-1]
    if is_command(state):
        state = state["update"]
    if not isinstance(state, dict):
        return [Message(ASSISTANT, text_of(state))] if state else []
    if answer := _pick(state, _ANSWER_KEYS if whole else ("structured_response",)):
        return [Message(ASSISTANT, answer)]
    if messages := state.get("messages"):
        last = read_message(messages[-1] if isinstance(messages, list) else messages, ASSISTANT)
        return [] if whole and last.role != ASSISTANT else [last]
    if _is_message(state):
        return [read_message(state, ASSISTANT)]
    text = None if whole else _as_text({key: value for key, value in state.items() if key != "messages"})
    return [Message(ASSISTANT, text)] if text else []


def limit_reached(reader: SpanReader, output: Any) -> str | None:
    """A prebuilt agent at its limit raises nothing, and returns a stock reply. `output` is not yet parsed."""
    if reader.role is Role.PART or not isinstance(output, str):
        return None
    if not any(reply in output for reply in _LIMIT_REPLIES):
        return None
    return next((said.text for said in reader.outputs()[-1:] if said.text.startswith(_LIMIT_REPLIES)), None)


def resumption(state: Any) -> str | None:
    return text_of(state.get("resume")) if is_command(state) else None


def tool_result(output: Any) -> Result | None:
    """The content of a serialised `ToolMessage`, also inside a `Command`."""
    if is_command(output):
        messages = mapping(output["update"]).get("messages")
        output = messages[-1] if isinstance(messages, list) and messages else None
    if isinstance(output, dict) and _is_message(output):
        return next(iter(read_message(output, ASSISTANT).results), None)
    return None


def recipient(output: Any) -> str | None:
    if not is_command(output):
        return None
    target = output["goto"]
    target = target[0] if isinstance(target, list) and target else target
    name = name_of(target.get("node") if isinstance(target, dict) else target)
    return None if name is None or name == "__end__" or _is_inner(name) else name


def is_command(value: Any) -> bool:
    return isinstance(value, dict) and "goto" in value and "update" in value


def _is_inner(node: str) -> bool:
    return node in _INNER_NODES or node.startswith("__") or node.endswith(_MIDDLEWARE)


def _is_message(value: dict[str, Any]) -> bool:
    return "type" in value and "content" in mapping(value.get("kwargs") or value.get("data") or value)


def _pick(state: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((text for key in keys if (text := text_of(state.get(key)))), None)


def _as_text(state: dict[str, Any]) -> str | None:
    if len(state) == 1 and isinstance(only := next(iter(state.values())), str):
        return only
    return text_of(state) if state else None
