"""What `settling/` reads from the store, and what it hands back to be saved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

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

    @property
    def size(self) -> int:
        return sum(len(chunk.body) for trace in self.chunks.values() for chunk in trace)


@dataclass(slots=True)
class TraceSummary:
    trace_id: str
    chunks: int
    size: int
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
        size = sum(len(chunk.body) for chunk in chunks)
        return cls(trace_id, len(chunks), size, chunks[-1].arrived_at, int(chunks[0].arrived_at * 1e9))


@dataclass(slots=True)
class GroupSummary:
    traces: list[TraceSummary]
    marks: Mapping[str, DatedMark]
    """Those that the outcomes were decided with."""
    runs: list[RunRow] = field(default_factory=list)
    error: str | None = None
    """Why the traces could not be converted."""

    @classmethod
    def blank(cls, group: TraceGroup, error: str | None = None) -> Self:
        """What is known without reading a span."""
        return cls([TraceSummary.blank(*trace) for trace in group.chunks.items()], group.marks, error=error)

    @property
    def members(self) -> Members:
        return frozenset(trace.trace_id for trace in self.traces)
