"""Announces new patterns while a collector runs."""

import logging
import threading
from dataclasses import dataclass

from failtrace.core.errors import TryLater
from failtrace_collector.store.announcements import Announcements, NewPattern
from failtrace_collector.webhook.message import message
from failtrace_collector.webhook.target import TIMEOUT_SECONDS, Target

log = logging.getLogger("failtrace.collector")

_POLL_SECONDS = 1.0
_LEASE_SECONDS = 6 * TIMEOUT_SECONDS


@dataclass(frozen=True)
class Webhook:
    target: Target
    interval_seconds: float
    """The least time between two messages. Patterns found meanwhile go into the next one."""
    page_url: str | None = None
    """Where readers reach the page, if not at the collector's own address."""


class Announcer:
    def __init__(self, announcements: Announcements, webhook: Webhook, own_url: str) -> None:
        self._announcements = announcements
        self._webhook = webhook
        self._page_url = (webhook.page_url or own_url).rstrip("/")
        self._posted: list[NewPattern] = []
        self._last_error = ""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="failtrace-webhook", daemon=True)

    def start(self) -> None:
        self._announcements.enable()
        self._thread.start()

    def stop(self) -> None:
        # Wait for a post in progress: one that is not recorded would be sent again.
        self._stopping.set()
        self._thread.join(timeout=TIMEOUT_SECONDS + 2)

    def _work(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                self._announce()
            except Exception as error:
                if str(error) != self._last_error:
                    unexpected = not isinstance(error, TryLater)
                    log.warning("the webhook will be tried again: %s", error, exc_info=unexpected)
                self._last_error = str(error)

    def _announce(self) -> None:
        if self._posted:  # The database was out of reach after the last message.
            self._release()
        if patterns := self._announcements.claim(_LEASE_SECONDS):
            try:
                self._webhook.target.post(message(patterns, self._page_url))
            except TryLater as refusal:
                self._release(refusal.retry_after)
                raise
            self._posted, self._last_error = patterns, ""
            self._release()

    def _release(self, retry_after: float = 0) -> None:
        pause = max(self._webhook.interval_seconds, retry_after)
        self._announcements.release(self._posted, pause)
        self._posted = []
