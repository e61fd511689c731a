"""The judge's URL and API key, from the settings and the providers' standard variables."""

import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from failtrace.core.errors import BadInput, FailtraceError
from failtrace_attributor.judge.settings import JudgeSettings

_OPENAI = "https://api.openai.com/v1"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_KEY_VARIABLES = {
    "api.openai.com": "OPENAI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
}


@dataclass(frozen=True, slots=True)
class Address:
    url: str = field(repr=False)
    key: str | None = field(repr=False)
    azure: bool
    key_variable: str
    """Where this provider's key belongs."""
    responses_api: bool = False
    """The URL ended in /responses."""
    warning: str | None = None

    @classmethod
    def of(cls, settings: JudgeSettings) -> Self:
        azure_endpoint = _base(os.environ.get("AZURE_OPENAI_ENDPOINT", ""))
        configured = os.environ.get("OPENAI_BASE_URL") or azure_endpoint or _OPENAI
        given = (settings.url or configured).strip().rstrip("/")
        url, host = _base(given), _host(given)
        azure = url == azure_endpoint or host.endswith(_AZURE_HOSTS)
        variable = "AZURE_OPENAI_API_KEY" if azure else _KEY_VARIABLES.get(host, "OPENAI_API_KEY")
        key, warning = settings.api_key or os.environ.get(variable), None
        if not azure and (not key or (variable == "OPENAI_API_KEY" and not settings.api_key)):
            # Many OpenAI-compatible servers are set up through this variable, so it serves for any host.
            key = os.environ.get("OPENAI_API_KEY")
            if key and host != "api.openai.com" and url != _base(configured):
                warning = f"OPENAI_API_KEY was sent to {host}; pass --api-key to send that server's own key."
        return cls(url, (key or "").strip() or None, azure, variable, given.endswith("/responses"), warning)

    @property
    def shown(self) -> str:
        """The URL without a password or a query, either of which may be a key."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def required_key(self) -> str:
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise BadInput(f"the API key holds a character that no key has; check {self.key_variable}")
        if self.key:
            return self.key
        if _host(self.url).endswith((*_KEY_VARIABLES, *_AZURE_HOSTS)):
            raise FailtraceError(
                f"the judge at {self.shown} needs an API key; set {self.key_variable} or pass --api-key, "
                "or name a local server with --judge-url"
            )
        return "none"  # The SDK insists on a key, which local servers ignore.

    def redact(self, text: str) -> str:
        """Servers echo a wrong key in their errors. Stand-ins such as `ollama` are words, not secrets."""
        for secret in (self.key, urlsplit(self.url).password):
            if secret and len(secret) >= (16 if secret.isalpha() else 5):
                text = text.replace(secret, "[key]")
        return text


def _base(url: str) -> str:
    return url.strip().rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise BadInput("the judge's URL is not valid; give --judge-url as in http://localhost:11434/v1")
