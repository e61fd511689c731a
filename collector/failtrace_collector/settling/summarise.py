"""Reads stored chunks into the rows that describe them. It touches no database, so any process can do it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from failtrace.core.run import Run
from failtrace.core.span import Batch, Span
from failtrace.core.text import one_line
from failtrace_collector.assembly import assemble, assemble_with_joins, is_complete
from failtrace_collector.store.chunks import Chunk, read_batch
from failtrace_collector.store.engine import bounded
from failtrace_collector.store.marks import DatedMark, in_force
from failtrace_collector.store.runs import RunRow, plausible_start, short
from failtrace_collector.store.terms import FILTER_COLUMNS, index, service_term, terms_of


@dataclass(frozen=True, slots=True)
class Group:
    """Traces that must be assembled together."""

    chunks: Mapping[str, list[Chunk]]
    marks: Mapping[str, DatedMark]

    @property
    def size(self) -> int:
        return sum(len(chunk.body) for trace in self.chunks.values() for chunk in trace)


@dataclass(slots=True)
class TraceFacts:
    trace_id: str
    chunks: int
    size: int
    arrived_at: float
    """Of its latest chunk."""
    start_ns: int
    duration_ns: int = 0
    spans: int = 0
    complete: bool = True
    offers: frozenset[str] = frozenset()
    seeks: frozenset[str] = frozenset()
    operations: frozenset[tuple[str, str]] = frozenset()
    terms: bytes = b""
    filter: tuple[int, ...] = (0,) * len(FILTER_COLUMNS)

    @classmethod
    def unread(cls, trace_id: str, chunks: list[Chunk]) -> "TraceFacts":
        size = sum(len(chunk.body) for chunk in chunks)
        return cls(trace_id, len(chunks), size, chunks[-1].arrived_at, int(chunks[0].arrived_at * 1e9))


@dataclass(slots=True)
class Findings:
    traces: list[TraceFacts]
    marks: Mapping[str, DatedMark]
    """Those that the runs were decided with."""
    runs: list[RunRow] = field(default_factory=list)
    error: str | None = None

    @classmethod
    def unread(cls, group: Group, error: str | None = None) -> "Findings":
        return cls([TraceFacts.unread(*trace) for trace in group.chunks.items()], group.marks, error=error)

    @property
    def members(self) -> frozenset[str]:
        return frozenset(facts.trace_id for facts in self.traces)


def study(groups: list[Group]) -> list[Findings]:
    return [_study(group) for group in groups]


def runs_of(group: Group) -> list[Run]:
    chunks = [chunk for trace in group.chunks.values() for chunk in trace]
    batch = read_batch(chunks)
    return _marked(assemble(batch), batch, group.marks)


def _study(group: Group) -> Findings:
    findings = Findings.unread(group)
    try:
        whole = Batch()
        for facts in findings.traces:
            batch = read_batch(group.chunks[facts.trace_id])
            _describe(facts, batch.spans)
            whole.spans += batch.spans
            whole.logs += batch.logs
        runs, joins = assemble_with_joins(whole)
        for facts in findings.traces:
            facts.offers, facts.seeks = (frozenset(map(short, keys)) for keys in joins[facts.trace_id])
        findings.runs = [
            RunRow.of(run, group.chunks[run.trace_id][0].arrived_at)
            for run in _marked(runs, whole, group.marks)
        ]
    except Exception as error:  # Whatever one trace does to the converter, the others go on.
        findings.error = short(one_line(f"{type(error).__name__}: {error}"))
    return findings


def _describe(facts: TraceFacts, spans: list[Span]) -> None:
    if not spans:
        return
    start_ns = min(span.start_ns for span in spans)
    facts.spans = len(spans)
    facts.start_ns = plausible_start(start_ns, facts.start_ns / 1e9)
    facts.duration_ns = bounded(max(span.end_ns for span in spans) - start_ns)
    named = {(span.origin.service, span.name) for span in spans}
    facts.operations = frozenset((short(service), short(name)) for service, name in named)
    services = {service_term(service) for service, _ in facts.operations}
    facts.terms, facts.filter = index(terms_of(spans) | services)
    facts.complete = is_complete(spans)


def _marked(runs: list[Run], batch: Batch, marks: Mapping[str, DatedMark]) -> list[Run]:
    for position, run in enumerate(runs):
        if marks and (mark := in_force(marks, run.trace_ids or (run.trace_id,))):
            runs[position] = next(one for one in assemble(batch, mark) if one.trace_id == run.trace_id)
    return runs
