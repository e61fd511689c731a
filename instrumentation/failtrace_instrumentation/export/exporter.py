"""Sends finished spans from a thread of its own, so that the program never waits for a collector."""

import contextlib
import queue
import random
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
from failtrace_instrumentation.export.limits import within_limit
from failtrace_instrumentation.export.replies import rejection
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
_MAX_RETRY_AFTER_SECONDS = 3600.0
_jitter = random.SystemRandom()


class Exporter:
    """`add` takes no lock, because signal handlers and finalizers end spans at any point of a thread."""

    def __init__(self, transport: Transport, patience: float, length_limit: int | None = None) -> None:
        self._transport = transport
        self._patience = patience
        self._length_limit = length_limit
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
        self._closed = self._stalled = self._is_busy = False
        self._pause, self._next_attempt = INTERVAL_SECONDS, 0.0
        self._not_before = 0.0
        """The end of a wait that the collector asked for. Not even a flush cuts it short."""

    def start(self) -> None:
        if self._unstarted:
            with contextlib.suppress(IndexError, RuntimeError):
                self._unstarted.pop().start()

    def add(self, span: Span) -> None:
        if len(self._finished) < BACKLOG_SPANS:
            self._finished.append(span)
        else:
            self._warn_of_dropping()

    def flush(self) -> bool:
        """Wait while the collector keeps taking spans. One that refuses connections costs no wait."""
        if not (self._unstarted or self._closed or self._stalled):
            done = threading.Event()
            self._flushes.put(done)
            sent = self._batches_sent
            while not done.wait(self._patience):
                if sent == (sent := self._batches_sent):
                    self._stalled = True
                    self._warn("stalled", f"took nothing for {self._patience:g} s, so spans may be lost")
                    break
        return not (self._finished or self._encoded)

    def close(self) -> None:
        self.flush()
        self._closed = True

    def _work(self) -> None:
        # Or an instrumented urllib would make a span of every export, for ever.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        waiting: list[threading.Event] = []
        while not self._closed:
            with contextlib.suppress(queue.Empty):
                waiting.append(self._flushes.get(timeout=INTERVAL_SECONDS))
            if self._leave_to_program(flush=bool(waiting)):
                self._encode(only_scope=FEEDBACK_SCOPE)  # Marks do not pass through the program's provider.
            else:
                self._encode()
            now = time.monotonic()
            if now >= self._not_before and (now >= self._next_attempt or (waiting and not self._is_busy)):
                self._send_all()
            while self._encoded_bytes > BACKLOG_BYTES:
                self._warn_of_dropping()
                self._discard(1)
            if waiting and self._encoded and self._is_busy:
                if self._not_before - time.monotonic() < self._patience:
                    continue
                self._warn("stalled", "asks for a longer wait than a flush may take, so spans may be lost")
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
            if only_scope in (None, span.origin.scope) and (encoded := self._encode_span(span)):
                self._encoded.append((span.origin, encoded))
                self._encoded_bytes += len(encoded)

    def _send_all(self) -> None:
        try:
            while self._encoded:
                self._send_batch()
        except TryLater as error:
            self._back_off(is_busy=True)
            self._not_before = time.monotonic() + min(error.retry_after, _MAX_RETRY_AFTER_SECONDS)
        except Exception as error:
            self._back_off(is_busy=False)
            advice = "Start `failtrace serve` or set FAILTRACE_ENDPOINT"
            self._warn("unreachable", f"cannot be reached ({error}). {advice}")

    def _back_off(self, is_busy: bool) -> None:
        # The jitter keeps a service's workers from coming back all at once.
        self._next_attempt = time.monotonic() + self._pause * _jitter.uniform(0.8, 1.2)
        self._pause, self._is_busy = min(self._pause * 2, _MAX_PAUSE_SECONDS), is_busy

    def _send_batch(self) -> None:
        count = size = 0
        for _, encoded in self._encoded:
            if count and size + len(encoded) > self._batch_bytes:
                break
            count, size = count + 1, size + len(encoded)
        try:
            if problem := rejection(self._transport.send(encode_request(islice(self._encoded, count)))):
                self._warn("partial success", problem)
        except BadInput as error:
            if isinstance(error, TooLarge) and count > 1:
                self._batch_bytes = size // 2
                return
            self._warn("refused", f"refused spans ({error})")
        self._discard(count)
        self._batches_sent += 1
        self._stalled = self._is_busy = False
        self._pause, self._next_attempt = INTERVAL_SECONDS, 0.0

    def _discard(self, count: int) -> None:
        for _ in range(count):
            self._encoded_bytes -= len(self._encoded.popleft()[1])

    def _warn_of_dropping(self) -> None:
        self._warn("dropping", "has fallen too far behind, so spans are being dropped")

    def _warn(self, kind: str, problem: str) -> None:
        place = f"the collector at {self._shown_url}"
        warn_once(f"{place} {kind}", f"{place} {problem}. The program is not affected.")

    @guarded
    def _encode_span(self, span: Span) -> bytes:
        if self._length_limit is not None and span.origin.scope != FEEDBACK_SCOPE:
            span = within_limit(span, self._length_limit)
        return encode_span(span)
