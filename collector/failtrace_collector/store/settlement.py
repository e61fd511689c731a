"""The transactions that `settling/` needs, and what the store asks of it in return.

Reading spans is slow, so it happens outside any transaction. `save` then checks that what was read
still holds; a group that has gained a trace or a mark meanwhile must be read again.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from failtrace.core.run import Run
from failtrace_collector.store import links, marks, outbox, pending, runs, search, spans, traces
from failtrace_collector.store.changes import RunChanges
from failtrace_collector.store.engine import Engine, Lock, Session
from failtrace_collector.store.runs import RunRow
from failtrace_collector.store.summaries import GroupSummary, Members, TraceGroup, TraceSummary


class Assembler(Protocol):
    """Turns stored spans into runs. Reads need it, because steps are not stored."""

    def settle(self, trace_ids: Collection[str]) -> None:
        """Save these traces' runs as final, and queue those that failed."""

    def preview(self, trace_ids: Collection[str], *, only_complete: bool = False) -> None:
        """Save the runs as they stand. The traces stay pending, and no job is queued.

        `only_complete` skips traces that lack their top span, which would read as programs that died.
        """

    def runs_of(self, members: Members) -> list[Run]:
        """The runs that these traces make together, with their marks applied. Nothing is saved."""


@dataclass(frozen=True, slots=True)
class Policy:
    """When a group is saved, and what follows from that."""

    settle: bool = True
    """False saves a preview."""
    ready_at: Callable[[TraceSummary], float] = lambda trace: 0.0
    """From when on no more spans are expected for a trace. A group waits for all of its traces."""
    longest_wait: float = 0.0
    """For a group that never falls quiet."""
    sampled: Callable[[str, str], bool] = lambda run_id, service: False
    """Whether a run of unknown outcome is queued for the judge's outcome check."""


@dataclass(slots=True)
class Saved:
    read_again: set[Members] = field(default_factory=set)
    set_aside: list[GroupSummary] = field(default_factory=list)
    queued: bool = False


class Settlement:
    def __init__(self, engine: Engine) -> None:
        self.job_listeners: list[Callable[[], None]] = []
        self._engine = engine
        self._known_operations: set[tuple[str, str]] = set()

    def now(self) -> float:
        return self._engine.read(lambda session: session.now())

    def portions(self, groups: Collection[Members], most_bytes: int) -> Iterator[list[Members]]:
        """The groups, in lists of about that size."""
        trace_ids: Members = frozenset().union(*groups)
        sizes = self._engine.read(lambda session: spans.sizes(session, trace_ids)) if len(groups) > 1 else {}
        totals = {group: sum(sum(sizes.get(key, ())) for key in group) for group in groups}
        return spans.portions(totals, most_bytes)

    def load(self, groups: Collection[Members]) -> list[TraceGroup]:
        """Traces that have been deleted are left out."""
        trace_ids: Members = frozenset().union(*groups)
        chunks, marked, refused = self._engine.read(
            lambda session: (
                spans.load(session, trace_ids),
                marks.load(session, trace_ids),
                spans.refusals(session, trace_ids),
            )
        )
        return [
            TraceGroup(
                {key: chunks[key] for key in sorted(members) if key in chunks},
                {key: marked[key] for key in members if key in marked},
                {key: refused[key] for key in members if key in refused},
            )
            for members in groups
            if any(key in chunks for key in members)
        ]

    def save(self, groups: list[GroupSummary], due: Collection[str], policy: Policy) -> Saved:
        """`due` are the traces that were asked for; a group may hold others that are joined to them."""
        operations = {pair for group in groups for trace in group.traces for pair in trace.operations}
        operations -= self._known_operations

        def commit(session: Session) -> Saved:
            if operations:
                search.add_operations(session, operations)
            return _save(session, groups, due, policy)

        saved = self._engine.write(commit, Lock.CHANGE_RUNS)
        if len(self._known_operations) < search.MAX_OPERATIONS:
            self._known_operations |= operations
        if saved.queued:
            self.announce_job()
        return saved

    def save_links(self, groups: list[GroupSummary]) -> None:
        summaries = [trace for group in groups for trace in group.traces]
        self._engine.write(lambda session: links.save(session, summaries), Lock.CHANGE_RUNS)

    def announce_job(self) -> None:
        for listener in self.job_listeners:
            listener()

    def readable(self, quiet_seconds: float, limit: int, *, early: bool) -> dict[str, int]:
        return self._engine.read(lambda session: pending.readable(session, quiet_seconds, limit, early=early))

    def lease(self, trace_ids: Collection[str], seconds: float) -> list[str]:
        return self._engine.write(lambda session: pending.lease(session, trace_ids, seconds))

    def pending_among(self, trace_ids: Collection[str]) -> dict[str, int]:
        return self._engine.read(lambda session: pending.among(session, trace_ids))

    def oldest_pending(self, limit: int) -> dict[str, int]:
        return self._engine.read(lambda session: pending.chunk_counts(session, limit))

    def release_leases(self) -> None:
        """Take over from a settler that died. Where others may be alive, leases must run out instead."""
        if not self._engine.shared:
            self._engine.write(pending.release_leases)

    def announce_settler(self, name: str, seconds: float) -> None:
        if self._engine.shared:
            self._engine.write(lambda session: pending.announce_settler(session, name, seconds))


