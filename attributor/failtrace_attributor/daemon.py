"""Takes failed runs from the durable queue and stores a verdict for each."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from failtrace.core.errors import FailtraceError, NotFound, TryLater
from failtrace.core.processes import survives_in_child
from failtrace.core.run import Run
from failtrace.core.store import Job, Store
from failtrace.core.text import one_line
from failtrace.core.verdict import Verdict

log = logging.getLogger("failtrace.attributor")
T = TypeVar("T")

LEASE_SECONDS = 15.0
"""Short, and renewed while a method works, so that the job of a killed worker is soon taken over."""
POLL_SECONDS = 0.2
SHARED_ATTEMPTS = 2
"""After so many workers have died with a run in hand, it is tried in a process of its own."""
_ISOLATED_ATTEMPTS = 2
"""Twice, because a child can be killed from outside too."""


class Daemon:
    """`decide` gives a run's verdict, or None if the run needs none.

    `isolated` is a picklable function that opens the store and calls `work` on a job. A run is given up
    only if that kills a child process while this one lives on: a worker that dies with a run in hand
    says nothing about the run.
    """

    def __init__(
        self,
        store: Store,
        decide: Callable[[Run], Verdict | None],
        method: str,
        workers: int = 1,
        isolated: Callable[[Job], object] | None = None,
    ) -> None:
        self._store, self._decide, self._method, self._workers = store, decide, method, workers
        self._isolated, self._one_child = isolated, threading.Lock()
        self._free_workers = threading.Semaphore(workers)
        self._held: set[Job] = set()
        self._stopping = threading.Event()
        self._woken = threading.Event()
        self._threads: list[threading.Thread] = []
        self._last_complaint = ""
        self._quiet = False

    def start(self) -> None:
        """Work on the queue in the background until `stop`."""
        self._spawn(self._dispatch)
        self._spawn(self._renew_leases)

    def work_off(self, trace_ids: tuple[str, ...]) -> dict[str, Verdict]:
        """Do the jobs of these runs now, once each, and stop. Those that others hold are left out.

        A run that has to wait stays queued, and is returned with an error verdict that says why.
        """
        verdicts: dict[str, Verdict] = {}

        def work_on(trace_id: str) -> None:
            if job := self._store.claim(LEASE_SECONDS, (trace_id,)):
                self._held.add(job)
                if verdict := self.work(job):
                    verdicts[trace_id] = verdict
                self._held.discard(job)

        self._quiet = True
        self._spawn(self._renew_leases)
        pool = ThreadPoolExecutor(self._workers)
        try:
            list(pool.map(work_on, trace_ids))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            self.stop(timeout=0)
        return verdicts

    def wake(self) -> None:
        """Look at the queue now, not at the next poll."""
        self._woken.set()

    def stop(self, timeout: float = 5.0) -> None:
        """Let jobs in flight finish for a while, then hand them back to the queue."""
        self._stopping.set()
        self._woken.set()
        for thread in self._threads:
            thread.join()
        deadline = time.monotonic() + timeout
        while self._held and time.monotonic() < deadline:
            time.sleep(0.02)
        for job in self._held.copy():
            self._guarded(self._store.defer, job, 0.0, "its worker was stopped")

    def _spawn(self, task: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=task, name="failtrace-daemon", daemon=True))
        self._threads[-1].start()

    def _dispatch(self) -> None:
        while not self._stopping.is_set():
            if not self._free_workers.acquire(timeout=POLL_SECONDS):
                continue
            self._woken.clear()
            free = 1
            while self._free_workers.acquire(blocking=False):
                free += 1
            jobs = self._guarded(self._store.claim_many, LEASE_SECONDS, free) or []
            for job in jobs:
                self._held.add(job)
                threading.Thread(target=self._serve, args=(job,), name="failtrace-job", daemon=True).start()
            if len(jobs) < free:
                self._free_workers.release(free - len(jobs))
                self._woken.wait(POLL_SECONDS)

    def _renew_leases(self) -> None:
        while not self._stopping.wait(LEASE_SECONDS / 3):
            for job in self._held.copy():
                self._guarded(self._store.renew, job, LEASE_SECONDS)

    def _serve(self, job: Job) -> None:
        try:
            if self._isolated and job.attempts > SHARED_ATTEMPTS:
                self._guarded(self._work_apart, job, self._isolated)
            else:
                self._guarded(self.work, job)
        finally:
            self._held.discard(job)
            self._free_workers.release()

    def _work_apart(self, job: Job, isolated: Callable[[Job], object]) -> None:
        with self._one_child:
            for _ in range(_ISOLATED_ATTEMPTS):
                if survives_in_child(partial(isolated, job)) or self._stopping.is_set():
                    return
        self._store.finish(job, self._set_aside(job, "this run crashes the process that works on it"))

    def work(self, job: Job) -> Verdict | None:
        """Do a job that is already claimed. Its lease is the caller's to renew."""
        try:
            verdict = self._verdict_for(job)
        except TryLater as delay:
            self._complain(f"runs wait for their verdicts: {delay}")
            self._store.defer(job, delay.retry_after, str(delay))
            return Verdict.failure(job.trace_id, self._method, str(delay))
        return verdict if self._store.finish(job, verdict) else None

    def _verdict_for(self, job: Job) -> Verdict | None:
        try:
            return self._decide(self._store.run(job.trace_id))
        except NotFound:
            return None  # Deleted since it was queued.
        except TryLater:
            raise
        except FailtraceError as error:
            return self._set_aside(job, str(error))
        except Exception as error:
            log.debug("a method crashed", exc_info=True)
            return self._set_aside(job, f"the method crashed: {type(error).__name__}: {one_line(str(error))}")

    def _set_aside(self, job: Job, reason: str) -> Verdict:
        self._complain(f"no verdict: {reason}")
        return Verdict.failure(job.trace_id, self._method, reason)

    def _guarded(self, action: Callable[..., T], *arguments: object) -> T | None:
        """A store that is down must not end the daemon. The lease runs out, and the job comes back."""
        try:
            return action(*arguments)
        except Exception as error:
            self._complain(f"the queue is out of reach: {one_line(str(error))}")
            return None

    def _complain(self, message: str) -> None:
        if message != self._last_complaint and not self._quiet:
            self._last_complaint = message
            log.warning(message)
