"""Reads stored chunks into the rows that describe them. It touches no database, so any process can do it."""

from collections.abc import Mapping

from failtrace.core.run import Run
from failtrace.core.span import Batch, Span
from failtrace.core.text import one_line
from failtrace_collector.assembly import assemble, assemble_with_joins, is_complete
from failtrace_collector.store.chunks import read_batch
from failtrace_collector.store.engine import bounded
from failtrace_collector.store.marks import DatedMark, in_force
from failtrace_collector.store.runs import RunRow, plausible_start, short
from failtrace_collector.store.summaries import GroupSummary, TraceGroup, TraceSummary
from failtrace_collector.store.terms import index, service_term, terms_of


def summarise_traces(groups: list[TraceGroup]) -> list[GroupSummary]:
    return [_summarise(group) for group in groups]


def runs_of(group: TraceGroup) -> list[Run]:
    chunks = [chunk for trace in group.chunks.values() for chunk in trace]
    batch = read_batch(chunks)
    return _marked(assemble(batch), batch, group.marks)


def _summarise(group: TraceGroup) -> GroupSummary:
    summary = GroupSummary.blank(group)
    try:
        whole = Batch()
        for trace in summary.traces:
            batch = read_batch(group.chunks[trace.trace_id])
            _describe(trace, batch.spans)
            whole.spans += batch.spans
            whole.logs += batch.logs
        runs, joins = assemble_with_joins(whole)
        for trace in summary.traces:
            trace.offers, trace.seeks = (frozenset(map(short, keys)) for keys in joins[trace.trace_id])
        summary.runs = [
            RunRow.of(run, group.chunks[run.trace_id][0].arrived_at)
            for run in _marked(runs, whole, group.marks)
        ]
    except Exception as error:  # Whatever one trace does to the converter, the others go on.
        summary.error = short(one_line(f"{type(error).__name__}: {error}"))
    return summary


def _describe(trace: TraceSummary, spans: list[Span]) -> None:
    if not spans:
        return
    start_ns = min(span.start_ns for span in spans)
    trace.spans = len(spans)
    trace.start_ns = plausible_start(start_ns, trace.start_ns / 1e9)
    trace.duration_ns = bounded(max(span.end_ns for span in spans) - start_ns)
    named = {(span.origin.service, span.name) for span in spans}
    trace.operations = frozenset((short(service), short(name)) for service, name in named)
    services = {service_term(service) for service, _ in trace.operations}
    trace.terms, trace.filter = index(terms_of(spans) | services)
    trace.complete = is_complete(spans)


def _marked(runs: list[Run], batch: Batch, marks: Mapping[str, DatedMark]) -> list[Run]:
    for position, run in enumerate(runs):
        if marks and (mark := in_force(marks, run.trace_ids or (run.trace_id,))):
            runs[position] = next(one for one in assemble(batch, mark) if one.trace_id == run.trace_id)
    return runs
