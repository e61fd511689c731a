"""Reads stored chunks into the rows that describe them. It touches no database, so any process can do it."""

from dataclasses import replace

from failtrace.core.run import Gap, GapKind, Outcome, Run, SymptomKind
from failtrace.core.span import Batch, Span
from failtrace.core.text import one_line
from failtrace_collector.assembly import assemble, assemble_with_joins, is_complete
from failtrace_collector.dialects.detect import may_hold_agent_work
from failtrace_collector.settling.decoding import ChunkDecoder
from failtrace_collector.settling.large_traces import LargeTraceDecoder
from failtrace_collector.store.chunks import Chunk
from failtrace_collector.store.engine import bounded
from failtrace_collector.store.marks import in_force
from failtrace_collector.store.runs import RunRow, plausible_start, short
from failtrace_collector.store.summaries import GroupSummary, TraceGroup, TraceSummary
from failtrace_collector.store.terms import index, service_term, span_terms

_LARGE_TRACE_BYTES = 32 * 2**20


def summarise_traces(groups: list[TraceGroup]) -> list[GroupSummary]:
    decoder = ChunkDecoder()
    return [_summarise(group, decoder) for group in groups]


def runs_of(group: TraceGroup) -> list[Run]:
    batch, _ = _read([chunk for trace in group.chunks.values() for chunk in trace], ChunkDecoder())
    return _decided(assemble(batch), batch, group)


def _summarise(group: TraceGroup, decoder: ChunkDecoder) -> GroupSummary:
    summary = GroupSummary.blank(group)
    try:
        whole, has_agents = Batch(), len(group.chunks) > 1
        for trace in summary.traces:
            chunks = group.chunks[trace.trace_id]
            batch, terms = _read(chunks, decoder)
            _describe(trace, batch.spans, terms)
            has_agents = has_agents or any(may_hold_agent_work(chunk.body) for chunk in chunks)
            whole.spans += batch.spans
            whole.logs += batch.logs
        if not has_agents:
            return summary
        runs, joins = assemble_with_joins(whole)
        for trace in summary.traces:
            trace.offers, trace.seeks = (frozenset(map(short, keys)) for keys in joins[trace.trace_id])
        runs = _decided(runs, whole, group)
        summary.runs = [RunRow.of(run, group.chunks[run.trace_id][0].arrived_at) for run in runs]
        summary.failed = [run for run in runs if run.outcome is Outcome.FAILED]
    except Exception as error:  # Whatever one trace does to the converter, the others go on.
        summary.error = short(one_line(f"{type(error).__name__}: {error}"))
    return summary


def _read(chunks: list[Chunk], decoder: ChunkDecoder) -> tuple[Batch, dict[bytes, int]]:
    is_large = sum(chunk.size for chunk in chunks) > _LARGE_TRACE_BYTES
    return (LargeTraceDecoder() if is_large else decoder).read(chunks)


def _describe(trace: TraceSummary, spans: list[Span], terms: dict[bytes, int]) -> None:
    if not spans:
        return
    start_ns = min(span.start_ns for span in spans)
    trace.spans = len(spans)
    trace.start_ns = plausible_start(start_ns, trace.start_ns / 1e9)
    trace.duration_ns = bounded(max(span.end_ns for span in spans) - start_ns)
    named = {(span.origin.service, span.name) for span in spans}
    trace.operations = frozenset((short(service), short(name)) for service, name in named)
    terms.update(service_term(service) for service, _ in trace.operations)
    terms.update(span_terms(spans))
    trace.terms, trace.filter = index(terms)
    trace.complete = is_complete(spans)


def _decided(runs: list[Run], batch: Batch, group: TraceGroup) -> list[Run]:
    """The runs with what is known beside their spans: marks, and spans that were refused."""
    decided = []
    for run in runs:
        trace_ids = run.trace_ids or (run.trace_id,)
        if group.marks and (mark := in_force(group.marks, trace_ids)):
            run = next(one for one in assemble(batch, mark) if one.trace_id == run.trace_id)
        reason = next((group.refusals[key] for key in trace_ids if key in group.refusals), None)
        decided.append(_with_refusal(run, reason) if reason else run)
    return decided


def _with_refusal(run: Run, reason: str) -> Run:
    """Missing spans are the collector's doing, so they are no sign that the program died."""
    text = f"the history is partial: the collector refused spans, because the trace is {reason}"
    gap = Gap(GapKind.REFUSED, text, "split the work into several traces, or send less content")
    run = replace(run, gaps=(gap, *(other for other in run.gaps if other.kind is not GapKind.INCOMPLETE)))
    died = run.symptom and run.symptom.kind is SymptomKind.DIED
    return replace(run, outcome=Outcome.UNKNOWN, symptom=None) if died else run
