"""The HTTP port: a thread for each connection, a limit on their number, and a stop that drains them."""

import logging
import os
import resource
import selectors
import socket
import ssl
import threading
import time
from contextlib import suppress

from failtrace_collector.server.access import Access
from failtrace_collector.server.address import Address
from failtrace_collector.server.exchange import SILENCE_SECONDS, Client, Exchange, Site
from failtrace_collector.server.limits import BodyBudget, Seats
from failtrace_collector.server.routing import Router
from failtrace_collector.server.tls import Tls

log = logging.getLogger("failtrace.collector")

DRAIN_SECONDS = 10
_MOST_CONNECTIONS = 512


class HttpServer:
    """Takes its port when it is made, and answers from `start` on."""

    def __init__(
        self, address: Address, router: Router, access: Access, budget: BodyBudget, tls: Tls | None = None
    ) -> None:
        self._listener = address.listen("--http")
        self._listener.setblocking(False)
        self.address = Address(address.host, self._listener.getsockname()[1])
        self.url = f"{'https' if tls else 'http'}://{self.address.from_here()}"
        self._tls = tls
        # Half of the file descriptors are left to the database and the judge.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        seats = min(_MOST_CONNECTIONS, descriptors // 2) if descriptors > 0 else _MOST_CONNECTIONS
        self._site = Site(router, access, budget, Seats(seats, grace_seconds=0.5))
        self._clients: set[Client] = set()
        self._changed = threading.Condition()
        self._woken, self._wake = os.pipe()
        self._acceptor = threading.Thread(target=self._accept, name="http", daemon=True)

    def start(self) -> None:
        self._acceptor.start()

    def stop(self) -> None:
        """Take no more requests, and answer those that have begun."""
        if self._site.stopping:
            return
        self._site.stopping = True
        os.write(self._wake, b".")
        if self._acceptor.is_alive():
            self._acceptor.join()
        self._listener.close()
        os.close(self._woken)
        os.close(self._wake)
        deadline = time.monotonic() + DRAIN_SECONDS
        with self._changed:
            while self._clients and time.monotonic() < deadline:
                for client in self._clients:
                    if not client.in_request:
                        client.hang_up()
                self._changed.wait(0.1)
            for client in self._clients:
                client.hang_up()

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._woken, selectors.EVENT_READ)
            while selector.select() and not self._site.stopping:
                try:
                    self._admit(self._listener.accept()[0])
                except (OSError, RuntimeError, MemoryError):
                    time.sleep(0.01)  # The client has left, or descriptors or threads have run out.

    def _admit(self, connection: socket.socket) -> None:
        connection.settimeout(SILENCE_SECONDS)
        if self._tls:
            connection = self._tls.context.wrap_socket(connection, True, do_handshake_on_connect=False)
        client = Client(connection)
        if not self._site.seats.take(client.hang_up, patience=2):
            connection.close()
            return
        with self._changed:
            self._clients.add(client)
        try:
            threading.Thread(target=self._converse, args=(client,), name="http client", daemon=True).start()
        except (RuntimeError, MemoryError):
            self._dismiss(client)
            raise

    def _converse(self, client: Client) -> None:
        try:
            with suppress(OSError):
                if isinstance(client.connection, ssl.SSLSocket):
                    client.connection.do_handshake()
                Exchange(client, self._site)
        except Exception:
            log.exception("a connection failed unexpectedly")
        finally:
            self._dismiss(client)

    def _dismiss(self, client: Client) -> None:
        self._site.seats.leave(client.hang_up)
        with self._changed:
            self._clients.discard(client)
            client.connection.close()
            self._changed.notify()
