"""Sends finished spans from a thread of its own, so that the program never waits for a collector."""

import contextlib
import queue
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any

from opentelemetry import context

from failtrace.core.errors import BadInput, TryLater
from failtrace.core.feedback import FEEDBACK_SCOPE
from failtrace.core.span import Origin, Span
from failtrace_instrumentation.export.transport import TooLarge, Transport
from failtrace_instrumentation.export.wire import encode_request, encode_span
from failtrace_instrumentation.guard import guarded, warn_once

BATCH_BYTES = 2 * 2**20
"""Half of what a gRPC server takes by default."""
BACKLOG_BYTES = 64 * 2**20
BACKLOG_SPANS = 100_000
INTERVAL_SECONDS = 0.2
"""All that a killed process can lose."""
_MAX_PAUSE_SECONDS = 5.0


class Exporter:
    """`add` takes no lock, because signal handlers and finalizers end spans at any point of a thread."""

    def __init__(self, transport: Transport, patience: float) -> None:
        self._transport = transport
        self._patience = patience
        self.other_route: Callable[[], Any] = lambda: None
        """Finds a span processor of the program's that sends the same spans to the same place."""
        self._shown_url = re.sub(
            r"//[^/]*@|\?.*", lambda match: "//" * match[0].startswith("//"), transport.url
        )
        self.reset()

    def reset(self) -> None:
        """Also for a forked child, which has no thread and must not send its parent's spans."""
        self._finished: deque[Span] = deque()
        self._encoded: deque[tuple[Origin, bytes]] = deque()
        self._encoded_bytes = 0
        self._batch_bytes = BATCH_BYTES
        self._flushes: queue.SimpleQueue[threading.Event] = queue.SimpleQueue()
        self._unstarted = [threading.Thread(target=self._work, name="failtrace-export", daemon=True)]
        self._batches_sent = 0
        self._closed = self._stalled = False

    def start(self) -> None:
        if self._unstarted:
            with contextlib.suppress(IndexError, RuntimeError):
                self._unstarted.pop().start()

    def add(self, span: Span) -> None:
        if len(self._finished) < BACKLOG_SPANS:
            self._finished.append(span)
        else:
            self._warn("is too slow, so spans are being dropped")

    def flush(self) -> bool:
        """Wait while the collector keeps taking spans. One that refuses connections costs no wait."""
        if not (self._unstarted or self._closed or self._stalled):
            done = threading.Event()
            self._flushes.put(done)
            sent = self._batches_sent
            while not done.wait(self._patience):
                if sent == (sent := self._batches_sent):
                    self._stalled = True
                    self._warn(f"took nothing for {self._patience:g} s, so spans may be lost")
                    break
        return not (self._finished or self._encoded)

    def close(self) -> None:
        self.flush()
        self._closed = True

    def _work(self) -> None:
        # Or an instrumented urllib would make a span of every export, for ever.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        waiting: list[threading.Event] = []
        pause, next_attempt = INTERVAL_SECONDS, 0.0
        while not self._closed:
            with contextlib.suppress(queue.Empty):
                waiting.append(self._flushes.get(timeout=INTERVAL_SECONDS))
            if self._leave_to_program(flush=bool(waiting)):
                self._encode(only_scope=FEEDBACK_SCOPE)  # Marks do not pass through the program's provider.
            else:
                self._encode()
            if waiting or time.monotonic() >= next_attempt:
                try:
                    self._send_all()
                    pause = INTERVAL_SECONDS
                except Exception as error:
                    pause = min(pause * 2, _MAX_PAUSE_SECONDS)
                    next_attempt = time.monotonic() + pause
                    if isinstance(error, TryLater):
                        continue
                    self._warn(
                        f"cannot be reached ({error}). Start `failtrace serve` or set FAILTRACE_ENDPOINT"
                    )
            while waiting:
                waiting.pop().set()

    @guarded
    def _leave_to_program(self, flush: bool) -> bool:
        processor = self.other_route()
        if processor and flush:
            processor.force_flush()
        return processor is not None

    def _encode(self, only_scope: str | None = None) -> None:
        for _ in range(len(self._finished)):
            span = self._finished.popleft()
            if only_scope in (None, span.origin.scope) and (encoded := _encode_span(span)):
                self._encoded.append((span.origin, encoded))
                self._encoded_bytes += len(encoded)

    def _send_all(self) -> None:
        try:
            while self._encoded:
                self._send_batch()
        finally:
            while self._encoded_bytes > BACKLOG_BYTES:
                self._warn("is too slow, so spans are being dropped")
                self._discard(1)

    def _send_batch(self) -> None:
        count = size = 0
        for _, encoded in self._encoded:
            if count and size + len(encoded) > self._batch_bytes:
                break
            count, size = count + 1, size + len(encoded)
        try:
            self._transport.send(encode_request(islice(self._encoded, count)))
        except BadInput as error:
            if isinstance(error, TooLarge) and count > 1:
                self._batch_bytes = size // 2
                return
            self._warn(f"refused spans ({error})")
        self._discard(count)
        self._batches_sent += 1
        self._stalled = False

    def _discard(self, count: int) -> None:
        for _ in range(count):
            self._encoded_bytes -= len(self._encoded.popleft()[1])

    def _warn(self, problem: str) -> None:
        warn_once(
            self._shown_url, f"the collector at {self._shown_url} {problem}. The program is not affected."
        )


_encode_span = guarded(encode_span)
