"""The `FAILTRACE_*` settings, for the callers that have no command line."""

import os
from pathlib import Path
from typing import Any

from failtrace.core.errors import BadInput
from failtrace_attributor.judge.settings import JudgeSettings, choose_judge
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.client.location import default_location

_TEXTS = {"url": "FAILTRACE_JUDGE_URL", "api_key": "FAILTRACE_API_KEY"}
_NAMES = {"model": "FAILTRACE_MODEL", "command": "FAILTRACE_JUDGE_COMMAND"}
_AMOUNTS = {
    "max_tokens": "FAILTRACE_MAX_TOKENS",
    "context_tokens": "FAILTRACE_CONTEXT_TOKENS",
    "concurrency": "FAILTRACE_CONCURRENCY",
    "run_budget": "FAILTRACE_RUN_BUDGET",
    "day_budget": "FAILTRACE_DAY_BUDGET",
    "timeout": "FAILTRACE_JUDGE_TIMEOUT",
}


def database_location() -> str:
    return os.environ.get("FAILTRACE_DB") or default_location()


def settings_from_environment() -> AttributionSettings:
    voters = os.environ.get("FAILTRACE_VOTERS", "").replace(",", " ").split()
    return AttributionSettings(
        os.environ.get("FAILTRACE_METHOD") or "auto", judge_from_environment(), tuple(voters), trained_file()
    )


def trained_file() -> Path | None:
    return Path(name) if (name := os.environ.get("FAILTRACE_TRAINED")) else None


def judge_from_environment(**given: str | None) -> JudgeSettings | None:
    """What is given comes before the variables. With no model or command named, there is no judge."""
    chosen: dict[str, Any] = {
        field: given.get(field) or os.environ.get(variable) or None for field, variable in _TEXTS.items()
    }
    named = {field: given.get(field) for field in _NAMES}
    if not any(named.values()):
        named = {field: os.environ.get(variable) for field, variable in _NAMES.items()}
    if not any(named.values()):
        return None
    for field, variable in _AMOUNTS.items():
        if text := os.environ.get(variable, "").strip():
            if not (text.isascii() and text.isdigit() and int(text) > 0):
                raise BadInput(f"{variable} must be a whole number above 0, not {text!r}")
            chosen[field] = int(text)
    return choose_judge(**named, **chosen)
