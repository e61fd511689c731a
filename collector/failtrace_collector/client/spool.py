"""Collects one program's spans without a `serve`: a private receiver, and a spool that is merged at exit."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.store import Store
from failtrace_collector.client.connect import connect
from failtrace_collector.client.location import database_file
from failtrace_collector.client.owner import owner_of
from failtrace_collector.client.spool_file import SpoolFile
from failtrace_collector.http_client import Unreachable
from failtrace_collector.otlp.ids import Rejection, drop_invalid_spans
from failtrace_collector.server.receiver import receiving

_BUSY_ATTEMPTS = 10


class Collection:
    def __init__(self, endpoint: str, spool: SpoolFile) -> None:
        self.endpoint = endpoint
        """The base URL of an OTLP/HTTP receiver on loopback."""
        self._spool = spool

    @property
    def trace_ids(self) -> tuple[str, ...]:
        """After the `with` block, every trace that was received, in order of arrival."""
        return self._spool.trace_ids


class _Relay:
    """Appends to the spool, and passes it on at once while a server is there to show it."""

    def __init__(self, location: str, spool: SpoolFile, store: Store) -> None:
        self._file, self._spool, self._store = database_file(location), spool, store
        self._news = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._relay, name="relay", daemon=True)
        self._thread.start()

    def add_traces(self, request: ExportTraceServiceRequest) -> Rejection:
        rejection = drop_invalid_spans(request)
        self._spool.append(request)
        self._news.set()
        return rejection

    def add_logs(self, request: ExportLogsServiceRequest) -> Rejection:
        self._spool.append(request)
        self._news.set()
        return Rejection()

    def finish(self) -> None:
        self._stopping = True
        self._news.set()
        self._thread.join()
        try:
            self._merge()
        except FailtraceError as error:
            raise FailtraceError(
                f"{error}. The spans are kept in {self._spool.path}, and the next command merges them"
            ) from None
        self._spool.remove()

    def _merge(self) -> None:
        for _ in range(_BUSY_ATTEMPTS):
            try:
                return self._spool.merge_into(self._store)
            except Unreachable:
                raise
            except TryLater as busy:
                time.sleep(busy.retry_after)
        return self._spool.merge_into(self._store)

    def _relay(self) -> None:
        while not self._stopping:
            self._news.wait()
            self._news.clear()
            # What fails here stays in the spool. It is tried again, and at the end reported.
            with suppress(FailtraceError):
                if not self._stopping and (self._file is None or owner_of(self._file)):
                    self._spool.merge_into(self._store)


@contextmanager
def collect(location: str) -> Iterator[Collection]:
    """Receive spans during the block. When it ends, however it ends, they are in the store."""
    with connect(location) as store, closing(SpoolFile.create(location)) as spool, ExitStack() as running:
        relay = _Relay(location, spool, store)
        running.callback(relay.finish)
        yield Collection(running.enter_context(receiving(relay)), spool)
