"""Decompresses a request's body a piece at a time, so that a bomb is stopped when it passes the limit."""

import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus

from failtrace.core.errors import BadInput
from failtrace_collector.server.errors import Refused
from failtrace_collector.server.limits import MIB, Reservation

_PIECE = MIB // 4
_MOST_STREAMS = 1024
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def decompressor(content_encoding: str) -> Callable[[bytes, Reservation], bytes]:
    match content_encoding.strip().lower():
        case "" | "identity" | "none":
            return lambda body, _: body
        case "gzip" | "x-gzip" | "deflate":
            return _from_gzip
        case "zstd":
            return _from_zstd
    raise Refused(
        HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the Content-Encoding must be gzip, deflate, zstd or none"
    )


def inflate(pieces: Iterable[bytes]) -> Iterator[bytes]:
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


def _from_gzip(body: bytes, reservation: Reservation) -> bytes:
    plain = io.BytesIO()
    for piece in inflate(_pieces(body)):
        reservation.grow(len(piece))
        plain.write(piece)
    return plain.getvalue()


def _from_zstd(body: bytes, reservation: Reservation) -> bytes:
    """In two passes: `stream_reader` can bound its output, but only `decompressobj` notices a cut."""
    import zstandard

    plain, frame, frames = io.BytesIO(), None, 0
    try:
        with zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True) as reader:
            while piece := reader.read(_PIECE):
                reservation.grow(len(piece))
        for piece in _pieces(body):
            while piece:
                if frame is None or frame.eof:
                    if (frames := frames + 1) > _MOST_STREAMS:
                        raise BadInput(f"the body has over {_MOST_STREAMS} zstd frames")
                    frame = zstandard.ZstdDecompressor().decompressobj()
                plain.write(frame.decompress(piece))
                piece = frame.unused_data
    except zstandard.ZstdError:
        raise BadInput("the body is not valid zstd") from None
    if frame and not frame.eof:
        raise BadInput("the zstd body is cut short")
    return plain.getvalue()


def _pieces(body: bytes) -> Iterator[bytes]:
    return (body[start : start + _PIECE] for start in range(0, len(body), _PIECE))
