"""Turns stored traces into runs.

Reading spans is slow, so it happens outside any transaction. The commit then checks that what was
read still holds; a group that has gained a trace or a mark meanwhile is read again.
"""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from failtrace.core.run import Run
from failtrace_collector.settling.summarise import Findings, Group, TraceFacts, runs_of, study
from failtrace_collector.store import links, marks, outbox, pending, runs, search, spans, traces
from failtrace_collector.store.changes import RunChanges
from failtrace_collector.store.engine import Engine, Lock, Session
from failtrace_collector.store.runs import RunRow

_log = logging.getLogger("failtrace.collector")
_TRACES_PER_COMMIT = 256
_TRACES_LINKED_AHEAD = 1024

Members = frozenset[str]


@dataclass(frozen=True, slots=True)
class Policy:
    settle: bool = True
    """False only looks: the run can be read, but its traces stay pending and no job is queued."""
    only_complete: bool = False
    """Leave alone what lacks its top span: a program that is still running would read as one that died."""
    ready_at: Callable[[TraceFacts], float] = lambda facts: 0.0
    """From when on nothing more is expected of a trace. A group waits for all of its traces."""
    longest_wait: float = 0.0
    """For a group that never falls quiet."""
    sampled: Callable[[str], bool] = lambda run_id: False
    study: Callable[[list[Group]], list[Findings]] = study


@dataclass(slots=True)
class _Outcome:
    again: set[Members] = field(default_factory=set)
    set_aside: list[Findings] = field(default_factory=list)
    queued: bool = False


class Assembler:
    def __init__(self, engine: Engine, on_queued: Callable[[], None]) -> None:
        self._engine = engine
        self._on_queued = on_queued
        self._operations: set[tuple[str, str]] = set()
        self._linked: dict[str, int] = {}

    def settle(self, trace_ids: Collection[str]) -> None:
        self.assemble(trace_ids, Policy())

    def preview(self, trace_ids: Collection[str], *, only_complete: bool = False) -> None:
        self.assemble(trace_ids, Policy(settle=False, only_complete=only_complete))

    def runs_of(self, members: Members) -> list[Run]:
        return [run for group in self._load([members]) for run in runs_of(group)]

    def assemble(self, trace_ids: Collection[str], policy: Policy) -> None:
        todo = [frozenset([trace_id]) for trace_id in dict.fromkeys(trace_ids)]
        self._assemble(todo, set(trace_ids), policy)

    def settle_studied(self, studied: list[Findings], policy: Policy) -> None:
        """For single traces that were read a while ago. Those that have grown since are not quiet yet."""
        chunks = {findings.traces[0].trace_id: findings.traces[0].chunks for findings in studied}
        waiting = self._engine.read(lambda session: pending.among(session, chunks))
        named = {key for key in chunks if waiting.get(key) == chunks[key]}
        if unchanged := [findings for findings in studied if findings.traces[0].trace_id in named]:
            self._assemble(list(self._save(unchanged, named, policy)), named, policy)

    def _assemble(self, todo: list[Members], named: set[str], policy: Policy) -> None:
        while todo:
            again: set[Members] = set()
            for portion in self._portions(todo):
                if groups := self._load(portion):
                    again |= self._save(policy.study(groups), named, policy)
            todo = list(again)

    def _portions(self, todo: list[Members]) -> Iterator[list[Members]]:
        for start in range(0, len(todo), _TRACES_PER_COMMIT):
            groups = todo[start : start + _TRACES_PER_COMMIT]
            sizes = self._sizes(frozenset().union(*groups)) if len(groups) > 1 else {}
            yield from spans.portions(
                {group: sum(sum(sizes.get(key, ())) for key in group) for group in groups}
            )

    def _sizes(self, trace_ids: Members) -> dict[str, list[int]]:
        return self._engine.read(lambda session: spans.sizes(session, trace_ids))

    def _save(self, studied: list[Findings], named: set[str], policy: Policy) -> set[Members]:
        """Returns the groups that must be read again."""
        if policy.only_complete:
            studied = [one for one in studied if all(facts.complete for facts in one.traces)]
        read = [facts for findings in studied for facts in findings.traces]
        if any(facts.seeks or (facts.offers and not policy.settle) for facts in read):
            self._link_pending(named, policy)
        operations = {pair for facts in read for pair in facts.operations}
        operations -= self._operations

        def commit(session: Session) -> _Outcome:
            if operations:
                search.add_operations(session, operations)
            return _commit(session, studied, named, policy)

        outcome = self._engine.write(commit, Lock.CHANGE_RUNS)
        if len(self._operations) < search.MAX_OPERATIONS:
            self._operations |= operations
        for findings in outcome.set_aside:
            _log.warning("trace %s is set aside: %r", findings.traces[0].trace_id, findings.error)
        if outcome.queued:
            self._on_queued()
        return outcome.again

    def _link_pending(self, named: set[str], policy: Policy) -> None:
        """Learn the links of traces that are not due yet, for they may belong to a run that is."""
        waiting = self._engine.read(lambda session: pending.chunk_counts(session, _TRACES_LINKED_AHEAD))
        unread = [frozenset([key]) for key in waiting.keys() - named if self._linked.get(key) != waiting[key]]
        for portion in self._portions(unread):
            found = [facts for one in policy.study(self._load(portion)) for facts in one.traces]
            self._engine.write(partial(links.save, traces=found), Lock.CHANGE_RUNS)
        self._linked = waiting

    def _load(self, portion: list[Members]) -> list[Group]:
        return self._engine.read(lambda session: load_groups(session, portion))


