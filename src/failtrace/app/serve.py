"""Puts the collector together, and runs it, or the daemon alone, until a signal ends it."""

import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.masking import Masker
from failtrace.core.store import Retention, Store
from failtrace.core.verdict import Verdict
from failtrace_attributor.attribution import Attributor, path_to_failure, usable_methods
from failtrace_attributor.outcome_check import is_sampled
from failtrace_attributor.risk.scorer import RiskScorer
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.client.connect import connect
from failtrace_collector.client.location import database_file, is_collector
from failtrace_collector.client.owner import Owner, announce, open_or_find_owner, owner_of
from failtrace_collector.client.spool_file import merge_abandoned
from failtrace_collector.database import open_database
from failtrace_collector.forward.destination import Destination
from failtrace_collector.forward.hold import Hold
from failtrace_collector.forward.sender import Sender
from failtrace_collector.jaeger.routes import jaeger_routes
from failtrace_collector.metrics import health_route, metrics_route
from failtrace_collector.page.routes import page_routes
from failtrace_collector.pruner import Pruner
from failtrace_collector.server.access import Access
from failtrace_collector.server.address import Address
from failtrace_collector.server.api import api_routes
from failtrace_collector.server.http_server import HttpServer
from failtrace_collector.server.intake import Intake
from failtrace_collector.server.limits import BodyBudget, tune_process
from failtrace_collector.server.otlp_routes import otlp_routes
from failtrace_collector.server.routes import Route
from failtrace_collector.server.sign_in import sign_in_route
from failtrace_collector.server.tls import Tls
from failtrace_collector.settling.settler import Settler
from failtrace_collector.store import Database
from failtrace_collector.webhook.announcer import Announcer, Webhook


@dataclass(frozen=True)
class ServeSettings:
    db: str
    http: Address
    grpc: Address | None
    access: Access
    tls: Tls | None
    max_body: int
    masker: Masker | None
    settle_seconds: float
    retention: Retention
    attribution: AttributionSettings
    check_share: float
    daemon: bool
    webhook: Webhook | None
    destinations: list[Destination]
    hold: Hold
    forward_rate: int


@dataclass(frozen=True)
class Listening:
    http: Address
    grpc: Address | None


class Component(Protocol):
    """Works in the background. Components stop in the reverse of the order in which they start."""

    def start(self) -> None: ...

    def stop(self) -> None: ...


def serve(settings: ServeSettings, on_ready: Callable[[Listening], None]) -> None:
    _check(settings)
    tune_process()
    file, access, tls = database_file(settings.db), settings.access, settings.tls
    budget = BodyBudget(settings.max_body)
    with ExitStack() as running:
        # The ports come first, so that a taken one is reported before a database is made or waited for.
        http = HttpServer(settings.http, access, budget, tls)
        running.callback(http.stop)
        grpc = None
        if settings.grpc:
            from failtrace_collector.server.grpc_server import GrpcServer

            grpc = GrpcServer(settings.grpc, access, budget, tls)
        database = running.enter_context(closing(_own(file) if file else open_database(settings.db)))
        await_signal = running.enter_context(_stop_signals())
        merge_abandoned(settings.db, database)
        intake = Intake(database, settings.masker)
        for component in _background(settings, database, http.url):
            component.start()
            running.callback(component.stop)
        http.start(_routes(settings, database, intake))
        running.callback(http.stop)  # Again, so that it stops before the components that it uses.
        if grpc:
            grpc.start(intake)
            running.callback(grpc.stop)
        if file:
            owner = Owner(http.url, os.getpid(), access.owner_key, tls.chain if tls else None)
            running.enter_context(announce(file, owner))
        on_ready(Listening(http.address, grpc.address if grpc else None))
        await_signal()


def work(location: str, settings: AttributionSettings, on_ready: Callable[[], None]) -> None:
    with connect(location) as store:
        daemon = Attributor(settings, store).daemon(partial(connect, location))
        _reach(store)  # A wrong address or token ends the command now. Later outages are sat out.
        with _stop_signals() as await_signal:
            daemon.start()
            try:
                on_ready()
                await_signal()
            finally:
                daemon.stop()


def _background(settings: ServeSettings, database: Database, own_url: str) -> Iterator[Component]:
    if settings.webhook:
        yield Announcer(database.announcements, settings.webhook, own_url)
    for destination in settings.destinations:  # First, so that no trace settles before they are known.
        yield Sender(database, destination, settings.hold, settings.forward_rate)
    if settings.daemon:
        daemon = Attributor(settings.attribution, database).daemon(partial(connect, settings.db))
        database.on_job(daemon.wake)
        yield daemon
    yield (risks := RiskScorer(database, database.services, settings.check_share))

    def is_checked(run_id: str, service: str) -> bool:
        """Where risk is known, the scorer chooses the runs for the judge."""
        return not risks.has_model(service) and is_sampled(run_id, settings.check_share)

    yield Settler(database, settings.settle_seconds, sampled=is_checked)
    if settings.retention != Retention():
        yield Pruner(database, settings.retention)


def _routes(settings: ServeSettings, database: Database, intake: Intake) -> list[Route]:
    def attribute(trace_id: str, method: str | None) -> Verdict:
        chosen = replace(settings.attribution, method=method or settings.attribution.method)
        return Attributor(chosen, database).revise(database.run(trace_id))

    file = database_file(settings.db)
    page = page_routes(
        database,
        services=database.services,
        methods=usable_methods(settings.attribution),
        find_path=path_to_failure,
        needs_token=settings.access.needs_tokens,
    )
    return [
        *otlp_routes(intake),
        *api_routes(database, attribute, scratch=file.parent if file else None),
        *page,
        *jaeger_routes(database),
        health_route(database),
        metrics_route(database, [destination.name for destination in settings.destinations]),
        sign_in_route(settings.access, tls=settings.tls is not None),
    ]


def _check(settings: ServeSettings) -> None:
    if is_collector(settings.db):
        raise BadInput("`serve` needs a file or a postgresql:// URL as its --db, not another collector")
    for address in filter(None, (settings.http, settings.grpc)):
        settings.access.check_address(address)
    if settings.daemon:
        if settings.check_share and not settings.attribution.judge:
            raise BadInput("--check-outcomes needs a judge: name one with --model or FAILTRACE_MODEL")
        Attributor(settings.attribution).check()
    if (file := database_file(settings.db)) and (owner := owner_of(file)):
        raise _already_served(file, owner)


def _reach(store: Store) -> None:
    """Raise unless the store answers. This is its cheapest call."""
    store.cached_reply("")


def _own(file: Path) -> Database:
    holder = open_or_find_owner(file)
    if isinstance(holder, Owner):
        raise _already_served(file, holder)
    return holder


def _already_served(file: Path, owner: Owner) -> FailtraceError:
    return FailtraceError(
        f"{file} is already served at {owner.url} by process {owner.pid}; use or stop that collector, "
        "or choose another --db"
    )


@contextmanager
def _stop_signals() -> Iterator[Callable[[], None]]:
    """Gives a function that waits for SIGTERM or Ctrl-C. A second signal ends the process at once."""
    numbers = (signal.SIGTERM, signal.SIGINT)
    # Any thread may get the signal, which would not wake the main one from a wait on a lock.
    woken, wake = socket.socketpair()
    wake.setblocking(False)

    def wait() -> None:
        while woken.recv(1)[0] not in numbers:
            pass
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

    with woken, wake:
        previous = signal.set_wakeup_fd(wake.fileno())
        for number in numbers:
            signal.signal(number, lambda *_: None)
        try:
            yield wait
        finally:
            signal.set_wakeup_fd(previous)
