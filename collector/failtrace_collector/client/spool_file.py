"""Spans on their way to a store, in a file that outlives a crash. Its writer keeps it locked."""

import hashlib
import logging
import os
import struct
import threading
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Self

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.feedback import FEEDBACK_SCOPE
from failtrace.core.store import Store
from failtrace_collector.client.location import data_directory, database_file
from failtrace_collector.locks import create_locked, try_lock

log = logging.getLogger("failtrace.collector")

# A record is its kind, its length, its CRC-32, and an OTLP request.
_HEAD = struct.Struct(">cII")
_TRACES, _LOGS = b"T", b"L"
_BYTES_PER_COMMIT = 4 * 2**20


class SpoolFile:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self._file = file
        self._appending = threading.Lock()
        self._size = os.fstat(file.fileno()).st_size
        self._merged = 0
        self._trace_ids: dict[str, None] = {}

    @classmethod
    def create(cls, location: str) -> Self:
        directory = _directory_for(location)
        path = directory / f"{uuid.uuid4().hex}.otlp"
        try:
            directory.parent.mkdir(0o700, parents=True, exist_ok=True)
            directory.mkdir(0o700, exist_ok=True)
            return cls(path, create_locked(path))
        except OSError as error:
            raise FailtraceError(
                f"cannot write to {directory}: {error.strerror}; choose another --db"
            ) from None

    @property
    def trace_ids(self) -> tuple[str, ...]:
        """Of the spans merged so far, in order of arrival."""
        return tuple(self._trace_ids)

    def append(self, request: ExportTraceServiceRequest | ExportLogsServiceRequest) -> None:
        payload = request.SerializeToString()
        kind = _TRACES if isinstance(request, ExportTraceServiceRequest) else _LOGS
        record = _HEAD.pack(kind, len(payload), zlib.crc32(payload)) + payload
        with self._appending:
            # The size moves only after a whole record, so the next one overwrites a torn one.
            try:
                written = 0
                while written < len(record):
                    written += os.pwrite(self._file.fileno(), record[written:], self._size + written)
                os.fsync(self._file.fileno())
            except OSError as error:
                raise TryLater(f"cannot write to {self.path.parent}: {error.strerror}") from None
            self._size += len(record)

    def merge_into(self, store: Store) -> None:
        """Commit what has been appended since the last merge. After an error, it is safe to call again."""
        while True:
            traces, logs, end = self._read_requests()
            if end == self._merged:
                return
            store.add_otlp(traces, logs)
            self._trace_ids.update(dict.fromkeys(_trace_ids(traces)))
            self._merged = end

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def close(self) -> None:
        self._file.close()

    def _read_requests(self) -> tuple[bytes, bytes, int]:
        """The next spans, the next log records, and where they end. Requests end to end are one request."""
        payloads: dict[bytes, list[bytes]] = {_TRACES: [], _LOGS: []}
        position, descriptor = self._merged, self._file.fileno()
        while position + _HEAD.size <= self._size and position - self._merged < _BYTES_PER_COMMIT:
            kind, length, checksum = _HEAD.unpack(os.pread(descriptor, _HEAD.size, position))
            end = position + _HEAD.size + length
            if kind not in (_TRACES, _LOGS) or end > self._size:
                break  # A crash cut this record short, so it was never acknowledged.
            if length > _BYTES_PER_COMMIT and position > self._merged:
                break  # It goes alone, so that the request is no larger than it was.
            payload = os.pread(descriptor, length, position + _HEAD.size)
            position = end
            if zlib.crc32(payload) != checksum:
                log.warning("skipped a damaged record in %s", self.path)
            else:
                payloads[kind].append(payload)
        return b"".join(payloads[_TRACES]), b"".join(payloads[_LOGS]), position


def _trace_ids(traces: bytes) -> Iterator[str]:
    for by_resource in ExportTraceServiceRequest.FromString(traces).resource_spans:
        for by_scope in by_resource.scope_spans:
            if by_scope.scope.name != FEEDBACK_SCOPE:
                yield from (span.trace_id.hex() for span in by_scope.spans)


def merge_abandoned(location: str, store: Store) -> None:
    """Merge the spools whose writers have died. One that cannot be merged now waits for the next command."""
    directory = _directory_for(location)
    for path in sorted(directory.glob("*.otlp")) if os.access(directory, os.R_OK) else ():
        try:
            with path.open("rb") as file:
                if try_lock(file) and path.exists():
                    spool = SpoolFile(path, file)
                    spool.merge_into(store)
                    store.assemble(spool.trace_ids)
                    spool.remove()
        except FileNotFoundError:
            continue  # Another command has just merged it.
        except (FailtraceError, OSError) as error:
            log.warning("the spans in %s are not merged yet: %s", path, error)


def _directory_for(location: str) -> Path:
    if database := database_file(location):
        return Path(f"{database}.spool")
    name = hashlib.sha256(location.rstrip("/").encode(errors="replace")).hexdigest()[:16]
    return data_directory() / f"{name}.spool"
