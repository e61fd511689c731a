"""Tool results. AutoGen turns a tool's exception into a result for the model, and goes on."""

from collections.abc import Iterable
from typing import NamedTuple

from failtrace.core.history import to_json
from failtrace_instrumentation.calls import ToolCall
from failtrace_instrumentation.content import plain


class Failure(NamedTuple):
    """Stored as the typed result of a failed call, so that replay can fail it in the same words."""

    text: str
    """What the model is told."""
    kind: str = "ToolError"
    message: str | None = None
    """The exception's own text, where `text` is more than that."""
    exit_code: int = 1


def settle(call: ToolCall, outcome: object, shown: str | None = None) -> None:
    if isinstance(outcome, Failure):
        if "error.type" not in call.attributes:
            call.set_error(outcome.message or outcome.text, outcome.kind)
        shown = f"{outcome.kind}: {outcome.message}" if outcome.message else outcome.text
    call.finish(outcome, shown=shown)


def result_text(outcome: object) -> str:
    """A replay's replacement may have been read as JSON, where the framework wants text."""
    if isinstance(outcome, Failure):
        return outcome.text
    return outcome if isinstance(outcome, str) else "" if outcome is None else to_json(plain(outcome))


def code_call(blocks: Iterable[tuple[str, str]]) -> ToolCall:
    """Running code is a tool call, so a replay does not run it unless it may. Blocks are (language, code)."""
    pairs = list(blocks)
    languages = dict.fromkeys(language for language, _ in pairs)
    code = "\n".join(code for _, code in pairs)
    return ToolCall("execute_code", {"language": ", ".join(languages), "code": code})


def code_outcome(exit_code: int, output: str) -> str | Failure:
    return Failure(output, "CodeError", exit_code=exit_code) if exit_code else output


def code_result(outcome: object) -> tuple[int, str]:
    return outcome.exit_code if isinstance(outcome, Failure) else 0, result_text(outcome)
