"""Other tools' ids as OpenTelemetry ids."""

import base64
import hashlib
import re

from failtrace.core.text import well_formed
from failtrace_collector.dialects.values import text_of

_HEX = re.compile(r"(?:0x|tr-)?([0-9a-f]+)")
# The padding tells an id of 8 or 16 bytes in base64 from one in hex.
BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")


def trace_id_of(value: object) -> str:
    return _hex_id(value, 32)


def span_id_of(value: object) -> str:
    """Empty for no id, as a root's parent has."""
    return _hex_id(value, 16)


def _hex_id(value: object, digits: int) -> str:
    """The same id where it is one, in hex, base64 or as a UUID. Any other text is hashed."""
    text = text_of(value).strip()
    if text.lower() in ("", "none", "null", "nan"):
        return ""
    if BASE64_ID.fullmatch(text):
        text = base64.b64decode(text).hex()
    match = _HEX.fullmatch(text.lower()) or _HEX.fullmatch(text.lower().replace("-", ""))
    if match and len(match[1]) <= digits:
        return match[1].zfill(digits) if match[1].strip("0") else ""
    return hashlib.sha256(well_formed(match[1] if match else text).encode()).hexdigest()[:digits]
