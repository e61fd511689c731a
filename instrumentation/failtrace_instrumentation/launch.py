"""The environment in which an unchanged Python program is traced."""

import os
from collections.abc import Mapping
from pathlib import Path

from failtrace.core.replay import PLAN_VARIABLE, Plan

_BOOTSTRAP = str(Path(__file__).with_name("bootstrap"))
_KEYS = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_NO_KEY = "failtrace-replay-has-no-key"


def traced_environment(env: Mapping[str, str], endpoint: str, plan: Path | None = None) -> dict[str, str]:
    """`env`, changed so that every Python process started in it sends spans to the OTLP/HTTP `endpoint`.

    With `plan`, the path of a written `failtrace.core.replay.Plan`, the program is replayed.
    """
    paths = [path for path in env.get("PYTHONPATH", "").split(os.pathsep) if path and path != _BOOTSTRAP]
    traced = {**env, "PYTHONPATH": os.pathsep.join([_BOOTSTRAP, *paths]), "FAILTRACE_ENDPOINT": endpoint}
    # This collector is known to be there, so a slow answer is worth waiting for.
    traced.setdefault("FAILTRACE_FLUSH_SECONDS", "30")
    traced.pop(PLAN_VARIABLE, None)
    traced.pop("FAILTRACE_PARENT_TRACED", None)  # See bootstrap/sitecustomize.py.
    if plan is not None:
        traced[PLAN_VARIABLE] = str(Path(plan).resolve())
        if traced.get("FAILTRACE_CONTENT") != "full":
            traced["FAILTRACE_CONTENT"] = "compact"
        # A live replay gets no made-up key, which would keep the program from loading its own from .env.
        written = Plan.read(Path(plan))
        if written.change is None and not written.allows_edits:
            traced |= placeholder_keys(traced)
    return traced


def placeholder_keys(env: Mapping[str, str]) -> dict[str, str]:
    """For the API keys that `env` lacks: a client cannot be made without one, even to replay offline."""
    return {name: _NO_KEY for name in _KEYS if not env.get(name)}
