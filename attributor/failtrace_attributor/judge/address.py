"""The judge's URL and API key, from the settings and the providers' standard variables."""

import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from failtrace.core.errors import BadInput, FailtraceError
from failtrace_attributor.judge.settings import JudgeSettings

_OPENAI = "https://api.openai.com/v1"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_HOSTED = ("api.openai.com", "api.anthropic.com", *_AZURE_HOSTS)


@dataclass(frozen=True, slots=True)
class Address:
    url: str = field(repr=False)
    key: str | None = field(repr=False)
    azure: bool

    @classmethod
    def of(cls, settings: JudgeSettings) -> Self:
        azure_endpoint = os.environ.get("AZURE_OPENAI_ENDPOINT", "").rstrip("/")
        url = settings.url or os.environ.get("OPENAI_BASE_URL") or azure_endpoint or _OPENAI
        url = url.strip().rstrip("/").removesuffix("/chat/completions")
        azure = url == azure_endpoint or _host(url).endswith(_AZURE_HOSTS)
        key = settings.api_key or os.environ.get("AZURE_OPENAI_API_KEY" if azure else "OPENAI_API_KEY") or ""
        return cls(url, key.strip() or None, azure)

    @property
    def shown(self) -> str:
        """The URL without a password or a query, either of which may be a key."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def key_variable(self) -> str:
        return "AZURE_OPENAI_API_KEY" if self.azure else "OPENAI_API_KEY"

    def required_key(self) -> str:
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise BadInput(f"the API key holds a character that no key has; check {self.key_variable}")
        if self.key:
            return self.key
        if _host(self.url).endswith(_HOSTED):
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


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise BadInput("the judge's URL is not valid; give --judge-url as in http://localhost:11434/v1")
