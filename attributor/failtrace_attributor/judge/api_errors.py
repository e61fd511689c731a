"""What a server's error means. Status codes alone mislead: 429 has three meanings, and 400 has more."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class ErrorKind(Enum):
    DOWN = auto()
    RATE_LIMITED = auto()
    NO_CREDIT = auto()
    TOO_LONG = auto()
    FILTERED = auto()
    BAD_KEY = auto()
    NO_MODEL = auto()
    NO_API = auto()
    OLD_API_VERSION = auto()
    RESPONSES_ONLY = auto()
    REPLY_CUT = auto()
    BAD_REQUEST = auto()


@dataclass
class ApiError(Exception):
    kind: ErrorKind
    message: str
    parameter: str = ""
    retry_after: float | None = None
    limit: int | None = None
    """For a prompt that is too long, the most that the server takes, if it says."""
    counted: int | None = None
    """And what it counted in this request."""


_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|credits?|balance)|exceeded your current quota|credit balance|billing_hard_limit"
    r"|reached your specified .{0,20}usage limits"
)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|maximum context|(prompt|input) is too long|maximum model length"
    r"|string_above_max_length"
)
_FILTERED = re.compile(r"content_filter|invalid_prompt|content_policy_violation")
_BAD_KEY = re.compile(
    r"invalid_api_key|authentication_error|api key (not valid|expired)|pass a valid api key"
)
_OLD_API_VERSION = re.compile(
    r"only for api[- ]versions?|api[- ]version.{0,40}(not supported|or later|and later)"
)
_RESPONSES_ONLY = re.compile(
    r"only (supported|available) (in|on|with|through|via).{0,20}responses|use the responses api"
    r"|not supported in the v1/chat/completions|chatcompletion operation does not work"
)
_REPLY_CUT = re.compile(r"could not finish the message because max_tokens")
_RETRY_DELAY = re.compile(r"(?:retrydelay\W+|retry in )(\d{1,9}(?:\.\d+)?)s")
_NO_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|(invalid|unknown) model|model\b.{0,120}(not found|not exist)"
)
_OVER_RATE = re.compile(r"limit:? (\d+),? .{0,40}?requested:? (\d+)")
_LIMIT = re.compile(r"(?:context (?:length|size|window)(?: is| of)?(?: only)? \(?|tokens > |length of )(\d+)")
_COUNTED = re.compile(
    r"(?:resulted in|you requested|request has|too long:|request \(|contains at least) ?(\d+)"
)


def classify(status: int, body: Any, retry_after: float | None = None) -> ApiError:
    error = _error_object(body)
    message = str(error.get("message") or error.get("detail") or "") or f"HTTP {status}"
    # OpenRouter passes on the provider's own error, and says why it flagged a prompt.
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    if raw := metadata.get("raw"):
        message += f": {_provider_message(raw)}"
    code = str(error.get("code") or "")
    if status == 200:
        # Some proxies send the error as the body of a success.
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 429 if "rate_limit" in code else 500
    said = re.sub(r"(?<=\d),(?=\d{3})", "", f"{code} {error.get('type', '')} {message}".lower())

    # Gemini words every limit like an empty account. Its details tell a minute's limit from a day's.
    details = f"{said} {error.get('details', '')}".lower()
    delay = _RETRY_DELAY.search(details)
    if status == 429 and (delay or "perminute" in details) and "perday" not in details:
        return ApiError(
            ErrorKind.RATE_LIMITED, message, retry_after=float(delay[1]) if delay else retry_after
        )
    if status == 402 or _NO_CREDIT.search(said):
        return ApiError(ErrorKind.NO_CREDIT, message)
    if status == 429:
        sizes = _OVER_RATE.search(said)
        if sizes and int(sizes[2]) > int(sizes[1]):
            return ApiError(ErrorKind.TOO_LONG, message, limit=int(sizes[1]), counted=int(sizes[2]))
        return ApiError(ErrorKind.RATE_LIMITED, message, retry_after=retry_after)
    if status == 413 or _TOO_LONG.search(said):
        limit = _size(error.get("n_ctx"), _LIMIT, said)
        counted = _size(error.get("n_prompt_tokens"), _COUNTED, said)
        return ApiError(ErrorKind.TOO_LONG, message, limit=limit, counted=counted)
    if _FILTERED.search(said) or (status == 403 and ("flagged_input" in metadata or "moderation" in said)):
        return ApiError(ErrorKind.FILTERED, message)
    for pattern, kind in (
        (_REPLY_CUT, ErrorKind.REPLY_CUT),
        (_OLD_API_VERSION, ErrorKind.OLD_API_VERSION),
        (_RESPONSES_ONLY, ErrorKind.RESPONSES_ONLY),
    ):
        if pattern.search(said):
            return ApiError(kind, message)
    if _NO_MODEL.search(said) or (status == 404 and "model" in said):
        return ApiError(ErrorKind.NO_MODEL, message)
    if status in (401, 403) or _BAD_KEY.search(said):
        return ApiError(ErrorKind.BAD_KEY, message)
    if status in (404, 405):
        return ApiError(ErrorKind.NO_API, f"HTTP {status}")
    if status in (408, 409) or status >= 500:
        return ApiError(ErrorKind.DOWN, message, retry_after=retry_after)
    return ApiError(ErrorKind.BAD_REQUEST, message, parameter=str(error.get("param") or ""))


def _error_object(body: Any) -> dict[str, Any]:
    """Servers wrap the error in `error`, in a list, in both or in nothing."""
    if isinstance(body, list) and body:
        return _error_object(body[0])
    if isinstance(body, dict):
        return _error_object(body["error"]) if body.get("error") else body
    return {"message": body}


def _provider_message(raw: Any) -> str:
    with suppress(ValueError, TypeError, RecursionError):
        raw = json.loads(raw)
    return str(_error_object(raw).get("message") or raw)


def _size(field: Any, pattern: re.Pattern[str], said: str) -> int | None:
    if isinstance(field, int):
        return field
    match = pattern.search(said)
    return int(match[1]) if match else None
