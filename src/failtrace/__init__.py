"""git blame for AI agent runs: which agent, which step, and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from failtrace.app.predict import predict_failure
    from failtrace.core.errors import FailtraceError
    from failtrace.core.run import Run, Step
    from failtrace_instrumentation.api import (
        agent,
        current_trace_id,
        instrument,
        mark,
        run,
        tool,
        uninstrument,
    )

__all__ = [
    "FailtraceError",
    "Run",
    "Step",
    "agent",
    "current_trace_id",
    "instrument",
    "mark",
    "predict_failure",
    "run",
    "tool",
    "uninstrument",
]

_HOMES = {
    "FailtraceError": "failtrace.core.errors",
    "Run": "failtrace.core.run",
    "Step": "failtrace.core.run",
    "predict_failure": "failtrace.app.predict",
    **dict.fromkeys(
        ("agent", "current_trace_id", "instrument", "mark", "run", "tool", "uninstrument"),
        "failtrace_instrumentation.api",
    ),
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `import failtrace` costs a program next to nothing.
    if name not in _HOMES:
        raise AttributeError(f"module 'failtrace' has no attribute {name!r}")
    try:
        home = import_module(_HOMES[name])
    except ModuleNotFoundError as error:
        if error.name != "failtrace.app":
            raise
        raise AttributeError(f"failtrace.{name} is not in failtrace-tracer; install failtrace-otel") from None
    value = globals()[name] = getattr(home, name)
    return value


def __dir__() -> list[str]:
    return __all__
