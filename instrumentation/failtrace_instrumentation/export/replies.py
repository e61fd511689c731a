"""Reads what an OTLP server answers: https://opentelemetry.io/docs/specs/otlp/#otlphttp-response"""

import time
from email.utils import mktime_tz, parsedate_tz

_VARINT, _BYTES = 0, 2
_MAX_MESSAGE = 300


def rejection(response: bytes) -> str | None:
    """The partial success in an `ExportTraceServiceResponse`, in words."""
    partial = _bytes_at(response, 1)
    count = _number_at(partial, 1)
    reason = _text_at(partial, 2)
    if count:
        return f"rejected {count} of a batch's spans ({reason or 'it gave no reason'})"
    return f"warns: {reason}" if reason else None


def status_message(status: bytes) -> str:
    """Of a `google.rpc.Status`."""
    return _text_at(status, 2)


def retry_delay(status: bytes) -> float | None:
    """The seconds that the `RetryInfo` in a `google.rpc.Status` asks for."""
    for number, detail in _fields(status):
        if number == 3 and isinstance(detail, bytes) and _text_at(detail, 1).endswith("rpc.RetryInfo"):
            duration = _bytes_at(_bytes_at(detail, 2), 1)
            return _number_at(duration, 1) + _number_at(duration, 2) / 1e9
    return None


def retry_after(header: str | None) -> float:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    try:
        return max(0.0, float(header or 0))
    except ValueError:
        date = parsedate_tz(header)
        return max(0.0, mktime_tz(date) - time.time()) if date else 0.0


def _bytes_at(message: bytes, number: int) -> bytes:
    value = dict(_fields(message)).get(number)
    return value if isinstance(value, bytes) else b""


def _number_at(message: bytes, number: int) -> int:
    value = dict(_fields(message)).get(number)
    return value if isinstance(value, int) else 0


def _text_at(message: bytes, number: int) -> str:
    text = _bytes_at(message, number).decode(errors="replace")[:_MAX_MESSAGE]
    return "".join(character if character.isprintable() else " " for character in text)


def _fields(message: bytes) -> list[tuple[int, int | bytes]]:
    """Empty if this is no such message as OTLP's replies are: they hold only varints and bytes."""
    fields: list[tuple[int, int | bytes]] = []
    place = 0

    def varint() -> int:
        nonlocal place
        number = 0
        for shift in range(0, 70, 7):
            byte, place = message[place], place + 1
            number |= (byte & 127) << shift
            if byte < 128:
                break
        return number

    try:
        while place < len(message):
            number, kind = divmod(varint(), 8)
            value = varint()
            if kind == _VARINT:
                fields.append((number, value))
            elif kind == _BYTES and place + value <= len(message):
                fields.append((number, message[place : place + value]))
                place += value
            else:
                return []
    except IndexError:
        return []
    return fields
