"""Turns spans into runs: joins traces, reads each span, orders the steps and decides the outcome."""

from collections import defaultdict
from collections.abc import Sequence

from failtrace.core.blame import VERDICT_SPAN
from failtrace.core.outcome import decide
from failtrace.core.run import Mark, Run
from failtrace.core.span import Batch, Span
from failtrace_collector.assembly.evaluations import records_by_trace
from failtrace_collector.assembly.joining import Joins, group, joins_of, joins_of_evaluations
from failtrace_collector.assembly.runs import build_run
from failtrace_collector.assembly.trace import Trace, has_top
from failtrace_collector.dialects import logged

__all__ = ["Joins", "assemble", "assemble_with_joins", "decide", "is_complete", "joins"]

_NO_JOINS = Joins(frozenset(), frozenset())


def assemble(batch: Batch, mark: Mark | None = None) -> list[Run]:
    """Every run in the batch, oldest first. The order of spans and repeats of them make no difference."""
    return _runs(*_read(batch), {}, mark)


def assemble_with_joins(batch: Batch) -> tuple[list[Run], dict[str, Joins]]:
    """Also what ties each trace to others. Traces that this brings together may still be several runs."""
    logs, traces = _read(batch)
    found = {trace.id: joins_of(trace) for trace in traces}
    return _runs(logs, traces, found, None), defaultdict(
        lambda: _NO_JOINS, joins_of_evaluations(batch.logs) | found
    )


def joins(spans: Sequence[Span]) -> Joins:
    _, traces = _read(Batch(list(spans)))
    return joins_of(traces[0]) if traces else _NO_JOINS


def is_complete(spans: Sequence[Span]) -> bool:
    """Whether the top span of one trace has arrived. It ends last, so little can follow it."""
    return has_top(_received(spans))


def _read(batch: Batch) -> tuple[list[Run], list[Trace]]:
    """The runs that were imported from plain logs, and every other trace."""
    spans: dict[str, list[Span]] = defaultdict(list)
    for span in _received(batch.spans):
        spans[span.trace_id].append(span)
    records = records_by_trace(batch)
    logs, traces = [], []
    for trace_id, members in spans.items():
        if logged.is_logged(members):
            logs.append(logged.read(members))
        else:
            traces.append(Trace(members, records.get(trace_id, ())))
    return logs, traces


def _runs(logs: list[Run], traces: list[Trace], known: dict[str, Joins], mark: Mark | None) -> list[Run]:
    runs = [*logs, *filter(None, map(build_run, group(traces, known)))]
    runs.sort(key=lambda run: (run.start_ns or 0, run.trace_id))
    return [decide(run, mark) for run in runs]


def _received(spans: Sequence[Span]) -> list[Span]:
    """Our own verdicts may come back from a back end, and must not change the run that they judge."""
    return [span for span in spans if span.name != VERDICT_SPAN]
