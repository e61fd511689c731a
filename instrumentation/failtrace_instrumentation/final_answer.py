"""Finds the answer in a framework's result.

Such a result holds the whole history, where the expected answer may occur although the run got it wrong.
"""

from typing import Any

from failtrace_instrumentation.content import fields_of
from failtrace_instrumentation.messages import text_of

ANSWER_KEYS = ("structured_response", "final_answer", "answer", "output")
STOP_WORD = "TERMINATE"
_RESULT_FIELDS = {
    "agents": "final_output",
    "ag2": "body",
    "crewai": "raw",
    "langgraph": "value",
    "openai": "output_text",
    "pydantic_ai": "output",
}
"""By the package that defines the result's class."""


def answer_in(result: Any, graph_result: tuple[Any, Any]) -> Any:
    """`graph_result` is the last graph's final state, with the answer that its adapter found there."""
    package = type(result).__module__.partition(".")[0]
    if (field := _RESULT_FIELDS.get(package)) and hasattr(result, field):
        return answer_in(getattr(result, field), graph_result)
    if package == "openai" and getattr(result, "choices", None):
        result = result.choices[0].message
    if _is_message(result) or _is_history(result):
        return _last_said(result if isinstance(result, list) else [result])
    fields = result if isinstance(result, dict) else fields_of(result) or getattr(result, "__dict__", {})
    if not any(_is_history(value) or key == "intermediate_steps" for key, value in fields.items()):
        return result
    if named := [fields[key] for key in ANSWER_KEYS if not is_blank(fields.get(key))]:
        return named[0]
    state, answer = graph_result
    if answer is not None and _same_values(state, fields):
        return answer
    if isinstance(result, dict) and len(result) > 1:
        return {key: _last_said(value) if _is_history(value) else value for key, value in result.items()}
    history = next(filter(_is_history, fields.values()), None)
    return result if history is None else _last_said(history)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def _last_said(history: list[Any]) -> Any:
    """Text, or the value of a structured message. A bare sign-off does not count."""
    for item in reversed(history):
        content = item.get("content") if isinstance(item, dict) else getattr(item, "content", None)
        said = text_of(content) if content is None or isinstance(content, str | list) else content
        is_sign_off = isinstance(said, str) and said.strip(" \n.") == STOP_WORD
        if not (is_sign_off or type(item).__name__ == "StopMessage"):
            return said
    return ""


def _is_message(value: Any) -> bool:
    if isinstance(value, dict):
        return "role" in value and "content" in value
    is_framework_message = any(
        kind.__name__ in ("BaseMessage", "BaseChatMessage") for kind in type(value).__mro__
    )
    return hasattr(value, "content") and (is_framework_message or hasattr(value, "role"))


def _is_history(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _is_message(value[-1])


def _same_values(state: Any, fields: dict[str, Any]) -> bool:
    return isinstance(state, dict) and all(fields.get(key) is value for key, value in state.items())
