"""The run-level half of `core.store.Store`, on either engine. Each method is one transaction or read."""

from collections.abc import Callable

from failtrace.core.errors import TryLater
from failtrace.core.label import Label, LabelSource
from failtrace.core.run import Mark, Outcome, Run
from failtrace.core.store import HistoryEntry, Job, Review, RunQuery, RunSummary
from failtrace.core.tally import Tally
from failtrace.core.verdict import Verdict
from failtrace_collector.store import (
    gauges,
    history,
    jobs,
    key_values,
    labels,
    marks,
    pending,
    runs,
    tally,
    verdicts,
)
from failtrace_collector.store.announcements import Announcements
from failtrace_collector.store.engine import Lock, Session, T
from failtrace_collector.store.gauges import Gauges
from failtrace_collector.store.runs import RunRow
from failtrace_collector.store.standing import Revision, latest_verdict, standing_verdict
from failtrace_collector.store.trace_store import TraceStore

_READ_ATTEMPTS = 5


class Database(TraceStore):
    """Adds what is known of each run: marks, verdicts, labels, models and the judge's ledger."""

    @property
    def announcements(self) -> Announcements:
        return Announcements(self.engine)

    def resolve(self, reference: str) -> str:
        return self.reader.resolve(reference)

    def run(self, trace_id: str) -> Run:
        return self.reader.run(trace_id)

    def review(self, trace_id: str) -> Review:
        def read(session: Session, row: RunRow) -> Review | None:
            if row.digest != runs.digest_of(run):
                return None
            revisions, label = verdicts.revisions(session, row), labels.current(session, row)
            verdict, latest = standing_verdict(row, revisions, label), latest_verdict(row, revisions)
            entries = history.entries(session, row, revisions)
            return Review(run, runs.summary(row), verdict, latest, label, tuple(entries))

        for _ in range(_READ_ATTEMPTS):
            run = self.reader.run(trace_id)
            if review := self._snapshot(trace_id, read):
                return review
        raise TryLater(f"run {trace_id} is still changing; ask again in a moment")

    def summary(self, trace_id: str) -> RunSummary:
        return runs.summary(self.reader.row(trace_id))

    def summaries(self, query: RunQuery) -> list[RunSummary]:
        self.reader.catch_up()
        return self.engine.read(lambda session: runs.summaries(session, query))

    def tally(self, query: RunQuery) -> Tally:
        self.reader.catch_up()
        return self.engine.snapshot(lambda session: tally.count(session, query))

    def gauges(self, destinations: list[str]) -> Gauges:
        return self.engine.snapshot(lambda session: gauges.read(session, destinations))

    def similar_runs(self, service: str, name: str, limit: int) -> list[Run]:
        return self.reader.similar(service, name, limit)

    def mark(self, trace_id: str, mark: Mark) -> None:
        self._edit(
            trace_id,
            lambda session, row: marks.add(session, row.trace_id, mark, history.next_moment(session, row)),
        )

    def undo(self, trace_id: str, created_at: float | None = None) -> None:
        self._edit(trace_id, lambda session, row: history.undo(session, row, created_at))

    def history(self, trace_id: str) -> list[HistoryEntry]:
        entries = self._read(
            trace_id, lambda session, row: history.entries(session, row, verdicts.revisions(session, row))
        )
        return entries or []

    def save_verdict(self, verdict: Verdict) -> None:
        def save(session: Session, row: RunRow) -> None:
            jobs.cancel(session, [row.trace_id])
            verdicts.add(session, row, verdict)
            row.queued, row.handled = False, row.digest

        self._change(verdict.trace_id, save)

    def verdict(self, trace_id: str) -> Verdict | None:
        return self._read(trace_id, verdicts.current)

    def revisions(self, trace_id: str) -> list[Revision]:
        """Every verdict and every withdrawal, oldest first."""
        return self._read(trace_id, verdicts.revisions) or []

    def verdicts(self, trace_id: str) -> list[Verdict]:
        return [revision.verdict for revision in self.revisions(trace_id) if revision.verdict]

    def save_label(self, trace_id: str, label: Label) -> None:
        def save(session: Session, row: RunRow) -> None:
            moment, by_person = history.next_moment(session, row), label.source is LabelSource.USER
            labels.add(session, row, labels.completed(session, row, label) if by_person else label, moment)
            if by_person and row.outcome != Outcome.FAILED:
                # With no reason: methods are shown a mark's reason, and must not see the label's.
                marks.add(session, row.trace_id, Mark(Outcome.FAILED), moment)
            verdicts.refresh(session, row)

        self._edit(trace_id, save)

    def label(self, trace_id: str) -> Label | None:
        return self._read(trace_id, labels.current)

    def save_model(self, service: str, document: str) -> None:
        self.engine.write(lambda session: key_values.MODELS.put(session, service, document))

    def risk_model(self, service: str) -> str | None:
        return self.engine.read(lambda session: key_values.RISK_MODELS.get(session, service))

    def save_risk_model(self, service: str, document: str) -> None:
        def save(session: Session) -> None:
            key_values.RISK_MODELS.put(session, service, document)
            runs.clear_risks(session, service)

        self.engine.write(save, Lock.KEEP_RUNS)

    def save_risks(self, risks: dict[str, float]) -> None:
        self.engine.write(lambda session: runs.save_risks(session, risks), Lock.KEEP_RUNS)

    def model(self, service: str) -> str | None:
        return self.engine.read(lambda session: key_values.MODELS.get(session, service))

    def finish(self, job: Job, verdict: Verdict | None) -> bool:
        def save(session: Session) -> bool:
            row = runs.get(session, [job.trace_id], lock=True).get(job.trace_id)
            if not row or not jobs.end(session, job):
                return False
            row.queued = False
            if verdict:
                verdicts.add(session, row, verdict)
                row.handled = row.digest
            runs.update(session, row)
            return True

        return self.engine.write(save, Lock.KEEP_RUNS)

    def cached_reply(self, key: str) -> str | None:
        return self.engine.read(lambda session: key_values.REPLIES.get(session, key))

    def cache_reply(self, key: str, reply: str) -> None:
        self.engine.write(lambda session: key_values.REPLIES.put(session, key, reply))

    def spend(self, day: str, tokens: int) -> int:
        return self.engine.write(lambda session: key_values.spend(session, day, tokens))

    def _edit(self, trace_id: str, change: Callable[[Session, RunRow], None]) -> None:
        """Commit a change to the marks or labels, and assemble the run again if that left it pending."""

        def commit(session: Session, row: RunRow) -> dict[str, int]:
            change(session, row)
            return pending.among(session, row.members)

        if waiting := self._change(trace_id, commit):
            self.assembler.settle(waiting)

    def _read(self, trace_id: str, read: Callable[[Session, RunRow], T]) -> T | None:
        """None for a stored trace that holds no run."""
        return self._snapshot(trace_id, read) if self.reader.find(trace_id) else None

    def _snapshot(self, trace_id: str, read: Callable[[Session, RunRow], T]) -> T | None:
        def with_row(session: Session) -> T | None:
            row = runs.of_trace(session, trace_id)
            return read(session, row) if row else None

        return self.engine.snapshot(with_row)
