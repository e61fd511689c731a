"""The HTTP port: Starlette routes on uvicorn's protocol, in a thread of its own.

It accepts connections itself. `uvicorn.Server` cannot limit them before their TLS handshake, and takes up
to 0.2 s to stop, which every replay would pay.
"""

import asyncio
import resource
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress

from anyio.to_thread import current_default_thread_limiter
from uvicorn import Config
from uvicorn.server import ServerState

from failtrace_collector.server.access import Access
from failtrace_collector.server.address import Address
from failtrace_collector.server.app import LONGEST_HEADERS, create_app
from failtrace_collector.server.connection import SILENCE_SECONDS, Connection
from failtrace_collector.server.limits import DRAIN_SECONDS, BodyBudget, ConnectionLimit
from failtrace_collector.server.routes import Route
from failtrace_collector.server.tls import Tls

_MOST_CONNECTIONS = 512
_RETRY_SECONDS = 0.01


class HttpServer:
    """Takes its port when it is made, and answers from `start` on."""

    def __init__(self, address: Address, access: Access, budget: BodyBudget, tls: Tls | None = None) -> None:
        self._listener = address.listen("--http")
        self._listener.setblocking(False)
        self.address = Address(address.host, self._listener.getsockname()[1])
        self.url = f"{'https' if tls else 'http'}://{self.address.from_here()}"
        self._access, self._budget, self._tls = access, budget, tls
        # Half of the file descriptors are left to the database and the judge.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        most = min(_MOST_CONNECTIONS, descriptors // 2) if descriptors > 0 else _MOST_CONNECTIONS
        self._limit = ConnectionLimit(most, grace_seconds=0.5)
        self._state = ServerState()
        self._loop = asyncio.SelectorEventLoop()
        self._stopping = asyncio.Event()
        self._thread: threading.Thread | None = None

    def start(self, routes: Sequence[Route]) -> None:
        config = Config(
            create_app(routes, self._access, self._budget),
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            proxy_headers=False,
            timeout_keep_alive=SILENCE_SECONDS,
            h11_max_incomplete_event_size=LONGEST_HEADERS,
        )
        config.load()
        self._thread = threading.Thread(target=self._run, args=(config,), name="http", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Take no more requests, and answer those that have begun."""
        if thread := self._thread:
            self._thread = None
            self._loop.call_soon_threadsafe(self._stopping.set)
            thread.join()
        self._listener.close()
        self._loop.close()

    def _run(self, config: Config) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(config))

    async def _serve(self, config: Config) -> None:
        # A thread for every connection, so that slow requests never keep /healthz or an export waiting.
        current_default_thread_limiter().total_tokens = _MOST_CONNECTIONS
        accepting = asyncio.create_task(self._accept(config))
        await self._stopping.wait()
        accepting.cancel()
        await asyncio.wait([accepting])
        self._listener.close()
        for connection in list(self._state.connections):
            connection.shutdown()
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                while self._state.connections or self._state.tasks:
                    await asyncio.sleep(0.002)
        for connection in list(self._state.connections):
            connection.transport.abort()

    async def _accept(self, config: Config) -> None:
        async with asyncio.TaskGroup() as handshakes:
            while True:
                try:
                    sock, _ = await self._loop.sock_accept(self._listener)
                except OSError:  # The client has left, or descriptors have run out.
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                connection = Connection(sock, config, self._state, self._limit)
                while not self._limit.take(connection.hang_up, timeout=0):
                    await asyncio.sleep(_RETRY_SECONDS)
                handshakes.create_task(self._open(sock, connection))
                await asyncio.sleep(0)  # With a long backlog, accepting would not yield by itself.

    async def _open(self, sock: socket.socket, connection: Connection) -> None:
        try:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            await self._loop.connect_accepted_socket(
                lambda: connection,
                sock,
                ssl=self._tls.context if self._tls else None,
                ssl_handshake_timeout=SILENCE_SECONDS if self._tls else None,
            )
        except OSError:
            self._limit.leave(connection.hang_up)
            sock.close()
