"""A judge behind an OpenAI-compatible API: Chat Completions, or Responses for models that need it."""

import json
import os
import re
import threading
from typing import Any

import openai

from failtrace.core.text import well_formed
from failtrace.core.verdict import Usage
from failtrace_attributor.judge.address import Address
from failtrace_attributor.judge.api_errors import ApiError, ErrorKind, classify
from failtrace_attributor.judge.exchange import Flaw, Prompt, Reply, estimate_tokens

# The last dated version. Reasoning models and the Responses API need a newer one than the last stable.
_AZURE_API_VERSION = "2025-04-01-preview"

# What a refusal of each optional part mentions. A request starts with all of them: Ollama reads only
# `max_tokens`, and samples at 1.0 unless it is given a temperature.
_MENTIONS = {
    "response_format": re.compile(r"response_format|json_schema|structured output|grammar"),
    "temperature": re.compile(r"temperature"),
    "max_tokens": re.compile(r"max_tokens"),
    "max_completion_tokens": re.compile(r"max_completion_tokens"),
    "max_output_tokens": re.compile(r"max_output_tokens"),
    "text": re.compile(r"text\.format|json_schema|structured output"),
    "system": re.compile(r"system.{0,30}(role|message|prompt)|role.{0,40}system|developer instruction"),
}
_OUTPUT_CEILING = re.compile(r"max_\w*tokens.*?(?:at most|less than or equal to|<=|\d >) `?(\d+)")


