"""Python runs this at start-up when `failtrace run` has put its folder on PYTHONPATH.

The interpreter may be another one than failtrace's own, so this file assumes little.
"""

import importlib
import os
import sys

_TRACED = "FAILTRACE_PARENT_TRACED"


def _run_the_hidden_sitecustomize() -> None:
    """The one that Python would have run without us."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    this = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


def _instrument() -> None:
    try:
        from failtrace_instrumentation.api import instrument

        if "FAILTRACE_REPLAY_PROFILE" in os.environ:
            from failtrace_instrumentation import forkserver

            forkserver.start()
        instrument()
        os.environ[_TRACED] = "1"
    except Exception as error:
        if os.environ.get(_TRACED):
            return  # The traced program started this process, perhaps as a tool, and may read its output.
        problem = f"{type(error).__name__}: {error}"
        if isinstance(error, ImportError):
            problem += "; install failtrace-tracer in that environment"
        sys.stderr.write(f"failtrace: {sys.executable} cannot be traced ({problem})\n")
        if os.environ.get("FAILTRACE_REPLAY_PLAN"):
            sys.stderr.flush()
            os._exit(1)  # Untraced, a replay would make every call for real.


if __name__ == "sitecustomize":
    try:
        _run_the_hidden_sitecustomize()
    finally:
        _instrument()
