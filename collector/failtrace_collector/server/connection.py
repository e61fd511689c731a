"""One HTTP connection: uvicorn's protocol, with the limits on slow clients that it lacks."""

import asyncio
import json
import logging
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from failtrace_collector.server.errors import Failure
from failtrace_collector.server.limits import ConnectionLimit

SILENCE_SECONDS = 30

# Not uvicorn's logger, which a program under test may use. Malformed requests are not worth a warning.
_log = logging.getLogger("failtrace.collector.http")
_log.setLevel(logging.ERROR)


class Connection(H11Protocol):
    """A handler finds it in `request.state.connection`."""

    def __init__(
        self, sock: socket.socket, config: Config, state: ServerState, limit: ConnectionLimit
    ) -> None:
        super().__init__(config, state, {"connection": self})
        self.logger, self.access_log = _log, False
        self.is_cut_short = False
        """The client stopped sending before the end of the request's body."""
        self._socket, self._limit = sock, limit
        self._working = False
        self._active_at = time.monotonic()
        self._watchdog: asyncio.TimerHandle | None = None

    def hang_up(self) -> None:
        """May be called from any thread."""
        self.loop.call_soon_threadsafe(self._abort)

    def note_progress(self) -> None:
        self._active_at = time.monotonic()

    @contextmanager
    def working(self) -> Iterator[None]:
        """While the client waits for us, it neither times out nor loses its place."""
        self._set_working(True)
        try:
            yield
        finally:
            self._set_working(False)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_silence()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._limit.leave(self.hang_up)
        if self._watchdog:
            self._watchdog.cancel()

    def data_received(self, data: bytes) -> None:
        self.note_progress()
        super().data_received(data)

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has closed only its sending side still gets its reply. TLS does not allow that."""
        cycle = self.cycle
        if self.scheme == "https" or cycle is None or cycle.response_complete:
            return False
        self.is_cut_short, cycle.more_body, cycle.keep_alive = cycle.more_body, False, False
        cycle.message_event.set()
        return True

    def send_400_response(self, msg: str) -> None:
        """Called while h11's error is being handled. That error knows a more exact status."""
        status = HTTPStatus(getattr(sys.exception(), "error_status_hint", 400))
        if self.cycle is None or self.cycle.response_complete or not self.cycle.response_started:
            body = json.dumps({"code": Failure(status, "").rpc_code, "message": status.phrase})
            self.transport.write(
                f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
        if self.cycle:
            self.cycle.disconnected = True
        self.transport.close()

    def _set_working(self, working: bool) -> None:
        self._working = working
        self._limit.set_waiting(self.hang_up, not working)
        self.note_progress()

    def _check_silence(self) -> None:
        left = SILENCE_SECONDS - (0 if self._working else time.monotonic() - self._active_at)
        if left > 0:
            self._watchdog = self.loop.call_later(left, self._check_silence)
        else:
            self._abort()

    def _abort(self) -> None:
        if self.transport:
            self.transport.abort()
            return
        with suppress(OSError):  # The TLS handshake has not ended, so there is no transport yet.
            self._socket.shutdown(socket.SHUT_RDWR)
