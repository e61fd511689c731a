"""Assembles each trace once it has been quiet for a while, and queues the runs that failed."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from failtrace.core.errors import TryLater
from failtrace_collector.settling.assembler import Policy
from failtrace_collector.settling.lookahead import Lookahead
from failtrace_collector.settling.study_pool import StudyPool
from failtrace_collector.settling.summarise import TraceFacts
from failtrace_collector.store import Database, Receipt, pending

_log = logging.getLogger("failtrace.collector")

TOP_SPAN_PATIENCE = 8
"""A trace that lacks its top span may be in a long call, so it gets this many quiet periods."""
_GROUP_PATIENCE = 60
_TRACES_PER_ROUND = 256
_MOST_OVERDUE_TRACES = 4096
_LONGEST_DELAY_SECONDS = 0.5
"""How long a sender's reply may be held back, for each of the two queues of traces."""
_POLL_SECONDS = 0.2
_HEARTBEAT_SECONDS = 2.0


class Settler:
    """Its state is in the database, so it can be killed at any moment, and several can run at once.

    `sampled` is asked about each new run of unknown outcome, by its id: True queues it for a judge to read.
    """

    def __init__(
        self,
        database: Database,
        settle_seconds: float,
        *,
        sampled: Callable[[str], bool] = lambda run_id: False,
    ) -> None:
        self._database = database
        self._engine = database.engine
        self._settle_seconds = settle_seconds
        self._pool = StudyPool()
        self._lookahead = Lookahead(self._engine, self._pool, settle_seconds)
        self._overrun = False
        self._policy = Policy(
            ready_at=self._ready_at,
            longest_wait=settle_seconds * _GROUP_PATIENCE,
            sampled=sampled,
            study=self._pool.study,
        )
        self._name = secrets.token_hex(8)
        self._started_at = 0.0
        self._next_heartbeat = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="failtrace-settler", daemon=True)

    def start(self) -> None:
        self._note_start()
        self._database.reader.has_own_settler = True
        self._beat()
        self._lookahead.start()
        self._database.on_receipt = self._received
        self._thread.start()

    def stop(self) -> None:
        """Finish the round in hand. What is still pending waits for the next settler or reader."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        self._database.on_receipt = lambda receipt: None
        self._lookahead.stop()
        self._pool.dismiss()
        self._database.reader.has_own_settler = False
        with suppress(TryLater):
            self._announce(0)

    def _work(self) -> None:
        pause, troubled = 0.0, False
        while not self._stopping.wait(pause):
            try:
                if troubled:
                    self._note_start()
                self._beat()
                pause = 0.0 if self._settle_some() else _POLL_SECONDS
                troubled = False
            except Exception as error:
                if not troubled:
                    _log.warning("settling is paused: %s", error, exc_info=not isinstance(error, TryLater))
                pause, troubled = 1.0, True

    def _received(self, receipt: Receipt) -> None:
        self._lookahead.offer(receipt.endings, _LONGEST_DELAY_SECONDS)
        if self._overrun:
            self._stopping.wait(_LONGEST_DELAY_SECONDS)

    def _settle_some(self) -> bool:
        """True if more traces are due."""
        assembler = self._database.assembler
        if studied := self._lookahead.take_due(_TRACES_PER_ROUND):
            assembler.settle_studied(studied, self._policy)
        quiet = self._engine.read(
            lambda session: pending.quiet(session, self._settle_seconds, _MOST_OVERDUE_TRACES)
        )
        self._overrun = len(quiet) == _MOST_OVERDUE_TRACES
        due = mine = self._lookahead.without_own(quiet)[:_TRACES_PER_ROUND]
        if due and self._engine.shared:
            mine = self._engine.write(lambda session: pending.lease(session, due))
        assembler.assemble(mine, self._policy)
        self._pool.dismiss_if_idle()
        return _TRACES_PER_ROUND in (len(studied), len(due))

    def _ready_at(self, facts: TraceFacts) -> float:
        if facts.complete:
            return facts.arrived_at + self._settle_seconds
        # While collector or database was down, exporters could not send. That does not make a program dead.
        return max(facts.arrived_at, self._started_at) + self._settle_seconds * TOP_SPAN_PATIENCE

    def _note_start(self) -> None:
        self._started_at = self._engine.read(lambda session: session.now())

    def _beat(self) -> None:
        if time.monotonic() >= self._next_heartbeat:
            self._announce(5 * _HEARTBEAT_SECONDS)
            self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS

    def _announce(self, seconds: float) -> None:
        if self._engine.shared:
            self._engine.write(lambda session: pending.announce_settler(session, self._name, seconds))
