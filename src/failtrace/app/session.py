"""Brings the traces of a program that has just ended to their verdicts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from failtrace.core.run import Outcome, Run
from failtrace.core.store import Store
from failtrace.core.verdict import Status, Verdict
from failtrace_attributor.attribution import Attributor
from failtrace_attributor.risk.scorer import score_all
from failtrace_attributor.settings import AttributionSettings

_OTHER_DAEMON_SECONDS = 120.0
"""How long to wait for a run that a collector's daemon took first."""


@dataclass(frozen=True)
class Conclusion:
    run: Run
    verdict: Verdict | None
    """None if the run did not fail."""


def conclude(store: Store, trace_ids: Sequence[str], attributor: Attributor) -> list[Conclusion]:
    """Assemble the traces, and work off their jobs as the daemon in `serve` would."""
    runs = [store.run(run_id) for run_id in store.assemble(tuple(trace_ids))]
    runs.sort(key=lambda run: run.start_ns or 0)
    failed = [run for run in runs if run.outcome is Outcome.FAILED and not run.replay_of]
    verdicts = attributor.daemon().work_off(tuple(run.trace_id for run in failed)) if failed else {}
    for run in failed:
        if run.trace_id not in verdicts:
            verdicts[run.trace_id] = _taken_by_a_collector(store, run, attributor)
    for service in {run.service for run in runs if run.outcome is Outcome.UNKNOWN}:
        score_all(store, service)
    return [Conclusion(run, verdicts.get(run.trace_id)) for run in runs]


def _taken_by_a_collector(store: Store, run: Run, attributor: Attributor) -> Verdict:
    # The collector uses its own method, so its verdict will do only if the user asked for none.
    if attributor.settings == AttributionSettings():
        deadline = time.monotonic() + _OTHER_DAEMON_SECONDS
        while store.summary(run.trace_id).status == "pending" and time.monotonic() < deadline:
            time.sleep(0.1)
        if verdict := store.verdict(run.trace_id):
            return verdict
    verdict = attributor.verdict(run)
    if verdict.status is not Status.ERROR:
        store.save_verdict(verdict)
    return verdict
