"""When a trace goes to a destination, and whether its blame rides on its own spans or follows them."""

from dataclasses import dataclass, field, replace

from failtrace.core.blame import Blame
from failtrace.core.run import Outcome
from failtrace_collector.forward.shipment import LateVerdict, Parcel
from failtrace_collector.store import outbox, pending, runs, traces, verdicts
from failtrace_collector.store.engine import Session
from failtrace_collector.store.outbox import ChunkFacts, Progress
from failtrace_collector.store.runs import RunRow

_RESTLESS_HOLDS = 5
_NOTICES_PER_ROUND = 256
_BYTES_PER_ROUND = 8 * 2**20
_LOOK_AGAIN_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Hold:
    """Both count from when a trace settled."""

    for_verdict: float
    for_outcome: float

    @property
    def longest(self) -> float:
        """For a trace that never falls quiet, from the arrival of the first span that has not gone."""
        return _RESTLESS_HOLDS * self.for_verdict


@dataclass(slots=True)
class Round:
    """What to do about the notices that were due at one moment."""

    examined: list[str] = field(default_factory=list)
    notices: list[int] = field(default_factory=list)
    held: dict[str, float] = field(default_factory=dict)
    parcels: list[Parcel] = field(default_factory=list)
    before: dict[str, Progress] = field(default_factory=dict)
    after: dict[str, Progress] = field(default_factory=dict)
    more: bool = False


@dataclass(frozen=True, slots=True)
class _Trace:
    id: str
    chunks: list[ChunkFacts]
    progress: Progress
    settled_at: float | None
    """None while more is expected."""
    run: RunRow | None


def examine(session: Session, destination: str, hold: Hold, started_at: float) -> Round:
    """No wait counts from before `started_at`, for no verdict could be made while the collector was down."""
    if not (due := outbox.due(session, destination, _NOTICES_PER_ROUND)):
        return Round()
    found = Round(notices=outbox.notices(session, destination, due))
    found.before = outbox.progress(session, destination, due)
    chunks, states = outbox.chunk_facts(session, due), traces.states(session, due)
    rows = runs.get(session, {state.run_id for state in states.values() if state.run_id})
    unsettled, now, size = pending.among(session, due), session.now(), 0
    for trace_id in due:
        state = states.get(trace_id)
        trace = _Trace(
            trace_id,
            chunks.get(trace_id, []),
            found.before.get(trace_id, Progress()),
            state.settled_at if state and trace_id not in unsettled else None,
            rows.get(state.run_id or "") if state else None,
        )
        found.examined.append(trace_id)
        if (until := _held_until(trace, hold, started_at, now)) > now:
            found.held[trace_id] = until
            continue
        parcel, progress = _pack(trace)
        if progress != trace.progress:
            found.after[trace_id] = progress
        if parcel.start < parcel.stop or parcel.late:
            found.parcels.append(parcel)
            if (size := size + sum(chunk.size for chunk in trace.chunks)) > _BYTES_PER_ROUND:
                break
    found.more = len(due) > _NOTICES_PER_ROUND // 8 or size > _BYTES_PER_ROUND
    return found


def _held_until(trace: _Trace, hold: Hold, started_at: float, now: float) -> float:
    """Settling and verdicts bring notices of their own, so this is only when to look again without one."""
    unsent, run = trace.chunks[trace.progress.chunks :], trace.run
    if not unsent:
        # A mark withdraws the blame in one commit, and changes the outcome in the next.
        awaits_outcome = trace.settled_at is None and run is not None and run.status is None
        return now + _LOOK_AGAIN_SECONDS if awaits_outcome else now
    deadline = max(unsent[0].arrived_at, started_at) + hold.longest
    if trace.settled_at is None:
        return deadline
    if run is None:
        return now
    since = max(trace.settled_at, started_at)
    until = since + hold.for_verdict if run.queued else now
    if run.outcome == Outcome.UNKNOWN:
        until = min(until, now + _LOOK_AGAIN_SECONDS)  # A check that finds nothing leaves no notice.
        if not trace.progress.told and run.status is None:
            until = max(until, since + hold.for_outcome)
    return min(until, deadline + hold.for_outcome)


def _pack(trace: _Trace) -> tuple[Parcel, Progress]:
    before, run = trace.progress, trace.run
    parcel = Parcel(trace.id, before.chunks, len(trace.chunks))
    after = before._replace(chunks=max(before.chunks, len(trace.chunks)))
    if run is None:
        return parcel, after
    if trace.settled_at is None and run.revision == before.revision:
        return replace(parcel, blame=Blame()), after  # The outcome of a run in progress means nothing.
    blame = verdicts.blame_of(run)
    sent = {span_id for chunk in trace.chunks[: before.chunks] for span_id in chunk.span_ids}
    here = sent.union(*(chunk.span_ids for chunk in trace.chunks[before.chunks :]))
    if blame.span_id not in here:
        blame = replace(blame, span_id=None, guilty={})  # Another trace of the run has the guilty span.
    carriers = [span_id for span_id in (blame.span_id, blame.root_span_id) if span_id in here]
    told = after._replace(revision=run.revision, told=blame.digest, blamed_span=blame.span_id)
    if not before.told and sent.isdisjoint(carriers):
        return replace(parcel, blame=blame), told if carriers else after
    # Once a verdict is out, only a revision can outrank it. A root that is late still gets its part.
    parcel = replace(parcel, blame=replace(blame, span_id=None, guilty={}))
    parent_id = blame.span_id or before.blamed_span or next(iter(carriers), None)
    if run.revision <= before.revision or blame.digest == before.told or parent_id is None:
        return parcel, after
    return replace(parcel, late=LateVerdict(blame, parent_id, run.revision)), told
