"""`--model traced`: judge with the model that the run used.

The trace gives only the names of the provider and the model. URL and key come from the environment, and
a trace goes to a provider's public API only if the model is one of that provider's own.
"""

import os
import re
from dataclasses import replace

from failtrace.core.errors import FailtraceError
from failtrace.core.run import Run
from failtrace.core.text import one_line
from failtrace_attributor.judge.address import Address
from failtrace_attributor.judge.settings import TRACED, JudgeSettings

_MODEL_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][\w.:/@+-]{0,199}", re.ASCII)
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-(?!oss)|chatgpt|codex|o\d)")
_AZURE = {"azure", "azure.ai.openai", "az.ai.openai", "azure_openai", "azure-openai", "azureopenai"}
_GEMINI = {"gemini", "gcp.gemini", "gcp.gen_ai", "google", "google_genai", "google-genai", "google-gla"}
# Many providers are called through OpenAI's SDK, and then the trace says "openai" or nothing.
_OPENAI_SDK = {"", "openai"}


def traced_settings(run: Run, settings: JudgeSettings) -> JudgeSettings:
    """The settings for the most used of the run's models that can be reached. Sends nothing."""
    models = [
        (provider.lower(), name)
        for provider, name in run.models
        if _MODEL_NAME.fullmatch(name) and name != TRACED
    ]
    if not models:
        raise FailtraceError("--model traced: the trace does not say which model it used; pass --model NAME")
    for provider, name in models:
        if settings.url:
            return replace(settings, model=name)
        if found := _from_environment(provider, name):
            model, url, key = found
            return replace(settings, model=model, url=url, api_key=key)
    provider, name = models[0]
    raise FailtraceError(
        f"--model traced: no setting reaches {name} of {one_line(provider, 40) or 'this run'}; "
        "set OPENAI_API_KEY, AZURE_OPENAI_ENDPOINT, ANTHROPIC_API_KEY or GEMINI_API_KEY, whichever is its "
        "provider's, or pass --judge-url"
    )


def traced_model(run: Run) -> str | None:
    """The model that `--model traced` would ask, or None if it would not work. Cheap enough for a hint."""
    try:
        settings = traced_settings(run, JudgeSettings(TRACED))
        Address.of(settings).required_key()
    except FailtraceError:
        return None
    return settings.model


def _from_environment(provider: str, name: str) -> tuple[str, str, str | None] | None:
    """The model's name as its API wants it, the URL, and the key unless `Address` will find it."""
    env = {variable: value.strip() for variable, value in os.environ.items() if value.strip()}
    via_openai_sdk = provider in _OPENAI_SDK
    if (
        via_openai_sdk
        and "OPENAI_BASE_URL" in env
        and (provider or not name.startswith(("claude", "gemini")))
    ):
        return name, env["OPENAI_BASE_URL"], None
    if provider == "anthropic" or (via_openai_sdk and name.startswith("claude")):
        base = env.get("ANTHROPIC_BASE_URL", "https://api.anthropic.com" if name.startswith("claude") else "")
        key = env.get("ANTHROPIC_API_KEY") or env.get("ANTHROPIC_AUTH_TOKEN")
        return (name, base.rstrip("/").removesuffix("/v1") + "/v1", key) if base and key else None
    if provider in _GEMINI or (via_openai_sdk and name.startswith("gemini")):
        base = env.get("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com")
        key = env.get("GEMINI_API_KEY") or env.get("GOOGLE_API_KEY")
        return (name.removeprefix("models/"), base.rstrip("/") + "/v1beta/openai", key) if key else None
    # Azure comes before OpenAI, since the same SDK calls both. It puts the name in the URL's path.
    if (provider in _AZURE or via_openai_sdk) and "AZURE_OPENAI_ENDPOINT" in env and "/" not in name:
        return name, env["AZURE_OPENAI_ENDPOINT"], None
    if via_openai_sdk and "OPENAI_API_KEY" in env and _OPENAI_MODEL.match(name):
        return name, "https://api.openai.com/v1", None
    return None
