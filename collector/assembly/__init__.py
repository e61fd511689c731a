"""Spans to runs: join traces, read each span, tell the steps in order, and decide the outcome."""

from collections import defaultdict
from collections.abc import Sequence

from failtrace.collector.assembly.joining import Joins, group, joins_of
from failtrace.collector.assembly.summary import build_run
from failtrace.collector.assembly.trace import Trace, has_top
from failtrace.collector.dialects import logged
from failtrace.collector.outcome import decide
from failtrace.core.blame import VERDICT_SPAN
from failtrace.core.run import Mark, Run
from failtrace.core.span import Batch, LogRecord, Span

__all__ = ["Joins", "assemble", "is_complete", "joins"]


def assemble(batch: Batch, mark: Mark | None = None) -> list[Run]:
    """Every run in the batch, oldest first. The order of spans and repeats of them make no difference."""
    spans: dict[str, list[Span]] = defaultdict(list)
    for span in _received(batch.spans):
        spans[span.trace_id].append(span)
    logs: dict[str, list[LogRecord]] = defaultdict(list)
    for record in batch.logs:
        logs[record.trace_id].append(record)

    runs, traces = [], []
    for trace_id, members in spans.items():
        if logged.is_logged(members):
            runs.append(logged.read(members))
        else:
            traces.append(Trace(members, logs.get(trace_id, ())))
    runs += filter(None, map(build_run, group(traces)))
    runs.sort(key=lambda run: (run.start_ns or 0, run.trace_id))
    return [decide(run, mark) for run in runs]


def joins(spans: Sequence[Span]) -> Joins:
    """What ties one trace to others. Traces that it brings together may still prove to be several runs."""
    received = _received(spans)
    if not received or logged.is_logged(received):
        return Joins(frozenset(), frozenset())
    return joins_of(Trace(received))


def is_complete(spans: Sequence[Span]) -> bool:
    """Whether the top span of one trace has arrived. It ends last, so little can follow it."""
    return has_top(_received(spans))


def _received(spans: Sequence[Span]) -> list[Span]:
    """Our own verdicts may come back from a back end, and must not change the run that they judge."""
    return [span for span in spans if span.name != VERDICT_SPAN]
