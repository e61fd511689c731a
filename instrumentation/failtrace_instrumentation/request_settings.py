"""The provider, sampling settings and tools of a model call, as attributes of the GenAI conventions."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from failtrace.core.attributes import REQUEST_TOOLS
from failtrace.core.history import digest, to_json
from failtrace.core.span import Attributes
from failtrace_instrumentation.content import plain

_PROVIDERS = {
    **dict.fromkeys(("azure", "azureopenai"), "azure.ai.openai"),
    **dict.fromkeys(("google", "google_genai", "gemini"), "gcp.gemini"),
    **dict.fromkeys(("bedrock", "amazon_bedrock"), "aws.bedrock"),
    "google_vertexai": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
"""The frameworks' names for providers, where the conventions have another."""
_NUMBERS = {
    **{
        name: name
        for name in ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
    },
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "max_tokens"),
}
_HASHED = {
    "tool_choice": "tool_choice",
    **dict.fromkeys(("response_format", "text", "output_config", "output_format"), "response_format"),
}


def provider_name(name: str | None) -> str:
    return _PROVIDERS.get(name, name) if name else "unknown"


def request_attributes(settings: Mapping[str, Any]) -> Attributes:
    """`settings` are a request's parameters, under the names of any provider's API."""
    attributes: Attributes = {}
    hashes = {}
    for name, value in settings.items():
        if name in _NUMBERS and type(value) in (int, float):
            attributes[f"gen_ai.request.{_NUMBERS[name]}"] = value
        elif name in ("stop", "stop_sequences") and isinstance(value, str | list | tuple) and value:
            attributes["gen_ai.request.stop_sequences"] = plain([value] if isinstance(value, str) else value)
        elif name in _HASHED and isinstance(value, str | dict | type):
            hashes[_HASHED[name]] = _hash(_schema(value) if isinstance(value, type) else plain(value))
        elif name == "tools" and isinstance(value, list | tuple):
            hashes |= {_tool_name(tool): _hash(tool) for tool in plain(value)}
    attributes[REQUEST_TOOLS] = to_json(hashes)
    return attributes


def _tool_name(tool: Any) -> str:
    if not isinstance(tool, dict):
        return "tool"
    return str((tool.get("function") or tool).get("name") or tool.get("type") or "tool")


@lru_cache(maxsize=64)
def _schema(kind: Any) -> Any:
    return kind.model_json_schema() if hasattr(kind, "model_json_schema") else kind.__name__


def _hash(definition: Any) -> str:
    return digest(json.dumps(definition, sort_keys=True)).hex()[:8]
