"""What `settling/` reads from the store, and what it hands back to be saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from failtrace.core.run import Run
from failtrace_collector.store.chunks import Chunk
from failtrace_collector.store.marks import DatedMark
from failtrace_collector.store.runs import RunRow
from failtrace_collector.store.terms import FILTER_COLUMNS

Members = frozenset[str]
"""The ids of traces that must be assembled together."""


@dataclass(frozen=True, slots=True)
class TraceGroup:
    """Everything that is stored of some traces, by trace id."""

    chunks: Mapping[str, list[Chunk]]
    marks: Mapping[str, DatedMark]
    refusals: Mapping[str, str]

    @property
    def size(self) -> int:
        return sum(chunk.size for trace in self.chunks.values() for chunk in trace)


@dataclass(slots=True)
class TraceSummary:
    trace_id: str
    chunks: int
    size: int
    """As stored."""
    arrived_at: float
    """Of its latest chunk."""
    start_ns: int
    duration_ns: int = 0
    spans: int = 0
    complete: bool = True
    """Whether its top span has arrived."""
    offers: frozenset[str] = frozenset()
    seeks: frozenset[str] = frozenset()
    """Traces are assembled together when one seeks a key that the other offers."""
    operations: frozenset[tuple[str, str]] = frozenset()
    terms: bytes = b""
    filter: tuple[int, ...] = (0,) * len(FILTER_COLUMNS)

    @classmethod
    def blank(cls, trace_id: str, chunks: list[Chunk]) -> Self:
        size = sum(chunk.stored_size for chunk in chunks)
        return cls(trace_id, len(chunks), size, chunks[-1].arrived_at, int(chunks[0].arrived_at * 1e9))


@dataclass(slots=True)
class GroupSummary:
    traces: list[TraceSummary]
    marks: Mapping[str, DatedMark]
    refusals: Mapping[str, str]
    """These two are as they were when the outcomes were decided."""
    runs: list[RunRow] = field(default_factory=list)
    failed: Sequence[Run] = ()
    """Those of the runs that the daemon will ask for. Of the others, only the row is kept."""
    error: str | None = None
    """Why the traces could not be converted."""

    @classmethod
    def blank(cls, group: TraceGroup, error: str | None = None) -> Self:
        """What is known without reading a span."""
        traces = [TraceSummary.blank(*trace) for trace in group.chunks.items()]
        return cls(traces, group.marks, group.refusals, error=error)

    @property
    def members(self) -> Members:
        return frozenset(trace.trace_id for trace in self.traces)
