"""JSON values from binary containers: zip archives, such as inspect_ai's logs, and Parquet."""

import copy
import io
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from failtrace.core.errors import BadInput
from failtrace_collector.files import decoding
from failtrace_collector.files.decoding import Unrecognised, Warn

ZIP, PARQUET = b"PK\x03\x04", b"PAR1"
_ZSTANDARD = 93


def zip_documents(data: bytes, warn: Warn) -> Iterator[tuple[str, Any]]:
    """Each JSON value with its member's name. Of an inspect_ai log, only the samples."""
    import zstandard

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # A sample that was run again is in the archive twice, and the later one holds.
            members = {m.filename: m for m in archive.infolist() if m.filename.endswith((".json", ".jsonl"))}
            names = [name for name in members if name.startswith("samples/")] or sorted(members)
            if not names:
                raise Unrecognised("a zip archive with no JSON in it; save a spreadsheet as CSV")
            size = 0
            for name in names:
                member = copy.copy(members[name])
                is_zstandard = member.compress_type == _ZSTANDARD
                if is_zstandard:  # Before Python 3.14, zipfile can only hand over the compressed bytes.
                    member.compress_type, member.file_size = zipfile.ZIP_STORED, member.compress_size
                    del member.CRC
                with archive.open(member) as stream:
                    unpack = zstandard.ZstdDecompressor().stream_reader
                    content = decoding.read_limited(
                        unpack(stream, read_across_frames=True) if is_zstandard else stream
                    )
                decoding.check_size(size := size + len(content))
                for _, value in decoding.json_documents(decoding.decode(content, warn)):
                    yield name, value
    except BadInput:
        raise
    except (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, EOFError, RuntimeError, ValueError) as error:
        raise BadInput(f"the zip archive is damaged, cut short or locked ({error})") from None


def parquet_rows(data: bytes) -> Iterator[tuple[str, Any]]:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        (path := Path(folder, "rows.parquet")).write_bytes(data)
        try:
            rows, size = database.execute("SELECT to_json(r) FROM read_parquet(?) r", [str(path)]), 0
            for number, (text,) in enumerate(iter(rows.fetchone, None), 1):
                decoding.check_size(size := size + len(text))
                yield f"row {number}", next(decoding.json_documents(text))[1]
        except duckdb.Error:
            raise BadInput("the Parquet file is damaged or cut short") from None
