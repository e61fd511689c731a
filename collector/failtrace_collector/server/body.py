"""A request's body: whole or chunked, plain or compressed, and never more of it than the budget allows."""

import io
import re
import zlib
from collections.abc import Iterable, Iterator
from email.message import Message
from http import HTTPStatus

from failtrace.core.errors import BadInput
from failtrace_collector.server.errors import Refused
from failtrace_collector.server.limits import MIB, BodyBudget, Share

_PIECE = MIB // 4
_LENGTH = re.compile(r"[0-9]{1,19}")
_CHUNK_HEAD = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*(?:;[^\r\n]*)?\r\n")
_LONGEST_LINE = 1024
_MOST_TRAILERS = 32
_MOST_STREAMS = 1024
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def has_body(headers: Message) -> bool:
    return "Transfer-Encoding" in headers or any(
        length != "0" for length in headers.get_all("Content-Length", [])
    )


def body_pieces(stream: io.BufferedIOBase, headers: Message, budget: BodyBudget) -> Iterator[bytes]:
    """Checks the headers at once, and reads only when iterated."""
    lengths = {length.strip() for length in headers.get_all("Content-Length", [])}
    if transfer := ",".join(headers.get_all("Transfer-Encoding", [])):
        if transfer.strip().lower() != "chunked" or lengths:
            raise BadInput("send either a Content-Length or `Transfer-Encoding: chunked`")
        pieces = _chunks(stream, budget)
    else:
        length = lengths.pop() if lengths else "0"
        if lengths or not _LENGTH.fullmatch(length):
            raise BadInput("the Content-Length is not one number")
        budget.check(int(length))
        pieces = _exactly(stream, int(length))
    encoding = headers.get("Content-Encoding", "").strip().lower()
    if encoding in ("", "identity", "none"):
        return pieces
    if encoding in ("gzip", "x-gzip", "deflate"):
        return inflate(pieces)
    raise Refused(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the Content-Encoding must be gzip, deflate or none")


def gather(pieces: Iterable[bytes], share: Share) -> bytes:
    body = io.BytesIO()
    for piece in pieces:
        share.grow(len(piece))
        body.write(piece)
    return body.getvalue()


def inflate(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """A piece at a time, so that a bomb is stopped as soon as it passes the limit."""
    inflater, streams = None, 0
    try:
        for piece in pieces:
            while piece:
                if inflater is None or inflater.eof:  # Gzip allows one stream after another.
                    if (streams := streams + 1) > _MOST_STREAMS:
                        raise BadInput(f"the body has over {_MOST_STREAMS} gzip streams")
                    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                yield inflater.decompress(piece, _PIECE)
                piece = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    except zlib.error:
        raise BadInput("the body is not valid gzip") from None
    if inflater and not inflater.eof:
        raise BadInput("the gzip body is cut short")


def _exactly(stream: io.BufferedIOBase, length: int) -> Iterator[bytes]:
    while length:
        piece = stream.read1(min(length, _PIECE))
        if not piece:
            raise BadInput("the body is shorter than its stated length")
        length -= len(piece)
        yield piece


def _chunks(stream: io.BufferedIOBase, budget: BodyBudget) -> Iterator[bytes]:
    total = 0
    while head := _CHUNK_HEAD.fullmatch(stream.readline(_LONGEST_LINE)):
        length = int(head[1], 16)
        if not length:
            if any(stream.readline(_LONGEST_LINE) == b"\r\n" for _ in range(_MOST_TRAILERS)):
                return
            break
        total += length
        budget.check(total)
        yield from _exactly(stream, length)
        if stream.read(2) != b"\r\n":
            break
    raise BadInput("the chunked body is malformed")
