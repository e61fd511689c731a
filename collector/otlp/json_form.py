"""OTLP/JSON. It differs from protobuf's own JSON in that ids are hex and enums are numbers."""

import base64
import re
from collections.abc import Callable
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message

from failtrace.core.errors import BadInput
from failtrace.core.text import one_line, well_formed

_Message = TypeVar("_Message", bound=Message)
_ID_KEYS = frozenset({"traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id"})
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})*")
# An id that is not hex gets a length that no id has, so that only its own span is rejected.
_INVALID_ID = base64.b64encode(b"?").decode()


def message_from_json(document: Any, message: _Message) -> _Message:
    """Fill `message` from a parsed OTLP/JSON document."""
    if not isinstance(document, dict):
        raise BadInput("OTLP/JSON must be an object")
    try:
        return json_format.ParseDict(_with_ids(document, _from_hex), message, ignore_unknown_fields=True)
    except RecursionError:
        raise BadInput("OTLP/JSON is nested too deeply") from None
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        raise BadInput(f"not valid OTLP/JSON: {one_line(str(error))}") from None


def message_to_json(message: Message) -> dict[str, Any]:
    document = json_format.MessageToDict(message, use_integers_for_enums=True)
    converted: dict[str, Any] = _with_ids(document, lambda text: base64.b64decode(text).hex())
    return converted


def _from_hex(text: str) -> str:
    return base64.b64encode(bytes.fromhex(text)).decode() if _HEX.fullmatch(text) else _INVALID_ID


def _with_ids(value: Any, convert: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {
            well_formed(key): convert(item)
            if key in _ID_KEYS and isinstance(item, str)
            else _with_ids(item, convert)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_with_ids(item, convert) for item in value]
    return well_formed(value) if isinstance(value, str) else value