def load_groups(session: Session, portion: Collection[Members]) -> list[Group]:
    trace_ids: Members = frozenset().union(*portion)
    chunks, marked = spans.load(session, trace_ids), marks.load(session, trace_ids)
    return [
        Group(
            {key: chunks[key] for key in sorted(members) if key in chunks},
            {key: marked[key] for key in members if key in marked},
        )
        for members in portion
        if any(key in chunks for key in members)
    ]


def _commit(session: Session, studied: list[Findings], named: set[str], policy: Policy) -> _Outcome:
    outcome = _Outcome()
    trace_ids = [facts.trace_id for findings in studied for facts in findings.traces]
    stored, marked = spans.sizes(session, trace_ids), marks.load(session, trace_ids)
    before = traces.states(session, trace_ids)

    def is_current(findings: Findings) -> bool:
        return all(
            len(stored.get(key, ())) >= chunks >= (before[key].chunks if key in before else 0)
            and marked.get(key) == findings.marks.get(key)
            for key, chunks in ((facts.trace_id, facts.chunks) for facts in findings.traces)
        )

    current = []
    for findings in studied:
        if is_current(findings):
            current.append(findings)
        else:
            outcome.again.add(findings.members)
    old_runs = runs.get(session, {state.run_id for state in before.values() if state.run_id})
    run_of = {key: run for run in old_runs.values() for key in run.members}
    ready = _not_waiting(session, _whole(session, current, run_of, outcome.again), named, policy)

    changes = RunChanges(session, run_of, policy.sampled)
    for findings in ready:
        if findings.error:
            outcome.set_aside.append(findings)
        else:
            changes.replace(
                [facts.trace_id for facts in findings.traces], findings.runs, settled=policy.settle
            )
    outcome.queued = changes.save()
    settled = {facts.trace_id: facts.chunks for one in ready for facts in one.traces if policy.settle}
    traces.put(session, ready, before, settled)
    pending.clear(session, settled)
    outbox.notify(session, settled)
    return outcome


def _not_waiting(
    session: Session, studied: list[Findings], named: set[str], policy: Policy
) -> list[Findings]:
    """Postpone the groups of which more may still come."""
    now = session.now()
    waiting: dict[float, dict[str, int]] = {}
    rest = []
    for findings in studied:
        due_since = min(
            (facts.arrived_at for facts in findings.traces if facts.trace_id in named), default=now
        )
        until = max(map(policy.ready_at, findings.traces))
        if len(findings.traces) > 1:
            until = min(until, due_since + policy.longest_wait)
        if until > now:
            waiting.setdefault(until, {}).update((facts.trace_id, facts.chunks) for facts in findings.traces)
        else:
            rest.append(findings)
    for until, chunks in waiting.items():
        pending.postpone(session, chunks, until)
    return rest


def _whole(
    session: Session, studied: list[Findings], run_of: Mapping[str, RunRow], again: set[Members]
) -> list[Findings]:
    """Those that lack none of the traces that they are joined to. The others are to be read again."""
    by_id = {facts.trace_id: facts for findings in studied for facts in findings.traces}
    links.save(session, by_id.values())
    joined = links.groups(session, by_id)
    whole = []
    for findings in studied:
        members = findings.members
        # A group that has grown too large falls apart, but not the runs that it has made so far.
        wanted = {joined[key].union(run_of[key].members) if key in run_of else joined[key] for key in members}
        if wanted == {members}:
            whole.append(findings)
        else:
            again |= wanted
    return whole
