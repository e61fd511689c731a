"""What commands and the daemon ask of a store: a DuckDB file, PostgreSQL or a running collector.

Wherever a run is named, the id of any of its traces will do. An unknown one raises `NotFound`, and a
store that is busy raises `TryLater`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from failtrace.core.label import Label, LabelSource
from failtrace.core.run import Mark, Outcome, Run
from failtrace.core.span import Batch
from failtrace.core.tally import Tally
from failtrace.core.verdict import BlameOrigin, Verdict


@dataclass(frozen=True, slots=True)
class RunQuery:
    """Selects runs, newest first. A field that is left out selects everything."""

    outcome: Outcome | None = None
    service: str | None = None
    name: str | None = None
    version: str | None = None
    who: str | None = None
    category: str | None = None
    text: str | None = None
    """Each of its words must occur, in any case, in the run's ids, names, task, metadata or reason."""
    since_ns: int | None = None
    until_ns: int | None = None
    labelled: bool | None = None
    replays: bool | None = None
    """True for replays alone, False for none of them."""
    replay_of: str | None = None
    limit: int | None = None
    offset: int = 0
    pattern: str | None = None
    conversation: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    """Each of these keys must have that value. `tags` matches a run that has that tag."""
    by_risk: bool = False
    """The runs most at risk first, in place of the newest."""
    needs_risk: bool | None = None
    """True for settled runs of unknown outcome that have no risk yet."""


@dataclass(frozen=True, slots=True)
class RunSummary:
    """A run and the verdict that stands on it, without the steps."""

    trace_id: str
    trace_ids: tuple[str, ...]
    outcome: Outcome
    spans: int
    steps: int
    agents: tuple[str, ...]
    who: str | None = None
    when: int | None = None
    why: str | None = None
    category: str | None = None
    confidence: float | None = None
    verified: bool = False
    status: str | None = None
    """The verdict's status, `pending` while one is queued, or None."""
    name: str = ""
    service: str = ""
    version: str = ""
    task: str = ""
    start_ns: int | None = None
    end_ns: int | None = None
    tokens: int = 0
    replay_of: str | None = None
    labelled: bool = False
    certainty: str | None = None
    conversation: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    risk: float | None = None
    """For a run of unknown outcome: the chance that it failed, by the service's trained model."""
    method: str | None = None
    origin: BlameOrigin | None = None


@dataclass(frozen=True, slots=True)
class HistoryEntry:
    """One of a verdict (without its prompts), a mark and a label."""

    created_at: float
    verdict: Verdict | None = None
    mark: Mark | None = None
    label: Label | None = None
    undone: bool = False


def undoable(history: Sequence[HistoryEntry]) -> HistoryEntry | None:
    """The latest mark or label by a person that has not been undone."""
    for entry in reversed(history):
        by_person = (
            entry.label.source is LabelSource.USER if entry.label else entry.mark and not entry.mark.by_judge
        )
        if by_person and not entry.undone:
            return entry
    return None


@dataclass(frozen=True, slots=True)
class Review:
    """All that is known of a run, as of one moment."""

    run: Run
    summary: RunSummary
    verdict: Verdict | None
    """The one that stands."""
    latest: Verdict | None
    """The newest from any method. Beside a label or a proof, it is a second opinion."""
    label: Label | None
    history: tuple[HistoryEntry, ...]
    """Oldest first."""


@dataclass(frozen=True, slots=True)
class Job:
    """A lease on one run. Once another worker has taken the run over, the token no longer counts."""

    trace_id: str
    token: int
    attempts: int
    """How often the run has been claimed, this time included. Deferring gives the attempt back."""


@dataclass(frozen=True, slots=True)
class Retention:
    """With neither limit, everything is kept. Labelled runs always are."""

    max_age_seconds: float | None = None
    """Counted from the arrival of a run's last span, so an old trace that was just imported is new."""
    max_bytes: int | None = None
    """Of spans and log records, as they were received."""
    keep_passing: float | None = None
    """The share to keep of runs that did not fail and that nobody marked or labelled."""


@dataclass(frozen=True, slots=True)
class Stats:
    spans: int
    traces: int
    runs: int
    failed_runs: int
    verdicts: int
    """Runs that have a current verdict."""
    pending_traces: int
    """Not settled yet. Their newest spans are stored, but not yet counted in `spans` and `traces`."""
    queued_jobs: int
    oldest_job_seconds: float
    set_aside: int
    """Traces that crashed the converter."""
    span_bytes: int
    disk_bytes: int
    refused_traces: int = 0
    """Traces that lost spans to a limit on their size."""