def _save(session: Session, groups: list[GroupSummary], due: Collection[str], policy: Policy) -> Saved:
    saved = Saved()
    marks.move_feedback(session, [run for group in groups for run in group.runs])
    trace_ids = [trace.trace_id for group in groups for trace in group.traces]
    stored, marked = spans.sizes(session, trace_ids), marks.load(session, trace_ids)
    before, refused = traces.states(session, trace_ids), spans.refusals(session, trace_ids)

    def is_current(group: GroupSummary) -> bool:
        return all(
            len(stored.get(key, ())) >= chunks >= (before[key].chunks if key in before else 0)
            and marked.get(key) == group.marks.get(key)
            and refused.get(key) == group.refusals.get(key)
            for key, chunks in ((trace.trace_id, trace.chunks) for trace in group.traces)
        )

    current = []
    for group in groups:
        if is_current(group):
            current.append(group)
        else:
            saved.read_again.add(group.members)
    old_runs = runs.get(session, {state.run_id for state in before.values() if state.run_id})
    run_of = {key: run for run in old_runs.values() for key in run.members}
    whole = _whole_groups(session, current, run_of, saved.read_again)
    ready = _ready_groups(session, whole, due, policy)

    settled = {trace.trace_id: trace.chunks for group in ready for trace in group.traces if policy.settle}
    pending.clear(session, settled)
    changes = RunChanges(session, run_of, policy.sampled)
    for group in ready:
        if group.error:
            saved.set_aside.append(group)
        else:
            changes.replace([trace.trace_id for trace in group.traces], group.runs, settled=policy.settle)
    saved.queued = changes.save()
    traces.put(session, ready, before, settled)
    outbox.notify(session, settled)
    return saved


def _ready_groups(
    session: Session, groups: list[GroupSummary], due: Collection[str], policy: Policy
) -> list[GroupSummary]:
    """Those for which no more spans are expected. The others are postponed."""
    now = session.now()
    waiting: dict[float, dict[str, int]] = {}
    ready = []
    for group in groups:
        until = max(map(policy.ready_at, group.traces))
        if len(group.traces) > 1:
            due_since = min((one.arrived_at for one in group.traces if one.trace_id in due), default=now)
            until = min(until, due_since + policy.longest_wait)
        if until > now:
            waiting.setdefault(until, {}).update((trace.trace_id, trace.chunks) for trace in group.traces)
        else:
            ready.append(group)
    for until, chunks in waiting.items():
        pending.postpone(session, chunks, until)
    return ready


def _whole_groups(
    session: Session, groups: list[GroupSummary], run_of: Mapping[str, RunRow], read_again: set[Members]
) -> list[GroupSummary]:
    """Those that lack none of the traces that they are joined to. The others go into `read_again`."""
    by_id = {trace.trace_id: trace for group in groups for trace in group.traces}
    links.save(session, by_id.values())
    joined = links.groups(session, by_id)
    whole = []
    for group in groups:
        members = group.members
        # A group that has grown too large falls apart, but not the runs that it has made so far.
        wanted = {joined[key].union(run_of[key].members) if key in run_of else joined[key] for key in members}
        if wanted == {members}:
            whole.append(group)
        else:
            read_again |= wanted
    return whole