class HttpBackend:
    """Swaps or drops a parameter that the server refuses, and remembers that. Raises `ApiError`."""

    def __init__(self, address: Address, model: str, timeout: float) -> None:
        self._address = address
        self._model = model
        self._client = _client(address).with_options(timeout=openai.Timeout(timeout, connect=5))
        self._responses_api = address.responses_api
        self._lock = threading.Lock()
        self._refused: frozenset[str] = frozenset()
        self._output_ceiling: int | None = None

    def send(self, prompt: Prompt, max_tokens: int) -> Reply:
        while True:
            max_tokens = min(max_tokens, self._output_ceiling or max_tokens)
            responses_api = self._responses_api
            body = (self._responses_body if responses_api else self._chat_body)(prompt, max_tokens)
            try:
                if responses_api:
                    return self._responses_reply(self._post("/responses", body), prompt)
                return self._chat_reply(self._post("/chat/completions", body), prompt)
            except ApiError as fault:
                if fault.kind is ErrorKind.FILTERED:
                    return Reply(self._address.redact(fault.message), Usage(calls=1), Flaw.REFUSED)
                if fault.kind is ErrorKind.REPLY_CUT:
                    return Reply("", Usage(1, prompt.tokens, max_tokens), Flaw.CUT)
                if fault.kind is ErrorKind.RESPONSES_ONLY and not responses_api:
                    self._responses_api = True
                elif not (
                    fault.kind in (ErrorKind.BAD_REQUEST, ErrorKind.DOWN)
                    and self._adapt(fault, body, max_tokens)
                ):
                    raise

    def _responses_body(self, prompt: Prompt, max_tokens: int) -> dict[str, Any]:
        optional = {
            "max_output_tokens": max_tokens,
            "temperature": 0,
            "text": {
                "format": {"type": "json_schema", "name": "answer", "strict": True, "schema": prompt.schema}
            },
        }
        return {
            "model": self._model,
            "instructions": well_formed(prompt.system),
            "input": well_formed(prompt.user),
            "store": False,  # By default, this API keeps what it is sent.
            **{name: value for name, value in optional.items() if name not in self._refused},
        }

    def _chat_body(self, prompt: Prompt, max_tokens: int) -> dict[str, Any]:
        refused = self._refused
        turns = [("user", prompt.text)]
        if "system" not in refused:
            turns = [("system", prompt.system), ("user", prompt.user)]
        optional = {
            "max_completion_tokens" if "max_tokens" in refused else "max_tokens": max_tokens,
            "temperature": 0,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": prompt.schema},
            },
        }
        return {
            "model": self._model,
            "messages": [{"role": role, "content": well_formed(text)} for role, text in turns],
            **{name: value for name, value in optional.items() if name not in refused},
        }

    def _adapt(self, fault: ApiError, sent: dict[str, Any], max_tokens: int) -> bool:
        """Each change takes something from what was sent, so the retries end."""
        said = f"{fault.parameter} {fault.message}".lower()
        ceiling = _OUTPUT_CEILING.search(said)
        if ceiling and 0 < int(ceiling[1]) < max_tokens:
            self._output_ceiling = int(ceiling[1])
            return True
        parts = {*sent, *(message["role"] for message in sent.get("messages", ()))}
        if fault.kind is ErrorKind.DOWN:
            parts &= {"response_format"}  # llama.cpp reports a schema that it cannot compile as a 500.
        for name, mention in _MENTIONS.items():
            if name in parts and mention.search(said):
                with self._lock:
                    self._refused |= {name}
                return True
        return False

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        # The plain `post` hands over what was really sent, and instrumentors do not trace it as agent work.
        try:
            text = self._client.post(path, cast_to=str, body=body)
        except openai.APIStatusError as error:
            raise classify(error.status_code, error.body, _retry_after(error.response.headers)) from None
        except openai.APIConnectionError as error:
            raise ApiError(ErrorKind.DOWN, str(error.__cause__ or "") or str(error)) from None
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise ApiError(ErrorKind.NO_API, "its answer is not JSON") from None

    def _chat_reply(self, document: Any, prompt: Prompt) -> Reply:
        choices = _part(document, "choices", list)
        if not choices and isinstance(document, dict) and (document.get("error") or document.get("message")):
            raise classify(200, document)
        choice = choices[0] if choices else {}
        if _part(choice, "error", dict):
            raise classify(200, choice)
        message, counts = _part(choice, "message", dict), _part(document, "usage", dict)
        text = _part(message, "content", str) or "".join(
            _part(part, "text", str) for part in _part(message, "content", list)
        )
        refusal, finish = _part(message, "refusal", str), _part(choice, "finish_reason", str)
        tokens = _part(counts, "prompt_tokens", int), _part(counts, "completion_tokens", int)
        return self._reply(prompt, text, refusal, finish, tokens)

    def _responses_reply(self, document: Any, prompt: Prompt) -> Reply:
        if _part(document, "error", dict):
            raise classify(200, document)
        messages = [item for item in _part(document, "output", list) if _part(item, "type", str) == "message"]
        parts = [part for message in messages for part in _part(message, "content", list)]
        text, refusal = ("".join(_part(part, name, str) for part in parts) for name in ("text", "refusal"))
        finish = _part(_part(document, "incomplete_details", dict), "reason", str)
        counts = _part(document, "usage", dict)
        tokens = _part(counts, "input_tokens", int), _part(counts, "output_tokens", int)
        return self._reply(prompt, text, refusal, finish, tokens)

    def _reply(self, prompt: Prompt, text: str, refusal: str, finish: str, tokens: tuple[int, int]) -> Reply:
        flaw = None
        if refusal or finish == "content_filter":
            flaw = Flaw.REFUSED
        elif finish in ("length", "max_output_tokens"):
            flaw = Flaw.CUT
        elif not text.strip():
            flaw = Flaw.EMPTY
        usage = Usage(1, max(tokens[0], 0) or prompt.tokens, max(tokens[1], 0) or estimate_tokens(text))
        return Reply(self._address.redact(well_formed(refusal or text)), usage, flaw)


def _client(address: Address) -> openai.OpenAI:
    # The SDK's own retries are off, because it would also retry an empty account.
    if not address.azure or address.url.endswith("/v1"):
        return openai.OpenAI(base_url=address.url, api_key=address.required_key(), max_retries=0)
    version = os.environ.get("OPENAI_API_VERSION") or os.environ.get("AZURE_OPENAI_API_VERSION")
    return openai.AzureOpenAI(
        azure_endpoint=address.url.partition("/openai/")[0].removesuffix("/openai"),
        api_version=version or _AZURE_API_VERSION,
        # With a token, the SDK finds it by itself.
        api_key=address.key if os.environ.get("AZURE_OPENAI_AD_TOKEN") else address.required_key(),
        max_retries=0,
    )


def _part(parent: Any, name: str, kind: type) -> Any:
    """A member of the right type, or that type's empty value."""
    value = parent.get(name) if isinstance(parent, dict) else None
    return value if isinstance(value, kind) else kind()


def _retry_after(headers: Any) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    return None
