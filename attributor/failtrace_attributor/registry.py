"""Every method by name. Modules load on first use, so that listing the names costs nothing."""

from importlib import import_module
from typing import cast

from failtrace.core.errors import BadInput
from failtrace_attributor.method import Method

_KEY_FREE = {
    "backtrack": "backtrack:attribute",
    "contrast": "contrast:attribute",
    "embedding": "embedding:attribute",
}
_JUDGED = {
    "llm": "auto:with_judge",
    "investigate": "investigate:attribute",
    "focus": "focus:attribute",
    "a2p": "a2p:attribute",
    "all-at-once": "all_at_once:attribute",
    "step-by-step": "step_by_step:attribute",
    "binary-search": "binary_search:attribute",
    "hybrid": "hybrid:attribute",
}
_BASELINES = {
    "random": "baselines:random_step",
    "first-agent": "baselines:first_agent",
    "last-agent": "baselines:last_agent",
    "most-errors": "baselines:most_errors",
}
_METHODS = {"auto": "auto:attribute", "ensemble": "ensemble:attribute", **_KEY_FREE, **_JUDGED, **_BASELINES}

METHOD_NAMES = tuple(_METHODS)
JUDGE_METHODS = tuple(_JUDGED)
BASELINES = tuple(_BASELINES)
VOTERS = (*_KEY_FREE, *_JUDGED, *_BASELINES)
LEARNERS = ("embedding", "auto", "ensemble")
"""The methods that may use a trained model."""


def find_method(name: str) -> Method:
    if name not in _METHODS:
        raise BadInput(f"there is no method {name!r}; choose from {', '.join(METHOD_NAMES)}")
    module, function = _METHODS[name].split(":")
    return cast(Method, getattr(import_module(f"failtrace_attributor.methods.{module}"), function))
