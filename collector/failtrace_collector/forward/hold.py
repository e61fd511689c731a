"""Decides when a trace is forwarded, and whether its blame goes on its own spans or in a verdict span."""

from dataclasses import dataclass, field, replace
from itertools import accumulate

from failtrace.core.blame import Blame
from failtrace.core.run import Outcome
from failtrace_collector.forward.shipment import LateVerdict, Parcel
from failtrace_collector.store.forwarding import Due, DueTrace
from failtrace_collector.store.outbox import Progress

_UNSETTLED_HOLDS = 5
TRACES_PER_ROUND = 256
_BYTES_PER_ROUND = 8 * 2**20
_BYTES_PER_PARCEL = 32 * 2**20
"""A trace that is small in the database may be gigabytes as it was sent."""
_LOOK_AGAIN_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Hold:
    """Seconds to wait for a verdict and for an outcome, from when a trace settled."""

    for_verdict: float
    for_outcome: float

    @property
    def longest(self) -> float:
        """The wait for a trace that never settles, from the arrival of its first unsent span."""
        return _UNSETTLED_HOLDS * self.for_verdict


@dataclass(slots=True)
class Round:
    """What to do about the traces that were due at one moment."""

    examined: list[str] = field(default_factory=list)
    held_until: dict[str, float] = field(default_factory=dict)
    parcels: list[Parcel] = field(default_factory=list)
    progress: dict[str, Progress] = field(default_factory=dict)
    more: bool = False


def examine(due: Due, hold: Hold, started_at: float) -> Round:
    """Waits count from `started_at` at the earliest: no verdict was made while the collector was down."""
    found, size = Round(), 0
    for trace in due.traces:
        found.examined.append(trace.id)
        if (until := _held_until(trace, hold, started_at, due.now)) > due.now:
            found.held_until[trace.id] = until
            continue
        parcel, progress = _pack(trace)
        if parcel.stop < len(trace.chunks):
            found.held_until[trace.id], found.more = due.now, True
        if progress != trace.progress:
            found.progress[trace.id] = progress
        if parcel.start < parcel.stop or parcel.late:
            found.parcels.append(parcel)
            if (
                size := size + sum(chunk.size for chunk in trace.chunks[parcel.start : parcel.stop])
            ) > _BYTES_PER_ROUND:
                break
    found.more |= len(due.traces) > TRACES_PER_ROUND // 8 or size > _BYTES_PER_ROUND
    return found


def _held_until(trace: DueTrace, hold: Hold, started_at: float, now: float) -> float:
    """When to look at the trace again, unless it settles or gets a verdict sooner."""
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


def _pack(trace: DueTrace) -> tuple[Parcel, Progress]:
    before, run = trace.progress, trace.run
    sizes = accumulate(chunk.size for chunk in trace.chunks[before.chunks :])
    full = (before.chunks + count for count, size in enumerate(sizes, 1) if size > _BYTES_PER_PARCEL)
    parcel = Parcel(trace.id, before.chunks, next(full, len(trace.chunks)))
    after = before._replace(chunks=max(before.chunks, parcel.stop))
    if run is None:
        return parcel, after
    if trace.settled_at is None and run.revision == before.revision:
        return replace(parcel, blame=Blame()), after  # The outcome of a run in progress means nothing.
    blame = trace.blame
    if parcel.stop < len(trace.chunks):  # The last parcel records what was said, or adds a verdict span.
        return replace(parcel, blame=replace(blame, span_id=None, guilty={}) if before.told else blame), after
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