class JobQueue(Protocol):
    """Failed runs that await a verdict. A run is queued again when late spans or a mark change it."""

    def claim(self, lease_seconds: float, among: tuple[str, ...] | None = None) -> Job | None: ...

    def claim_many(self, lease_seconds: float, most: int) -> list[Job]:
        """In one commit, for under heavy ingest the wait for a commit takes longer than a verdict."""

    def renew(self, job: Job, lease_seconds: float) -> bool: ...

    def finish(self, job: Job, verdict: Verdict | None) -> bool:
        """Store the verdict and end the job in one commit; False, and no change, if the lease is lost."""

    def defer(self, job: Job, seconds: float, reason: str) -> None: ...

    def enqueue(self, trace_id: str) -> None:
        """Queue a run whatever its outcome, as the outcome check does."""


class Ledger(Protocol):
    """What a judge client remembers between runs and shares between processes."""

    def cached_reply(self, key: str) -> str | None: ...

    def cache_reply(self, key: str, reply: str) -> None: ...

    def spend(self, day: str, tokens: int) -> int:
        """Add to that day's tokens, or give some back with a negative number, and return the total."""


class Store(JobQueue, Ledger, Protocol):
    def add(self, batch: Batch) -> int:
        """Commit the batch, and return how many of its spans were new."""

    def add_otlp(self, traces: bytes, logs: bytes) -> None:
        """Commit serialized OTLP export requests as they are. Either may be empty."""

    def assemble(self, trace_ids: tuple[str, ...]) -> list[str]:
        """Treat these traces as settled now, and return the ids of the runs that they belong to."""

    def resolve(self, reference: str) -> str:
        """The id that a full id, a unique prefix or `last` stands for: its run's, or else its trace's."""

    def batch(self, trace_id: str) -> Batch:
        """All spans and log records of a run, or of a trace that holds no run, as they were received."""

    def run(self, trace_id: str) -> Run: ...

    def review(self, trace_id: str) -> Review: ...

    def summary(self, trace_id: str) -> RunSummary: ...

    def summaries(self, query: RunQuery) -> list[RunSummary]: ...

    def tally(self, query: RunQuery) -> Tally:
        """Count all the runs that the query selects, whatever its limit."""

    def similar_runs(self, service: str, name: str, limit: int) -> list[Run]:
        """The newest runs of that program that did not fail, passed ones first, and no replays."""

    def mark(self, trace_id: str, mark: Mark) -> None:
        """An empty `expected` clears the expected answer; None keeps it."""

    def undo(self, trace_id: str, created_at: float | None = None) -> None:
        """Take back the run's `undoable` mark or label. With `created_at`, refuse if that is another one."""

    def history(self, trace_id: str) -> list[HistoryEntry]:
        """Oldest first."""

    def save_verdict(self, verdict: Verdict) -> None:
        """Make this the run's latest verdict, and end any job for the run."""

    def verdict(self, trace_id: str) -> Verdict | None:
        """What stands: a person's label, else a proof, else the latest verdict. None for a passed run."""

    def verdicts(self, trace_id: str) -> list[Verdict]:
        """Every verdict that the run has had, oldest first."""

    def save_label(self, trace_id: str, label: Label) -> None:
        """A person's label also marks the run as failed. An empty `who` stands for the step's agent."""

    def label(self, trace_id: str) -> Label | None: ...

    def save_model(self, service: str, document: str) -> None: ...

    def risk_model(self, service: str) -> str | None: ...

    def save_risk_model(self, service: str, document: str) -> None:
        """Also clears the risks of that service's runs."""

    def save_risks(self, risks: dict[str, float]) -> None:
        """By run id. Runs whose outcome is known are left out."""

    def model(self, service: str) -> str | None:
        """The newest trained model for that service, as the JSON that `failtrace train` wrote."""

    def delete(self, trace_id: str) -> None: ...

    def prune(self, retention: Retention) -> int:
        """Delete what is past the limits, and return the number of traces."""

    def backup(self, target: Path) -> None:
        """Write everything as of one moment to a new DuckDB file."""

    def stats(self) -> Stats: ...

    def set_aside(self, limit: int) -> dict[str, str]:
        """The newest traces that crashed the converter, each with its error."""

    def close(self) -> None: ...
