"""A private OTLP/HTTP receiver, for the spans of a program that failtrace starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from failtrace_collector.server.access import Access
from failtrace_collector.server.address import Address
from failtrace_collector.server.http_server import HttpServer
from failtrace_collector.server.intake import Intake, Sink
from failtrace_collector.server.limits import BodyBudget
from failtrace_collector.server.otlp_routes import otlp_routes


@contextmanager
def receiving(sink: Sink) -> Iterator[str]:
    """The receiver's base URL, on loopback. It lasts as long as the block."""
    server = HttpServer(Address(), Access(), BodyBudget())
    try:
        server.start(otlp_routes(Intake(sink)))
        yield server.url
    finally:
        server.stop()
