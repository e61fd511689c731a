"""Which judge to ask, and how much it may spend."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

TRACED = "traced"


@dataclass(frozen=True)
class JudgeSettings:
    model: str
    """A model's name, or `traced`. With a `command`, only what the verdict records."""
    url: str | None = None
    """The API's base URL; by default `OPENAI_BASE_URL`, then `AZURE_OPENAI_ENDPOINT`, then OpenAI."""
    api_key: str | None = field(default=None, repr=False)
    """By default the provider's own variable, or else `OPENAI_API_KEY`. A local server needs none."""
    max_tokens: int | None = None
    """The most that one reply may take. By default it starts small and grows when a reply is cut."""
    context_tokens: int = 128_000
    """The model's window. A smaller one is learned from the server's answers."""
    concurrency: int = 8
    run_budget: int | None = 5_000_000
    """Tokens, in and out, for one verdict."""
    day_budget: int | None = 20_000_000
    """Tokens, in and out, in one UTC day, for all who share a database."""
    command: str | None = field(default=None, repr=False)
    """A local program that judges in place of a server."""
    timeout: int = 600
    """Seconds for one call."""


def choose_judge(model: str | None = None, command: str | None = None, **others: Any) -> JudgeSettings | None:
    """None unless a model or a command is named. With both, the command judges under the model's name."""
    if command:
        from failtrace_attributor.judge.command_backend import split_command

        program = Path(split_command(command)[0]).name
        return JudgeSettings(model if model and model != TRACED else program, command=command, **others)
    return JudgeSettings(model, **others) if model else None
