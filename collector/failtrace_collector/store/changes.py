"""What a newly assembled run means for its verdict and its job."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from failtrace.core.run import Outcome
from failtrace_collector.store import jobs, runs, verdicts
from failtrace_collector.store.engine import Session
from failtrace_collector.store.runs import RunRow


@dataclass(slots=True)
class RunChanges:
    """Gathers the changes to many runs, to write them with a few statements."""

    session: Session
    before: Mapping[str, RunRow]
    """The runs that the traces belonged to, by the id of each trace."""
    sampled: Callable[[str, str], bool]
    """Whether a run of unknown outcome goes to the judge's outcome check."""
    _rows: list[RunRow] = field(default_factory=list)
    _replaced: set[str] = field(default_factory=set)
    _cancelled: set[str] = field(default_factory=set)
    _queued: list[str] = field(default_factory=list)

    def replace(self, trace_ids: Iterable[str], rows: list[RunRow], *, settled: bool) -> None:
        """These traces now make these runs. Only runs that have settled are queued."""
        self._replaced.update(self.before[key].trace_id for key in trace_ids if key in self.before)
        for row in rows:
            self._inherit(row)
            if settled and row.handled != row.digest:
                self._consider(row)
            self._rows.append(row)

    def save(self) -> bool:
        """True if a job was queued."""
        gone = self._replaced - {row.trace_id for row in self._rows}
        if gone:
            self.session.execute("DELETE FROM runs WHERE trace_id = ANY(?)", list(gone))
        jobs.cancel(self.session, self._cancelled | gone)
        runs.put(self.session, self._rows, self._replaced)
        jobs.add(self.session, self._queued)
        return bool(self._queued)

    def _inherit(self, row: RunRow) -> None:
        earlier = [self.before[key] for key in row.members if key in self.before]
        earlier = [one for one in earlier if one.trace_id in row.members]
        if not earlier:
            return
        latest = max(earlier, key=lambda one: one.revision)
        for column in runs.STATE:
            setattr(row, column, getattr(latest, column))
        row.labelled = any(one.labelled for one in earlier)
        if latest.digest == row.digest:
            return
        row.handled, row.queued = None, False
        self._cancelled.add(row.trace_id)
        verdicts.after_reassembly(self.session, row, latest.outcome)

    def _consider(self, row: RunRow) -> None:
        row.handled = row.digest
        wanted = row.outcome == Outcome.FAILED or (
            row.outcome == Outcome.UNKNOWN and self.sampled(row.trace_id, row.service)
        )
        if wanted and not row.replay_of and not row.queued:
            row.queued = True
            self._queued.append(row.trace_id)
