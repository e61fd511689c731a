"""Announces new patterns while a collector runs."""

import logging
import threading
from dataclasses import dataclass

from failtrace.core.errors import TryLater
from failtrace_collector.store import announcements
from failtrace_collector.store.engine import Engine
from failtrace_collector.webhook.message import message
from failtrace_collector.webhook.target import TIMEOUT_SECONDS, Target

log = logging.getLogger("failtrace.collector")

_POLL_SECONDS = 1.0
_LEASE_SECONDS = 6 * TIMEOUT_SECONDS


@dataclass(frozen=True)
class Webhook:
    target: Target
    interval_seconds: float
    """The least time between two messages. What comes meanwhile goes into the next."""
    page_url: str | None = None
    """Where readers reach the page, if not at the collector's own address."""


class Announcer:
    def __init__(self, engine: Engine, webhook: Webhook, own_url: str) -> None:
        self._engine, self._webhook = engine, webhook
        self._page_url = (webhook.page_url or own_url).rstrip("/")
        self._told: list[announcements.News] = []
        self._trouble = ""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="failtrace-webhook", daemon=True)

    def start(self) -> None:
        self._engine.write(announcements.begin)
        self._thread.start()

    def stop(self) -> None:
        # A message under way is waited for. Were it not recorded, it would be sent again.
        self._stopping.set()
        self._thread.join(timeout=TIMEOUT_SECONDS + 2)

    def _work(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                self._announce()
            except Exception as error:
                if str(error) != self._trouble:
                    unforeseen = not isinstance(error, TryLater)
                    log.warning("the webhook will be tried again: %s", error, exc_info=unforeseen)
                self._trouble = str(error)

    def _announce(self) -> None:
        if self._told:  # The database was out of reach after the last message.
            self._release()
        if not self._engine.read(announcements.is_due):
            return
        if news := self._engine.write(lambda session: announcements.claim(session, _LEASE_SECONDS)):
            try:
                self._webhook.target.post(message(news, self._page_url))
            except TryLater as refusal:
                self._release(refusal.retry_after)
                raise
            self._told, self._trouble = news, ""
            self._release()

    def _release(self, asked_seconds: float = 0) -> None:
        pause = max(self._webhook.interval_seconds, asked_seconds)
        self._engine.write(lambda session: announcements.release(session, self._told, pause))
        self._told = []
