"""`core.store.Store` on either engine, with what a collector needs besides."""

from failtrace.core.label import Label
from failtrace.core.run import Mark, Outcome, Run
from failtrace.core.store import Job, RunQuery, RunSummary
from failtrace.core.tally import Tally
from failtrace.core.verdict import Verdict
from failtrace_collector.settling.assembler import Policy
from failtrace_collector.store import (
    jobs,
    labels,
    ledger,
    marks,
    pending,
    runs,
    tally,
    verdicts,
)
from failtrace_collector.store.engine import Lock, Session
from failtrace_collector.store.runs import RunRow
from failtrace_collector.store.trace_store import TraceStore


class Database(TraceStore):
    """Adds what is known of each run: marks, verdicts, labels, models and the judge's ledger."""

    def resolve(self, reference: str) -> str:
        return self.reader.resolve(reference)

    def run(self, trace_id: str) -> Run:
        return self.reader.run(trace_id)

    def summary(self, trace_id: str) -> RunSummary:
        return runs.summary(self.reader.row(trace_id))

    def summaries(self, query: RunQuery) -> list[RunSummary]:
        self.reader.catch_up()
        return self.engine.read(lambda session: runs.summaries(session, query))

    def tally(self, query: RunQuery) -> Tally:
        self.reader.catch_up()
        return self.engine.snapshot(lambda session: tally.count(session, query))

    def similar_runs(self, service: str, name: str, limit: int) -> list[Run]:
        return self.reader.similar(service, name, limit)

    def mark(self, trace_id: str, mark: Mark) -> None:
        def save(session: Session, row: RunRow) -> str:
            marks.add(session, row.trace_id, mark)
            pending.touch(session, row.trace_id)  # So that a crash before the next commit loses nothing.
            if mark.outcome is Outcome.PASSED and not mark.by_judge:
                verdicts.withdraw(session, row)
            return row.trace_ids

        self.assembler.assemble(self._change(trace_id, save).split(), Policy())

    def save_verdict(self, verdict: Verdict) -> None:
        def save(session: Session, row: RunRow) -> None:
            jobs.cancel(session, [row.trace_id])
            verdicts.add(session, row, verdict)
            row.queued, row.handled = False, row.digest

        self._change(verdict.trace_id, save)

    def verdict(self, trace_id: str) -> Verdict | None:
        row = self.reader.find(trace_id)
        return self.engine.read(lambda session: verdicts.current(session, row)) if row else None

    def revisions(self, trace_id: str) -> list[verdicts.Revision]:
        """Every verdict and every withdrawal, oldest first."""
        row = self.reader.find(trace_id)
        return self.engine.read(lambda session: verdicts.history(session, row)) if row else []

    def verdicts(self, trace_id: str) -> list[Verdict]:
        return [revision.verdict for revision in self.revisions(trace_id) if revision.verdict]

    def save_label(self, trace_id: str, label: Label) -> None:
        def save(session: Session, row: RunRow) -> None:
            labels.save(session, row, label)
            row.labelled = True

        self._change(trace_id, save)

    def label(self, trace_id: str) -> Label | None:
        row = self.reader.find(trace_id)
        return self.engine.read(lambda session: labels.load(session, row)) if row and row.labelled else None

    def save_model(self, service: str, document: str) -> None:
        self.engine.write(lambda session: ledger.MODELS.put(session, service, document))

    def model(self, service: str) -> str | None:
        return self.engine.read(lambda session: ledger.MODELS.get(session, service))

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
        return self.engine.read(lambda session: ledger.REPLIES.get(session, key))

    def cache_reply(self, key: str, reply: str) -> None:
        self.engine.write(lambda session: ledger.REPLIES.put(session, key, reply))

    def spend(self, day: str, tokens: int) -> int:
        return self.engine.write(lambda session: ledger.spend(session, day, tokens))
