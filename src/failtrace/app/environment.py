"""The `FAILTRACE_*` settings, for the callers that have no command line."""

import os
from pathlib import Path
from typing import Any

from failtrace.app.attribution import AttributionSettings
from failtrace.core.errors import BadInput
from failtrace_attributor.judge import JudgeSettings
from failtrace_collector.client.location import default_location

_TEXTS = {"model": "FAILTRACE_MODEL", "url": "FAILTRACE_JUDGE_URL", "api_key": "FAILTRACE_API_KEY"}
_AMOUNTS = ("max_tokens", "context_tokens", "concurrency", "run_budget", "day_budget")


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
    """What is given comes before the variables. With no model named, there is no judge."""
    chosen: dict[str, Any] = {
        field: given.get(field) or os.environ.get(variable) or None for field, variable in _TEXTS.items()
    }
    if chosen["model"] is None:
        return None
    for field in _AMOUNTS:
        variable = f"FAILTRACE_{field.upper()}"
        if text := os.environ.get(variable, "").strip():
            if not (text.isascii() and text.isdigit() and int(text) > 0):
                raise BadInput(f"{variable} must be a whole number above 0, not {text!r}")
            chosen[field] = int(text)
    return JudgeSettings(**chosen)
