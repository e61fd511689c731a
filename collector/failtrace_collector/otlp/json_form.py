"""OTLP/JSON. It differs from protobuf's own JSON in that ids are hex and enums are numbers.

Protobuf's reader would take a hex id for base64, and is several times slower than the one here.
"""

import base64
import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message

from failtrace.core.errors import BadInput
from failtrace.core.text import one_line, well_formed
from failtrace_collector.otlp.wire import MAX_DEPTH, TOO_DEEP

_Message = TypeVar("_Message", bound=Message)
_Setter = Callable[[Any, Any, int], None]

_ID_KEYS = frozenset({"traceId", "spanId", "parentSpanId"})
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})*")
# An id that is not hex gets a length that no id has, so that only its own span is rejected.
_INVALID_ID = b"?"


def message_from_json(document: Any, message: _Message) -> _Message:
    """Fill `message` from a parsed OTLP/JSON document. Unknown keys are ignored."""
    if not isinstance(document, dict):
        raise BadInput("OTLP/JSON must be an object")
    _fill(message, document, _setters(message.DESCRIPTOR), 1)
    return message


def message_to_json(message: Message) -> dict[str, Any]:
    document = json_format.MessageToDict(message, use_integers_for_enums=True)
    _spell_ids_in_hex(document)
    return document


def _fill(message: Any, document: Any, setters: dict[str, _Setter], depth: int) -> None:
    if depth > MAX_DEPTH:
        raise BadInput(TOO_DEEP)
    for key, value in document.items():
        if value is not None and (setter := setters.get(key)):
            try:
                setter(message, value, depth + 1)
            except BadInput:
                raise
            except (TypeError, ValueError, AttributeError, OverflowError):
                raise BadInput(f"not valid OTLP/JSON: {key} cannot be {_described(value)}") from None


@cache
def _setters(descriptor: Any) -> dict[str, _Setter]:
    return {key: _setter(field) for field in descriptor.fields for key in (field.name, field.json_name)}


def _setter(field: Any) -> _Setter:
    name, inner = field.name, field.message_type
    repeated = field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED

    def set_messages(message: Any, value: Any, depth: int) -> None:
        add, setters = getattr(message, name).add, _setters(inner)
        for item in _list(value):
            _fill(add(), item, setters, depth)

    def set_message(message: Any, value: Any, depth: int) -> None:
        child = getattr(message, name)
        child.SetInParent()
        _fill(child, value, _setters(inner), depth)

    if inner:
        return set_messages if repeated else set_message
    read = _scalar_reader(field)
    if repeated:
        return lambda message, value, _: getattr(message, name).extend(map(read, _list(value)))
    return lambda message, value, _: setattr(message, name, read(value))


def _scalar_reader(field: Any) -> Callable[[Any], Any]:
    if field.json_name in _ID_KEYS:
        return lambda text: bytes.fromhex(text) if _HEX.fullmatch(text) else _INVALID_ID
    if field.enum_type:
        numbers = {value.name: value.number for value in field.enum_type.values}
        return lambda value: numbers.get(value, 0) if _is_name(value) else _integer(value)
    readers: dict[int, Callable[[Any], Any]] = {
        field.TYPE_STRING: well_formed,
        field.TYPE_BYTES: lambda text: base64.urlsafe_b64decode(text + "=="),
        field.TYPE_DOUBLE: float,
        field.TYPE_BOOL: lambda value: value,
    }
    return readers.get(field.type, _integer)


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and not value.isdigit()


def _integer(value: Any) -> int:
    number = int(value)
    if isinstance(value, float) and number != value:
        raise ValueError
    return number


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value


def _described(value: Any) -> str:
    if isinstance(value, list | dict):
        return "this list" if isinstance(value, list) else "an object"
    return ascii(one_line(value, 40)) if isinstance(value, str) else one_line(str(value), 40)


def _spell_ids_in_hex(document: dict[str, Any]) -> None:
    for key, value in document.items():
        if key in _ID_KEYS:
            document[key] = base64.b64decode(value).hex()
        elif isinstance(value, list) and key != "attributes":
            for item in value:
                if isinstance(item, dict):
                    _spell_ids_in_hex(item)
