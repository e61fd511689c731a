"""Turns stored traces into runs.

Reading spans is slow, so it happens outside any transaction. The commit then checks that what was
read still holds; a group that has gained a trace or a mark meanwhile is read again.
"""

import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from failtrace.collector.store import links, marks, pending, runs, search, spans, traces
from failtrace.collector.store.changes import RunChanges
from failtrace.collector.store.engine import Engine, Lock, Session
from failtrace.collector.store.study import Findings, Group, study

_log = logging.getLogger(__name__)
_TRACES_PER_COMMIT = 256

Members = frozenset[str]


@dataclass(frozen=True, slots=True)
class Policy:
    settle: bool = True
    """False only looks: the run can be read, but its traces stay pending and no job is queued."""
    wait_for_top: Callable[[float], float] = lambda arrived_at: 0.0
    """Until when to wait for a top span that is missing, given when the last chunk arrived."""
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

    def assemble(self, trace_ids: Collection[str], policy: Policy) -> None:
        named = set(trace_ids)
        todo = [frozenset([trace_id]) for trace_id in dict.fromkeys(trace_ids)]
        while todo:
            again: set[Members] = set()
            for portion in self._portions(todo):
                again |= self._round(portion, named, policy)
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

    def _round(self, portion: list[Members], named: set[str], policy: Policy) -> set[Members]:
        groups = self._engine.read(lambda session: load_groups(session, portion))
        if not groups:
            return set()
        studied = list(zip(groups, policy.study(groups), strict=True))
        operations = {pair for _, found in studied for facts in found.traces for pair in facts.operations}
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


def _commit(
    session: Session, studied: list[tuple[Group, Findings]], named: set[str], policy: Policy
) -> _Outcome:
    outcome = _Outcome()
    trace_ids = [key for group, _ in studied for key in group.chunks]
    stored, marked = spans.sizes(session, trace_ids), marks.load(session, trace_ids)
    before = traces.states(session, trace_ids)

    def is_current(group: Group) -> bool:
        return all(
            len(stored.get(key, ())) >= len(chunks) >= (before[key].chunks if key in before else 0)
            and marked.get(key) == group.marks.get(key)
            for key, chunks in group.chunks.items()
        )

    outcome.again = {frozenset(group.chunks) for group, _ in studied if not is_current(group)}
    current = [findings for group, findings in studied if is_current(group)]
    ready = _whole(session, _not_waiting(session, current, named, policy), outcome.again)

    read = {facts.trace_id: facts.chunks for findings in ready for facts in findings.traces}
    others = [key for key in read if not (policy.settle and key in named)]
    unsettled = pending.among(session, others) if others else set()
    old_runs = runs.get(session, {state.run_id for state in before.values() if state.run_id})
    changes = RunChanges(
        session, {key: run for run in old_runs.values() for key in run.members}, policy.sampled
    )
    for findings in ready:
        members = [facts.trace_id for facts in findings.traces]
        if findings.error:
            outcome.set_aside.append(findings)
        else:
            changes.replace(members, findings.runs, settled=policy.settle and unsettled.isdisjoint(members))
    outcome.queued = changes.save()
    settled = {key: count for key, count in read.items() if policy.settle and key in named}
    traces.put(session, ready, before, settled)
    pending.clear(session, settled)
    return outcome


def _not_waiting(
    session: Session, studied: list[Findings], named: set[str], policy: Policy
) -> list[Findings]:
    """Postpone the traces whose top span may still come."""
    now = session.now()
    waiting: dict[float, dict[str, int]] = {}
    rest = []
    for findings in studied:
        facts, *joined = findings.traces
        until = policy.wait_for_top(facts.arrived_at)
        if not joined and not facts.complete and facts.trace_id in named and until > now:
            waiting.setdefault(until, {})[facts.trace_id] = facts.chunks
        else:
            rest.append(findings)
    for until, chunks in waiting.items():
        pending.postpone(session, chunks, until)
    return rest


def _whole(session: Session, studied: list[Findings], again: set[Members]) -> list[Findings]:
    """Those that lack none of the traces that they are joined to. The others are to be read again."""
    by_id = {facts.trace_id: facts for findings in studied for facts in findings.traces}
    links.save(session, by_id.values())
    joined = links.groups(session, by_id)
    whole = []
    for findings in studied:
        members = frozenset(facts.trace_id for facts in findings.traces)
        wanted = {joined[key] for key in members}
        if wanted == {members}:
            whole.append(findings)
        else:
            again |= wanted
    return whole
