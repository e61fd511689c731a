"""Gives each run of unknown outcome its risk. A risk orders lists, and never changes an outcome."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from failtrace.core.errors import FailtraceError, NotFound
from failtrace.core.store import RunQuery, Store
from failtrace_attributor.risk.model import RiskModel
from failtrace_attributor.risk.terms import terms_of

_log = logging.getLogger("failtrace.attributor")

_RUNS_PER_COMMIT = 100
_POLL_SECONDS = 2.0
_RECENT_RISKS = 1000


def score_runs(store: Store, service: str, model: RiskModel) -> dict[str, tuple[float, int]]:
    """Score one batch of the runs that have no risk yet. Returns each one's risk and end time."""
    scored = {}
    for row in store.summaries(
        RunQuery(service=service, needs_risk=True, replays=False, limit=_RUNS_PER_COMMIT)
    ):
        with suppress(NotFound):  # It was deleted just now.
            scored[row.trace_id] = round(model.risk(terms_of(store.run(row.trace_id))), 3), row.end_ns or 0
    if scored:
        store.save_risks({run_id: risk for run_id, (risk, _) in scored.items()})
    return scored


def score_all(store: Store, service: str) -> None:
    if model := RiskModel.from_document(store.risk_model(service)):
        while len(score_runs(store, service, model)) == _RUNS_PER_COMMIT:
            pass


class RiskScorer:
    """Scores new runs in the background, and queues the riskiest `check_share` of them for the judge."""

    def __init__(self, store: Store, services: Callable[[], Iterable[str]], check_share: float) -> None:
        self._store, self._services, self._check_share = store, services, check_share
        self._models: dict[str, tuple[str | None, RiskModel | None]] = {}
        self._recent: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_RECENT_RISKS))
        self._started_ns = time.time_ns()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="failtrace-risk", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def has_model(self, service: str) -> bool:
        return self._models.get(service, (None, None))[1] is not None

    def score(self) -> bool:
        """One batch for each service. True if more runs wait."""
        more = False
        for service in self._services():
            if model := self._model(service):
                scored = score_runs(self._store, service, model)
                self._queue_riskiest(self._recent[service], scored)
                more |= len(scored) == _RUNS_PER_COMMIT
        return more

    def _work(self) -> None:
        more = True
        while not self._stopping.wait(0 if more else _POLL_SECONDS):
            try:
                more = self.score()
            except FailtraceError as error:
                more = False
                _log.debug("runs wait for their risks: %s", error)

    def _model(self, service: str) -> RiskModel | None:
        document = self._store.risk_model(service)
        if service not in self._models or self._models[service][0] != document:
            self._models[service] = document, RiskModel.from_document(document)
            self._recent.pop(service, None)
        return self._models[service][1]

    def _queue_riskiest(self, recent: deque[float], scored: dict[str, tuple[float, int]]) -> None:
        recent.extend(risk for risk, _ in scored.values())
        for run_id, (risk, end_ns) in scored.items():
            # Old runs are scored again after each training, and the judge is not paid for those.
            if end_ns >= self._started_ns and sum(
                other >= risk for other in recent
            ) <= self._check_share * len(recent):
                self._store.enqueue(run_id)
