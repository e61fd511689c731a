"""Which judge to ask, and how much it may spend."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class JudgeSettings:
    model: str
    url: str | None = None
    """The API's base URL; by default `OPENAI_BASE_URL`, then `AZURE_OPENAI_ENDPOINT`, then OpenAI."""
    api_key: str | None = field(default=None, repr=False)
    """By default `OPENAI_API_KEY`, or `AZURE_OPENAI_API_KEY` for Azure. A local server needs none."""
    max_tokens: int | None = None
    """The most that one reply may take. By default it starts small and grows when a reply is cut."""
    context_tokens: int = 128_000
    """The model's window. A smaller one is learned from the server's answers."""
    concurrency: int = 8
    run_budget: int | None = 5_000_000
    """Tokens, in and out, for one verdict."""
    day_budget: int | None = 20_000_000
    """Tokens, in and out, in one UTC day, for all who share a database."""
