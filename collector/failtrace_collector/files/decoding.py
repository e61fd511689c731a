"""From bytes to text and JSON, within the limits on size and nesting."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from failtrace.core.errors import BadInput

MAX_BYTES = 512 * 2**20
MAX_DEPTH = 200

Warn = Callable[[str], None]

_CHUNK = 2**20
_OPENING = re.compile(r"(?:\s*+(?:```|//|# ).*+\n)++")
# Files that were joined with `cat` have byte-order marks between their documents.
_BETWEEN_DOCUMENTS = re.compile("[\\s\ufeff\x1e]*")


class Unrecognised(BadInput):
    """The content is in none of the formats, as opposed to a damaged file in one of them."""


def read_limited(stream: IO[bytes] | io.BufferedIOBase) -> bytes:
    return b"".join(_chunks(stream))


def unzipped(data: bytes) -> bytes:
    check_size(len(data))
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        # The first pass keeps nothing, so that a small file cannot fill the memory.
        for _ in _chunks(gzip.GzipFile(fileobj=io.BytesIO(data))):
            pass
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read()
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"the gzip data is damaged or cut short ({error})") from None


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"larger than the limit of {MAX_BYTES // 2**20} MB after unzipping; split it")


def decode(data: bytes, warn: Warn) -> str:
    """Text whose lines end in `\\n`."""
    from bs4 import UnicodeDammit

    if not data:
        return ""  # The library would log that it failed.
    # Unlike a statistical detector, it takes the first encoding that fits, so valid UTF-8 stays UTF-8.
    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "windows-1252", "latin-1"])
    text = decoded.unicode_markup or ""
    if not (encoding := decoded.original_encoding or "utf-8").startswith("utf"):
        warn(f"not UTF-8, so read as {encoding}; if letters look wrong, save it as UTF-8")
    text = text.lstrip("\ufeff").rstrip("\x1a\x00").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text if "\n" in text else text.replace("\r", "\n")


def without_wrapping(text: str) -> str:
    """Blank out comments at the top and a Markdown fence around the whole. Lines keep their numbers."""
    if not (opening := _OPENING.match(text)):
        return text
    rest = text[opening.end() :]
    return "\n" * opening[0].count("\n") + (
        rest.rstrip().removesuffix("```") if "```" in opening[0] else rest
    )


def json_documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value with the line on which it starts: one document, JSON lines, or several in a row."""
    decoder = json.JSONDecoder(strict=False)
    start, end, line = 0, 0, 1
    while (following := _skip_space(text, end)) < len(text):
        line += text.count("\n", start, following)
        start = following
        try:
            value, end = decoder.raw_decode(text, start)
            check_depth(value)
        except json.JSONDecodeError as error:
            raise BadInput(_json_problem(text, line, start, error)) from None
        except (RecursionError, BadInput):
            raise BadInput(f"line {line}: {_too_deep()}") from None
        except ValueError:
            raise BadInput(f"line {line}: a number has thousands of digits; put it in quotes") from None
        yield line, value


def check_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        # Keyed by identity, so that Python data that holds itself cannot multiply.
        containers = {id(item): item for item in level if isinstance(item, dict | list | tuple)}.values()
        if not containers:
            return
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise _too_deep()


def _too_deep() -> BadInput:
    return BadInput(f"nested deeper than the limit of {MAX_DEPTH} levels")


def _json_problem(text: str, line: int, start: int, error: json.JSONDecodeError) -> str:
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    if error.pos >= len(text.rstrip()):
        cause = "it ends too early; was the file cut short?"
    # In JSON lines, a line that was cut short shows only where the next one begins.
    if error.lineno == line + 1 and text.startswith(text[start : start + 2], text.find("\n", start) + 1):
        return f"line {line}: not valid JSON: the line ends too early"
    return f"line {error.lineno}, column {error.colno}: not valid JSON: {cause}"


def _skip_space(text: str, position: int) -> int:
    space = _BETWEEN_DOCUMENTS.match(text, position)
    return space.end() if space else position


def _chunks(stream: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        check_size(size)
        yield chunk
